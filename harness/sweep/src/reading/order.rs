//! Whether a merge keeps the order that the manual gives it.

use std::collections::BTreeSet;

use super::log::Log;
use crate::layout::Layout;
use crate::shape::KIB;

#[derive(Default)]
pub(crate) struct MergeOrder {
    expected: Expected,
    /// `None` until something has been compared, and then the first departure, if any.
    pub outcome: Option<Result<(), String>>,
}

#[derive(Default)]
enum Expected {
    #[default]
    Any,
    /// Each record's timestamp is its offset, so the merge goes round the partitions in this order. Each comes with
    /// the length of its log, and drops out at the end of that.
    Time { round: Vec<(usize, usize)>, next: usize, offset: usize },
    /// Those that are `due` have data, and give some before any other has given `most` records.
    Turns { due: BTreeSet<usize>, given: Vec<usize>, most: usize },
}

impl MergeOrder {
    pub(crate) fn expect_time(&mut self, layout: &Layout, lengths: impl Iterator<Item = usize>) {
        let mut round: Vec<_> = lengths.enumerate().collect();
        round.sort_by_key(|(index, _)| layout.name(*index));
        self.expected = Expected::Time { round, next: 0, offset: 0 };
    }

    /// A partition may end the turn that it is in, and have one more. A turn is a batch, the batches that unpack
    /// to 16 KiB, or up to eight that are under 4 KiB.
    pub(crate) fn expect_turns(&mut self, layout: &Layout, log: &Log, due: BTreeSet<usize>) {
        let has_small_batches = log.packed < 4 * KIB || log.batches_per_cycle() > 1;
        let burst = if has_small_batches { 8 } else { 1 };
        let turn = (16 * KIB / log.packed.max(log.unpacked)).max(burst) * log.records;
        let given = vec![0; layout.places.len()];
        self.expected = Expected::Turns { due, given, most: 2 * turn };
    }

    pub(crate) fn on_received(&mut self, index: usize, offset: usize) {
        let departure = match &mut self.expected {
            Expected::Any => return,
            Expected::Time { round, next, offset: due_offset } => {
                if *next == round.len() {
                    *next = 0;
                    *due_offset += 1;
                    round.retain(|(_, length)| length > due_offset);
                }
                let due = round.get(*next).map(|(index, _)| (*index, *due_offset));
                *next += 1;
                (due != Some((index, offset))).then(|| {
                    format!("partition and offset {:?} came in place of {due:?}", (index, offset))
                })
            }
            Expected::Turns { due, given, most } => {
                due.remove(&index);
                let Some(waiting) = due.first() else { return };
                given[index] += 1;
                (given[index] > *most)
                    .then(|| format!("partition {index} had a third turn before {waiting} had one"))
            }
        };
        if departure.is_some() {
            self.expected = Expected::Any;
        }
        self.outcome = Some(departure.map_or(Ok(()), Err));
    }
}
