//! A batch that waits to fill.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::time::Instant;

/// Counts toward a total that all of a fetcher's partitions share, until it is dropped.
#[derive(Debug)]
pub(super) struct PendingBatch {
    pub(super) deadline: Instant,
    size: usize,
    total: Arc<AtomicUsize>,
}

impl PendingBatch {
    pub(super) fn new(deadline: Instant, total: &Arc<AtomicUsize>) -> Self {
        Self { deadline, size: 0, total: Arc::clone(total) }
    }

    /// Notes the memory that the batch now takes, and gives what the other batches take.
    pub(super) fn resize(&mut self, size: usize) -> usize {
        let before = std::mem::replace(&mut self.size, size);
        self.total.fetch_add(size.wrapping_sub(before), Ordering::Relaxed) - before
    }
}

impl Drop for PendingBatch {
    fn drop(&mut self) {
        self.resize(0);
    }
}
