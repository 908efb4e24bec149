//! What several checks need to look up.

use std::collections::BTreeMap;

use rangemap::RangeMap;

use super::mapping::Mapping;
use crate::history::{Entry, Event, Id, Log, Outcome, Place, Span, Writer};

#[derive(Default)]
pub(super) struct Facts {
    /// The id that each place holds in the end.
    pub(super) stored: Mapping,
    /// The place of each id; one of them, if it has several.
    pub(super) located: Mapping,
    /// Where each id was sent, and in which transaction.
    pub(super) sent: RangeMap<Id, (Log, Option<Writer>)>,
    verdicts: BTreeMap<Writer, Outcome>,
}

impl Facts {
    pub(super) fn gather(history: &[Entry]) -> Self {
        let mut facts = Self::default();
        for entry in history {
            match entry.event {
                Event::Stored(span) => {
                    facts.stored.insert(span.places(), span.id);
                    facts.located.insert(span.ids(), span.place);
                }
                Event::Send { ref ids, to, transaction, .. } => {
                    facts.sent.insert(ids.clone(), (to, transaction));
                }
                Event::Commit(name) => _ = facts.verdicts.insert(name, Outcome::Unknown),
                Event::Committed(name, outcome) => _ = facts.verdicts.insert(name, outcome),
                _ => {}
            }
        }
        facts
    }

    /// A transaction that was never asked to commit has failed.
    pub(super) fn verdict(&self, transaction: Writer) -> Outcome {
        self.verdicts.get(&transaction).copied().unwrap_or(Outcome::Failed)
    }

    /// The first of a span's places that holds another record in the end.
    pub(super) fn contradiction(&self, span: Span) -> Option<(Place, Id)> {
        let mut held =
            self.stored.over(span.places()).map(|(places, ids)| (places.start, ids.start));
        held.find(|&(place, id)| id != span.id + (place - span.place))
    }
}
