//! The byte budget: who may prefetch, how much, and when a reply may leave its socket.
//!
//! There are two limits. Prefetching stops at the soft one, counting what requests in flight are
//! expected to bring. The hard one is enforced as each reply's length arrives: the reply waits
//! in its socket, or, if a receive is waiting on that broker, other prefetch is evicted for it.

use std::collections::BTreeSet;
use std::task::{Poll, Waker};

use rustc_hash::FxHashMap;
use tokio::time::Instant;

use super::logging::debug_partition;
use super::partition::{Demand, PartitionState};
use super::schedule::{RequestKind, Status};
use super::{FetchMachine, StreamId, drop_later};
use crate::config::FetchSettings;
use crate::topic::BrokerId;

/// A reply this small is little but framing, and is never kept waiting.
const SMALL_REPLY: usize = 1024;

/// The least to ask for of a partition whose batches have not been seen.
const MIN_PARTITION_MAX_BYTES: usize = 1024;

/// A fair merge needs no partition in particular, so it prefetches for only so many at a time. Smaller shares would
/// spend more on asking for each partition than on its records.
const MAX_MERGED_SHARES: usize = 2048;

#[derive(Debug)]
pub(super) struct Budget {
    /// The most data that a request asks for.
    pub(super) fetch_max_bytes: usize,
    /// The budget, less an eighth for the rounding of buffers and any part reserved for unpacking.
    limit: usize,
    watermarks: (usize, usize),
    /// The sum of the partitions' [`Usage`], as are `reserved`, `backlog_count` and `waiting_on`.
    held: usize,
    reserved: usize,
    backlog_count: usize,
    /// The most parts into which partitions with a backlog divide the budget.
    max_shares: usize,
    waiting_on: FxHashMap<BrokerId, usize>,
    /// The partitions that hold anything, in the order of eviction.
    eviction_order: BTreeSet<(Instant, StreamId)>,
    /// When to try again for a reply that waits only because what it would evict is still spared.
    pub(super) evict_at: Option<Instant>,
    /// Whether a merge of all the partitions has found nothing to read.
    pub(super) is_merge_starved: bool,
    /// Replies waiting in their sockets, oldest first.
    waiting_replies: Vec<(WaitingReply, Waker)>,
    /// Whether one of them may have become urgent, or been unblocked by a finished request or a read.
    pub(super) recheck: bool,
    /// Replies being read or split into batches.
    admitted: FxHashMap<(BrokerId, RequestKind), usize>,
    admitted_bytes: usize,
    pub(super) evictions: u64,
}

/// One partition's part in the totals.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Usage {
    held: usize,
    /// What its request is expected to bring. A partition at the end of its log reserves nothing.
    reserved: usize,
    has_backlog: bool,
    evictable_from: Option<Instant>,
    waiting_on: Option<BrokerId>,
}

#[derive(Clone, Copy, Debug)]
struct WaitingReply {
    broker: BrokerId,
    kind: RequestKind,
    size: usize,
}

impl Budget {
    pub(super) fn new(settings: &FetchSettings, max_reply_bytes: usize) -> Self {
        let fetch_max_bytes = (settings.budget / 8).min(max_reply_bytes / 2).min(i32::MAX as usize);
        Self {
            fetch_max_bytes,
            limit: settings.budget - settings.budget / 8,
            watermarks: (settings.low_watermark, settings.high_watermark),
            held: 0,
            reserved: 0,
            backlog_count: 0,
            max_shares: usize::MAX,
            waiting_on: FxHashMap::default(),
            eviction_order: BTreeSet::new(),
            evict_at: None,
            is_merge_starved: false,
            waiting_replies: Vec::new(),
            recheck: false,
            admitted: FxHashMap::default(),
            admitted_bytes: 0,
            evictions: 0,
        }
    }

    pub(super) fn used(&self) -> usize {
        self.held + self.admitted_bytes
    }

    /// The rest is left to waiting receives, so that they seldom have to evict.
    fn prefetch_limit(&self) -> usize {
        self.limit / 4 * 3
    }

