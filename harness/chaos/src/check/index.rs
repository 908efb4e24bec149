//! What several checks need to look up.

use std::collections::BTreeMap;

use rangemap::{RangeMap, RangeSet};

use super::mapping::Mapping;
use crate::history::{Entry, Event, Id, Location, Log, Outcome, RECREATED, RecordRun, Writer};

#[derive(Default)]
pub(super) struct Index {
    /// The id that each location holds in the end.
    pub(super) stored: Mapping,
    /// The location of each id; one of them, if it has several.
    pub(super) located: Mapping,
    /// Where each id was sent, and in which transaction.
    pub(super) sent: RangeMap<Id, (Log, Option<Writer>)>,
    /// Those sent to the recreated topic before it was last created, which may have gone with it.
    pub(super) deletable: RangeSet<Id>,
    commit_outcomes: BTreeMap<Writer, Outcome>,
}

impl Index {
    pub(super) fn build(history: &[Entry]) -> Self {
        let mut index = Self::default();
        let recreations = history.iter().filter(|entry| entry.event == Event::Recreated);
        let recreated_at = recreations.map(|entry| entry.millis).max();
        for entry in history {
            match entry.event {
                Event::Stored(run) => {
                    index.stored.insert(run.locations(), run.id);
                    index.located.insert(run.ids(), run.location);
                }
                Event::Send { ref ids, to, transaction, .. } => {
                    index.sent.insert(ids.clone(), (to, transaction));
                    if to.topic == RECREATED && Some(entry.millis) <= recreated_at {
                        index.deletable.insert(ids.clone());
                    }
                }
                Event::Commit(name) => {
                    index.commit_outcomes.insert(name, Outcome::Unknown);
                }
                Event::Committed(name, outcome) => {
                    index.commit_outcomes.insert(name, outcome);
                }
                _ => {}
            }
        }
        index
    }

    /// A transaction that was never asked to commit has failed.
    pub(super) fn commit_outcome(&self, transaction: Writer) -> Outcome {
        self.commit_outcomes.get(&transaction).copied().unwrap_or(Outcome::Failed)
    }

    /// The first of a run's locations that holds another record in the end.
    pub(super) fn contradiction(&self, run: RecordRun) -> Option<(Location, Id)> {
        let mut held =
            self.stored.over(run.locations()).map(|(locations, ids)| (locations.start, ids.start));
        held.find(|&(location, id)| id != run.id + (location - run.location))
    }
}
