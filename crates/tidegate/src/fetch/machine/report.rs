//! What each partition is waiting on, whether it is stalled, and how far it lags.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use tokio::time::Instant;

use super::lines::{Lane, Place};
use super::slot::{Demand, Slot};
use super::{Machine, SlotId};
use crate::error::Error;
use crate::position::Position;
use crate::stats::{Event, InputPartitionStats, InputStats, InputWait, Waits};
use crate::topic::BrokerId;

/// What a partition's reader and the machine tell each other for every record, without a lock.
#[derive(Debug)]
pub(in crate::fetch) struct Cell {
    ended: AtomicBool,
    /// The reader's offset while it has records in hand, and otherwise negative.
    offset: AtomicI64,
}

impl Default for Cell {
    fn default() -> Self {
        Self { ended: AtomicBool::new(false), offset: AtomicI64::new(-1) }
    }
}

impl Cell {
    pub(super) fn end(&self) {
        self.ended.store(true, Ordering::Release);
    }

    #[inline]
    pub(in crate::fetch) fn has_ended(&self) -> bool {
        self.ended.load(Ordering::Acquire)
    }

    #[inline]
    pub(in crate::fetch) fn set_offset(&self, offset: Option<i64>) {
        self.offset.store(offset.unwrap_or(-1), Ordering::Relaxed);
    }

    fn offset(&self) -> Option<i64> {
        Some(self.offset.load(Ordering::Relaxed)).filter(|offset| *offset >= 0)
    }
}

/// The part of a partition's state that only statistics read.
#[derive(Debug)]
pub(super) struct Watch {
    pub(super) cell: Arc<Cell>,
    /// The reader has a batch, and has not come back for the next.
    pub(super) reading: bool,
    /// Its reply waits in the socket for memory.
    pub(super) gated: bool,
    pub(super) last_error: Option<Error>,
    hold: Option<InputWait>,
    waits: Waits<InputWait>,
    progress_at: Instant,
    /// What the cell said when it was last looked at.
    seen_offset: Option<i64>,
    reported_stalled: bool,
}

impl Watch {
    pub(super) fn new(cell: Arc<Cell>, now: Instant) -> Self {
        Self {
            cell,
            reading: false,
            gated: false,
            last_error: None,
            hold: None,
            waits: Waits::default(),
            progress_at: now,
            seen_offset: None,
            reported_stalled: false,
        }
    }

    pub(super) fn progressed(&mut self, now: Instant) {
        self.progress_at = now;
        self.reported_stalled = false;
    }
}

impl Slot {
    pub(super) fn note_wait(&mut self, now: Instant) {
        let reason = self.watch.hold.unwrap_or_else(|| self.wait());
        self.watch.waits.set(Some(reason), now);
    }

    fn wait(&self) -> InputWait {
        if self.has_unread_data() || self.watch.reading || !self.open || self.fault.is_some() {
            InputWait::Application
        } else if self.place == Some(Place::Room) || self.watch.gated {
            InputWait::Memory
        } else if self.is_behind() || self.failures > 0 || self.route.leader.is_none() {
            InputWait::Broker
        } else {
            InputWait::NoData
        }
    }

    fn has_unread_data(&self) -> bool {
        self.unread() > 0 || self.demand == Demand::Cold
    }

    /// Since when the reader has had records to take, or been held, and has taken none.
    fn unread_since(&mut self, now: Instant) -> Option<Instant> {
        let offset = self.watch.cell.offset();
        if std::mem::replace(&mut self.watch.seen_offset, offset) != offset {
            self.watch.progressed(now);
        }
        let held = matches!(self.watch.hold, Some(InputWait::AckWindow | InputWait::Output));
        (held || offset.is_some() || self.has_unread_data()).then_some(self.watch.progress_at)
    }
}

impl Machine {
    /// The periodic work, and the only visit to every partition.
    pub(super) fn sweep(&mut self, now: Instant) {
        self.give_up_on_missing_topics(now);
        for id in self.slots.keys().copied().collect::<Vec<_>>() {
            let stalled = self.is_stalled(id, now);
            let Some(slot) = self.slots.get_mut(&id) else { continue };
            if stalled && !std::mem::replace(&mut slot.watch.reported_stalled, true) {
                self.effects.events.push(Event::Stalled { partition: slot.partition.clone() });
            }
            if slot.route.replica.take_if(|(_, until)| *until <= now).is_some() {
                self.withdraw(id, now);
            } else if matches!(slot.place, None | Some(Place::Room)) {
                slot.log_end_is_stale = slot.open && !slot.is_read_to_the_end();
                self.settle(id, now);
            }
        }
    }

    pub(super) fn note_gated(&mut self, broker: BrokerId, lane: Lane, gated: bool, now: Instant) {
        for id in self.lines.at(Place::Sent(broker, lane)) {
            let Some(slot) = self.slots.get_mut(&id) else { continue };
            slot.watch.gated = gated;
            slot.note_wait(now);
        }
    }

    pub(in crate::fetch) fn last_error(&self, id: SlotId) -> Option<Error> {
        self.slots.get(&id)?.watch.last_error.clone()
    }

    pub(in crate::fetch) fn is_stalled(&mut self, id: SlotId, now: Instant) -> bool {
        let since = self.slots.get_mut(&id).and_then(|slot| slot.unread_since(now));
        since.is_some_and(|since| now - since >= self.settings.stall_timeout)
    }

    /// Has the statistics give `why` as the partition's wait, in place of the machine's own reason.
    pub(in crate::fetch) fn hold(&mut self, id: SlotId, why: Option<InputWait>, now: Instant) {
        let Some(slot) = self.slots.get_mut(&id) else { return };
        if std::mem::replace(&mut slot.watch.hold, why).is_some() != why.is_some() {
            slot.watch.progressed(now);
        }
        slot.note_wait(now);
    }

    /// The statistics, and the id of each partition in them.
    pub(in crate::fetch) fn stats(&mut self, now: Instant) -> (InputStats, Vec<SlotId>) {
        let mut ids: Vec<_> = self.slots.keys().copied().collect();
        ids.sort_unstable_by_key(|id| self.slots.get(id).map(|slot| &slot.partition));
        let partitions = ids.iter().filter_map(|&id| self.partition_stats(id, now)).collect();
        let stats = InputStats {
            group: None,
            budget: self.settings.budget,
            budget_used: self.memory.used(),
            evictions: self.memory.evictions,
            partitions,
        };
        (stats, ids)
    }

    fn partition_stats(&mut self, id: SlotId, now: Instant) -> Option<InputPartitionStats> {
        let stalled = self.is_stalled(id, now);
        let slot = self.slots.get(&id)?;
        Some(InputPartitionStats {
            partition: slot.partition.clone(),
            position: slot.watch.cell.offset().or(slot.position().map(Position::offset)),
            log_end: slot.log_end,
            buffered_bytes: slot.held(),
            committed: None,
            oldest_unfinished: None,
            stalled,
            waiting_on: slot.watch.waits.current(),
            waited: slot.watch.waits.totals(now),
            last_error: slot.watch.last_error.as_ref().map(Error::to_string),
        })
    }
}
