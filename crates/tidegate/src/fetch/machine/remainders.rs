//! Unpacked batches that are part of the way read: what each partition may keep, and whose is evicted.
//!
//! The batch that was unpacked last is outside the budget, so one of any size can be read. Any other is **set aside**,
//! and counts. If those of all the partitions that take turns do not fit, each keeps only a slice.

use std::collections::BTreeSet;
use std::mem::take;
use std::time::Duration;

use tokio::time::Instant;

use super::buffer::FetchBuffer;
use super::logging::debug_partition;
use super::partition::{Demand, PartitionState};
use super::shares::RecentUse;
use super::{FetchMachine, StreamId};
use crate::fetch::remainder::Remainder;
use crate::inbound::{Contention, LentBatch, MIN_ALLOWANCE};
use crate::position::Position;
use crate::time::after;

/// How long a remainder goes unread before it gives way to a busy partition's prefetch. A partition that comes back
/// after that is only slow, and gets the stall timeout from then on.
const FIRST_IDLE_TIMEOUT: Duration = Duration::from_secs(1);

/// When a merge by time has no room for a record of each partition, the same heads are evicted round after round, and
/// each time all that was prefetched behind them. So a partition prefetches again only after this many batches in peace.
const BATCHES_ON_DEMAND: u8 = 4;

#[derive(Debug, Default)]
pub(super) struct Remainders {
    /// The partition whose remainder is not set aside.
    latest: Option<StreamId>,
    /// The others, by when they will count as idle. That is also the order of eviction.
    set_aside: BTreeSet<(Instant, u64, StreamId)>,
    /// The sizes of all the batches that were ever set aside, added up.
    set_aside_bytes: u64,
}

/// One partition's remainder, and what is known of the batches that it unpacks.
#[derive(Debug, Default)]
pub(super) struct Unpacking {
    remainder: Option<Remainder>,
    /// Its key in [`Remainders::set_aside`], and the reader's offset when that was chosen.
    set_aside: Option<((Instant, u64), Option<i64>)>,
    /// What its recent batches unpacked to. A small one among large ones lowers it only by its own size.
    pub(super) batch_size: Option<usize>,
    /// Whether that batch has yet to be added to [`Remainders::set_aside_bytes`].
    is_uncounted: bool,
    /// That sum when the batch was lent, plus its own part in it since.
    set_aside_bytes: u64,
    /// The running mean of what other partitions set aside between two of its batches.
    other_bytes: Option<usize>,
    was_evicted_as_idle: bool,
}

impl Unpacking {
    fn on_unpacked(&mut self, size: usize) {
        self.batch_size = Some(size.max(self.batch_size.unwrap_or(0).saturating_sub(size)));
    }
}

impl PartitionState {
    pub(super) fn remainder_memory(&self) -> usize {
        let Some(remainder) = &self.unpacking.remainder else { return 0 };
        // Once the batches that were charged for a shared buffer are evicted, the remainder alone keeps it.
        remainder.memory() + if self.held() == 0 { remainder.shared_capacity } else { 0 }
    }

    /// What the budget is charged for the remainder.
    pub(super) fn set_aside_memory(&self) -> usize {
        self.unpacking
            .set_aside
            .map_or(0, |_| self.remainder_memory().saturating_sub(MIN_ALLOWANCE))
    }

    pub(super) fn has_remainder(&self) -> bool {
        self.unpacking.remainder.is_some()
    }

    pub(super) fn is_filling(&self) -> bool {
        self.unpacking.remainder.as_ref().is_some_and(|remainder| remainder.is_filling)
    }
}

impl Remainders {
    /// The caller must bring the budget's totals up to date.
    pub(super) fn remove(&mut self, id: StreamId, state: &mut PartitionState) -> Option<Remainder> {
        self.latest.take_if(|latest| *latest == id);
        if let Some(((idle_at, serial), _)) = state.unpacking.set_aside.take() {
            self.set_aside.remove(&(idle_at, serial, id));
        }
        state.unpacking.remainder.take()
    }
}

