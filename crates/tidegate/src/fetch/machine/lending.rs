//! The reader's side of the machine: starting, seeking, and borrowing one batch at a time.

use std::task::Waker;
use std::time::Duration;

use tokio::time::Instant;

use super::fault::Fault;
use super::queue::{Loan, Queue};
use super::search::Search;
use super::slot::Demand;
use super::{Machine, SlotId};
use crate::error::Error;
use crate::position::{Position, Start};
use crate::stats::Event;

/// Reads this close together count as one in the order of eviction, which is costly to change.
const SAME_READ: Duration = Duration::from_millis(1);

/// How a reader asks for a batch.
#[derive(Clone, Copy, Debug)]
pub(in crate::fetch) struct Ask<'a> {
    pub(in crate::fetch) waker: &'a Waker,
    /// It has nothing else to do if there is no batch, unlike one partition of a fair merge.
    pub(in crate::fetch) urgent: bool,
    /// It has handed out every record before this batch, so the position may jump.
    pub(in crate::fetch) may_reset: bool,
}

/// What a reader gets when it has finished a batch.
#[derive(Debug)]
pub(in crate::fetch) enum Next {
    Batch(Loan),
    /// Nothing yet. The waker fires when there is, or when the position or the lag changes.
    Pending,
    /// The reset policy has moved the position. Ask again.
    Reset,
    Failed(Error),
    Ended,
}

impl Machine {
    pub(in crate::fetch) fn open(&mut self, id: SlotId, now: Instant) {
        let Some(slot) = self.slots.get_mut(&id) else { return };
        slot.open = true;
        slot.watch.progressed(now);
        self.settle(id, now);
        self.share_out(now);
    }

    pub(in crate::fetch) fn seek(&mut self, id: SlotId, to: Start, now: Instant) {
        let Some(slot) = self.slots.get_mut(&id) else { return };
        slot.start_from(to.into());
        // Only now, or the partition would have ended instead of reporting the truncation.
        if let Some(Fault::Truncated(offset)) = slot.fault.take() {
            slot.cut_end(offset);
        }
        slot.full = false;
        slot.demand = Demand::Ahead;
        slot.route.validated_in = None;
        slot.watch.progressed(now);
        self.withdraw(id, now);
        self.wake(id);
        self.share_out(now);
    }

    /// Frees the batch that the reader had, and lends it the next.
    pub(in crate::fetch) fn next(&mut self, id: SlotId, ask: Ask<'_>, now: Instant) -> Next {
        let (low, _) = self.memory.watermarks();
        let Some(slot) = self.slots.get_mut(&id) else { return Next::Ended };
        self.memory.recheck |= slot.evictable_from > now;
        if !(slot.evictable_from..slot.evictable_from + SAME_READ).contains(&now) {
            slot.evictable_from = now;
        }
        slot.watch.progressed(now);
        slot.demand = Demand::Ahead;

        let next = if slot.is_read_to_the_end() {
            slot.drop_prefetch();
            Next::Ended
        } else if let Some(loan) = slot.queue.as_mut().and_then(Queue::lend) {
            self.memory.starved = false;
            Next::Batch(Loan { next: slot.within_end(loan.next), ..loan })
        } else if let Some(fault) = slot.fault.clone() {
            return self.recover(id, &fault, ask.may_reset, now);
        } else {
            slot.demand = if ask.urgent { Demand::Waiting } else { Demand::Ahead };
            slot.waker = Some(ask.waker.clone());
            Next::Pending
        };
        slot.watch.reading = !matches!(next, Next::Pending);
        slot.full &= slot.unread() >= low.max(1);
        self.settle(id, now);
        self.share_out(now);
        next
    }

    /// Applies the reset policy, now that everything before the fault has been read.
    fn recover(&mut self, id: SlotId, fault: &Fault, may_reset: bool, now: Instant) -> Next {
        let Some(slot) = self.slots.get_mut(&id) else { return Next::Ended };
        let reason = fault.error(&slot.partition, slot.position());
        let Some(to) = fault.restart(self.settings.reset).filter(|_| may_reset) else {
            self.settle(id, now);
            self.share_out(now);
            return Next::Failed(reason);
        };
        if matches!(fault, Fault::Recreated) && slot.until.is_some() {
            // What was to be read is gone.
            slot.until = Some(Search::Found(Position::new(0)));
        }
        let (partition, from) =
            (slot.partition.clone(), slot.position().map_or(-1, Position::offset));
        self.effects.events.push(Event::Reset { partition, from, reason });
        if self.has_vanished(id) {
            self.remove(id, now);
        }
        self.seek(id, to, now);
        Next::Reset
    }

    /// The reader has dropped what it was lent, and will want it again from `position`.
    pub(in crate::fetch) fn give_back(&mut self, id: SlotId, position: Position, now: Instant) {
        let Some(slot) = self.slots.get_mut(&id) else { return };
        if slot.queue.as_mut().is_some_and(|queue| queue.take_back(position)) {
            slot.demand = Demand::Ahead;
            self.settle(id, now);
        } else {
            slot.queue = Some(Queue::at(position));
            slot.fault.take_if(|fault| !matches!(fault, Fault::Recreated));
            slot.full = false;
            slot.demand = Demand::Cold;
            slot.route.validated_in = None;
            self.withdraw(id, now);
        }
        self.share_out(now);
    }

    /// What follows everything lent so far.
    pub(in crate::fetch) fn position(&self, id: SlotId) -> Option<Position> {
        self.slots.get(&id)?.position()
    }

    pub(in crate::fetch) fn log_end(&self, id: SlotId) -> Option<i64> {
        self.slots.get(&id)?.log_end
    }

    /// Whether everything that the broker is known to have has been lent.
    pub(in crate::fetch) fn is_caught_up(&self, id: SlotId) -> bool {
        self.slots.get(&id).is_none_or(|slot| slot.is_caught_up())
    }

    /// Whether looking up the start and the end is over. If not, the waker fires on progress.
    pub(in crate::fetch) fn is_located(&mut self, id: SlotId, waker: &Waker) -> bool {
        let Some(slot) = self.slots.get_mut(&id) else { return true };
        slot.waker = Some(waker.clone());
        slot.is_located() || slot.fault.is_some()
    }
}
