//! The byte budget: what it holds, and how much each partition may ask for.
//!
//! Unpacked batches may take about two thirds of it, and packed ones have the rest. For those there are two limits.
//! Prefetching stops at the soft one, counting what requests in flight are expected to bring. The hard one is
//! [enforced](super::admission) as each reply's length arrives.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use tokio::time::Instant;

use super::StreamId;
use super::admission::Replies;
use super::asks::whole_batches;
use super::merge_depth::MergeDepth;
use super::partition::PartitionState;
use super::schedule::{RequestKind, Status};
use super::shares::{ShareLimits, Shares};
use crate::config::FetchSettings;
use crate::inbound::{Contention, MIN_ALLOWANCE};
use crate::topic::BrokerId;

/// The least to ask for of a partition whose batches have not been seen.
const MIN_PARTITION_MAX_BYTES: usize = 1024;

/// A fair merge needs no partition in particular, so it prefetches for only so many at a time. Smaller shares would
/// spend more on asking for each partition than on its records.
const MAX_MERGED_SHARES: usize = 2048;

#[derive(Debug)]
pub(super) struct Budget {
    /// The most that a request asks for of one partition.
    pub(super) partition_max_bytes: usize,
    /// A sixteenth of the budget, which is the unit of the limits.
    sixteenth: usize,
    watermarks: (usize, usize),
    /// Whether a fair merge reads the partitions, in whatever order their data comes. Their shares are then equal.
    pub(super) is_merged: bool,
    /// Whether a merge by time reads the partitions, and so needs a record of each at once.
    pub(super) is_merged_by_time: bool,
    pub(super) merge_depth: MergeDepth,
    pub(super) shares: Shares,
    total: Amounts,
    /// How many partitions with a waiting receive each broker is fetched from.
    pub(super) waiting_on: FxHashMap<BrokerId, usize>,
    /// The partitions that hold packed batches, in the order of eviction.
    pub(super) eviction_order: BTreeSet<(Instant, StreamId)>,
    /// Whether a merge of all the partitions has found nothing to read.
    pub(super) is_merge_starved: bool,
    pub(super) replies: Replies,
    pub(super) evictions: u64,
}

/// One partition's part in the totals.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Usage {
    amounts: Amounts,
    evictable_from: Option<Instant>,
    waiting_on: Option<BrokerId>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Amounts {
    packed: usize,
    /// What its request is expected to bring. A partition at the end of its log reserves nothing.
    reserved: usize,
    unpacked: usize,
    /// In a batch that waits to fill.
    filling: usize,
    /// One if it has a backlog.
    backlogs: usize,
    /// While it has records to read: what its batches unpack to, or else one batch of unknown size.
    batch_bytes: usize,
    unknown_batches: usize,
}

impl Amounts {
    fn replace(&mut self, old: Self, new: Self) {
        self.packed = self.packed - old.packed + new.packed;
        self.reserved = self.reserved - old.reserved + new.reserved;
        self.unpacked = self.unpacked - old.unpacked + new.unpacked;
        self.filling = self.filling - old.filling + new.filling;
        self.backlogs = self.backlogs - old.backlogs + new.backlogs;
        self.batch_bytes = self.batch_bytes - old.batch_bytes + new.batch_bytes;
        self.unknown_batches = self.unknown_batches - old.unknown_batches + new.unknown_batches;
    }
}

impl Budget {
    pub(super) fn new(settings: &FetchSettings, max_reply_bytes: usize) -> Self {
        Self {
            partition_max_bytes: (settings.budget / 8).min(max_reply_bytes / 4).min(1 << 29),
            sixteenth: settings.budget / 16,
            watermarks: (settings.low_watermark, settings.high_watermark),
            is_merged: false,
            is_merged_by_time: false,
            merge_depth: MergeDepth::new(),
            shares: Shares::default(),
            total: Amounts::default(),
            waiting_on: FxHashMap::default(),
            eviction_order: BTreeSet::new(),
            is_merge_starved: false,
            replies: Replies::default(),
            evictions: 0,
        }
    }

    pub(super) fn used(&self) -> usize {
        self.total.packed + self.total.unpacked + self.replies.admitted_bytes
    }

    pub(super) fn backlogs(&self) -> usize {
        self.total.backlogs
    }

    pub(super) fn filling(&self) -> usize {
        self.total.filling
    }

    /// What is left over is for the rounding of the buffers that replies are read into.
    pub(super) fn limit(&self) -> usize {
        15 * self.sixteenth
    }

    /// Slices aim at a sixteenth less, so that their rounding evicts none.
    pub(super) fn has_too_much_unpacked(&self) -> bool {
        self.total.unpacked > 11 * self.sixteenth
    }

    pub(super) fn packed_limit(&self) -> usize {
        self.limit().saturating_sub(self.total.unpacked)
    }

    /// The rest is left to waiting receives, so that they seldom have to evict.
    fn prefetch_limit(&self) -> usize {
        self.packed_limit() / 4 * 3
    }

