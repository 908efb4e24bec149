//! The reader's side of the machine: starting, seeking, and taking one batch at a time.

use std::task::Waker;
use std::time::Duration;

use tokio::time::Instant;

use super::logging::debug_partition;
use super::offset_lookup::OffsetLookup;
use super::partition::Demand;
use super::read_error::ReadError;
use super::{FetchMachine, StreamId, drop_later};
use crate::error::Error;
use crate::inbound::{Contention, LentBatch};
use crate::position::{Position, Start};
use crate::stats::Event;

/// Reads this close together count as one in the order of eviction, which is costly to change.
const READ_TIME_RESOLUTION: Duration = Duration::from_millis(1);

/// Small batches are unpacked together up to about this size, since each unpacking costs as much as ten small records
/// do. Twice this, with the spans of its records, stays within what a message may keep.
const MAX_JOIN_BYTES: usize = 16 << 10;

/// How a reader asks for a batch.
#[derive(Clone, Copy, Debug)]
pub(in crate::fetch) struct ReadOptions<'a> {
    pub(in crate::fetch) waker: &'a Waker,
    /// It has nothing else to do if there is no batch, unlike one partition of a fair merge.
    pub(in crate::fetch) is_urgent: bool,
    /// It has handed out every record before this batch, so the position may jump.
    pub(in crate::fetch) may_reset: bool,
    /// Small batches may come several at a time.
    pub(in crate::fetch) may_join: bool,
}

/// What a reader gets when it has finished a batch.
#[derive(Debug)]
pub(in crate::fetch) enum ReadOutcome {
    Batch(LentBatch, Contention),
    /// Nothing yet. The waker fires when there is, or when the position or the lag changes.
    Pending,
    /// The reset policy has moved the position. Ask again.
    Reset,
    Failed(Error),
    Ended,
}

impl FetchMachine {
    pub(in crate::fetch) fn open(&mut self, id: StreamId, now: Instant) {
        let Some(state) = self.partitions.get_mut(&id) else { return };
        state.is_open = true;
        state.meter.on_progress(now);
        self.update_status(id, now);
        self.allocate_memory(now);
    }

    pub(in crate::fetch) fn seek(&mut self, id: StreamId, to: Start, now: Instant) {
        let Some(state) = self.partitions.get_mut(&id) else { return };
        let from = state.position().map(Position::offset);
        debug_partition!(self.effects, state, from, ?to, "seeking");
        state.start_from(to.into());
        self.remainders.remove(id, state);
        state.slow_storage = None;
        // Only now, or the partition would have ended instead of reporting the truncation.
        if let Some(ReadError::Truncated(offset)) = state.read_error {
            state.truncate_end(offset);
        }
        drop_later(&mut self.effects, state.read_error.take());
        state.is_full = false;
        state.demand = Demand::Prefetch;
        state.route.validated_epoch = None;
        state.meter.on_progress(now);
        self.reschedule(id, now);
        self.wake(id);
        self.allocate_memory(now);
    }

    /// Frees the remainder that the reader has finished, and lends it the next batch.
    pub(in crate::fetch) fn next_batch(
        &mut self,
        id: StreamId,
        options: ReadOptions<'_>,
        now: Instant,
    ) -> ReadOutcome {
        let join_bytes = if options.may_join { self.join_bytes() } else { 0 };
        let Some(state) = self.partitions.get_mut(&id) else { return ReadOutcome::Ended };
        self.remainders.remove(id, state);
        self.budget.replies.recheck |= state.evictable_from > now;
        if !(state.evictable_from..state.evictable_from + READ_TIME_RESOLUTION).contains(&now) {
            state.evictable_from = now;
        }
        state.meter.on_progress(now);
        state.meter.is_reading = true;
        state.batch_lent_at = None;
        let earlier_demand = std::mem::replace(&mut state.demand, Demand::Prefetch);

        let next = if state.is_read_to_the_end() {
            state.drop_prefetch(&mut self.effects);
            ReadOutcome::Ended
        } else if let Some(batch) = state.buffer.as_mut().and_then(|buffer| buffer.lend(join_bytes))
        {
            let batch = LentBatch { next: state.within_end(batch.next), ..batch };
            return self.on_batch_lent(id, batch, now);
        } else if let Some(read_error) = state.read_error.clone() {
            return self.apply_reset_policy(id, &read_error, options.may_reset, now);
        } else {
            state.meter.is_reading = false;
            state.is_full = false;
            state.demand = match earlier_demand {
                Demand::Waiting(_) => earlier_demand,
                _ if options.is_urgent => Demand::Waiting(now),
                _ => Demand::Prefetch,
            };
            self.effects.register(&mut state.waker, options.waker);
            ReadOutcome::Pending
        };
        self.update_status(id, now);
        self.allocate_memory(now);
        next
    }

