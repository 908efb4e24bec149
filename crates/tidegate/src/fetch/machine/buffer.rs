//! One partition's prefetched batches, and the two positions between which they lie.

use std::collections::VecDeque;

use bytes::Buf;
use tidegate_wire::batch::{Batch, Batches, Codec};

use crate::fetch::split::{BatchRun, position_after};
use crate::inbound::{Join, LentBatch};
use crate::position::Position;

/// What a small compressed batch is taken to unpack to, in times its size. Few compress better.
const ASSUMED_RATIO: usize = 4;

#[derive(Debug)]
pub(super) struct FetchBuffer {
    runs: VecDeque<BatchRun>,
    /// The position after everything lent so far.
    read: Position,
    /// The position after everything fetched so far.
    fetched: Position,
    held: usize,
    unread: usize,
}

impl FetchBuffer {
    pub(super) fn at(position: Position) -> Self {
        Self { runs: VecDeque::new(), read: position, fetched: position, held: 0, unread: 0 }
    }

    /// The memory that the batches pin.
    pub(super) fn held(&self) -> usize {
        self.held
    }

    /// The size of the batches.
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
    pub(super) fn extend(&mut self, runs: Vec<BatchRun>, next: Position) {
        self.read = self.read();
        for mut run in runs {
            while let Some((size, after)) = first_batch(&run.bytes)
                && after.offset() <= self.fetched.offset()
            {
                run.bytes.advance(size);
            }
            if !run.bytes.is_empty() {
                self.fetched = run.next;
                self.held += run.memory();
                self.unread += run.bytes.len();
                self.runs.push_back(run);
            }
        }
        if next.offset() > self.fetched.offset() {
            self.fetched = next;
        }
    }

    /// Takes the next batch out of the buffer, or small ones that should unpack to about `join_bytes` together.
    pub(super) fn lend(&mut self, join_bytes: usize) -> Option<LentBatch> {
        let Some(run) = self.runs.front_mut() else {
            self.runs.shrink_to(4);
            return None;
        };
        // What was taken back may begin with batches that have been read.
        while let Some((size, after)) = first_batch(&run.bytes)
            && after.offset() <= self.read.offset()
            && size < run.bytes.len()
        {
            run.bytes.advance(size);
            self.unread -= size;
        }
        let (size, next, join) =
            first_batches(&run.bytes, join_bytes).unwrap_or((run.bytes.len(), run.next, None));
        let mut batch = LentBatch {
            bytes: run.bytes.split_to(size),
            from: self.read,
            next,
            capacity: run.capacity,
            shares_buffer: true,
            join,
        };
        if let Some(run) = self.runs.pop_front_if(|run| run.bytes.is_empty()) {
            self.held -= run.memory();
            batch.next = run.next;
            batch.shares_buffer = !run.is_last_in_buffer;
        }
        self.unread -= size;
        self.read = batch.next;
        Some(batch)
    }

    /// Takes back the batch that was lent last, for its records from `rest.from` on.
    pub(super) fn take_back(&mut self, rest: LentBatch) {
        let LentBatch { bytes, from, capacity, .. } = rest;
        let run = BatchRun { bytes, next: self.read(), capacity, is_last_in_buffer: true };
        self.read = from;
        self.held += run.memory();
        self.unread += run.bytes.len();
        self.runs.push_front(run);
    }

    /// Whether the records from `offset` on, which is before [`read`](Self::read), are all still here.
    pub(super) fn reaches_back_to(&self, offset: i64) -> bool {
        let first = self.runs.front().and_then(|run| Batch::first(&run.bytes).ok()?);
        first.is_some_and(|batch| batch.header.base_offset <= offset)
    }

    /// Goes back to a position that the buffer [reaches](Self::reaches_back_to).
    pub(super) fn rewind(&mut self, position: Position) {
        self.read = position;
    }

    /// Drops every batch, so that what was unread is fetched again.
    pub(super) fn clear(&mut self) {
        *self = Self::at(self.read());
    }
}

/// The size of the first batch of a run, and the position after it.
fn first_batch(run: &[u8]) -> Option<(usize, Position)> {
    let batch = Batch::first(run).ok()??;
    Some((batch.bytes.len(), position_after(&batch.header)))
}

/// Like [`first_batch`], with those after it that can be joined to it within `join_bytes`.
fn first_batches(run: &[u8], join_bytes: usize) -> Option<(usize, Position, Option<Join>)> {
    let unpacked_size = |batch: &Batch<'_>| {
        batch.bytes.len() * if batch.header.codec == Codec::None { 1 } else { ASSUMED_RATIO }
    };
    let mut batches = Batches::new(run).map_while(Result::ok);
    let first = batches.next()?;
    let (mut last, mut size, mut unpacked) =
        (first.header, first.bytes.len(), unpacked_size(&first));
    for batch in batches {
        unpacked += unpacked_size(&batch);
        if unpacked > join_bytes || !batch.header.can_join(&last) {
            break;
        }
        last = batch.header;
        size += batch.bytes.len();
    }
    let join = Join { bytes: join_bytes, end_offset: last.next_offset() };
    Some((size, position_after(&last), (size > first.bytes.len()).then_some(join)))
}
