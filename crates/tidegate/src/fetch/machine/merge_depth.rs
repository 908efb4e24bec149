//! How far a fair merge prefetches: no further than it takes to keep it fed.
//!
//! Memory that is filled for the first time costs more than the records that go into it, and what lies there long has
//! left the processor's cache. So the depth starts small, and doubles when the merge has had to wait for a backlog.

/// What all the partitions share at first. A broker nearby sends that in less time than it takes to read.
const FIRST_DEPTH: usize = 4 << 20;

/// Asking for less of a partition would spend more on the request than it saves.
const MIN_SHARE: usize = 256 << 10;

#[derive(Debug)]
pub(super) struct MergeDepth {
    bytes: usize,
    /// Read since the merge last found nothing to read.
    read: usize,
}

impl MergeDepth {
    pub(super) fn new() -> Self {
        Self { bytes: FIRST_DEPTH, read: 0 }
    }

    /// The most that each of this many partitions with a backlog prefetches.
    pub(super) fn share(&self, backlogs: usize) -> usize {
        (self.bytes / backlogs.max(1)).max(MIN_SHARE)
    }

    pub(super) fn on_read(&mut self, bytes: usize) {
        self.read = self.read.saturating_add(bytes);
    }

    /// The merge has nothing to read, though a broker has. Waiting again before anything is read counts once.
    pub(super) fn on_starved(&mut self) {
        if std::mem::take(&mut self.read) > 0 {
            self.bytes = self.bytes.saturating_mul(2);
        }
    }
}
