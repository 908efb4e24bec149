//! The lines in which partitions wait. Each partition stands in at most one.
//!
//! Whatever happens, the machine visits only the line concerned, never every partition.

use std::collections::BTreeSet;

use tokio::time::Instant;

use super::SlotId;
use crate::topic::BrokerId;

/// The kinds of request that a broker can have in flight at once, one of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::fetch) enum Lane {
    /// The fetch that has the session, and may be parked for long.
    Main,
    /// A brief fetch for partitions that would otherwise wait behind a parked one.
    Side,
    Offsets,
    Epochs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    /// Backing off. It sorts first, so the front of all lines is the next deadline.
    Until(Instant),
    /// Wants to prefetch, and waits for memory.
    Room,
    /// Goes into the next request. Both fetch lanes draw on [`Lane::Main`].
    Listed(BrokerId, Lane),
    /// In a request or a session. A reply counts only for partitions that still stand here.
    Sent(BrokerId, Lane),
}

/// A partition's rank in any line. It goes to the back when it receives data, so that one whose
/// batches exceed the fetch size is first sooner or later, and the first gets a batch regardless.
pub(super) type Turn = u64;

#[derive(Debug, Default)]
pub(super) struct Lines(BTreeSet<(Place, Turn, SlotId)>);

impl Lines {
    pub(super) fn join(&mut self, place: Place, turn: Turn, id: SlotId) {
        self.0.insert((place, turn, id));
    }

    pub(super) fn leave(&mut self, place: Place, turn: Turn, id: SlotId) {
        self.0.remove(&(place, turn, id));
    }

    pub(super) fn at(&self, place: Place) -> impl Iterator<Item = SlotId> + '_ {
        let line = self.0.range((place, 0, 0)..=(place, Turn::MAX, SlotId::MAX));
        line.map(|&(_, _, id)| id)
    }

    pub(super) fn all(&self, place: Place) -> Vec<SlotId> {
        self.at(place).collect()
    }

    pub(super) fn first(&self, place: Place) -> Option<SlotId> {
        self.at(place).next()
    }

    /// The back-off that ends first.
    pub(super) fn next_retry(&self) -> Option<(Instant, SlotId)> {
        match self.0.first() {
            Some(&(Place::Until(at), _, id)) => Some((at, id)),
            _ => None,
        }
    }
}
