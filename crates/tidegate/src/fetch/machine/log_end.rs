//! What the end of the log says of a position: how far behind it is, and when that is not known.

use super::partition::PartitionState;
use super::{FetchMachine, StreamId};

impl PartitionState {
    /// The log end, unless the position lies beyond it and may be out of range. Only a fetch can tell, since under
    /// `read_committed` a valid position can lie there too.
    pub(super) fn log_end_for_position(&self) -> Option<i64> {
        let is_within = |end: &i64| self.fetched().is_none_or(|at| at.offset() <= *end);
        self.log_end.filter(|end| self.is_position_in_range || is_within(end))
    }

    pub(super) fn may_be_out_of_range(&self) -> bool {
        !self.is_position_in_range && self.log_end_for_position().is_none()
    }

    /// Whether the log may have grown without the client hearing of it.
    pub(super) fn is_log_end_in_doubt(&self) -> bool {
        self.route.leader.is_none() || self.meter.last_error.is_some() || self.read_error.is_some()
    }

    /// The log end to measure the lag of `offset` by. One that is in doubt still shows a backlog, but never that there
    /// is none.
    pub(super) fn log_end_for_lag(&self, offset: Option<i64>) -> Option<i64> {
        let shows_backlog = |end: &i64| offset.is_some_and(|offset| offset < *end);
        let is_certain = !self.is_log_end_in_doubt() || self.is_read_to_the_end();
        self.log_end_for_position().filter(|end| is_certain || shows_backlog(end))
    }

    /// Whether the broker has more to fetch, or is not known not to.
    pub(super) fn is_behind(&self) -> bool {
        let ends = self.log_end_for_position().zip(self.fetched());
        let at_log_end = ends.is_some_and(|(end, at)| at.offset() >= end);
        !(at_log_end || self.is_fetched_to_the_end())
    }

    /// Whether everything has been lent that the broker had when it last answered.
    pub(super) fn is_drained(&self) -> bool {
        self.unread() == 0 && !self.is_behind()
    }
}

impl FetchMachine {
    pub(in crate::fetch) fn log_end_for_lag(&self, id: StreamId, offset: i64) -> Option<i64> {
        self.partitions.get(&id)?.log_end_for_lag(Some(offset))
    }

    pub(in crate::fetch) fn is_drained(&self, id: StreamId) -> bool {
        self.partitions.get(&id).is_some_and(PartitionState::is_drained)
    }

    /// Whether the partition is drained, and nothing suggests that the broker has had more since.
    pub(in crate::fetch) fn is_caught_up(&self, id: StreamId) -> bool {
        self.partitions.get(&id).is_some_and(|state| {
            state.is_read_to_the_end() || (state.is_drained() && !state.is_log_end_in_doubt())
        })
    }
}
