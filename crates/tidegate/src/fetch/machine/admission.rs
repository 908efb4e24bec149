//! Who gets free memory, and whose prefetch is evicted when there is none.
//!
//! A reply for which there is no room waits in its socket, or, if a receive is waiting on that broker, other prefetch is
//! evicted for it. A reply never evicts unpacked records, which would cost far more to get back.

use std::task::{Poll, Waker};

use rustc_hash::FxHashMap;
use tokio::time::Instant;

use super::budget::Budget;
use super::logging::debug_partition;
use super::partition::Demand;
use super::schedule::{RequestKind, Status};
use super::{FetchMachine, StreamId, drop_later};
use crate::topic::BrokerId;

/// A reply this small is little but framing, and is never kept waiting.
const SMALL_REPLY: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Replies {
    /// Those that wait in their sockets, oldest first.
    waiting: Vec<(WaitingReply, Waker)>,
    /// Whether one of them may have become urgent, or been unblocked by a finished request or a read.
    pub(super) recheck: bool,
    /// When to try again for one that waits only because what it would evict is still spared.
    pub(super) evict_at: Option<Instant>,
    /// Those that are being read or split into batches.
    admitted: FxHashMap<(BrokerId, RequestKind), usize>,
    pub(super) admitted_bytes: usize,
    /// How far the last of them went beyond the limit.
    excess: usize,
}

#[derive(Clone, Copy, Debug)]
struct WaitingReply {
    broker: BrokerId,
    kind: RequestKind,
    size: usize,
}

impl Replies {
    /// The request is over, whether or not its reply was admitted. Gives the waker of one that was not.
    pub(super) fn on_request_finished(
        &mut self,
        broker: BrokerId,
        kind: RequestKind,
    ) -> Option<Waker> {
        self.recheck = true;
        if let Some(size) = self.admitted.remove(&(broker, kind)) {
            self.admitted_bytes -= size;
        }
        let index = self.find_waiting(broker, kind)?;
        Some(self.waiting.remove(index).1)
    }

    fn find_waiting(&self, broker: BrokerId, kind: RequestKind) -> Option<usize> {
        self.waiting.iter().position(|(reply, _)| reply.broker == broker && reply.kind == kind)
    }
}

impl Budget {
    pub(super) fn fits(&self, size: usize) -> bool {
        self.used().saturating_add(size) <= self.limit()
    }

    /// Whether a waiting receive is behind this reply, and eviction would let it in.
    fn may_evict_for(&self, WaitingReply { broker, size, .. }: WaitingReply) -> bool {
        let is_urgent =
            self.is_merge_starved || self.waiting_on.get(&broker).is_some_and(|count| *count > 0);
        let admitted = self.replies.admitted_bytes;
        is_urgent && (admitted == 0 || admitted.saturating_add(size) <= self.packed_limit())
    }
}

impl FetchMachine {
    /// For a fair merge, which reads the partitions in whatever order their data comes.
    pub(in crate::fetch) fn on_merged(&mut self) {
        self.budget.is_merged = true;
    }

    pub(in crate::fetch) fn on_merged_by_time(&mut self) {
        self.budget.is_merged_by_time = true;
    }

    /// Resolves once a reply of `size` bytes may be read.
    pub(in crate::fetch) fn poll_admit(
        &mut self,
        (broker, kind): (BrokerId, RequestKind),
        size: usize,
        waker: &Waker,
        now: Instant,
    ) -> Poll<()> {
        let replies = &mut self.budget.replies;
        if replies.admitted.contains_key(&(broker, kind)) {
            return Poll::Ready(());
        }
        let reply = WaitingReply { broker, kind, size };
        if let Some(index) = replies.find_waiting(broker, kind) {
            let (_, known) = &mut replies.waiting[index];
            if !known.will_wake(waker) {
                drop_later(&mut self.effects, Some(std::mem::replace(known, waker.clone())));
            }
        } else if self.admit(reply, now) {
            return Poll::Ready(());
        } else {
            self.budget.replies.waiting.push((reply, waker.clone()));
            self.set_reply_waiting(broker, kind, true, now);
        }
        Poll::Pending
    }

    /// A merge of all the partitions has nothing to read, so each empty one counts as waited for.
    pub(in crate::fetch) fn on_merge_starved(&mut self, now: Instant) {
        self.budget.is_merge_starved = true;
        self.budget.merge_depth.on_starved(self.budget.backlogs());
        self.budget.replies.recheck = true;
        self.free_latest_if_finished(now);
        for id in self.schedule.all(Status::AwaitingMemory) {
            self.update_status(id, now);
        }
        self.allocate_memory(now);
    }

