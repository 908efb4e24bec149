//! One partition's prefetched batches, and the two positions between which they lie.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::fetch::split::RawBatch;
use crate::position::Position;

#[derive(Debug)]
pub(super) struct FetchBuffer {
    batches: VecDeque<RawBatch>,
    /// The offset from which the reader has the front batch. That batch stays here, and counts
    /// in the budget, so that a reader can return it instead of fetching it again.
    lent_from: Option<i64>,
    /// The position after everything lent so far.
    read: Position,
    /// The position after everything fetched so far.
    fetched: Position,
    held: usize,
    unread: usize,
}

/// A batch for the reader, which wants its records from `from` up to `next`.
#[derive(Debug)]
pub(in crate::fetch) struct LentBatch {
    pub(in crate::fetch) bytes: Bytes,
    pub(in crate::fetch) from: Position,
    pub(in crate::fetch) next: Position,
}

impl FetchBuffer {
    pub(super) fn at(position: Position) -> Self {
        let batches = VecDeque::new();
        Self { batches, lent_from: None, read: position, fetched: position, held: 0, unread: 0 }
    }

    /// The memory that the batches pin.
    pub(super) fn held(&self) -> usize {
        self.held
    }

    /// The size of the batches not yet lent.
    pub(super) fn unread(&self) -> usize {
        self.unread
    }

    pub(super) fn fetched(&self) -> Position {
        self.fetched
    }

    /// The position after everything lent so far, and after any markers or gaps that end the buffer.
    pub(super) fn read(&self) -> Position {
        if self.unread == 0 { self.fetched } else { self.read }
    }

    /// Adds the batches of a reply that reaches `next`, except those that were fetched before.
    pub(super) fn extend(&mut self, batches: Vec<RawBatch>, next: Position) {
        self.read = self.read();
        for batch in batches {
            if batch.next.offset() > self.fetched.offset() {
                self.fetched = batch.next;
                self.held += batch.memory;
                self.unread += batch.bytes.len();
                self.batches.push_back(batch);
            }
        }
        if next.offset() > self.fetched.offset() {
            self.fetched = next;
        }
    }

    /// Frees the batch that was lent last, and lends the next.
    pub(super) fn lend(&mut self) -> Option<LentBatch> {
        if self.lent_from.take().is_some()
            && let Some(finished) = self.batches.pop_front()
        {
            self.held -= finished.memory;
        }
        let Some(RawBatch { bytes, next, .. }) = self.batches.front() else {
            self.batches.shrink_to(16);
            return None;
        };
        let batch = LentBatch { bytes: bytes.clone(), from: self.read, next: *next };
        self.lent_from = Some(batch.from.offset());
        self.unread -= batch.bytes.len();
        self.read = batch.next;
        Some(batch)
    }

    /// Takes back the lent batch, unread from `position` on. False if that is no longer here.
    pub(super) fn take_back(&mut self, position: Position) -> bool {
        let here = self.lent_from.is_some_and(|from| from <= position.offset());
        if here {
            self.lent_from = None;
            self.unread += self.batches.front().map_or(0, |batch| batch.bytes.len());
            self.read = position;
        }
        here
    }

    /// Drops every batch, so that what was unread is fetched again.
    pub(super) fn clear(&mut self) {
        *self = Self::at(self.read());
    }
}
