//! An incremental fetch session, in which a request lists only what changed since the one before.

use rustc_hash::FxHashMap;
use tidegate_wire::protocol::Uuid;
use tidegate_wire::protocol::messages::fetch::{FetchRequest, ForgottenTopic};

use crate::topic::TopicPartition;

const FULL: i32 = 0;
const CLOSE: i32 = -1;

#[derive(Debug, Default)]
pub(super) struct Session {
    /// Zero while the broker has granted none.
    id: i32,
    epoch: i32,
    restart: bool,
    /// The broker goes on fetching these until it is told to forget them.
    left: FxHashMap<TopicPartition, Uuid>,
}

impl Session {
    /// Makes the next request a full one, which also closes the present session.
    pub(super) fn restart(&mut self) {
        self.restart = true;
    }

    /// The broker no longer knows the session.
    pub(super) fn lose(&mut self) {
        *self = Self::default();
    }

    pub(super) fn leave(&mut self, partition: TopicPartition, topic_id: Uuid) {
        self.left.insert(partition, topic_id);
    }

    /// Notes that the next request lists `partition`, and says whether the broker still has it.
    pub(super) fn rejoin(&mut self, partition: &TopicPartition) -> bool {
        self.left.remove(partition).is_some()
    }

    /// Fills in the session's part of a request, and says whether that must list every partition.
    pub(super) fn begin(&mut self, request: &mut FetchRequest) -> bool {
        if std::mem::take(&mut self.restart) {
            self.epoch = FULL;
        }
        (request.session_id, request.session_epoch) = (self.id, self.epoch);
        let left = std::mem::take(&mut self.left);
        if self.epoch != FULL {
            request.forgotten_topics_data = forgotten(left.into_iter().collect());
        }
        self.epoch == FULL
    }

    /// Whether the request in flight lists only changes.
    pub(super) fn is_incremental(&self) -> bool {
        self.epoch != FULL
    }

    pub(super) fn replied(&mut self, id: i32) {
        self.id = id;
        self.epoch = if id == 0 { FULL } else { self.epoch.checked_add(1).unwrap_or(1) };
    }

    /// The request that frees the session's place in the broker's cache.
    pub(super) fn farewell(&self) -> Option<FetchRequest> {
        (self.id != 0).then(|| FetchRequest {
            session_id: self.id,
            session_epoch: CLOSE,
            // Redpanda never answers if the wait is zero.
            max_wait_ms: 1,
            ..FetchRequest::default()
        })
    }
}

fn forgotten(mut left: Vec<(TopicPartition, Uuid)>) -> Vec<ForgottenTopic> {
    left.sort_unstable();
    left.chunk_by(|(a, _), (b, _)| a.topic() == b.topic())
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
        session.replied(7);
        assert_eq!(next(&mut session), (7, 1));
        session.epoch = i32::MAX;
        session.replied(7);
        assert_eq!(next(&mut session), (7, 1));
    }

    #[test]
    fn requests_stay_full_while_the_broker_grants_no_session() {
        let mut session = Session::default();
        session.replied(0);
        assert_eq!(next(&mut session), (0, 0));
        assert_eq!(session.farewell(), None);
    }

    #[test]
    fn a_restart_outlasts_the_reply_in_flight_and_names_the_old_session() {
        let mut session = Session::default();
        session.replied(7);
        session.restart();
        session.replied(7);
        assert_eq!(next(&mut session), (7, 0));
    }
}
