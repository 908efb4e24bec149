//! Ranges of offsets, and sets of them.

use smallvec::SmallVec;

/// Both ends are included, as in the protocol. It is never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::share) struct Offsets {
    pub(in crate::share) first: i64,
    pub(in crate::share) last: i64,
}

impl Offsets {
    #[inline]
    pub(in crate::share) fn new(first: i64, last: i64) -> Option<Self> {
        (first <= last).then_some(Self { first, last })
    }

    #[inline]
    pub(super) fn one(offset: i64) -> Self {
        Self { first: offset, last: offset }
    }

    #[inline]
    pub(super) fn len(self) -> usize {
        (self.last - self.first) as usize + 1
    }
}

/// Its ranges ascend, and neither overlap nor touch.
#[derive(Debug, Default)]
pub(super) struct OffsetSet(SmallVec<[Offsets; 1]>);

impl OffsetSet {
    /// `offsets` must come after all that it holds.
    pub(super) fn push(&mut self, offsets: Offsets) {
        match self.0.last_mut() {
            Some(last) if last.last + 1 == offsets.first => last.last = offsets.last,
            _ => self.0.push(offsets),
        }
    }

    /// Says whether it held all of `offsets`. If not, it is left as it was.
    #[inline]
    pub(super) fn remove(&mut self, offsets: Offsets) -> bool {
        let index = self.0.partition_point(|range| range.last < offsets.last);
        let Some(range) = self.0.get_mut(index).filter(|range| range.first <= offsets.first) else {
            return false;
        };
        let before = Offsets::new(range.first, offsets.first - 1);
        match (before, Offsets::new(offsets.last + 1, range.last)) {
            (None, None) => drop(self.0.remove(index)),
            (Some(rest), None) | (None, Some(rest)) => *range = rest,
            (Some(before), Some(after)) => {
                *range = after;
                self.0.insert(index, before);
            }
        }
        true
    }

    pub(super) fn overlaps(&self, offsets: Offsets) -> bool {
        let index = self.0.partition_point(|range| range.last < offsets.first);
        self.0.get(index).is_some_and(|range| range.first <= offsets.last)
    }

    pub(super) fn ranges(&self) -> &[Offsets] {
        &self.0
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.0.iter().map(|range| range.len()).sum()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_set_holds_what_was_pushed_and_not_removed() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut model = BTreeSet::from_iter((0..40).filter(|_| rng.u8(..5) > 0));
            let mut set = OffsetSet::default();
            for &offset in &model {
                set.push(Offsets::one(offset));
            }
            for _ in 0..40 {
                let first = rng.i64(0..40);
                let last = first + rng.i64(0..3);
                let held = model.range(first..=last).count();
                let offsets = Offsets { first, last };
                assert_eq!(set.overlaps(offsets), held > 0, "seed {seed}");
                assert_eq!(set.remove(offsets), held == offsets.len(), "seed {seed}");
                if held == offsets.len() {
                    model.retain(|offset| !(first..=last).contains(offset));
                }
                let left = set.ranges().iter().flat_map(|range| range.first..=range.last);
                assert_eq!(BTreeSet::from_iter(left), model, "seed {seed}");
            }
        }
    }
}