    /// Hands out free memory: to replies that have arrived, and then for prefetching.
    pub(super) fn allocate_memory(&mut self, now: Instant) {
        let oldest = self.budget.replies.waiting.first();
        let oldest_fits = oldest.is_some_and(|(reply, _)| self.budget.fits(reply.size));
        if std::mem::take(&mut self.budget.replies.recheck) || oldest_fits {
            for (reply, waker) in std::mem::take(&mut self.budget.replies.waiting) {
                if self.admit(reply, now) {
                    self.effects.wake(waker);
                    self.set_reply_waiting(reply.broker, reply.kind, false, now);
                } else {
                    self.budget.replies.waiting.push((reply, waker));
                }
            }
        }
        while let Some(id) = self.schedule.first(Status::AwaitingMemory)
            && let Some(state) = self.partitions.get(&id)
            && self.budget.has_room_for(state)
        {
            self.set_status(id, state.queued_for_fetch(), now);
        }
    }

    /// Lets a busy partition pass the others that await memory. If it has no more than a reply's worth to read, it
    /// may go up to the hard limit, and evict the prefetch of idle ones.
    pub(super) fn prefetch_if_busy(&mut self, id: StreamId, now: Instant) {
        while let Some(state) = self.partitions.get(&id)
            && state.status == Some(Status::AwaitingMemory)
            && self.budget.shares.is_busy(state.recent_use)
        {
            let is_short = state.unread() <= self.budget.max_bytes(state) / 4 * 5;
            if self.budget.has_room_for(state) || (is_short && self.budget.could_admit(state)) {
                self.set_status(id, state.queued_for_fetch(), now);
            } else if is_short
                && let Some(idle) = self.idle_prefetch(now).filter(|&idle| idle != id)
            {
                self.evict(idle, now);
            } else {
                return;
            }
        }
    }

    fn idle_prefetch(&self, now: Instant) -> Option<StreamId> {
        let &(from, id) = self.budget.eviction_order.first()?;
        let state = self.partitions.get(&id)?;
        (from <= now && self.budget.shares.is_idle(state.recent_use, state.unread())).then_some(id)
    }

    /// Gets back within the limits, after a batch has been set aside or given back.
    pub(super) fn make_room(&mut self, now: Instant) {
        while self.budget.has_too_much_unpacked() && self.evict_oldest_remainder(now) {}
        while !self.budget.fits(0)
            && let Some(&(from, id)) = self.budget.eviction_order.first()
            && from <= now
        {
            self.evict(id, now);
        }
        // What is still over is spared or arriving, and about to be read. That is worth a little more than the limit.
        let limit = self.budget.limit().saturating_add(self.settings.budget / 8);
        let limit = limit.saturating_add(self.budget.replies.excess);
        while (self.budget.used() > limit || self.budget.has_too_much_unpacked())
            && self.evict_oldest_remainder(now)
        {}
    }

    fn admit(&mut self, reply: WaitingReply, now: Instant) -> bool {
        let WaitingReply { broker, kind, size } = reply;
        let has_room = size <= SMALL_REPLY || self.budget.fits(size) || self.is_stopped;
        if !(has_room || self.budget.may_evict_for(reply) && self.evict_for(size, now)) {
            return false;
        }
        self.budget.replies.admitted.insert((broker, kind), size);
        self.budget.replies.admitted_bytes += size;
        self.budget.replies.excess = self.budget.used().saturating_sub(self.budget.limit());
        true
    }

    /// Drops the least recently read prefetch until `size` fits or none is left. False if some is
    /// left that a receive has yet to pick up.
    fn evict_for(&mut self, size: usize, now: Instant) -> bool {
        while !self.budget.fits(size)
            && let Some(&(from, id)) = self.budget.eviction_order.first()
        {
            if from > now {
                self.needs_poll |= self.budget.replies.evict_at.replace(from) != Some(from);
                return false;
            }
            self.evict(id, now);
            // It may have left a remainder to be charged for a buffer that they shared.
            while self.budget.has_too_much_unpacked() && self.evict_oldest_remainder(now) {}
        }
        true
    }

    fn evict(&mut self, id: StreamId, now: Instant) {
        let Some(state) = self.partitions.get_mut(&id) else { return };
        let bytes = state.unread();
        debug_partition!(self.effects, state, bytes, "evicted prefetched data");
        state.drop_prefetch(&mut self.effects);
        state.demand = Demand::Deferred;
        self.budget.evictions += 1;
        self.reschedule(id, now);
    }
}
