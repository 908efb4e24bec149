//! What each partition is waiting on, whether it is stalled, and how far it lags.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use tokio::time::Instant;

use super::logging::debug_partition;
use super::partition::{Demand, PartitionState};
use super::schedule::{RequestKind, Status};
use super::{FetchMachine, StreamId};
use crate::error::Error;
use crate::position::Position;
use crate::stats::{Event, InputPartitionStats, InputStats, InputWait, Waits};
use crate::topic::BrokerId;

/// What a partition's reader and the machine tell each other for every record, without a lock.
#[derive(Debug)]
pub(in crate::fetch) struct SharedCursor {
    ended: AtomicBool,
    /// The reader's remainder runs past a truncation. Evicting it is not enough, since a held message keeps its front.
    truncated: AtomicBool,
    /// The reader's offset while it has records in hand, and otherwise negative.
    offset: AtomicI64,
}

impl Default for SharedCursor {
    fn default() -> Self {
        Self {
            ended: AtomicBool::new(false),
            truncated: AtomicBool::new(false),
            offset: AtomicI64::new(-1),
        }
    }
}

impl SharedCursor {
    pub(super) fn end(&self) {
        self.ended.store(true, Ordering::Release);
    }

    #[inline]
    pub(in crate::fetch) fn has_ended(&self) -> bool {
        self.ended.load(Ordering::Acquire)
    }

    pub(super) fn set_truncated(&self, is_truncated: bool) {
        self.truncated.store(is_truncated, Ordering::Relaxed);
    }

    #[inline]
    pub(in crate::fetch) fn is_truncated(&self) -> bool {
        self.truncated.load(Ordering::Relaxed)
    }

    #[inline]
    pub(in crate::fetch) fn set_offset(&self, offset: Option<i64>) {
        self.offset.store(offset.unwrap_or(-1), Ordering::Relaxed);
    }

    pub(super) fn offset(&self) -> Option<i64> {
        Some(self.offset.load(Ordering::Relaxed)).filter(|offset| *offset >= 0)
    }
}

/// The part of a partition's state that only statistics read.
#[derive(Debug)]
pub(super) struct Meter {
    pub(super) shared_cursor: Arc<SharedCursor>,
    /// The reader has a batch, and has not come back for the next.
    pub(super) is_reading: bool,
    /// Its reply waits in the socket for memory.
    pub(super) is_reply_waiting: bool,
    pub(super) last_error: Option<Error>,
    /// When the errors that end with that one began.
    pub(super) failing_since: Instant,
    /// Set by the consumer, and reported in place of the machine's own reason.
    wait_reason: Option<InputWait>,
    /// Until then the application holds it on purpose.
    held_until: Option<Instant>,
    waits: Waits<InputWait>,
    pub(super) progress_at: Instant,
    /// The shared cursor's offset at the last check for a stall.
    seen_offset: Option<i64>,
    reported_stalled: bool,
}

impl Meter {
    pub(super) fn new(shared_cursor: Arc<SharedCursor>, now: Instant) -> Self {
        Self {
            shared_cursor,
            is_reading: false,
            is_reply_waiting: false,
            last_error: None,
            failing_since: now,
            wait_reason: None,
            held_until: None,
            waits: Waits::default(),
            progress_at: now,
            seen_offset: None,
            reported_stalled: false,
        }
    }

    /// Gives the error that it replaces.
    pub(super) fn on_error(&mut self, error: Error, now: Instant) -> Option<Error> {
        if self.last_error.is_none() {
            self.failing_since = now;
        }
        self.last_error.replace(error)
    }

    pub(super) fn on_progress(&mut self, now: Instant) {
        self.progress_at = now;
        self.reported_stalled = false;
    }
}

impl PartitionState {
    pub(super) fn record_wait(&mut self, now: Instant) {
        let held = self.meter.held_until.filter(|until| *until > now).map(|_| InputWait::Held);
        let reason = held.or(self.meter.wait_reason).unwrap_or_else(|| self.wait());
        self.meter.waits.set(Some(reason), now);
    }

    fn wait(&self) -> InputWait {
        if self.has_unread_data()
            || self.meter.is_reading
            || !self.is_open
            || self.read_error.is_some()
        {
            InputWait::Application
        } else if self.status == Some(Status::AwaitingMemory) || self.meter.is_reply_waiting {
            InputWait::Memory
        } else if self.is_behind() || self.retry.failures() > 0 || self.route.leader.is_none() {
            InputWait::Broker
        } else {
            InputWait::NoData
        }
    }

    fn has_unread_data(&self) -> bool {
        self.unread() > 0 || (self.demand == Demand::Deferred && self.is_behind())
    }

