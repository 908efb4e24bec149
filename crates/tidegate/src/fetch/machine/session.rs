//! An incremental fetch session, in which a request lists only what changed since the one before.

use rustc_hash::FxHashMap;
use tidegate_wire::protocol::Uuid;
use tidegate_wire::protocol::messages::fetch::{FetchRequest, ForgottenTopic};

use crate::topic::TopicPartition;

const INITIAL_EPOCH: i32 = 0;
const FINAL_EPOCH: i32 = -1;

#[derive(Debug, Default)]
pub(super) struct Session {
    /// Zero while the broker has granted none.
    id: i32,
    epoch: i32,
    /// Why the next request must be a full one, if it must.
    restart_reason: Option<&'static str>,
    /// The broker goes on fetching these until it is told to forget them.
    to_forget: FxHashMap<TopicPartition, Uuid>,
}

impl Session {
    /// Makes the next request a full one, which also closes the present session.
    pub(super) fn restart(&mut self, reason: &'static str) {
        self.restart_reason.get_or_insert(reason);
    }

    /// The id of the session that the next request replaces, and why.
    pub(super) fn pending_restart(&self) -> Option<(i32, &'static str)> {
        let reason = self.restart_reason?;
        (self.id != 0).then_some((self.id, reason))
    }

    /// The broker no longer knows the session.
    pub(super) fn on_not_found(&mut self) {
        *self = Self::default();
    }

    pub(super) fn forget(&mut self, partition: TopicPartition, topic_id: Uuid) {
        self.to_forget.insert(partition, topic_id);
    }

    /// Notes that the next request lists `partition`. True if it was about to be forgotten.
    pub(super) fn keep(&mut self, partition: &TopicPartition) -> bool {
        self.to_forget.remove(partition).is_some()
    }

    /// Fills in the session's part of a request, and says whether that must list every partition.
    pub(super) fn begin(&mut self, request: &mut FetchRequest) -> bool {
        if self.restart_reason.take().is_some() {
            self.epoch = INITIAL_EPOCH;
        }
        request.session_id = self.id;
        request.session_epoch = self.epoch;
        let to_forget = std::mem::take(&mut self.to_forget);
        if self.epoch != INITIAL_EPOCH {
            request.forgotten_topics_data = forgotten(to_forget.into_iter().collect());
        }
        self.epoch == INITIAL_EPOCH
    }

    /// Whether the request in flight lists only changes.
    pub(super) fn is_incremental(&self) -> bool {
        self.epoch != INITIAL_EPOCH
    }

    pub(super) fn on_response(&mut self, id: i32) {
        self.id = id;
        self.epoch = if id == 0 { INITIAL_EPOCH } else { self.epoch.checked_add(1).unwrap_or(1) };
    }

    /// The request that removes the session from the broker's cache.
    pub(super) fn close_request(&self) -> Option<FetchRequest> {
        (self.id != 0).then(|| FetchRequest {
            session_id: self.id,
            session_epoch: FINAL_EPOCH,
            // Redpanda never answers if the wait is zero.
            max_wait_ms: 1,
            ..FetchRequest::default()
        })
    }
}

fn forgotten(mut to_forget: Vec<(TopicPartition, Uuid)>) -> Vec<ForgottenTopic> {
    to_forget.sort_unstable();
    to_forget
        .chunk_by(|(a, _), (b, _)| a.topic() == b.topic())
        .map(|run| ForgottenTopic {
            topic: run[0].0.topic().to_owned(),
            topic_id: run[0].1,
            partitions: run.iter().map(|(partition, _)| partition.partition()).collect(),
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(session: &mut Session) -> (i32, i32) {
        let mut request = FetchRequest::default();
        session.begin(&mut request);
        (request.session_id, request.session_epoch)
    }

    #[test]
    fn epochs_count_up_from_zero_and_wrap_to_one() {
        let mut session = Session::default();
        assert_eq!(next(&mut session), (0, 0));
        session.on_response(7);
        assert_eq!(next(&mut session), (7, 1));
        session.epoch = i32::MAX;
        session.on_response(7);
        assert_eq!(next(&mut session), (7, 1));
    }

    #[test]
    fn requests_stay_full_while_the_broker_grants_no_session() {
        let mut session = Session::default();
        session.on_response(0);
        assert_eq!(next(&mut session), (0, 0));
        assert_eq!(session.close_request(), None);
    }

    #[test]
    fn a_restart_outlasts_the_reply_in_flight_and_names_the_old_session() {
        let mut session = Session::default();
        session.on_response(7);
        session.restart("a test");
        session.on_response(7);
        assert_eq!(next(&mut session), (7, 0));
    }
}
