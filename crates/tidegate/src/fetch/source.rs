//! One partition's records, as the task that reads them sees them.

use std::mem::take;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::time::Instant;

use super::fetcher::{Fetcher, SourceControl};
use super::machine::{FetchMachine, ReadOptions, ReadOutcome, SharedCursor, StreamId};
use super::read_ahead::ReadAhead;
use super::remainder::Remainder;
use super::timer::StreamTimer;
use super::yielding::YieldCounter;
use crate::cluster::Interest;
use crate::error::{Error, Result};
use crate::inbound::{Contention, LentBatch};
use crate::message::{Batch, Limit, Message, Peeked, WeakRange};
use crate::position::{self, Position, Start};
use crate::time::after;
use crate::topic::TopicPartition;

/// Batches that compress better than this are not as small as they look.
const MAX_RATIO_TO_JOIN: usize = 8;

/// Dropping it removes the partition from its [`Fetcher`].
///
/// Between receives it owns no records. The machine has the [`Remainder`], and this has a weak reference to its front,
/// from which most records are taken without a lock. The position moves only in the poll that returns a record, so
/// every receive can be cancelled.
#[derive(Debug)]
pub(crate) struct PartitionSource {
    /// Set while the machine has a remainder with records left, unless it has evicted that.
    front: Option<WeakRange>,
    /// Whether that remainder goes on after `front`.
    has_more: bool,
    /// The position of the next record, as of the last poll.
    position: Option<Position>,
    /// Whether it has been read to the end that it was given.
    is_finished: bool,
    shared_cursor: Arc<SharedCursor>,
    yield_counter: YieldCounter,
    pub(super) merge_role: MergeRole,
    /// Empty but during a poll.
    remainder: Remainder,
    /// Why the record after the remainder cannot be decoded.
    decode_error: Option<Error>,
    /// When the records that are held back for a batch to fill must be handed over.
    pub(super) batch_deadline: Option<Instant>,
    /// No record is handed out before then.
    held_until: Option<Instant>,
    timer: StreamTimer,
    /// Batches unpacked so far.
    pub(super) batches_read: u64,
    /// What the last of them unpacked to.
    pub(super) last_batch_size: usize,
    /// Whether the last of them was within [`MAX_RATIO_TO_JOIN`].
    may_join: bool,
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
            front: None,
            has_more: false,
            position: None,
            is_finished: false,
            shared_cursor,
            yield_counter: YieldCounter::default(),
            merge_role: MergeRole::Unmerged,
            remainder: Remainder::default(),
            decode_error: None,
            batch_deadline: None,
            held_until: None,
            timer: StreamTimer::default(),
            batches_read: 0,
            last_batch_size: 0,
            may_join: true,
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

    pub(crate) fn read_ahead(&self) -> ReadAhead {
        self.fetcher.read_ahead()
    }

    /// Allows fetching, once there is a start too.
    pub(crate) fn open(&mut self) {
        self.with(|machine, id, now| machine.open(id, now));
    }

    /// Sets the start, or moves the position. Either way it clears any error.
    pub(crate) fn seek(&mut self, to: Start) {
        self.discard();
        self.is_finished = false;
        self.position = self.with(|machine, id, now| {
            machine.seek(id, to, now);
            machine.position(id)
        });
    }

    /// Replaces any earlier hold.
    pub(crate) fn hold_until(&mut self, until: Instant) {
        self.held_until = Some(until);
        self.with(|machine, id, now| machine.hold_until(id, until, now));
    }

    /// Resolves when the hold is over, or the source has ended.
    #[cold]
    pub(crate) fn poll_hold(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(until) = self.held_until else { return Poll::Ready(()) };
        // This has the end wake the task.
        _ = self.poll_located(cx);
        if !self.has_ended() {
            ready!(self.timer.poll_until(until, cx));
        }
        self.held_until = None;
        Poll::Ready(())
    }