    /// Since when the reader has had records to take, or been blocked, and has taken none.
    fn unread_since(&mut self, now: Instant) -> Option<Instant> {
        let offset = self.meter.shared_cursor.offset();
        if std::mem::replace(&mut self.meter.seen_offset, offset) != offset {
            self.meter.on_progress(now);
        }
        let Meter { wait_reason, held_until, progress_at, .. } = self.meter;
        let is_blocked = wait_reason.is_some_and(|reason| reason != InputWait::Rebalance);
        let since = held_until.map_or(progress_at, |until| until.max(progress_at));
        (is_blocked || offset.is_some() || self.has_unread_data()).then_some(since)
    }
}

impl FetchMachine {
    /// The periodic work, and the only visit to every partition.
    pub(super) fn on_tick(&mut self, now: Instant) {
        self.fail_missing_topics(now);
        self.budget.shares.on_tick();
        for id in self.partitions.keys().copied().collect::<Vec<_>>() {
            let stalled = self.is_stalled(id, now);
            let Some(state) = self.partitions.get_mut(&id) else { continue };
            if stalled && !std::mem::replace(&mut state.meter.reported_stalled, true) {
                let waiting_on = state.meter.waits.current().map(tracing::field::debug);
                let buffered_bytes = state.held();
                debug_partition!(
                    self.effects,
                    state,
                    waiting_on,
                    buffered_bytes,
                    "a partition is stalled"
                );
                self.events.push(Event::Stalled { partition: state.partition.clone() });
            }
            if let Some((replica, _)) =
                state.route.preferred_replica.take_if(|(_, until)| *until <= now)
            {
                debug_partition!(
                    self.effects,
                    state,
                    replica,
                    "the preferred replica expired; returning to the leader"
                );
                self.reschedule(id, now);
            } else if matches!(state.status, None | Some(Status::AwaitingMemory)) {
                state.log_end_is_stale = state.is_open && !state.is_read_to_the_end();
                self.update_status(id, now);
            }
        }
    }

    pub(super) fn set_reply_waiting(
        &mut self,
        broker: BrokerId,
        kind: RequestKind,
        is_reply_waiting: bool,
        now: Instant,
    ) {
        for id in self.schedule.at(Status::InFlight(broker, kind)) {
            let Some(state) = self.partitions.get_mut(&id) else { continue };
            state.meter.is_reply_waiting = is_reply_waiting;
            state.record_wait(now);
        }
    }

    pub(in crate::fetch) fn last_error(&self, id: StreamId) -> Option<Error> {
        self.partitions.get(&id)?.meter.last_error.clone()
    }

    pub(in crate::fetch) fn is_stalled(&mut self, id: StreamId, now: Instant) -> bool {
        let since = self.partitions.get_mut(&id).and_then(|state| state.unread_since(now));
        since.is_some_and(|since| now - since >= self.settings.stall_timeout)
    }

    /// Has the statistics give `reason` as the partition's wait, in place of the machine's own reason.
    pub(in crate::fetch) fn set_wait_reason(
        &mut self,
        id: StreamId,
        reason: Option<InputWait>,
        now: Instant,
    ) {
        let Some(state) = self.partitions.get_mut(&id) else { return };
        if std::mem::replace(&mut state.meter.wait_reason, reason).is_some() != reason.is_some() {
            state.meter.on_progress(now);
        }
        state.record_wait(now);
    }

    /// The clock for a stall starts no sooner than `until`, nor than now.
    pub(in crate::fetch) fn hold_until(&mut self, id: StreamId, until: Instant, now: Instant) {
        let Some(state) = self.partitions.get_mut(&id) else { return };
        state.meter.held_until = Some(until.max(now));
        state.record_wait(now);
    }

    /// The statistics, and the id and last error of each partition in them. The caller formats the
    /// errors, which may run the application's code.
    pub(in crate::fetch) fn stats(
        &mut self,
        now: Instant,
    ) -> (InputStats, Vec<(StreamId, Option<Error>)>) {
        let mut ids: Vec<_> = self.partitions.keys().copied().collect();
        ids.sort_unstable_by_key(|id| self.partitions.get(id).map(|state| &state.partition));
        let partitions = ids.iter().filter_map(|&id| self.partition_stats(id, now)).collect();
        let stats = InputStats {
            group: None,
            budget: self.settings.budget,
            budget_used: self.budget.used() + self.latest_remainder_memory(),
            spare_bytes: 0,
            evictions: self.budget.evictions,
            partitions,
        };
        (stats, ids.into_iter().map(|id| (id, self.last_error(id))).collect())
    }

    fn partition_stats(&mut self, id: StreamId, now: Instant) -> Option<InputPartitionStats> {
        let stalled = self.is_stalled(id, now);
        let state = self.partitions.get(&id)?;
        let position =
            state.meter.shared_cursor.offset().or(state.position().map(Position::offset));
        Some(InputPartitionStats {
            partition: state.partition.clone(),
            position,
            log_end: state.log_end_for_lag(position),
            buffered_bytes: state.held() + state.remainder_memory(),
            committed: None,
            oldest_unfinished: None,
            stalled,
            waiting_on: state.meter.waits.current(),
            waited: state.meter.waits.totals(now),
            last_error: None,
        })
    }
}
