//! A function from numbers to numbers, kept as the runs in which both count up by one.

use std::ops::Range;

use rangemap::RangeMap;

/// Holds each run's distance to its image, so that runs which continue each other merge.
#[derive(Default)]
pub(super) struct Mapping(RangeMap<u64, u64>);

impl Mapping {
    /// Replaces whatever `from` was mapped to.
    pub(super) fn insert(&mut self, from: Range<u64>, to: u64) {
        let distance = to.wrapping_sub(from.start);
        self.0.insert(from, distance);
    }

    /// The runs within `range`, in order, each with its image.
    pub(super) fn over(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, Range<u64>)> {
        self.0.overlapping(range.clone()).map(move |(run, distance)| {
            let (start, end) = (run.start.max(range.start), run.end.min(range.end));
            (start..end, start.wrapping_add(*distance)..end.wrapping_add(*distance))
        })
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (Range<u64>, Range<u64>)> {
        self.over(0..u64::MAX)
    }

    /// How many numbers of `range` are mapped.
    pub(super) fn count(&self, range: Range<u64>) -> u64 {
        self.over(range).map(|(run, _)| run.end - run.start).sum()
    }

    pub(super) fn covers(&self, range: Range<u64>) -> bool {
        range.end - range.start == self.count(range)
    }
}