    /// The low and high watermarks, shrunk until every partition with a backlog can reach them.
    pub(super) fn watermarks(&self) -> (usize, usize) {
        let (low, high) = self.watermarks;
        let share =
            (self.prefetch_limit() / self.backlog_count.clamp(1, self.max_shares)).clamp(1, high);
        ((low as u128 * share as u128 / high as u128) as usize, share)
    }

    /// How much to ask for: up to the high watermark, and at least the next batch.
    ///
    /// A cut batch is fetched twice, so this is a number of whole batches, and a little more in
    /// case the last is larger, or else to learn the size of the one after it.
    pub(super) fn max_bytes(&self, state: &PartitionState) -> usize {
        let (_, high) = self.watermarks();
        let max_bytes = high.saturating_sub(state.unread()).min(self.fetch_max_bytes);
        match max_bytes.checked_div(state.batch_size) {
            Some(batches) => batches.max(1) * state.batch_size + state.batch_size / 8,
            None => max_bytes.max(MIN_PARTITION_MAX_BYTES),
        }
    }

    /// A huge batch counts for less than it is, or those that await memory behind it would wait for ever.
    fn reservation(&self, max_bytes: usize) -> usize {
        max_bytes.min(self.prefetch_limit() / 2)
    }

    fn has_room_for(&self, state: &PartitionState) -> bool {
        self.held + self.reserved + self.reservation(self.max_bytes(state)) <= self.prefetch_limit()
    }

    /// Brings the totals up to date with `state`.
    pub(super) fn account(&mut self, id: StreamId, state: &mut PartitionState) {
        let broker = match state.status {
            Some(
                Status::Queued(broker, RequestKind::Fetch)
                | Status::InFlight(broker, RequestKind::Fetch | RequestKind::SideFetch),
            ) => Some(broker),
            _ => None,
        };
        let new = Usage {
            held: state.held(),
            reserved: broker
                .filter(|_| state.is_behind())
                .map_or(0, |_| self.reservation(state.max_bytes)),
            has_backlog: state.is_open && !state.is_caught_up(),
            evictable_from: (state.held() > 0).then_some(state.evictable_from),
            waiting_on: broker.filter(|_| state.demand == Demand::Waiting),
        };
        let old = std::mem::replace(&mut state.usage, new);
        self.held = self.held - old.held + new.held;
        self.reserved = self.reserved - old.reserved + new.reserved;
        self.backlog_count =
            self.backlog_count - usize::from(old.has_backlog) + usize::from(new.has_backlog);
        if old.evictable_from != new.evictable_from {
            if let Some(from) = old.evictable_from {
                self.eviction_order.remove(&(from, id));
            }
            self.eviction_order.extend(new.evictable_from.map(|from| (from, id)));
        }
        if old.waiting_on != new.waiting_on {
            if let Some(broker) = old.waiting_on {
                self.waiting_on.entry(broker).and_modify(|count| *count -= 1);
            }
            if let Some(broker) = new.waiting_on {
                *self.waiting_on.entry(broker).or_default() += 1;
                self.recheck = true;
            }
        }
    }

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
        Some(self.waiting_replies.remove(index).1)
    }

    fn find_waiting(&self, broker: BrokerId, kind: RequestKind) -> Option<usize> {
        self.waiting_replies
            .iter()
            .position(|(reply, _)| reply.broker == broker && reply.kind == kind)
    }

    fn fits(&self, size: usize) -> bool {
        self.used().saturating_add(size) <= self.limit
    }

    /// Whether a waiting receive is behind this reply, and eviction would let it in.
    fn may_evict_for(&self, WaitingReply { broker, size, .. }: WaitingReply) -> bool {
        let is_urgent =
            self.is_merge_starved || self.waiting_on.get(&broker).is_some_and(|count| *count > 0);
        is_urgent
            && (self.admitted_bytes == 0 || self.admitted_bytes.saturating_add(size) <= self.limit)
    }
}

