use std::fmt;

use bytes::Bytes;
use tidegate_wire::batch::Span;

use super::{DecodedRecords, Headers};
use crate::position::Position;
use crate::topic::TopicPartition;

/// Whose clock a timestamp comes from, as the topic's `message.timestamp.type` decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "TimestampType")]
pub enum TimestampKind {
    /// The producer's.
    #[doc(alias = "CreateTime")]
    Create,
    /// The broker's, when it stored the record.
    #[doc(alias = "LogAppendTime")]
    LogAppend,
}

/// A record borrowed from a [`Batch`](crate::Batch) or a [`Message`](crate::Message).
#[derive(Clone, Copy)]
#[doc(alias = "BorrowedMessage")]
pub struct MessageRef<'a> {
    records: &'a DecodedRecords,
    span: &'a Span,
}

impl<'a> MessageRef<'a> {
    #[inline]
    pub(super) fn new(records: &'a DecodedRecords, span: &'a Span) -> Self {
        Self { records, span }
    }

    /// The partition that it was read from.
    #[inline]
    pub fn topic_partition(self) -> &'a TopicPartition {
        &self.records.partition
    }

    /// The name of its topic.
    #[inline]
    pub fn topic(self) -> &'a str {
        &self.records.partition.topic
    }

    /// The number of its partition.
    #[inline]
    pub fn partition(self) -> i32 {
        self.records.partition.partition
    }

    /// Its offset in the partition.
    #[inline]
    pub fn offset(self) -> i64 {
        self.span.offset
    }

    /// Where to resume once this record is dealt with.
    #[inline]
    pub fn next_position(self) -> Position {
        self.records.position_after(self.span)
    }

    /// Its time in milliseconds since the Unix epoch, or -1 if it has none.
    #[inline]
    pub fn timestamp(self) -> i64 {
        self.span.timestamp
    }

    /// Whose clock the timestamp comes from.
    #[inline]
    pub fn timestamp_kind(self) -> TimestampKind {
        self.records.timestamp_kind
    }

    /// Its key. `None` is null, which differs from empty.
    #[inline]
    pub fn key(self) -> Option<&'a [u8]> {
        self.records.data.get(self.span.key()?)
    }

    /// Its value. `None` is null: in a compacted topic, a tombstone.
    #[inline]
    #[doc(alias = "payload")]
    pub fn value(self) -> Option<&'a [u8]> {
        self.records.data.get(self.span.value()?)
    }

    /// Its key as shared bytes, without a copy.
    pub fn key_bytes(self) -> Option<Bytes> {
        Some(self.records.data.slice(self.span.key()?))
    }

    /// Its value as shared bytes, without a copy.
    pub fn value_bytes(self) -> Option<Bytes> {
        Some(self.records.data.slice(self.span.value()?))
    }

    /// Its headers in order, repeats included.
    #[inline]
    pub fn headers(self) -> Headers<'a> {
        Headers(self.span.record(&self.records.data).headers)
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
