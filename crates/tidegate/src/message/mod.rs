//! Records that have been read, singly and in batches.

mod batch;
mod forward;
mod headers;
mod limit;
mod message_ref;
#[cfg(feature = "opentelemetry-0-33")]
mod opentelemetry;
mod queue;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use tidegate_wire::batch::Span;

pub use batch::{Batch, BatchIntoIter, BatchIter};
pub use headers::{Header, Headers};
pub use limit::Limit;
pub use message_ref::{MessageRef, TimestampKind};
pub(crate) use queue::{Peeked, RecordQueue, WeakRange};

use crate::position::Position;
use crate::topic::TopicPartition;

/// Decoded records that follow each other in one batch. Messages share it, and copy nothing.
pub(crate) struct DecodedRecords {
    pub(crate) partition: TopicPartition,
    pub(crate) data: Bytes,
    /// The memory that is freed with these records, if they are the last in `data`.
    pub(crate) data_memory: usize,
    /// Never empty.
    pub(crate) spans: Vec<Span>,
    pub(crate) leader_epoch: i32,
    pub(crate) timestamp_kind: TimestampKind,
    /// The position before the first record.
    pub(crate) from: Position,
    /// The position after the last record, and after any markers or gap behind it.
    pub(crate) next: Position,
}

impl DecodedRecords {
    fn memory(&self) -> usize {
        size_of::<Self>() + self.spans.capacity() * size_of::<Span>() + self.data_memory
    }

    #[inline]
    fn view(&self, index: usize) -> MessageRef<'_> {
        MessageRef::new(self, &self.spans[index])
    }

    #[inline]
    fn position_after(&self, span: &Span) -> Position {
        if self.spans.last().is_some_and(|last| last.offset == span.offset) {
            return self.next;
        }
        Position::new(span.offset + 1).with_leader_epoch(self.leader_epoch)
    }
}

impl fmt::Debug for DecodedRecords {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} from {} to {}", self.partition, self.from, self.next)
    }
}

/// A record that has been read.
///
/// Its key, value and headers are slices of the buffer that its batch was unpacked into. So a clone
/// is cheap, and a message that is kept keeps that buffer: copy out what you will hold for long.
#[derive(Clone)]
#[doc(alias("ConsumerRecord", "OwnedMessage"))]
pub struct Message {
    records: Arc<DecodedRecords>,
    index: usize,
}

impl Message {
    /// The message as a [`Batch`] would lend it, for code that takes either.
    #[inline]
    pub fn view(&self) -> MessageRef<'_> {
        self.records.view(self.index)
    }

    /// The partition that it was read from.
    #[inline]
    pub fn topic_partition(&self) -> &TopicPartition {
        &self.records.partition
    }

    /// The name of its topic.
    #[inline]
    pub fn topic(&self) -> &str {
        self.view().topic()
    }

    /// The number of its partition.
    #[inline]
    pub fn partition(&self) -> i32 {
        self.view().partition()
    }

    /// Its offset in the partition.
    #[inline]
    pub fn offset(&self) -> i64 {
        self.view().offset()
    }

    /// Where to resume once this message is dealt with.
    #[inline]
    #[doc(alias("leaderEpoch", "nextOffsets"))]
    pub fn next_position(&self) -> Position {
        self.view().next_position()
    }

    /// Its time in milliseconds since the Unix epoch, or -1 if it has none.
    #[inline]
    pub fn timestamp(&self) -> i64 {
        self.view().timestamp()
    }

    /// Whose clock the timestamp comes from.
    #[inline]
    #[doc(alias("timestampType", "timestamp_type"))]
    pub fn timestamp_kind(&self) -> TimestampKind {
        self.records.timestamp_kind
    }

    /// Its key. `None` is null, which differs from empty.
    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        self.view().key()
    }

    /// Its value. `None` is null: in a compacted topic, a tombstone.
    #[inline]
    #[doc(alias = "payload")]
    pub fn value(&self) -> Option<&[u8]> {
        self.view().value()
    }

    /// Its key as shared bytes, without a copy.
    pub fn key_bytes(&self) -> Option<Bytes> {
        self.view().key_bytes()
    }

    /// Its value as shared bytes, without a copy.
    pub fn value_bytes(&self) -> Option<Bytes> {
        self.view().value_bytes()
    }

    /// Its headers in order, repeats included.
    #[inline]
    pub fn headers(&self) -> Headers<'_> {
        self.view().headers()
    }

    /// The same record in a buffer of its own. `copy` makes that, and gives its capacity.
    pub(crate) fn copy(&self, copy: impl FnOnce(&[u8]) -> (usize, Bytes)) -> Self {
        let records = &*self.records;
        let (bytes, span) = records.spans[self.index].isolate(&records.data);
        let (data_memory, data) = copy(bytes);
        let records = DecodedRecords {
            partition: records.partition.clone(),
            data,
            data_memory,
            spans: vec![span],
            from: Position::new(span.offset),
            next: self.next_position(),
            ..*records
        };
        Self { records: Arc::new(records), index: 0 }
    }

    /// The bytes that a [`Limit`] counts.
    #[inline]
    pub(crate) fn payload_size(&self) -> usize {
        payload_size(&self.records.spans[self.index])
    }

    /// The memory that a [copy](Self::copy) takes.
    pub(crate) fn memory(&self) -> usize {
        self.records.memory()
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}

/// The bytes that a [`Limit`] counts for a record.
#[inline]
fn payload_size(span: &Span) -> usize {
    let len = |range: Option<Range<usize>>| range.map_or(0, |range| range.len());
    len(span.key()) + len(span.value())
}
