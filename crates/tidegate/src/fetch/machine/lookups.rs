//! Questions to a partition's leader: where an offset is, and whether the log was truncated.

use tidegate_wire::protocol::messages::list_offsets::{
    ListOffsetsPartition, ListOffsetsRequest, ListOffsetsResponse, ListOffsetsTopic,
};
use tidegate_wire::protocol::messages::offset_for_leader_epoch::{
    EpochEndOffset, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse,
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use tokio::time::Instant;

use super::fault::Fault;
use super::lines::{Lane, Place};
use super::slot::Slot;
use super::{Machine, Request, SlotId, by_topic};
use crate::error::{Error, ErrorKind};
use crate::position::{Isolation, Position};
use crate::time::to_millis;
use crate::topic::BrokerId;

/// The replica id of a client. The other negative one lets a follower answer.
const CONSUMER: i32 = -1;

impl Machine {
    pub(super) fn lookup_request(&mut self, broker: BrokerId, now: Instant) -> Option<Request> {
        let lane = [Lane::Offsets, Lane::Epochs].into_iter().find(|lane| {
            let busy = self.brokers.get(&broker).is_some_and(|b| b.in_flight.contains(lane));
            !busy && self.lines.first(Place::Listed(broker, *lane)).is_some()
        })?;
        let ids = self.lines.all(Place::Listed(broker, lane));
        self.begin_request(broker, lane, &ids, now);

        let mut slots: Vec<&Slot> = ids.iter().filter_map(|id| self.slots.get(id)).collect();
        slots.sort_unstable_by_key(|slot| &slot.partition);
        Some(match lane {
            Lane::Offsets => Request::Offsets(self.offsets_request(slots)),
            _ => Request::Epochs(epochs_request(slots)),
        })
    }

    fn offsets_request(&self, slots: Vec<&Slot>) -> ListOffsetsRequest {
        let partition = |slot: &Slot| ListOffsetsPartition {
            partition_index: slot.partition.partition,
            current_leader_epoch: slot.route.epoch.unwrap_or(-1),
            timestamp: slot.question(),
        };
        ListOffsetsRequest {
            replica_id: CONSUMER,
            isolation_level: self.isolation_level(),
            topics: by_topic(slots.into_iter(), partition, |slot, partitions| ListOffsetsTopic {
                name: slot.partition.topic().to_owned(),
                partitions,
            }),
            timeout_ms: to_millis(self.request_timeout),
        }
    }

    pub(super) fn isolation_level(&self) -> i8 {
        i8::from(self.settings.isolation == Isolation::ReadCommitted)
    }

    pub(in crate::fetch) fn offsets_replied(
        &mut self,
        broker: BrokerId,
        reply: ListOffsetsResponse,
        now: Instant,
    ) {
        for topic in reply.topics {
            for answer in topic.partitions {
                let sent = Place::Sent(broker, Lane::Offsets);
                let Some(id) = self.find_at(sent, &topic.name, answer.partition_index) else {
                    continue;
                };
                match Error::check(
                    answer.error_code,
                    None,
                    "the leader refused to look up an offset",
                ) {
                    Ok(()) => self.offset_found(id, answer.offset, now),
                    Err(error) => self.fail(id, error.at_broker(broker), now),
                }
            }
        }
        self.finish_lookup(broker, Lane::Offsets, now);
    }

    fn offset_found(&mut self, id: SlotId, offset: i64, now: Instant) {
        if let Some(slot) = self.slots.get_mut(&id)
            && slot.answer(offset)
        {
            slot.failures = 0;
            self.withdraw(id, now);
            self.wake(id);
        }
    }

    pub(in crate::fetch) fn epochs_replied(
        &mut self,
        broker: BrokerId,
        reply: OffsetForLeaderEpochResponse,
        now: Instant,
    ) {
        for topic in reply.topics {
            for answer in topic.partitions {
                let sent = Place::Sent(broker, Lane::Epochs);
                let Some(id) = self.find_at(sent, &topic.topic, answer.partition) else { continue };
                match Error::check(
                    answer.error_code,
                    None,
                    "the leader refused to check for truncation",
                ) {
                    Ok(()) => self.validated(id, &answer, now),
                    Err(error) => self.fail(id, error.at_broker(broker), now),
                }
            }
        }
        self.finish_lookup(broker, Lane::Epochs, now);
    }

    /// The broker cannot check for truncation, so its partitions go on unchecked.
    pub(in crate::fetch) fn epochs_unsupported(&mut self, broker: BrokerId, now: Instant) {
        for id in self.lines.all(Place::Sent(broker, Lane::Epochs)) {
            self.validated(id, &EpochEndOffset::default(), now);
        }
        self.finish_request(broker, Lane::Epochs, now);
    }

    /// `answer` says where the epoch of the last record fetched ends in the leader's log.
    fn validated(&mut self, id: SlotId, answer: &EpochEndOffset, now: Instant) {
        let Some(slot) = self.slots.get_mut(&id) else { return };
        slot.route.validated_in = slot.route.epoch;
        slot.failures = 0;
        let end = answer.end_offset;
        let beyond = |position: Option<Position>| position.is_some_and(|at| at.offset() > end);
        // An undefined answer proves nothing. If the offset is gone, the fetch will say so.
        if end >= 0 && answer.leader_epoch >= 0 && beyond(slot.fetched()) {
            slot.drop_prefetch();
            slot.log_end = None;
            if beyond(slot.fetched()) {
                slot.fault = Some(Fault::Truncated(end));
            } else {
                slot.cut_end(end);
            }
        }
        self.withdraw(id, now);
        self.wake(id);
    }

    fn finish_lookup(&mut self, broker: BrokerId, lane: Lane, now: Instant) {
        let unanswered = Error::new(ErrorKind::Protocol, "the leader's reply has no usable answer");
        self.fail_all(broker, lane, &unanswered.retriable(true), now);
        self.finish_request(broker, lane, now);
    }
}

fn epochs_request(slots: Vec<&Slot>) -> OffsetForLeaderEpochRequest {
    let partition = |slot: &Slot| OffsetForLeaderPartition {
        partition: slot.partition.partition,
        current_leader_epoch: slot.route.epoch.unwrap_or(-1),
        leader_epoch: slot.epoch_to_validate().unwrap_or(-1),
    };
    OffsetForLeaderEpochRequest {
        replica_id: CONSUMER,
        topics: by_topic(slots.into_iter(), partition, |slot, partitions| OffsetForLeaderTopic {
            topic: slot.partition.topic().to_owned(),
            partitions,
        }),
    }
}