    /// Every other partition that has records to read.
    pub(super) fn contention(&self, state: &PartitionState) -> Contention {
        let own = state.usage.amounts;
        Contention {
            limit: 10 * self.sixteenth,
            other_bytes: self.total.batch_bytes - own.batch_bytes,
            other_batches: self.total.unknown_batches - own.unknown_batches,
        }
    }

    pub(super) fn share_limits(&self) -> ShareLimits {
        let (total, high) = (self.prefetch_limit(), self.watermarks.1);
        let max_shares = if self.is_merged { MAX_MERGED_SHARES } else { usize::MAX };
        let mut least = (total / self.total.backlogs.clamp(1, max_shares)).clamp(1, high);
        if self.is_merged {
            least = least.min(self.merge_depth.share(self.total.backlogs));
        }
        // That is enough for one reply to be read while the next is on its way.
        let most = high.min(2 * self.partition_max_bytes);
        ShareLimits { total, least, most }
    }

    /// The low and high watermarks, shrunk to the partition's share.
    pub(super) fn watermarks(&self, state: &PartitionState) -> (usize, usize) {
        let (low, high) = self.watermarks;
        let share = self.shares.share(state.recent_use, self.share_limits());
        ((low as u128 * share as u128 / high as u128) as usize, share)
    }

    /// A share is of memory, which is a little more than the unread bytes that the high watermark counts.
    pub(super) fn is_full(&self, state: &PartitionState) -> bool {
        let (_, share) = self.watermarks(state);
        self.is_at_high_watermark(state) || (share < self.watermarks.1 && state.held() >= share)
    }

    pub(super) fn is_at_high_watermark(&self, state: &PartitionState) -> bool {
        state.unread() >= self.watermarks.1
    }

    /// How much to ask for: up to the high watermark, and at least the next batch.
    ///
    /// A partition with its own stream asks for no more than lies between the watermarks, or half the high one. If it
    /// is read fast it is then in every request, and never waits for one that others have to themselves.
    pub(super) fn max_bytes(&self, state: &PartitionState) -> usize {
        let (low, high) = self.watermarks(state);
        let step = if self.is_merged { high } else { (high - low).max(high / 2) };
        let max_bytes = (high.saturating_sub(state.unread()).min(step))
            .min(self.partition_max_bytes)
            .min(state.slow_storage.map_or(usize::MAX, |slow| slow.max_bytes))
            .min(if state.batches_on_demand > 0 { 0 } else { usize::MAX });
        match state.batch_size {
            0 => max_bytes.max(MIN_PARTITION_MAX_BYTES),
            batch_size => whole_batches(max_bytes, batch_size),
        }
    }

    /// A huge batch counts for less than it is, or those that await memory behind it would wait for ever.
    fn reservation(&self, max_bytes: usize) -> usize {
        max_bytes.min(self.prefetch_limit() / 2)
    }

    /// A partition that is not busy leaves room for those that are, which would only evict what it had fetched.
    pub(super) fn has_room_for(&self, state: &PartitionState) -> bool {
        let is_busy = self.shares.is_busy(state.recent_use);
        let left_free = if is_busy { 0 } else { self.shares.busy_demand() };
        let wanted = self.reservation(self.max_bytes(state)).saturating_add(left_free);
        wanted.saturating_add(self.total.packed + self.total.reserved) <= self.prefetch_limit()
    }

    /// Whether the partition's next reply would fit now. Other requests are left out, since their brokers may hang.
    pub(super) fn could_admit(&self, state: &PartitionState) -> bool {
        self.total.packed + self.reservation(self.max_bytes(state)) <= self.packed_limit()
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
        let is_behind = state.is_behind();
        let has_backlog = state.is_open && (is_behind || state.unread() > 0);
        let batch_size =
            (has_backlog || state.has_remainder()).then_some(state.unpacking.batch_size);
        let amounts = Amounts {
            packed: state.held(),
            reserved: broker.filter(|_| is_behind).map_or(0, |_| self.reservation(state.max_bytes)),
            unpacked: state.set_aside_memory(),
            filling: if state.is_filling() { state.remainder_memory() } else { 0 },
            backlogs: usize::from(has_backlog),
            batch_bytes: batch_size.flatten().unwrap_or(0),
            unknown_batches: usize::from(batch_size == Some(None)),
        };
        // Evicting that would free next to nothing, and cost its reader a round trip.
        let is_too_small =
            amounts.packed <= MIN_ALLOWANCE && state.is_small_beside_batch(amounts.packed);
        let new = Usage {
            amounts,
            evictable_from: (!is_too_small).then_some(state.evictable_from),
            waiting_on: broker.filter(|_| state.is_awaited()),
        };
        let old = std::mem::replace(&mut state.usage, new);
        self.total.replace(old.amounts, amounts);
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
                self.replies.recheck = true;
            }
        }
    }
}
