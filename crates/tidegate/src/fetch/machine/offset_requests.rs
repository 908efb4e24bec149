//! ListOffsets, which finds starts, ends and lag, and OffsetForLeaderEpoch, which detects truncation.

use tidegate_wire::protocol::messages::list_offsets::{
    ListOffsetsPartition, ListOffsetsRequest, ListOffsetsResponse, ListOffsetsTopic,
};
use tidegate_wire::protocol::messages::offset_for_leader_epoch::{
    EpochEndOffset, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse,
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use tokio::time::Instant;

use super::logging::{debug_later, debug_partition};
use super::partition::PartitionState;
use super::read_error::ReadError;
use super::schedule::{RequestKind, Status};
use super::{FetchMachine, Request, StreamId, drop_later, group_by_topic};
use crate::error::{Error, ErrorCode, ErrorKind};
use crate::position::{Isolation, Position};
use crate::time::to_millis;
use crate::topic::BrokerId;

/// The replica id of a client. With -2 the protocol lets a follower answer too.
const CONSUMER_REPLICA_ID: i32 = -1;

/// Each retry refreshes the metadata. These take a few seconds, in which an election reaches the other brokers.
const UNKNOWN_EPOCH_RETRIES: u8 = 5;

impl FetchMachine {
    pub(super) fn lookup_request(&mut self, broker: BrokerId, now: Instant) -> Option<Request> {
        let kind = [RequestKind::ListOffsets, RequestKind::OffsetForLeaderEpoch].into_iter().find(
            |kind| {
                let busy = self.brokers.get(&broker).is_some_and(|b| b.in_flight.contains(kind));
                !busy && self.schedule.first(Status::Queued(broker, *kind)).is_some()
            },
        )?;
        let ids = self.schedule.all(Status::Queued(broker, kind));
        self.begin_request(broker, kind, &ids, now);

        let mut states: Vec<&PartitionState> =
            ids.iter().filter_map(|id| self.partitions.get(id)).collect();
        states.sort_unstable_by_key(|state| &state.partition);
        Some(match kind {
            RequestKind::ListOffsets => Request::ListOffsets(self.list_offsets_request(states)),
            _ => Request::OffsetForLeaderEpoch(offset_for_leader_epoch_request(states)),
        })
    }

    fn list_offsets_request(&self, states: Vec<&PartitionState>) -> ListOffsetsRequest {
        let partition = |state: &PartitionState| ListOffsetsPartition {
            partition_index: state.partition.partition,
            current_leader_epoch: state.route.leader_epoch.unwrap_or(-1),
            timestamp: state.lookup_timestamp(),
        };
        ListOffsetsRequest {
            replica_id: CONSUMER_REPLICA_ID,
            isolation_level: self.isolation_level(),
            topics: group_by_topic(states.into_iter(), partition, |state, partitions| {
                ListOffsetsTopic { name: state.partition.topic().to_owned(), partitions }
            }),
            timeout_ms: to_millis(self.request_timeout),
        }
    }

    pub(super) fn isolation_level(&self) -> i8 {
        i8::from(self.settings.isolation == Isolation::ReadCommitted)
    }

    pub(in crate::fetch) fn on_list_offsets_response(
        &mut self,
        broker: BrokerId,
        reply: ListOffsetsResponse,
        now: Instant,
    ) {
        for topic in reply.topics {
            for answer in topic.partitions {
                let sent = Status::InFlight(broker, RequestKind::ListOffsets);
                let Some(id) = self.find_with_status(sent, &topic.name, answer.partition_index)
                else {
                    continue;
                };
                match Error::check(
                    answer.error_code,
                    None,
                    "the leader refused to look up an offset",
                ) {
                    Ok(()) => self.on_offset(id, answer.offset, now),
                    Err(error) => self.on_lookup_refused(id, error.at_broker(broker), now),
                }
            }
        }
        self.finish_lookup(broker, RequestKind::ListOffsets, now);
    }

    /// Any refusal may pass, but for a missing permission and a log that is too old to have timestamps.
    fn on_lookup_refused(&mut self, id: StreamId, error: Error, now: Instant) {
        let is_final = matches!(
            error.code(),
            Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED | ErrorCode::UNSUPPORTED_FOR_MESSAGE_FORMAT)
        );
        self.on_partition_error(id, error.retriable(!is_final), now);
    }

    fn on_offset(&mut self, id: StreamId, offset: i64, now: Instant) {
        let Some(state) = self.partitions.get_mut(&id) else { return };
        let was_located = state.is_located();
        if !state.on_offset(offset) {
            return;
        }
        if !was_located && state.is_located() {
            let start = state.fetched().map(Position::offset);
            let end = state.end_position().map(Position::offset);
            debug_partition!(self.effects, state, start, end, "looked up the offsets to read");
        }
        drop_later(&mut self.effects, state.meter.last_error.take());
        state.retry.reset_backoff();
        self.reschedule(id, now);
        self.wake(id);
    }

    pub(in crate::fetch) fn on_offset_for_leader_epoch_response(
        &mut self,
        broker: BrokerId,
        reply: OffsetForLeaderEpochResponse,
        now: Instant,
    ) {
        for topic in reply.topics {
            for answer in topic.partitions {
                let sent = Status::InFlight(broker, RequestKind::OffsetForLeaderEpoch);
                let Some(id) = self.find_with_status(sent, &topic.topic, answer.partition) else {
                    continue;
                };
                match Error::check(
                    answer.error_code,
                    None,
                    "the leader refused to check for truncation",
                ) {
                    Ok(()) if answer.end_offset < 0 && self.is_from_later_epoch(id) => {
                        self.on_unknown_epoch(id, now);
                    }
                    Ok(()) => self.on_epoch_end_offset(id, &answer, now),
                    Err(error) => self.on_lookup_refused(id, error.at_broker(broker), now),
                }
            }
        }
        self.finish_lookup(broker, RequestKind::OffsetForLeaderEpoch, now);
    }

    /// The broker cannot check for truncation, so its partitions go on unchecked.
    pub(in crate::fetch) fn on_validation_unsupported(&mut self, broker: BrokerId, now: Instant) {
        debug_later!(self.effects, broker, "the broker is too old to check for truncation");
        for id in self.schedule.all(Status::InFlight(broker, RequestKind::OffsetForLeaderEpoch)) {
            self.on_epoch_end_offset(id, &EpochEndOffset::default(), now);
        }
        self.finish_request(broker, RequestKind::OffsetForLeaderEpoch, now);
    }

    fn is_from_later_epoch(&self, id: StreamId) -> bool {
        let state = self.partitions.get(&id);
        state.is_some_and(|state| state.epoch_to_validate() > state.route.leader_epoch)
    }

    /// Either the leader has been deposed and does not know it, or the position is from another log.
    fn on_unknown_epoch(&mut self, id: StreamId, now: Instant) {
        let Some(state) = self.partitions.get_mut(&id) else { return };
        state.route.unknown_epoch_replies = state.route.unknown_epoch_replies.saturating_add(1);
        if state.route.unknown_epoch_replies > UNKNOWN_EPOCH_RETRIES {
            state.route.unknown_epoch_replies = 0;
            self.fail_partition(id, ReadError::UnknownEpoch, now);
        } else {
            let message = "the position's leader epoch is later than the leader's";
            self.on_partition_error(
                id,
                Error::new(ErrorKind::Diverged, message).retriable(true),
                now,
            );
        }
    }

    /// `answer` says where the epoch of the last record fetched ends in the leader's log.
    fn on_epoch_end_offset(&mut self, id: StreamId, answer: &EpochEndOffset, now: Instant) {
        let Some(state) = self.partitions.get_mut(&id) else { return };
        state.route.validated_epoch = state.route.leader_epoch;
        state.retry.reset_backoff();
        let end = answer.end_offset;
        let beyond = |position: Option<Position>| position.is_some_and(|at| at.offset() > end);
        // An undefined answer proves nothing. If the offset is gone, the fetch will say so.
        if end >= 0 && answer.leader_epoch >= 0 && beyond(state.fetched()) {
            let fetched = state.fetched().map(Position::offset);
            let position = state.position().map(Position::offset);
            debug_partition!(
                self.effects,
                state,
                truncated_to = end,
                position,
                fetched,
                "the log was truncated"
            );
            state.drop_prefetch(&mut self.effects);
            state.log_end = None;
            if beyond(state.fetched()) {
                state.read_error = Some(ReadError::Truncated(end));
                // What is unpacked may run past the truncation, though the reader has yet to.
                if state.meter.shared_cursor.offset().is_some_and(|offset| offset <= end) {
                    state.meter.shared_cursor.set_truncated(true);
                    self.evict_remainder(id, now);
                }
            } else {
                state.truncate_end(end);
            }
        }
        self.reschedule(id, now);
        self.wake(id);
    }

    fn finish_lookup(&mut self, broker: BrokerId, kind: RequestKind, now: Instant) {
        let unanswered = Error::new(ErrorKind::Protocol, "the leader's reply has no usable offset");
        self.fail_request(broker, kind, &unanswered.retriable(true), now);
        self.finish_request(broker, kind, now);
    }
}

fn offset_for_leader_epoch_request(states: Vec<&PartitionState>) -> OffsetForLeaderEpochRequest {
    let partition = |state: &PartitionState| OffsetForLeaderPartition {
        partition: state.partition.partition,
        current_leader_epoch: state.route.leader_epoch.unwrap_or(-1),
        leader_epoch: state.epoch_to_validate().unwrap_or(-1),
    };
    OffsetForLeaderEpochRequest {
        replica_id: CONSUMER_REPLICA_ID,
        topics: group_by_topic(states.into_iter(), partition, |state, partitions| {
            OffsetForLeaderTopic { topic: state.partition.topic().to_owned(), partitions }
        }),
    }
}
