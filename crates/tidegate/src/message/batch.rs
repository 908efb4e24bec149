use std::collections::vec_deque;
use std::{fmt, slice};

use tidegate_wire::batch::Span;

use super::records::Slice;
use super::{Message, MessageRef, Records, Run};
use crate::position::Position;
use crate::topic::TopicPartition;

/// Records that follow each other in one partition. It is never empty.
///
/// Iterating over a reference lends each record, which allocates and counts nothing. Iterating
/// over the batch itself gives owned [`Message`]s.
#[derive(Clone)]
pub struct Batch(Records);

#[expect(clippy::len_without_is_empty, reason = "a batch is never empty")]
impl Batch {
    pub(super) fn new(records: Records) -> Option<Self> {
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
        let slice = &self.0.slices[self.0.slices.len() - 1];
        let spans = slice.spans();
        slice.run.position_after(&spans[spans.len() - 1])
    }

    /// Lends its records in order.
    #[inline]
    pub fn iter(&self) -> BatchIter<'_> {
        let first = &self.0.slices[0];
        BatchIter {
            run: &first.run,
            spans: first.spans().iter(),
            later: self.0.slices.range(1..),
            remaining: self.len(),
        }
    }

    fn first(&self) -> MessageRef<'_> {
        let slice = &self.0.slices[0];
        MessageRef::new(&slice.run, &slice.spans()[0])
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
    run: &'a Run,
    spans: slice::Iter<'a, Span>,
    later: vec_deque::Iter<'a, Slice>,
    remaining: usize,
}

impl<'a> Iterator for BatchIter<'a> {
    type Item = MessageRef<'a>;

    #[inline]
    fn next(&mut self) -> Option<MessageRef<'a>> {
        if self.spans.len() == 0 {
            let slice = self.later.next()?;
            (self.run, self.spans) = (&slice.run, slice.spans().iter());
        }
        self.remaining -= 1;
        Some(MessageRef::new(self.run, self.spans.next()?))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining, Some(self.remaining))
    }
}

impl ExactSizeIterator for BatchIter<'_> {}

/// Gives the records of a [`Batch`] as owned messages.
#[derive(Clone, Debug)]
pub struct BatchIntoIter(Records);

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