    /// The next record. `None` is the end, and an error repeats until a seek.
    #[inline]
    pub(crate) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Message>>> {
        ready!(self.poll_turn(cx));
        if let Some(message) = self.next_if_decoded() {
            return Poll::Ready(Ok(Some(message)));
        }
        self.with_remainder(|source| {
            ready!(source.poll_ready(cx, Limit::default().records(1)))?;
            source.batch_deadline = None;
            Poll::Ready(Ok(source.remainder.ready.pop()))
        })
    }

    /// The next record, if it is decoded and so is the one after it.
    #[inline(always)]
    pub(crate) fn try_next(&mut self) -> Option<Message> {
        let is_at_hand = self.front.as_ref()?.len() > 1 && self.held_until.is_none();
        if is_at_hand { self.next_if_decoded() } else { None }
    }

    #[inline(always)]
    pub(crate) fn next_if_decoded(&mut self) -> Option<Message> {
        if !self.may_read_front() {
            return None;
        }
        let front = self.front.as_mut()?;
        let message = front.pop()?;
        if front.len() == 0 && !self.has_more {
            self.front = None;
        }
        self.batch_deadline = None;
        self.set_position(Some(message.next_position()));
        Some(message)
    }

    pub(crate) fn poll_batch(
        &mut self,
        cx: &mut Context<'_>,
        limit: Limit,
    ) -> Poll<Result<Option<Batch>>> {
        ready!(self.poll_turn(cx));
        let may_read = self.may_read_front();
        let front = self.front.as_mut().filter(|_| may_read);
        if let Some(batch) = front.and_then(|front| front.take_part(limit)) {
            self.batch_deadline = None;
            self.set_position(Some(batch.next_position()));
            return Poll::Ready(Ok(Some(batch)));
        }
        self.with_remainder(|source| {
            ready!(source.poll_ready(cx, limit))?;
            ready!(source.poll_fill(cx, limit));
            source.batch_deadline = None;
            Poll::Ready(Ok(source.remainder.ready.take(limit)))
        })
    }

