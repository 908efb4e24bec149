//! The byte budget: who may prefetch, how much, and when a reply may leave its socket.
//!
//! There are two limits. Prefetching stops at the soft one, counting what requests in flight are
//! expected to bring. The hard one is enforced as each reply's length arrives: the reply waits
//! in its socket, or, if a receive is waiting on that broker, other prefetch is evicted for it.

use std::collections::BTreeSet;
use std::task::{Poll, Waker};

use rustc_hash::FxHashMap;
use tokio::time::Instant;

use super::lines::{Lane, Place};
use super::slot::{Demand, Slot};
use super::{Machine, Settings, SlotId};
use crate::topic::BrokerId;

/// A reply this small is little but framing, and is never kept waiting.
const TRIVIAL_REPLY: usize = 1024;

/// The least to ask for of a partition whose batches have not been seen.
const MIN_CREDIT: usize = 1024;

/// A fair merge needs no partition in particular, so it prefetches for only so many at a time. Smaller shares would
/// spend more on asking for each partition than on its records.
const MERGED_SHARES: usize = 2048;

#[derive(Debug)]
pub(super) struct Memory {
    /// The most data that a request asks for.
    pub(super) reply_size: usize,
    /// The budget, less an eighth for the rounding of buffers and whatever has been set aside.
    limit: usize,
    watermarks: (usize, usize),
    /// The sum of the partitions' claims.
    held: usize,
    promised: usize,
    backlogs: usize,
    /// The most parts into which they divide the budget.
    most_shares: usize,
    waiting_on: FxHashMap<BrokerId, usize>,
    /// The partitions that hold anything, in the order of eviction.
    holders: BTreeSet<(Instant, SlotId)>,
    /// When to try again for a reply that waits only because what it would evict is still spared.
    pub(super) evict_at: Option<Instant>,
    /// Whether a merge of all the partitions has found nothing to read.
    pub(super) starved: bool,
    /// Replies waiting in their sockets, oldest first.
    gated: Vec<(Arrival, Waker)>,
    /// Whether one of them may have become urgent, or been unblocked by a landing or a read.
    pub(super) recheck: bool,
    /// Replies being read or taken apart.
    landing: FxHashMap<(BrokerId, Lane), usize>,
    landing_bytes: usize,
    pub(super) evictions: u64,
}

/// One partition's part in the totals.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Claim {
    held: usize,
    /// What its request is expected to bring. A partition at the end of its log promises nothing.
    promised: usize,
    backlog: bool,
    evictable_from: Option<Instant>,
    waiting_on: Option<BrokerId>,
}

#[derive(Clone, Copy, Debug)]
struct Arrival {
    broker: BrokerId,
    lane: Lane,
    size: usize,
}

impl Memory {
    pub(super) fn new(settings: &Settings, max_reply_bytes: usize) -> Self {
        let reply_size = (settings.budget / 8).min(max_reply_bytes / 2).min(i32::MAX as usize);
        Self {
            reply_size,
            limit: settings.budget - settings.budget / 8,
            watermarks: (settings.low_watermark, settings.high_watermark),
            held: 0,
            promised: 0,
            backlogs: 0,
            most_shares: usize::MAX,
            waiting_on: FxHashMap::default(),
            holders: BTreeSet::new(),
            evict_at: None,
            starved: false,
            gated: Vec::new(),
            recheck: false,
            landing: FxHashMap::default(),
            landing_bytes: 0,
            evictions: 0,
        }
    }

    pub(super) fn used(&self) -> usize {
        self.held + self.landing_bytes
    }

    /// The rest is left to waiting receives, so that they seldom have to evict.
    fn prefetch_limit(&self) -> usize {
        self.limit / 4 * 3
    }

    /// The low and high watermarks, shrunk until every partition with a backlog can reach them.
    pub(super) fn watermarks(&self) -> (usize, usize) {
        let (low, high) = self.watermarks;
        let share =
            (self.prefetch_limit() / self.backlogs.clamp(1, self.most_shares)).clamp(1, high);
        ((low as u128 * share as u128 / high as u128) as usize, share)
    }

    /// How much to ask for: up to the high watermark, and at least the next batch.
    ///
    /// A cut batch is fetched twice, so this is a number of whole batches, and a little more in
    /// case the last is larger, or else to learn the size of the one after it.
    pub(super) fn credit(&self, slot: &Slot) -> usize {
        let (_, high) = self.watermarks();
        let credit = high.saturating_sub(slot.unread()).min(self.reply_size);
        match credit.checked_div(slot.batch_size) {
            Some(batches) => batches.max(1) * slot.batch_size + slot.batch_size / 8,
            None => credit.max(MIN_CREDIT),
        }
    }

    /// A huge batch counts for less than it is, or it would block the line for room for ever.
    fn promise(&self, credit: usize) -> usize {
        credit.min(self.prefetch_limit() / 2)
    }

    fn has_room_for(&self, slot: &Slot) -> bool {
        self.held + self.promised + self.promise(self.credit(slot)) <= self.prefetch_limit()
    }