impl FetchMachine {
    /// Gives the reader its remainder. If that was evicted, the partition goes back to the reader's `position`.
    pub(in crate::fetch) fn take_remainder(
        &mut self,
        id: StreamId,
        position: Position,
        now: Instant,
    ) -> Option<Remainder> {
        let state = self.partitions.get_mut(&id)?;
        state.meter.shared_cursor.set_truncated(false);
        if let Some(remainder) = self.remainders.remove(id, state) {
            self.budget.account(id, state);
            return Some(remainder);
        }
        let buffer = state.buffer.as_mut()?;
        if buffer.reaches_back_to(position.offset()) {
            buffer.rewind(position);
        } else {
            state.buffer = Some(FetchBuffer::at(position));
            state.forget_read_error(&mut self.effects);
            state.route.validated_epoch = None;
            state.is_full = false;
            self.reschedule(id, now);
        }
        None
    }

    /// `batch_size` is what the latest batch in it unpacked to.
    pub(in crate::fetch) fn keep_remainder(
        &mut self,
        id: StreamId,
        remainder: Remainder,
        batch_size: usize,
        now: Instant,
    ) {
        self.set_latest_aside(now);
        let Some(state) = self.partitions.get_mut(&id) else { return };
        state.unpacking.remainder = Some(remainder);
        state.unpacking.on_unpacked(batch_size);
        self.remainders.latest = Some(id);
        self.budget.account(id, state);
        self.allocate_memory(now);
    }

    /// The reader had room for only a slice of a batch that unpacks to `size`, and gives back the rest.
    pub(in crate::fetch) fn on_batch_sliced(
        &mut self,
        id: StreamId,
        size: usize,
        rest: Option<LentBatch>,
        now: Instant,
    ) {
        let Some(state) = self.partitions.get_mut(&id) else { return };
        if let Some((buffer, rest)) = state.buffer.as_mut().zip(rest) {
            buffer.take_back(rest);
        }
        state.unpacking.on_unpacked(size);
        // Coming back for the same batch earns it no prefetch.
        state.recent_use = RecentUse::default();
        state.demand = Demand::Deferred;
        self.update_status(id, now);
        self.make_room(now);
    }

    /// A merge is about to set the partition's remainder aside. That is no sign that others need slices.
    pub(in crate::fetch) fn on_turn_ended(&mut self, id: StreamId) {
        if let Some(state) = self.partitions.get_mut(&id) {
            state.unpacking.is_uncounted = false;
        }
    }

    /// Whether a batch that takes `memory` may wait to fill.
    pub(in crate::fetch) fn may_fill(&self, memory: usize) -> bool {
        self.budget.filling() + memory <= self.settings.budget / 2 && self.budget.fits(memory)
    }

    /// The memory in the remainder that is outside the budget.
    pub(super) fn latest_remainder_memory(&self) -> usize {
        let latest = self.remainders.latest.and_then(|id| self.partitions.get(&id));
        latest.map_or(0, PartitionState::remainder_memory)
    }

    /// Who will share the memory for unpacked batches with the one that `id` is being lent.
    ///
    /// At first that is every partition with a backlog. Later it is those that have set a batch aside since this one's
    /// last, which leaves out the stalled, and lets a fast reader among slow ones keep whole batches. In a merge
    /// by time it stays every partition, since each has its head.
    pub(super) fn contention(&mut self, id: StreamId, lent_bytes: usize) -> Contention {
        let Some(state) = self.partitions.get_mut(&id) else { return Contention::default() };
        let all = self.budget.contention(state);
        if self.budget.is_merged_by_time {
            return all;
        }
        // A small batch is over before the others have moved, which says nothing of the next large one.
        if state.is_small_beside_batch(lent_bytes)
            && let Some(other_bytes) = state.unpacking.other_bytes
        {
            return Contention { other_bytes, other_batches: 0, ..all };
        }
        let unpacking = &mut state.unpacking;
        let total = self.remainders.set_aside_bytes;
        let since = total - std::mem::replace(&mut unpacking.set_aside_bytes, total);
        unpacking.is_uncounted = true;
        let Some(size) = unpacking.batch_size else {
            return if self.budget.is_merged { Contention::default() } else { all };
        };
        let most = all.other_batches.saturating_mul(size).saturating_add(all.other_bytes);
        let recent = usize::try_from(since).unwrap_or(usize::MAX).min(most);
        // Without the mean, a small slice would be over before others had set any aside, and be followed by a large one.
        let other_bytes = unpacking.other_bytes.map_or(recent, |mean| mean.midpoint(recent));
        unpacking.other_bytes = Some(other_bytes);
        Contention { other_bytes, other_batches: 0, ..all }
    }