    /// Looks at the next record, which stays the next.
    pub(crate) fn poll_peek(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Peeked>>> {
        let front = self.front.as_ref().filter(|_| self.may_read_front());
        if let Some(peeked) = front.and_then(WeakRange::peek) {
            return Poll::Ready(Ok(Some(peeked)));
        }
        self.with_remainder(|source| {
            ready!(source.poll_ready(cx, Limit::default().records(0)))?;
            Poll::Ready(Ok(source.remainder.ready.peek()))
        })
    }

    #[inline]
    fn may_read_front(&self) -> bool {
        !self.has_ended() && !self.shared_cursor.is_truncated()
    }

    #[inline]
    fn poll_turn(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.held_until.is_some() {
            ready!(self.poll_hold(cx));
        }
        match self.merge_role {
            MergeRole::Unmerged => self.yield_counter.poll(cx),
            MergeRole::Optional | MergeRole::Required => Poll::Ready(()),
        }
    }

    /// Takes the remainder from the machine, and gives it what `poll` leaves.
    #[inline(never)]
    fn with_remainder<T>(
        &mut self,
        poll: impl FnOnce(&mut Self) -> Poll<Result<Option<T>>>,
    ) -> Poll<Result<Option<T>>> {
        if self.has_ended() {
            self.discard();
            if !self.is_finished {
                self.fetcher.check_runtime()?;
            }
            return Poll::Ready(Ok(None));
        }
        self.take_remainder();
        let output = poll(self);
        self.return_remainder();
        if matches!(output, Poll::Ready(Ok(None))) {
            // The machine also ends a partition that it has removed since the check above.
            self.fetcher.check_runtime()?;
            self.is_finished = !self.has_ended();
        }
        output
    }

    fn take_remainder(&mut self) {
        self.remainder.decoded = self.position;
        let Some((front, position)) = self.front.take().zip(self.position) else { return };
        if let Some(remainder) =
            self.with(|machine, id, now| machine.take_remainder(id, position, now))
        {
            self.remainder = remainder;
            self.remainder.ready.catch_up_with(&front);
        } else {
            // What was evicted comes first, and the error comes up again after it.
            self.decode_error = None;
        }
    }

    fn return_remainder(&mut self) {
        let Remainder { ready, decoder, .. } = &self.remainder;
        if !self.remainder.is_empty() {
            let front = ready.front();
            self.has_more = decoder.is_some() || ready.len() > front.len();
            self.front = Some(front);
        }
        self.set_position(self.remainder.position());
        if self.front.is_some() {
            self.remainder.is_filling = self.batch_deadline.is_some();
            let (remainder, batch_size) = (take(&mut self.remainder), self.last_batch_size);
            self.with(|machine, id, now| machine.keep_remainder(id, remainder, batch_size, now));
        }
    }

    /// Resolves when there is a record in the remainder, or never will be.
    fn poll_ready(&mut self, cx: &mut Context<'_>, limit: Limit) -> Poll<Result<()>> {
        if self.remainder.ready.is_empty() {
            ready!(self.poll_decode(cx, limit))?;
        }
        Poll::Ready(Ok(()))
    }

    /// Resolves when the records in the remainder fill a batch, or are to be handed over as they are.
    fn poll_fill(&mut self, cx: &mut Context<'_>, limit: Limit) -> Poll<()> {
        loop {
            let Remainder { ready, decoder, is_slice, .. } = &self.remainder;
            // Another slice would cost another unpacking, and most of it would be left over.
            if ready.is_empty() || ready.fills(limit) || (*is_slice && decoder.is_none()) {
                return Poll::Ready(());
            }
            match self.poll_decode(cx, limit) {
                Poll::Ready(Ok(true)) => {}
                // An end or an error comes up again when the records before it are gone.
                Poll::Ready(_) => return Poll::Ready(()),
                Poll::Pending => return self.poll_batch_deadline(cx, limit),
            }
        }
    }

    /// Adds records to the remainder, or else gives false at the end.
    fn poll_decode(&mut self, cx: &mut Context<'_>, limit: Limit) -> Poll<Result<bool>> {
        loop {
            if let Some(error) = &self.decode_error {
                return Poll::Ready(Err(error.clone()));
            }
            let Some(decoder) = &mut self.remainder.decoder else {
                if ready!(self.poll_next_batch(cx, limit))? {
                    continue;
                }
                return Poll::Ready(Ok(false));
            };
            let records = decoder.next_records(&self.partition);
            self.remainder.decoded = Some(decoder.position());
            self.remainder.decoder.take_if(|decoder| decoder.is_done() || records.is_err());
            match records {
                Ok(Some(records)) => {
                    self.remainder.ready.push(records);
                    return Poll::Ready(Ok(true));
                }
                Ok(None) => {}
                Err(error) => self.decode_error = Some(error),
            }
        }
    }

    /// Asks the machine for a batch, and gives false at the end.
    fn poll_next_batch(&mut self, cx: &mut Context<'_>, limit: Limit) -> Poll<Result<bool>> {
        let options = ReadOptions {
            waker: cx.waker(),
            is_urgent: self.merge_role != MergeRole::Optional,
            may_reset: self.remainder.ready.is_empty(),
            may_join: self.may_join,
        };
        let (next, position) = self
            .with(|machine, id, now| (machine.next_batch(id, options, now), machine.position(id)));
        self.remainder.decoded = match &next {
            ReadOutcome::Batch(batch, _) => Some(batch.from),
            ReadOutcome::Ended => position.or(self.remainder.decoded),
            _ => position,
        };
        match next {
            ReadOutcome::Batch(batch, contention) => {
                self.decode_error = self.unpack(batch, contention, limit).err();
            }
            ReadOutcome::Reset => {}
            ReadOutcome::Pending => return Poll::Pending,
            ReadOutcome::Failed(error) => return Poll::Ready(Err(error)),
            ReadOutcome::Ended => return Poll::Ready(Ok(false)),
        }
        Poll::Ready(Ok(true))
    }

    fn unpack(&mut self, batch: LentBatch, contention: Contention, limit: Limit) -> Result<()> {
        let unpackers = &self.fetcher.shared().unpackers;
        let opened = unpackers.open(&batch, contention, limit, &self.partition)?;
        let join = batch.join;
        self.may_join = opened.size <= batch.bytes.len().saturating_mul(MAX_RATIO_TO_JOIN);
        match batch.rest_from(opened.decoder.next()) {
            Some(rest) if join.is_some() && !opened.is_slice => {
                self.with(|machine, id, now| machine.take_back(id, rest, now));
            }
            None if !opened.is_slice => {}
            rest => {
                self.with(|machine, id, now| machine.on_batch_sliced(id, opened.size, rest, now))
            }
        }
        self.batches_read += 1;
        self.last_batch_size = opened.size;
        self.remainder.decoder = Some(opened.decoder);
        self.remainder.is_slice = opened.is_slice;
        self.remainder.shared_capacity = opened.shared_capacity;
        Ok(())
    }

    /// Resolves when the batch has waited long enough to fill, or there is no memory for it to wait in.
    fn poll_batch_deadline(&mut self, cx: &mut Context<'_>, limit: Limit) -> Poll<()> {
        let memory = self.remainder.memory();
        if limit.wait.is_zero() || !self.fetcher.shared().read(|machine| machine.may_fill(memory)) {
            return Poll::Ready(());
        }
        let latest = after(Instant::now(), limit.wait);
        let deadline = self.batch_deadline.map_or(latest, |deadline| deadline.min(latest));
        self.batch_deadline = Some(deadline);
        self.timer.poll_until(deadline, cx)
    }

    /// Resolves when the start and the end have been looked up, or that has failed for good.
    pub(crate) fn poll_located(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let located = self.with(|machine, id, _| machine.is_located(id, cx.waker()));
        if located { Poll::Ready(()) } else { Poll::Pending }
    }

    /// A merge leaves it part of the way through a batch, and will not do so with the next few.
    pub(super) fn end_turn(&self) {
        self.with(|machine, id, _| machine.on_turn_ended(id));
    }

    fn discard(&mut self) {
        self.front = None;
        self.decode_error = None;
        self.batch_deadline = None;
        self.shared_cursor.set_offset(None);
    }

    #[inline]
    fn set_position(&mut self, position: Option<Position>) {
        self.position = position;
        let offset = position.filter(|_| self.holds_records()).map(Position::offset);
        self.shared_cursor.set_offset(offset);
    }

    /// Whether it is part of the way through a batch.
    #[inline]
    pub(super) fn holds_records(&self) -> bool {
        self.front.is_some() || self.decode_error.is_some()
    }

    #[inline]
    pub(crate) fn has_ended(&self) -> bool {
        self.shared_cursor.has_ended() || self.fetcher.shared().context.is_stopped()
    }

    /// The position of the next record, as of the last poll. It takes no lock.
    #[inline]
    pub(crate) fn cursor(&self) -> Option<Position> {
        self.position
    }

    /// The position of the next record, past any markers that have been fetched since the last poll.
    pub(crate) fn position(&self) -> Option<Position> {
        if self.holds_records() || self.has_ended() {
            return self.position;
        }
        self.read(FetchMachine::position)
    }

    pub(crate) fn lag(&self) -> Option<u64> {
        let offset = self.position().filter(|_| !self.has_ended())?.offset();
        let end = self.read(|machine, id| machine.log_end_for_lag(id, offset))?;
        Some(position::lag(offset, end))
    }

    /// Whether every record has been handed out that the broker had when it last answered.
    pub(crate) fn is_drained(&self) -> bool {
        !self.holds_records() && self.read(FetchMachine::is_drained)
    }

    /// Whether it is finished, or drained and still in touch with its broker.
    pub(crate) fn is_caught_up(&self) -> bool {
        self.is_finished
            || (!self.holds_records() && !self.has_ended() && self.read(FetchMachine::is_caught_up))
    }

    /// Why the last request for this partition failed, unless one has succeeded since.
    pub(crate) fn last_error(&self) -> Option<Error> {
        self.read(FetchMachine::last_error)
    }

    fn read<T>(&self, read: impl FnOnce(&FetchMachine, StreamId) -> T) -> T {
        self.fetcher.shared().read(|machine| read(machine, self.id))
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
