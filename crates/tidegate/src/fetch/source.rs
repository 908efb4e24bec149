//! One partition's records, as the task that reads them sees them.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::time::Instant;

use super::decode::Decoder;
use super::fetcher::{Fetcher, SourceControl};
use super::machine::{FetchMachine, ReadOptions, ReadOutcome, SharedCursor, StreamId};
use super::pending_batch::PendingBatch;
use super::timer::StreamTimer;
use super::yielding::YieldCounter;
use crate::cluster::Interest;
use crate::error::{Error, Result};
use crate::message::{Batch, Limit, Message, RecordQueue};
use crate::position::{self, Position, Start};
use crate::time::after;
use crate::topic::TopicPartition;

/// Dropping it removes the partition from its [`Fetcher`].
///
/// A record leaves `ready` only in the poll that returns it, so every receive can be cancelled.
#[derive(Debug)]
pub(crate) struct PartitionSource {
    ready: RecordQueue,
    shared_cursor: Arc<SharedCursor>,
    yield_counter: YieldCounter,
    pub(super) merge_role: MergeRole,
    /// The batch that more records are still to be decoded from.
    decoder: Option<Decoder>,
    /// The position after the records in `ready`.
    decoded: Option<Position>,
    /// Why the next record cannot be decoded.
    decode_error: Option<Error>,
    pending_batch: Option<PendingBatch>,
    timer: StreamTimer,
    /// Batches borrowed so far.
    pub(super) batches_read: u64,
    /// The memory that the last of them takes, unpacked.
    pub(super) last_batch_size: usize,
    id: StreamId,
    partition: TopicPartition,
    fetcher: Fetcher,
    _interest: Interest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum MergeRole {
    Unmerged,
    /// In a merge that can go on without it.
    Optional,
    /// In a merge that waits for it.
    Required,
}

impl PartitionSource {
    pub(super) fn new(
        fetcher: Fetcher,
        id: StreamId,
        shared_cursor: Arc<SharedCursor>,
        partition: TopicPartition,
        interest: Interest,
    ) -> Self {
        Self {
            ready: RecordQueue::default(),
            shared_cursor,
            yield_counter: YieldCounter::default(),
            merge_role: MergeRole::Unmerged,
            decoder: None,
            decoded: None,
            decode_error: None,
            pending_batch: None,
            timer: StreamTimer::default(),
            batches_read: 0,
            last_batch_size: 0,
            id,
            partition,
            fetcher,
            _interest: interest,
        }
    }

    pub(crate) fn partition(&self) -> &TopicPartition {
        &self.partition
    }

    pub(crate) fn control(&self) -> SourceControl {
        SourceControl { shared: Arc::clone(self.fetcher.shared()), id: self.id }
    }

    /// Allows fetching, once there is a start too.
    pub(crate) fn open(&mut self) {
        self.with(|machine, id, now| machine.open(id, now));
    }

    /// Sets the start, or moves the position. Either way it clears any error.
    pub(crate) fn seek(&mut self, to: Start) {
        self.discard();
        self.decoded = self.with(|machine, id, now| {
            machine.seek(id, to, now);
            machine.position(id)
        });
    }

    /// The next record. `None` is the end, and an error repeats until a seek.
    #[inline]
    pub(crate) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Message>>> {
        ready!(self.poll_ready(cx))?;
        Poll::Ready(Ok(self.pop()))
    }

    /// The next record, if it is decoded and so is the one after it.
    #[inline]
    pub(crate) fn try_next(&mut self) -> Option<Message> {
        if self.ready.len() > 1 && !self.has_ended() { self.pop() } else { None }
    }

    #[inline]
    fn pop(&mut self) -> Option<Message> {
        let message = self.ready.pop();
        self.pending_batch = None;
        let next_offset = message.as_ref().map(|message| message.offset() + 1);
        self.shared_cursor.set_offset(next_offset.filter(|_| self.holds_records()));
        message
    }

    pub(crate) fn poll_batch(
        &mut self,
        cx: &mut Context<'_>,
        limit: Limit,
    ) -> Poll<Result<Option<Batch>>> {
        ready!(self.poll_ready(cx))?;
        while !self.ready.is_empty() && !self.ready.fills(limit) {
            match self.poll_decode(cx) {
                Poll::Ready(Ok(true)) => {}
                // An end or an error comes up again when the records before it are gone.
                Poll::Ready(_) => break,
                Poll::Pending => {
                    ready!(self.poll_batch_deadline(cx, limit));
                    break;
                }
            }
        }
        let batch = self.ready.take(limit);
        self.pending_batch = None;
        self.publish_offset();
        Poll::Ready(Ok(batch))
    }

    /// The timestamp of the next record, which stays the next.
    pub(super) fn poll_peek(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<i64>>> {
        self.poll_ready(cx).map_ok(|()| self.ready.first_timestamp())
    }

    /// Resolves when there is a record in `ready`, or never will be.
    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        if self.merge_role == MergeRole::Unmerged {
            ready!(self.yield_counter.poll(cx));
        }
        if self.has_ended() {
            self.decoded = self.cursor();
            self.discard();
        } else if self.ready.is_empty() {
            ready!(self.poll_decode(cx))?;
        }
        Poll::Ready(Ok(()))
    }

    /// Adds records to `ready`, or else gives false at the end.
    fn poll_decode(&mut self, cx: &mut Context<'_>) -> Poll<Result<bool>> {
        loop {
            if let Some(error) = &self.decode_error {
                return Poll::Ready(Err(error.clone()));
            }
            let Some(decoder) = &mut self.decoder else {
                if ready!(self.poll_next_batch(cx))? {
                    continue;
                }
                return Poll::Ready(Ok(false));
            };
            let records = decoder.next_records(&self.partition);
            self.decoded = Some(decoder.position());
            self.decoder.take_if(|decoder| decoder.is_done());
            match records {
                Ok(Some(records)) => {
                    self.ready.push(records);
                    self.publish_offset();
                    return Poll::Ready(Ok(true));
                }
                Ok(None) => {}
                Err(error) => self.decode_error = Some(error),
            }
        }
    }

