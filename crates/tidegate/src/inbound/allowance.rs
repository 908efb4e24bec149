//! How much of an unpacked batch a partition may keep while it is read.

/// Each partition may keep this much outside the budget, which is enough for a few small records.
pub(crate) const MIN_ALLOWANCE: usize = 1024;

/// The batches that other partitions will want to keep at the same time as the one that is about to be unpacked.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Contention {
    /// The memory that they all share.
    pub(crate) limit: usize,
    pub(crate) other_bytes: usize,
    /// Batches whose sizes are not known, and are taken to be like this one's.
    pub(crate) other_batches: usize,
}

impl Contention {
    /// The bytes that may be kept of a batch that unpacks to `size`. Every batch gets the same fraction of itself.
    ///
    /// One that has the reader nearly to itself is kept whole, even if it is larger than the budget.
    pub(crate) fn allowance(self, size: usize) -> usize {
        let others = self.other_batches.saturating_mul(size).saturating_add(self.other_bytes);
        if others <= size / 8 {
            return usize::MAX;
        }
        let fraction = size as f64 / (size as f64 + others as f64);
        ((self.limit as f64 * fraction) as usize).max(MIN_ALLOWANCE)
    }
}