    /// Brings the totals up to date with `slot`.
    pub(super) fn account(&mut self, id: SlotId, slot: &mut Slot) {
        let broker = match slot.place {
            Some(
                Place::Listed(broker, Lane::Main) | Place::Sent(broker, Lane::Main | Lane::Side),
            ) => Some(broker),
            _ => None,
        };
        let new = Claim {
            held: slot.held(),
            promised: broker.filter(|_| slot.is_behind()).map_or(0, |_| self.promise(slot.credit)),
            backlog: slot.open && !slot.is_caught_up(),
            evictable_from: (slot.held() > 0).then_some(slot.evictable_from),
            waiting_on: broker.filter(|_| slot.demand == Demand::Waiting),
        };
        let old = std::mem::replace(&mut slot.claim, new);
        self.held = self.held - old.held + new.held;
        self.promised = self.promised - old.promised + new.promised;
        self.backlogs = self.backlogs - usize::from(old.backlog) + usize::from(new.backlog);
        if old.evictable_from != new.evictable_from {
            if let Some(from) = old.evictable_from {
                self.holders.remove(&(from, id));
            }
            self.holders.extend(new.evictable_from.map(|from| (from, id)));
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

    /// The request on this lane is over, whether or not its reply was admitted.
    pub(super) fn landed(&mut self, broker: BrokerId, lane: Lane) {
        match self.landing.remove(&(broker, lane)) {
            Some(size) => self.landing_bytes -= size,
            None => self.gated.retain(|(gated, _)| (gated.broker, gated.lane) != (broker, lane)),
        }
        self.recheck = true;
    }

    fn fits(&self, size: usize) -> bool {
        self.used().saturating_add(size) <= self.limit
    }

    /// Whether a waiting receive is behind this reply, and eviction would let it in.
    fn may_evict_for(&self, Arrival { broker, size, .. }: Arrival) -> bool {
        let urgent = self.starved || self.waiting_on.get(&broker).is_some_and(|count| *count > 0);
        urgent && (self.landing_bytes == 0 || self.landing_bytes.saturating_add(size) <= self.limit)
    }
}

impl Machine {
    /// Takes a quarter of the budget for batches that a merge keeps unpacked, and gives its size.
    pub(in crate::fetch) fn set_aside(&mut self) -> usize {
        let quarter = self.settings.budget / 4;
        self.memory.limit = self.settings.budget - self.settings.budget / 8 - quarter;
        quarter
    }

    /// The partitions are read in whatever order their data comes.
    pub(in crate::fetch) fn merge_fairly(&mut self) {
        self.memory.most_shares = MERGED_SHARES;
    }

    /// Resolves once a reply of `size` bytes may be read.
    pub(in crate::fetch) fn poll_admit(
        &mut self,
        (broker, lane): (BrokerId, Lane),
        size: usize,
        waker: &Waker,
        now: Instant,
    ) -> Poll<()> {
        if self.memory.landing.contains_key(&(broker, lane)) {
            return Poll::Ready(());
        }
        let arrival = Arrival { broker, lane, size };
        let same = |(gated, _): &(Arrival, Waker)| (gated.broker, gated.lane) == (broker, lane);
        let waiting = self.memory.gated.iter().position(same);
        if let Some(index) = waiting {
            self.memory.gated[index].1.clone_from(waker);
        } else if self.admit(arrival, now) {
            return Poll::Ready(());
        } else {
            self.memory.gated.push((arrival, waker.clone()));
            self.note_gated(broker, lane, true, now);
        }
        Poll::Pending
    }

    /// A merge of all the partitions has nothing to read, so each empty one counts as waited for.
    pub(in crate::fetch) fn starve(&mut self, now: Instant) {
        self.memory.starved = true;
        self.memory.recheck = true;
        for id in self.lines.all(Place::Room) {
            self.settle(id, now);
        }
        self.share_out(now);
    }

    /// Hands out free memory: to replies that have arrived, and then for prefetching.
    pub(super) fn share_out(&mut self, now: Instant) {
        let oldest_fits = self.memory.gated.first().is_some_and(|(a, _)| self.memory.fits(a.size));
        if std::mem::take(&mut self.memory.recheck) || oldest_fits {
            for (arrival, waker) in std::mem::take(&mut self.memory.gated) {
                if self.admit(arrival, now) {
                    self.effects.wakers.push(waker);
                    self.note_gated(arrival.broker, arrival.lane, false, now);
                } else {
                    self.memory.gated.push((arrival, waker));
                }
            }
        }
        while let Some(id) = self.lines.first(Place::Room)
            && let Some(slot) = self.slots.get(&id)
            && self.memory.has_room_for(slot)
        {
            self.put(id, slot.fetch_line(), now);
        }
    }

    fn admit(&mut self, arrival: Arrival, now: Instant) -> bool {
        let Arrival { broker, lane, size } = arrival;
        let has_room = size <= TRIVIAL_REPLY || self.memory.fits(size) || self.stopped;
        if !(has_room || self.memory.may_evict_for(arrival) && self.evict_for(size, now)) {
            return false;
        }
        self.memory.landing.insert((broker, lane), size);
        self.memory.landing_bytes += size;
        true
    }

    /// Drops the least recently read prefetch until `size` fits or none is left. False if some is
    /// left that a receive has yet to pick up.
    fn evict_for(&mut self, size: usize, now: Instant) -> bool {
        while !self.memory.fits(size)
            && let Some(&(from, id)) = self.memory.holders.first()
        {
            if from > now {
                self.effects.drive |= self.memory.evict_at.replace(from) != Some(from);
                return false;
            }
            self.evict(id, now);
        }
        true
    }

    fn evict(&mut self, id: SlotId, now: Instant) {
        let Some(slot) = self.slots.get_mut(&id) else { return };
        let loses_data = slot.unread() > 0;
        slot.drop_prefetch();
        if loses_data {
            slot.demand = Demand::Cold;
            self.memory.evictions += 1;
            self.withdraw(id, now);
        } else {
            self.settle(id, now);
        }
    }
}