    /// An unfinished one is that of a partition which is held for a moment. Setting it aside might evict it.
    pub(super) fn free_latest_if_finished(&mut self, now: Instant) {
        let latest = self.remainders.latest.and_then(|id| self.partitions.get(&id));
        if latest.is_some_and(|state| state.meter.shared_cursor.offset().is_none()) {
            self.set_latest_aside(now);
        }
    }

    /// Another batch is about to be read, so the latest remainder is charged to the budget, or freed if it is finished.
    pub(super) fn set_latest_aside(&mut self, now: Instant) {
        let Some(id) = self.remainders.latest.take() else { return };
        let Some(state) = self.partitions.get_mut(&id) else { return };
        if state.meter.shared_cursor.offset().is_none() {
            state.unpacking.remainder = None;
            self.budget.account(id, state);
            return;
        }
        if take(&mut state.unpacking.is_uncounted) {
            let size = state.unpacking.batch_size.unwrap_or(0) as u64;
            self.remainders.set_aside_bytes += size;
            state.unpacking.set_aside_bytes += size;
        }
        self.start_idle_timeout(id, now);
        self.make_room(now);
    }

    fn start_idle_timeout(&mut self, id: StreamId, now: Instant) {
        let serial = self.next_serial();
        let Some(state) = self.partitions.get_mut(&id) else { return };
        let is_slow = state.unpacking.was_evicted_as_idle;
        let idle_at =
            after(now, if is_slow { self.settings.stall_timeout } else { FIRST_IDLE_TIMEOUT });
        state.unpacking.set_aside = Some(((idle_at, serial), state.meter.shared_cursor.offset()));
        self.remainders.set_aside.insert((idle_at, serial, id));
        self.budget.account(id, state);
    }

    /// Evicts the remainders that have not been read for their idle timeouts.
    pub(super) fn evict_idle_remainders(&mut self, now: Instant) {
        while self.remainders.set_aside.first().is_some_and(|&(idle_at, ..)| idle_at < now)
            && let Some((_, _, id)) = self.remainders.set_aside.pop_first()
            && let Some(state) = self.partitions.get_mut(&id)
        {
            let offset = state.meter.shared_cursor.offset();
            if state.unpacking.set_aside.is_some_and(|(_, then)| then == offset) {
                state.unpacking.was_evicted_as_idle = true;
                self.evict_remainder(id, now);
            } else {
                self.start_idle_timeout(id, now);
            }
        }
    }

    /// False if no remainder is set aside.
    pub(super) fn evict_oldest_remainder(&mut self, now: Instant) -> bool {
        let Some((_, _, id)) = self.remainders.set_aside.pop_first() else { return false };
        self.evict_remainder(id, now);
        true
    }

    pub(super) fn evict_remainder(&mut self, id: StreamId, now: Instant) {
        let Some(state) = self.partitions.get_mut(&id) else { return };
        let bytes = state.remainder_memory();
        self.remainders.remove(id, state);
        let Some(offset) = state.meter.shared_cursor.offset() else {
            self.budget.account(id, state);
            return;
        };
        debug_partition!(self.effects, state, bytes, "evicted unpacked records");
        if !state.buffer.as_ref().is_some_and(|buffer| buffer.reaches_back_to(offset)) {
            state.drop_prefetch(&mut self.effects);
            state.batches_on_demand =
                if self.budget.is_merged_by_time { BATCHES_ON_DEMAND } else { 0 };
        }
        state.demand = Demand::Deferred;
        self.budget.evictions += 1;
        self.reschedule(id, now);
        // A batch that was waiting to fill has to start again.
        self.wake(id);
    }
}
