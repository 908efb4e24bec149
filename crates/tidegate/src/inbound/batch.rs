//! A batch as it was fetched.

use bytes::Bytes;
use tidegate_wire::batch::BatchHeader;

use crate::position::Position;
use crate::topic::TopicPartition;

/// A batch for the reader, or several small ones. It wants their records from `from` up to `next`.
#[derive(Debug)]
pub(crate) struct LentBatch {
    pub(crate) bytes: Bytes,
    pub(crate) from: Position,
    pub(crate) next: Position,
    /// That of the buffer which it is in.
    pub(crate) capacity: usize,
    /// Whether later batches are in that buffer too. The last of them is charged for it.
    pub(crate) shares_buffer: bool,
    pub(crate) join: Option<Join>,
}

/// How several small batches are unpacked as one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Join {
    /// About how much is unpacked. The reader gives back the rest.
    pub(crate) bytes: usize,
    /// The offset after the last of the batches. `next` may be past markers that follow, or before it at an end.
    pub(crate) end_offset: i64,
}

impl LentBatch {
    /// Where reading goes on if the batches up to the end of `unpacked` are all that is unpacked.
    pub(super) fn next_after(&self, unpacked: &BatchHeader) -> Position {
        let offset = unpacked.next_offset();
        if self.join.is_some_and(|join| offset < join.end_offset) && offset < self.next.offset() {
            return Position::new(offset).with_leader_epoch(unpacked.leader_epoch);
        }
        self.next
    }

    /// What is left from `from` on, if anything is. A batch that is a small part of its buffer is copied out of it.
    pub(crate) fn rest_from(self, from: Position) -> Option<Self> {
        if from == self.next {
            return None;
        }
        let len = self.bytes.len();
        if self.shares_buffer || self.capacity > 2 * len {
            let bytes = Bytes::copy_from_slice(&self.bytes);
            return Some(Self { bytes, from, capacity: len, shares_buffer: false, ..self });
        }
        Some(Self { from, ..self })
    }
}

pub(crate) fn cannot_read(partition: &TopicPartition, at: Option<Position>) -> String {
    match at {
        Some(position) => format!("cannot read {partition} at offset {position}"),
        None => format!("cannot read {partition}"),
    }
}
