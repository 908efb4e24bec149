//! What each partition waits for, indexed so that no event has to visit every partition.

use std::collections::BTreeSet;

use tokio::time::Instant;

use super::StreamId;
use crate::topic::BrokerId;

/// The kinds of request that a broker can have in flight at once, one of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::fetch) enum RequestKind {
    /// The fetch that has the session, and may be a long poll.
    Fetch,
    /// A short fetch without a session, for partitions that would otherwise wait behind a long poll.
    SideFetch,
    ListOffsets,
    OffsetForLeaderEpoch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Status {
    /// Until this time. It sorts first, so the schedule's first entry is the next retry.
    BackingOff(Instant),
    /// Wants to prefetch, and waits for memory.
    AwaitingMemory,
    /// Goes into the next request. Both kinds of fetch draw on [`RequestKind::Fetch`].
    Queued(BrokerId, RequestKind),
    /// In a request or a session. A reply counts only for partitions that still have this status.
    InFlight(BrokerId, RequestKind),
}

/// Orders the partitions that have one status. One goes to the back when it receives data, so each
/// comes first sooner or later. A broker gives the first a batch even if that exceeds the fetch size.
pub(super) type Rank = u64;

#[derive(Debug, Default)]
pub(super) struct Schedule(BTreeSet<(Status, Rank, StreamId)>);

impl Schedule {
    pub(super) fn insert(&mut self, status: Status, rank: Rank, id: StreamId) {
        self.0.insert((status, rank, id));
    }

    pub(super) fn remove(&mut self, status: Status, rank: Rank, id: StreamId) {
        self.0.remove(&(status, rank, id));
    }

    pub(super) fn at(&self, status: Status) -> impl Iterator<Item = StreamId> + '_ {
        let entries = self.0.range((status, 0, 0)..=(status, Rank::MAX, StreamId::MAX));
        entries.map(|&(_, _, id)| id)
    }

    pub(super) fn all(&self, status: Status) -> Vec<StreamId> {
        self.at(status).collect()
    }

    pub(super) fn first(&self, status: Status) -> Option<StreamId> {
        self.at(status).next()
    }

    /// The back-off that ends first.
    pub(super) fn next_retry(&self) -> Option<(Instant, StreamId)> {
        match self.0.first() {
            Some(&(Status::BackingOff(at), _, id)) => Some((at, id)),
            _ => None,
        }
    }
}
