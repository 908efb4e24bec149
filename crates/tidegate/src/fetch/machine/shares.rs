//! How the memory for prefetching is divided: by use, so that a partition that is not read takes none from one that is.
//!
//! Use is counted in bytes read, and halves with each round. A round ends by what has been read, not by the clock, so
//! shares settle within a few round trips on any link.

/// A round ends when a partition has read this many of the largest share, or all of them this many of the limit.
const SHARES_PER_ROUND: usize = 4;

/// How much the largest share may grow in a round. One round can be too short to have seen every reader.
const MAX_GROWTH: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Shares {
    round: u64,
    /// The share of the fastest reader, which no other exceeds.
    largest: usize,
    /// The sum and the greatest of the partitions' use.
    total_use: usize,
    greatest_use: usize,
    /// The part of the sum that [busy](Self::is_busy) partitions have read.
    busy_use: usize,
}

/// What one partition has read lately.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RecentUse {
    /// As of `round`.
    bytes: usize,
    round: u64,
    last_batch: usize,
}

/// The bounds of the shares, which change with the backlog and with what else the budget holds.
#[derive(Clone, Copy, Debug)]
pub(super) struct ShareLimits {
    pub(super) total: usize,
    /// An equal share for each partition with a backlog.
    pub(super) least: usize,
    /// The most that use can earn.
    pub(super) most: usize,
}

impl Shares {
    /// A busy partition may have twice its proportion, so that one which is held back by its share soon outgrows it.
    pub(super) fn share(&self, recent: RecentUse, limits: ShareLimits) -> usize {
        if self.largest <= limits.least || !self.is_busy(recent) {
            return limits.least;
        }
        let proportion = self.proportion(self.use_of(recent), limits);
        proportion.saturating_mul(2).clamp(limits.least, self.largest)
    }

    /// Counts a batch that is read, and says whether it ends a round.
    pub(super) fn on_read(
        &mut self,
        recent: &mut RecentUse,
        size: usize,
        limits: ShareLimits,
    ) -> bool {
        let bytes = self.use_of(*recent).saturating_add(size);
        *recent = RecentUse { bytes, round: self.round, last_batch: size };
        self.total_use = self.total_use.saturating_add(size);
        self.greatest_use = self.greatest_use.max(bytes);
        if self.is_busy(*recent) {
            self.busy_use = self.busy_use.saturating_add(size);
        }
        let largest = self.largest.max(limits.least);
        let ends_round = bytes / SHARES_PER_ROUND >= largest
            || self.total_use / SHARES_PER_ROUND >= limits.total;
        if ends_round {
            let proportion = self.proportion(self.greatest_use, limits);
            self.largest = proportion.min(largest.saturating_mul(MAX_GROWTH)).min(limits.most);
            self.end_round();
        }
        ends_round
    }

    pub(super) fn end_round(&mut self) {
        self.round += 1;
        self.total_use /= 2;
        self.greatest_use /= 2;
        self.busy_use /= 2;
    }

    /// Whether it has lately come back for another batch.
    pub(super) fn is_busy(&self, recent: RecentUse) -> bool {
        self.use_of(recent) > recent.last_batch / 2
            && recent.bytes - recent.last_batch >= recent.last_batch / 4
    }

    /// Whether it has lately read too little to need `unread` bytes.
    pub(super) fn is_idle(&self, recent: RecentUse, unread: usize) -> bool {
        !self.is_busy(recent) || self.use_of(recent) < unread / 4
    }

    /// About the memory that the busy partitions will want.
    pub(super) fn busy_demand(&self) -> usize {
        self.busy_use / 2
    }

    fn use_of(&self, recent: RecentUse) -> usize {
        let rounds = u32::try_from(self.round - recent.round).unwrap_or(u32::MAX);
        recent.bytes.checked_shr(rounds).unwrap_or(0)
    }

    fn proportion(&self, used: usize, limits: ShareLimits) -> usize {
        (limits.total as f64 * used as f64 / self.total_use.max(1) as f64) as usize
    }
}