impl FetchMachine {
    /// Takes a quarter of the budget for batches that a merge keeps unpacked, and gives its size.
    pub(in crate::fetch) fn reserve_for_unpacking(&mut self) -> usize {
        let quarter = self.settings.budget / 4;
        self.budget.limit = self.settings.budget - self.settings.budget / 8 - quarter;
        quarter
    }

    /// For a fair merge, which reads the partitions in whatever order their data comes.
    pub(in crate::fetch) fn limit_shares(&mut self) {
        self.budget.max_shares = MAX_MERGED_SHARES;
    }

    /// Resolves once a reply of `size` bytes may be read.
    pub(in crate::fetch) fn poll_admit(
        &mut self,
        (broker, kind): (BrokerId, RequestKind),
        size: usize,
        waker: &Waker,
        now: Instant,
    ) -> Poll<()> {
        if self.budget.admitted.contains_key(&(broker, kind)) {
            return Poll::Ready(());
        }
        let reply = WaitingReply { broker, kind, size };
        if let Some(index) = self.budget.find_waiting(broker, kind) {
            let (_, known) = &mut self.budget.waiting_replies[index];
            if !known.will_wake(waker) {
                drop_later(&mut self.effects, Some(std::mem::replace(known, waker.clone())));
            }
        } else if self.admit(reply, now) {
            return Poll::Ready(());
        } else {
            self.budget.waiting_replies.push((reply, waker.clone()));
            self.set_reply_waiting(broker, kind, true, now);
        }
        Poll::Pending
    }

    /// A merge of all the partitions has nothing to read, so each empty one counts as waited for.
    pub(in crate::fetch) fn on_merge_starved(&mut self, now: Instant) {
        self.budget.is_merge_starved = true;
        self.budget.recheck = true;
        for id in self.schedule.all(Status::AwaitingMemory) {
            self.update_status(id, now);
        }
        self.allocate_memory(now);
    }

    /// Hands out free memory: to replies that have arrived, and then for prefetching.
    pub(super) fn allocate_memory(&mut self, now: Instant) {
        let oldest_fits = self
            .budget
            .waiting_replies
            .first()
            .is_some_and(|(reply, _)| self.budget.fits(reply.size));
        if std::mem::take(&mut self.budget.recheck) || oldest_fits {
            for (reply, waker) in std::mem::take(&mut self.budget.waiting_replies) {
                if self.admit(reply, now) {
                    self.effects.wake(waker);
                    self.set_reply_waiting(reply.broker, reply.kind, false, now);
                } else {
                    self.budget.waiting_replies.push((reply, waker));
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

    fn admit(&mut self, reply: WaitingReply, now: Instant) -> bool {
        let WaitingReply { broker, kind, size } = reply;
        let has_room = size <= SMALL_REPLY || self.budget.fits(size) || self.is_stopped;
        if !(has_room || self.budget.may_evict_for(reply) && self.evict_for(size, now)) {
            return false;
        }
        self.budget.admitted.insert((broker, kind), size);
        self.budget.admitted_bytes += size;
        true
    }

    /// Drops the least recently read prefetch until `size` fits or none is left. False if some is
    /// left that a receive has yet to pick up.
    fn evict_for(&mut self, size: usize, now: Instant) -> bool {
        while !self.budget.fits(size)
            && let Some(&(from, id)) = self.budget.eviction_order.first()
        {
            if from > now {
                self.needs_poll |= self.budget.evict_at.replace(from) != Some(from);
                return false;
            }
            self.evict(id, now);
        }
        true
    }

    fn evict(&mut self, id: StreamId, now: Instant) {
        let Some(state) = self.partitions.get_mut(&id) else { return };
        let bytes = state.unread();
        state.drop_prefetch(&mut self.effects);
        if bytes > 0 {
            debug_partition!(
                self.effects,
                state,
                bytes,
                "evicted prefetched data for a waiting receive"
            );
            state.demand = Demand::Evicted;
            self.budget.evictions += 1;
            self.reschedule(id, now);
        } else {
            self.update_status(id, now);
        }
    }
}