    /// Asks the machine for a batch, and gives false at the end.
    fn poll_next_batch(&mut self, cx: &mut Context<'_>) -> Poll<Result<bool>> {
        let is_urgent = self.merge_role != MergeRole::Optional;
        let options =
            ReadOptions { waker: cx.waker(), is_urgent, may_reset: self.ready.is_empty() };
        let (next, position) = self
            .with(|machine, id, now| (machine.next_batch(id, options, now), machine.position(id)));
        self.decoded = match &next {
            ReadOutcome::Batch(batch) => Some(batch.from),
            ReadOutcome::Ended => position.or(self.decoded),
            _ => position,
        };
        self.publish_offset();
        match next {
            ReadOutcome::Batch(batch) => {
                match self.fetcher.shared().decoders.open(batch, &self.partition) {
                    Ok(decoder) => {
                        self.batches_read += 1;
                        self.last_batch_size = decoder.size();
                        self.decoder = Some(decoder);
                    }
                    Err(error) => {
                        self.decode_error = Some(error);
                        self.publish_offset();
                    }
                }
            }
            ReadOutcome::Reset => {}
            ReadOutcome::Pending => return Poll::Pending,
            ReadOutcome::Failed(error) => return Poll::Ready(Err(error)),
            ReadOutcome::Ended => return Poll::Ready(Ok(false)),
        }
        Poll::Ready(Ok(true))
    }

    /// Resolves when the pending batch has waited long enough.
    fn poll_batch_deadline(&mut self, cx: &mut Context<'_>, limit: Limit) -> Poll<()> {
        if limit.wait.is_zero() {
            return Poll::Ready(());
        }
        let latest = after(Instant::now(), limit.wait);
        let shared = self.fetcher.shared();
        let pending_batch = self
            .pending_batch
            .get_or_insert_with(|| PendingBatch::new(latest, &shared.pending_batch_bytes));
        pending_batch.deadline = pending_batch.deadline.min(latest);
        // One receive from a merge would otherwise hold a batch for every partition.
        if self.merge_role == MergeRole::Optional
            && pending_batch.resize(self.ready.size()) > shared.settings.budget / 4
        {
            return Poll::Ready(());
        }
        self.timer.poll_until(pending_batch.deadline, cx)
    }

    /// When the records that are held back for a batch to fill must be handed over.
    pub(super) fn batch_deadline(&self) -> Option<Instant> {
        Some(self.pending_batch.as_ref()?.deadline)
    }

    /// Resolves when the start and the end have been looked up, or that has failed for good.
    pub(crate) fn poll_located(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let located = self.with(|machine, id, _| machine.is_located(id, cx.waker()));
        if located { Poll::Ready(()) } else { Poll::Pending }
    }

    /// Frees the unpacked batch. Its remaining records are unpacked again when they are asked for.
    pub(super) fn repack(&mut self) {
        if let Some(position) = self.cursor().filter(|_| self.holds_records()) {
            self.discard();
            self.decoded = Some(position);
            self.with(|machine, id, now| machine.return_batch(id, position, now));
        }
    }

    fn discard(&mut self) {
        self.ready = RecordQueue::default();
        self.decoder = None;
        self.decode_error = None;
        self.pending_batch = None;
        self.publish_offset();
    }

    fn publish_offset(&self) {
        self.shared_cursor
            .set_offset(self.cursor().filter(|_| self.holds_records()).map(Position::offset));
    }

    /// Whether it is part of the way through a batch.
    #[inline]
    pub(super) fn holds_records(&self) -> bool {
        !self.ready.is_empty() || self.decoder.is_some() || self.decode_error.is_some()
    }

    #[inline]
    pub(crate) fn has_ended(&self) -> bool {
        self.shared_cursor.has_ended() || self.fetcher.shared().context.is_stopped()
    }

    /// The position of the next record, as of the last poll. It takes no lock.
    #[inline]
    pub(crate) fn cursor(&self) -> Option<Position> {
        self.ready.position().or(self.decoded)
    }

    /// The position of the next record, past any markers that have been fetched since the last poll.
    pub(crate) fn position(&self) -> Option<Position> {
        if self.holds_records() || self.has_ended() {
            return self.cursor();
        }
        self.fetcher.shared().read(|machine| machine.position(self.id))
    }

    pub(crate) fn lag(&self) -> Option<u64> {
        let end = self.fetcher.shared().read(|machine| machine.log_end(self.id))?;
        Some(position::lag(self.position()?.offset(), end))
    }

    /// Whether every record that the broker is known to have has been handed out.
    pub(crate) fn is_caught_up(&self) -> bool {
        !self.holds_records() && self.fetcher.shared().read(|machine| machine.is_caught_up(self.id))
    }

    /// Why the last request for this partition failed, unless one has succeeded since.
    pub(crate) fn last_error(&self) -> Option<Error> {
        self.fetcher.shared().read(|machine| machine.last_error(self.id))
    }

    fn with<T>(&self, change: impl FnOnce(&mut FetchMachine, StreamId, Instant) -> T) -> T {
        self.fetcher.shared().with(|machine, now| change(machine, self.id, now))
    }
}

impl AsMut<Self> for PartitionSource {
    #[inline]
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

impl Drop for PartitionSource {
    fn drop(&mut self) {
        self.control().end();
    }
}
