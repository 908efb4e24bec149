//! How far a fair merge prefetches: no further than it takes to keep it fed.
//!
//! Memory that is filled for the first time costs more than the records that go into it, and what lies there long has
//! left the processor's cache. So the depth starts small, and doubles when it has not lasted a round trip.

/// What all the partitions share at first. A broker nearby sends that in less time than it takes to read.
const FIRST_DEPTH: usize = 4 << 20;

/// Asking for less of a partition would spend more on the request than it saves.
const MIN_SHARE: usize = 256 << 10;

#[derive(Debug)]
pub(super) struct MergeDepth {
    bytes: usize,
    /// All that the merge has read.
    read: u64,
    /// What that was when the depth last doubled.
    read_at_doubling: u64,
}

impl MergeDepth {
    pub(super) fn new() -> Self {
        Self { bytes: FIRST_DEPTH, read: 0, read_at_doubling: 0 }
    }

    /// The most that each of this many partitions with a backlog prefetches.
    pub(super) fn share(&self, backlogs: usize) -> usize {
        (self.bytes / backlogs.max(1)).max(MIN_SHARE)
    }

    pub(super) fn read(&self) -> u64 {
        self.read
    }

    pub(super) fn on_read(&mut self, bytes: usize) {
        self.read += bytes as u64;
    }

    /// The merge has nothing to read. Waiting again before anything is read counts once.
    pub(super) fn on_starved(&mut self, backlogs: usize) {
        if backlogs > 0 && self.read > self.read_at_doubling {
            self.double(backlogs);
        }
    }

    /// A fetch that was sent at this [`read`](Self::read) is answered. Nearer brokers may have kept the merge fed, but
    /// this one's partitions have missed their turns if it has read the whole depth meanwhile.
    pub(super) fn on_round_trip(&mut self, read_at_request: u64, backlogs: usize) {
        if self.read - read_at_request.max(self.read_at_doubling) > self.total(backlogs) as u64 {
            self.double(backlogs);
        }
    }

    fn double(&mut self, backlogs: usize) {
        self.bytes = self.total(backlogs).saturating_mul(2);
        self.read_at_doubling = self.read;
    }

    fn total(&self, backlogs: usize) -> usize {
        self.bytes.max(MIN_SHARE.saturating_mul(backlogs))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_wait_doubles_the_share_of_any_number_of_partitions() {
        for backlogs in [1, 16, 1000] {
            let mut depth = MergeDepth::new();
            let first = depth.share(backlogs);
            depth.on_read(1);
            depth.on_starved(backlogs);
            depth.on_starved(backlogs);
            assert_eq!(depth.share(backlogs), 2 * first);
        }
    }

    #[test]
    fn a_round_trip_doubles_the_depth_only_if_it_outlasts_it() {
        let mut depth = MergeDepth::new();
        depth.on_read(FIRST_DEPTH);
        depth.on_round_trip(0, 1);
        assert_eq!(depth.share(1), FIRST_DEPTH);
        depth.on_read(1);
        depth.on_round_trip(0, 1);
        depth.on_round_trip(0, 1);
        assert_eq!(depth.share(1), 2 * FIRST_DEPTH);
    }
}
