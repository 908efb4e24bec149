//! How the memory for prefetching is divided: by use, so that a partition that is not read takes none from one that is.
//!
//! Use is counted in bytes read, and halves with each round. A round ends by what has been read, not by the clock, so
//! shares settle within a few round trips on any link.

/// A round ends when a partition has read this many of its shares, or all of them this many of the limit.
const SHARES_PER_ROUND: usize = 3;

/// A share is at most this many times its partition's use, since the first to be read does not yet know of the others.
const MAX_SHARE_PER_USE: usize = 4;

#[derive(Debug, Default)]
pub(super) struct Shares {
    round: u64,
    /// The sum and the greatest of the partitions' use.
    total_use: usize,
    greatest_use: usize,
    /// The sums of its squares and cubes. Their ratio is the use of the fastest, and unlike the greatest it hardly moves
    /// when one of them is a burst ahead.
    squares: f64,
    cubes: f64,
    has_read_since_tick: bool,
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

impl RecentUse {
    /// Whether the partition has read a batch, and kept the last one whole.
    pub(super) fn is_known(self) -> bool {
        self.last_batch > 0
    }
}

impl Shares {
    /// A busy partition may have three times its proportion of the use, but no more than the fastest. So one that is
    /// held back by its share soon outgrows it. Twice would not do, as asks are rounded down to whole batches.
    pub(super) fn share(&self, recent: RecentUse, limits: ShareLimits) -> usize {
        if limits.most <= limits.least || !self.is_busy(recent) {
            return limits.least;
        }
        let used = self.use_of(recent);
        let fastest = self.cubes / self.squares.max(1.0);
        let fraction = fastest.min(3.0 * used as f64) / self.busy_use.max(1) as f64;
        let share = (limits.total as f64 * fraction.min(1.0)) as usize;
        share.min(MAX_SHARE_PER_USE * used).clamp(limits.least, limits.most)
    }

    pub(super) fn on_read(&mut self, recent: &mut RecentUse, size: usize, limits: ShareLimits) {
        let was_busy = self.is_busy(*recent);
        let bytes = self.use_of(*recent) + size;
        *recent = RecentUse { bytes, round: self.round, last_batch: size };
        self.has_read_since_tick = true;
        self.total_use += size;
        let (before, after) = ((bytes - size) as f64, bytes as f64);
        self.squares += after.powi(2) - before.powi(2);
        self.cubes += after.powi(3) - before.powi(3);
        self.greatest_use = self.greatest_use.max(bytes);
        if self.is_busy(*recent) {
            self.busy_use += if was_busy { size } else { bytes };
        }
        // A slower partition would end rounds too soon for the fastest to show how fast it is.
        let is_fastest = bytes == self.greatest_use;
        if (is_fastest && bytes / SHARES_PER_ROUND >= self.share(*recent, limits).max(size))
            || self.total_use / SHARES_PER_ROUND >= limits.total
        {
            self.end_round();
        }
    }

    /// Lets use lapse with time too. After a pause, what was read before it says nothing of who will read next.
    pub(super) fn on_tick(&mut self) {
        if std::mem::take(&mut self.has_read_since_tick) {
            self.end_round();
        } else {
            *self = Self { round: self.round + u64::from(usize::BITS), ..Self::default() };
        }
    }

    fn end_round(&mut self) {
        self.squares /= 4.0;
        self.cubes /= 8.0;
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
}
