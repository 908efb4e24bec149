use std::collections::vec_deque;
use std::{fmt, slice};

use tidegate_wire::batch::Span;

use super::queue::RecordRange;
use super::{DecodedRecords, Message, MessageRef, RecordQueue};
use crate::position::Position;
use crate::topic::TopicPartition;

/// Records that follow each other in one partition. It is never empty.
///
/// Iterating over a reference lends each record, which allocates and counts nothing. Iterating
/// over the batch itself gives owned [`Message`]s.
#[derive(Clone)]
#[doc(alias("ConsumerRecords", "FetchPartition", "Fetches"))]
pub struct Batch(RecordQueue);

#[expect(clippy::len_without_is_empty, reason = "a batch is never empty")]
impl Batch {
    pub(super) fn new(records: RecordQueue) -> Option<Self> {
        (!records.is_empty()).then_some(Self(records))
    }

    /// The partition that it was read from.
    pub fn topic_partition(&self) -> &TopicPartition {
        self.first().topic_partition()
    }

    /// How many records it holds.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The offset of its first record.
    pub fn first_offset(&self) -> i64 {
        self.first().offset()
    }

    /// Where to resume once the whole batch is dealt with.
    pub fn next_position(&self) -> Position {
        let range = &self.0.ranges[self.0.ranges.len() - 1];
        let spans = range.spans();
        range.records.position_after(&spans[spans.len() - 1])
    }

    /// Lends its records in order.
    #[inline]
    pub fn iter(&self) -> BatchIter<'_> {
        let first = &self.0.ranges[0];
        BatchIter {
            records: &first.records,
            spans: first.spans().iter(),
            later: self.0.ranges.range(1..),
            remaining: self.len(),
        }
    }

    /// The bytes that a [`Limit`](super::Limit) counts.
    pub(crate) fn bytes(&self) -> usize {
        self.0.bytes()
    }

    /// `later` must be the next records of the same partition.
    pub(crate) fn append(&mut self, later: Self) {
        self.0.append(later.0);
    }

    fn first(&self) -> MessageRef<'_> {
        let range = &self.0.ranges[0];
        MessageRef::new(&range.records, &range.spans()[0])
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch")
            .field("partition", self.topic_partition())
            .field("first_offset", &self.first_offset())
            .field("len", &self.len())
            .finish()
    }
}

impl<'a> IntoIterator for &'a Batch {
    type Item = MessageRef<'a>;
    type IntoIter = BatchIter<'a>;

    #[inline]
    fn into_iter(self) -> BatchIter<'a> {
        self.iter()
    }
}

impl IntoIterator for Batch {
    type Item = Message;
    type IntoIter = BatchIntoIter;

    fn into_iter(self) -> BatchIntoIter {
        BatchIntoIter(self.0)
    }
}

/// Lends the records of a [`Batch`].
#[derive(Clone, Debug)]
pub struct BatchIter<'a> {
    records: &'a DecodedRecords,
    spans: slice::Iter<'a, Span>,
    later: vec_deque::Iter<'a, RecordRange>,
    remaining: usize,
}

impl<'a> Iterator for BatchIter<'a> {
    type Item = MessageRef<'a>;

    #[inline]
    fn next(&mut self) -> Option<MessageRef<'a>> {
        if self.spans.len() == 0 {
            let range = self.later.next()?;
            self.records = &range.records;
            self.spans = range.spans().iter();
        }
        self.remaining -= 1;
        Some(MessageRef::new(self.records, self.spans.next()?))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining, Some(self.remaining))
    }
}

impl ExactSizeIterator for BatchIter<'_> {}

/// Gives the records of a [`Batch`] as owned messages.
#[derive(Clone, Debug)]
pub struct BatchIntoIter(RecordQueue);

impl Iterator for BatchIntoIter {
    type Item = Message;

    #[inline]
    fn next(&mut self) -> Option<Message> {
        self.0.pop()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.0.len(), Some(self.0.len()))
    }
}

impl ExactSizeIterator for BatchIntoIter {}