    /// Every partition may hold twice this at once, and all of that is only an eighth of the budget.
    fn join_bytes(&self) -> usize {
        (self.settings.budget / 16 / self.partitions.len().max(1)).min(MAX_JOIN_BYTES)
    }

    /// Takes back the small batches that the reader has not joined.
    pub(in crate::fetch) fn take_back(&mut self, id: StreamId, rest: LentBatch, now: Instant) {
        let Some(buffer) = self.partitions.get_mut(&id).and_then(|state| state.buffer.as_mut())
        else {
            return;
        };
        buffer.take_back(rest);
        self.update_status(id, now);
        self.make_room(now);
    }

    fn on_batch_lent(&mut self, id: StreamId, batch: LentBatch, now: Instant) -> ReadOutcome {
        let Some(state) = self.partitions.get_mut(&id) else { return ReadOutcome::Ended };
        state.batch_lent_at = Some(now);
        state.batches_on_demand = state.batches_on_demand.saturating_sub(1);
        if state.batches_on_demand > 0 {
            state.demand = Demand::Deferred;
        }
        let budget = &mut self.budget;
        budget.is_merge_starved = false;
        let limits = budget.share_limits();
        if budget.is_merged {
            budget.merge_depth.on_read(batch.bytes.len());
        } else {
            budget.shares.on_read(&mut state.recent_use, batch.bytes.len(), limits);
        }
        let (low, high) = budget.watermarks(state);
        state.is_full &= state.unread() >= low.max(1);
        let wants_larger_share = budget.shares.is_busy(state.recent_use) && high < limits.most;

        self.update_status(id, now);
        self.set_latest_aside(now);
        if wants_larger_share {
            self.evict_idle_remainders(now);
        }
        self.prefetch_if_busy(id, now);
        self.allocate_memory(now);
        let contention = self.contention(id, batch.bytes.len());
        ReadOutcome::Batch(batch, contention)
    }

    /// Applies the reset policy, now that everything before the error has been read.
    fn apply_reset_policy(
        &mut self,
        id: StreamId,
        read_error: &ReadError,
        may_reset: bool,
        now: Instant,
    ) -> ReadOutcome {
        let Some(state) = self.partitions.get_mut(&id) else { return ReadOutcome::Ended };
        let reason = read_error.to_error(&state.partition, state.position());
        let Some(to) = read_error.reset_to(self.settings.reset).filter(|_| may_reset) else {
            self.update_status(id, now);
            self.allocate_memory(now);
            return ReadOutcome::Failed(reason);
        };
        if matches!(read_error, ReadError::Recreated) && state.end.is_some() {
            // What was to be read is gone.
            state.end = Some(OffsetLookup::Found(Position::new(0)));
        }
        let from = state.position().map_or(-1, Position::offset);
        let error = reason.clone();
        debug_partition!(self.effects, state, from, ?to, %error, "resetting the position");
        let partition = state.partition.clone();
        self.events.push(Event::Reset { partition, from, reason });
        if self.is_deleted(id) {
            self.remove(id, now);
        }
        self.seek(id, to, now);
        ReadOutcome::Reset
    }

    /// The position after everything lent so far.
    pub(in crate::fetch) fn position(&self, id: StreamId) -> Option<Position> {
        self.partitions.get(&id)?.position()
    }

    /// Whether looking up the start and the end is over. If not, the waker fires on progress.
    pub(in crate::fetch) fn is_located(&mut self, id: StreamId, waker: &Waker) -> bool {
        let Some(state) = self.partitions.get_mut(&id) else { return true };
        self.effects.register(&mut state.waker, waker);
        state.is_located() || state.read_error.is_some()
    }
}
