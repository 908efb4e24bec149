use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use tidegate_wire::batch::{self, Span};

use super::Run;
use crate::position::Position;
use crate::topic::TopicPartition;

/// Whose clock a timestamp comes from, as the topic's `message.timestamp.type` decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TimestampKind {
    /// The producer's.
    Create,
    /// The broker's, when it stored the record.
    LogAppend,
}

/// A record borrowed from a [`Batch`](crate::Batch) or a [`Message`](crate::Message).
#[derive(Clone, Copy)]
pub struct MessageRef<'a> {
    run: &'a Run,
    span: &'a Span,
}

impl<'a> MessageRef<'a> {
    #[inline]
    pub(super) fn new(run: &'a Run, span: &'a Span) -> Self {
        Self { run, span }
    }

    /// The partition that it was read from.
    #[inline]
    pub fn topic_partition(self) -> &'a TopicPartition {
        &self.run.partition
    }

    /// The name of its topic.
    #[inline]
    pub fn topic(self) -> &'a str {
        &self.run.partition.topic
    }

    /// The number of its partition.
    #[inline]
    pub fn partition(self) -> i32 {
        self.run.partition.partition
    }

    /// Its place in the partition.
    #[inline]
    pub fn offset(self) -> i64 {
        self.span.offset
    }

    /// Where to resume once this record is dealt with.
    #[inline]
    pub fn next_position(self) -> Position {
        self.run.position_after(self.span)
    }

    /// Its time in milliseconds since the Unix epoch, or -1 if it has none.
    #[inline]
    pub fn timestamp(self) -> i64 {
        self.span.timestamp
    }

    /// Whose clock the timestamp comes from.
    #[inline]
    pub fn timestamp_kind(self) -> TimestampKind {
        self.run.timestamp_kind
    }

    /// Its key. `None` is null, which differs from empty.
    #[inline]
    pub fn key(self) -> Option<&'a [u8]> {
        self.run.data.get(self.span.key()?)
    }

    /// Its value. `None` is null: in a compacted topic, a tombstone.
    #[inline]
    pub fn value(self) -> Option<&'a [u8]> {
        self.run.data.get(self.span.value()?)
    }

    /// Its key as shared bytes, without a copy.
    pub fn key_bytes(self) -> Option<Bytes> {
        Some(self.run.data.slice(self.span.key()?))
    }

    /// Its value as shared bytes, without a copy.
    pub fn value_bytes(self) -> Option<Bytes> {
        Some(self.run.data.slice(self.span.value()?))
    }

    /// Its headers in order, repeats included.
    #[inline]
    pub fn headers(self) -> Headers<'a> {
        Headers(self.span.record(&self.run.data).headers)
    }
}

/// Gives the sizes of the key and the value, since their contents may be confidential.
impl fmt::Debug for MessageRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("partition", self.topic_partition())
            .field("offset", &self.offset())
            .field("timestamp", &self.timestamp())
            .field("key_len", &self.key().map(<[u8]>::len))
            .field("value_len", &self.value().map(<[u8]>::len))
            .field("headers", &self.headers())
            .finish()
    }
}

/// A record's headers, in order and with repeats. They are decoded as they are asked for.
///
/// ```
/// # fn show(message: tidegate::Message) {
/// for header in message.headers() {
///     println!("{}: {:?}", header.name(), header.value());
/// }
/// let trace = message.headers().get("traceparent").and_then(|header| header.value());
/// # }
/// ```
#[derive(Clone)]
pub struct Headers<'a>(batch::Headers<'a>);

impl<'a> Headers<'a> {
    /// The last header of this name, which by convention overrides any before it.
    pub fn get(&self, name: &str) -> Option<Header<'a>> {
        self.get_all(name).last()
    }

    /// Every header of this name, in order.
    pub fn get_all<'n>(&self, name: &'n str) -> impl Iterator<Item = Header<'a>> + use<'a, 'n> {
        self.clone().filter(move |header| header.name_bytes() == name.as_bytes())
    }
}

impl<'a> Iterator for Headers<'a> {
    type Item = Header<'a>;

    #[inline]
    fn next(&mut self) -> Option<Header<'a>> {
        self.0.next().map(Header)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl ExactSizeIterator for Headers<'_> {}

impl fmt::Debug for Headers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.clone()).finish()
    }
}

/// One header of a record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Header<'a>(batch::Header<'a>);

impl<'a> Header<'a> {
    /// Its name. Should a producer have written invalid UTF-8, that part reads as U+FFFD.
    pub fn name(self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.0.name)
    }

    /// Its name, exactly as it was written.
    pub fn name_bytes(self) -> &'a [u8] {
        self.0.name
    }

    /// Its value. `None` is null, which differs from empty.
    pub fn value(self) -> Option<&'a [u8]> {
        self.0.value
    }
}

impl fmt::Debug for Header<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Header")
            .field("name", &self.name())
            .field("value_len", &self.value().map(<[u8]>::len))
            .finish()
    }
}
