//! Fetch requests, and what their replies do to each partition.

use std::time::Duration;

use tidegate_wire::protocol::Uuid;
use tidegate_wire::protocol::messages::fetch::{
    FetchPartition, FetchRequest, FetchResponse, FetchTopic, PartitionData,
};
use tokio::time::Instant;

use super::fault::Fault;
use super::lines::{Lane, Place};
use super::slot::{Demand, Slot};
use super::{Machine, Request, SlotId, by_topic};
use crate::error::{Error, ErrorCode, ErrorKind};
use crate::fetch::landing::Landed;
use crate::fetch::split::{Records, split};
use crate::position::{Isolation, Position};
use crate::time::{after, to_millis};
use crate::topic::BrokerId;

/// The wait of a fetch that another partition may soon want to join. It bounds how long, beyond a
/// round trip, a partition below its low watermark stays out.
const BRIEF_WAIT: Duration = Duration::from_millis(20);

/// How long data that a receive was waiting for is spared eviction. Without this, large replies
/// would evict each other unread for ever. It has to end, as the receive may have been cancelled.
const PICK_UP_TIME: Duration = Duration::from_millis(100);

/// How long a follower is fetched from before the leader is asked for the nearest replica again.
const REPLICA_LEASE: Duration = Duration::from_secs(300);

/// A reply, with its records taken out of it.
#[derive(Debug)]
pub(in crate::fetch) struct Fetched {
    error: ErrorCode,
    session_id: i32,
    topics: Vec<FetchedTopic>,
}

#[derive(Debug)]
struct FetchedTopic {
    name: String,
    id: Uuid,
    partitions: Vec<(PartitionData, Records)>,
}

impl Fetched {
    /// `landed` holds each partition's records, in the reply's order. Walking them takes long enough that the
    /// machine should not be locked for it.
    pub(in crate::fetch) fn new(
        reply: FetchResponse,
        landed: Landed,
        isolation: Isolation,
    ) -> Self {
        let mut landed = landed.into_iter();
        let mut take_apart = |mut data: PartitionData| {
            let records = split(&landed.next().unwrap_or_default(), &mut data, isolation);
            (data, records)
        };
        let topics = reply.responses.into_iter().map(|topic| FetchedTopic {
            name: topic.topic,
            id: topic.topic_id,
            partitions: topic.partitions.into_iter().map(&mut take_apart).collect(),
        });
        let error = ErrorCode::new(reply.error_code);
        Self { error, session_id: reply.session_id, topics: topics.collect() }
    }
}

impl Machine {
    pub(super) fn fetch_request(&mut self, id: BrokerId, now: Instant) -> Option<Request> {
        let broker = self.brokers.entry(id).or_default();
        let side_busy = broker.in_flight.contains(&Lane::Side);
        let lane = match broker.in_flight.contains(&Lane::Main) {
            false => Lane::Main,
            true if broker.parked && !side_busy => Lane::Side,
            true => return None,
        };
        let mut ids = self.lines.all(Place::Listed(id, Lane::Main));
        if ids.is_empty() && self.lines.first(Place::Sent(id, lane)).is_none() {
            return None;
        }
        self.begin_request(id, lane, &ids, now);

        // A broker parks no fetch that has data, and the side lane's partitions are to come back.
        let behind = ids.iter().filter_map(|id| self.slots.get(id)).any(Slot::is_behind);
        let brief = lane == Lane::Side || side_busy || behind;
        let mut request = self.empty_request(brief, now);
        let by_id = self.all_topics_have_ids();
        if lane == Lane::Main && self.continue_session(id, &ids, by_id, &mut request) {
            ids = self.lines.all(Place::Sent(id, lane));
        }
        request.topics = fetch_topics(ids.iter().filter_map(|id| self.slots.get(id)));
        Some(Request::Fetch { lane, request, by_id })
    }

    fn empty_request(&self, brief: bool, now: Instant) -> FetchRequest {
        let wait = self.settings.max_wait.min(if brief { BRIEF_WAIT } else { Duration::MAX });
        FetchRequest {
            max_wait_ms: to_millis(wait),
            min_bytes: 1,
            max_bytes: to_i32(self.memory.reply_size),
            isolation_level: self.isolation_level(),
            rack_id: if now < self.shun_followers_until {
                String::new()
            } else {
                self.rack.clone()
            },
            ..FetchRequest::default()
        }
    }

    /// Makes `request` the session's next, and says whether it must list every partition.
    fn continue_session(
        &mut self,
        broker: BrokerId,
        joining: &[SlotId],
        by_id: bool,
        request: &mut FetchRequest,
    ) -> bool {
        let broker = self.brokers.entry(broker).or_default();
        broker.parked = request.max_wait_ms > to_millis(BRIEF_WAIT);
        if std::mem::replace(&mut broker.by_id, by_id) != by_id {
            broker.session.restart();
        }
        for slot in joining.iter().filter_map(|id| self.slots.get(id)) {
            // The broker does not repeat a log end that it has already told this session.
            if broker.session.rejoin(&slot.partition) && slot.log_end.is_none() {
                broker.session.restart();
            }
        }
        broker.session.begin(request)
    }

    pub(in crate::fetch) fn fetch_replied(
        &mut self,
        broker: BrokerId,
        lane: Lane,
        reply: Fetched,
        now: Instant,
    ) {
        if reply.error != ErrorCode::NONE {
            return self.fetch_refused(broker, lane, reply.error, now);
        }
        if lane == Lane::Main {
            self.broker(broker).session.replied(reply.session_id);
        }
        let sizes = reply.topics.iter().flat_map(|topic| &topic.partitions);
        let batch_size = sizes.filter_map(|(_, records)| records.batch_size).max();
        for topic in reply.topics {
            let name =
                self.topic_names.get(&topic.id).cloned().unwrap_or_else(|| topic.name.into());
            for (data, records) in topic.partitions {
                self.partition_replied((broker, lane), &name, &data, records, batch_size, now);
            }
        }
        if lane == Lane::Side {
            for id in self.lines.all(Place::Sent(broker, lane)) {
                self.relist(id, now);
            }
        }
        self.finish_request(broker, lane, now);
    }

    fn fetch_refused(&mut self, broker: BrokerId, lane: Lane, code: ErrorCode, now: Instant) {
        let session = &mut self.broker(broker).session;
        let about_session = matches!(
            code,
            ErrorCode::FETCH_SESSION_ID_NOT_FOUND
                | ErrorCode::INVALID_FETCH_SESSION_EPOCH
                | ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR
        );
        let retry_at_once = about_session && lane == Lane::Main && session.is_incremental();
        if lane == Lane::Main {
            match code {
                ErrorCode::FETCH_SESSION_ID_NOT_FOUND => session.lose(),
                _ => session.restart(),
            }
        }
        if !retry_at_once {
            let error = Error::refused("the broker refused to fetch", code, None);
            self.fail_all(broker, lane, &error, now);
        }
        self.finish_request(broker, lane, now);
    }

    /// `others_size` is the size of the largest batches that any partition got in this reply.
    fn partition_replied(
        &mut self,
        (broker, lane): (BrokerId, Lane),
        topic: &str,
        data: &PartitionData,
        records: Records,
        others_size: Option<usize>,
        now: Instant,
    ) {
        let Some(id) = self.find(topic, data.partition_index) else { return };
        let log_end = self.log_end_in(data);
        let Some(slot) = self.slots.get_mut(&id) else { return };
        if slot.place != Some(Place::Sent(broker, lane)) {
            // The data is for an old position, but a session tells each log end only once.
            slot.log_end = slot.log_end.max(log_end);
            self.wake(id);
            return self.settle(id, now);
        }
        if data.error_code != 0 {
            return self.partition_refused(id, broker, ErrorCode::new(data.error_code), now);
        }
        slot.watch.last_error = None;
        log_end.into_iter().for_each(|offset| slot.saw_log_end(offset));
        self.effects.wakers.extend(slot.waker.take());

        let replica = data.preferred_read_replica;
        if replica >= 0 && replica != broker {
            slot.route.replica = Some((replica, after(now, REPLICA_LEASE)));
            self.relist(id, now);
        } else if records.next.is_some() || records.damage.is_some() {
            self.receive(id, records, now);
        } else if slot.is_behind() {
            // It may have asked for less than its next batch, and this is the best guess there is.
            slot.batch_size = records.batch_size.or(others_size).unwrap_or(0).max(slot.batch_size);
            self.withdraw(id, now);
        } else {
            slot.failures = 0;
            self.settle(id, now);
        }
    }

    fn log_end_in(&self, data: &PartitionData) -> Option<i64> {
        let committed = self.settings.isolation == Isolation::ReadCommitted;
        let stable = Some(data.last_stable_offset).filter(|offset| committed && *offset >= 0);
        stable.or(Some(data.high_watermark)).filter(|offset| data.error_code == 0 && *offset >= 0)
    }

    fn partition_refused(&mut self, id: SlotId, broker: BrokerId, code: ErrorCode, now: Instant) {
        let Some(slot) = self.slots.get_mut(&id) else { return };
        let from_leader = slot.route.leader == Some(broker);
        if code == ErrorCode::OFFSET_OUT_OF_RANGE && from_leader {
            return self.halt(id, Fault::OutOfRange, now);
        }
        // A follower may only be lagging, so the leader is asked before anything is concluded.
        // Brokers also report passing troubles of their own as an unknown error.
        let retriable =
            !from_leader || code.is_retriable() || code == ErrorCode::UNKNOWN_SERVER_ERROR;
        let error = Error::refused("the broker refused to fetch", code, None).at_broker(broker);
        self.fail(id, error.retriable(retriable && code != ErrorCode::CORRUPT_MESSAGE), now);
    }

    fn receive(&mut self, id: SlotId, records: Records, now: Instant) {
        // Out of every line while its turn changes.
        self.put(id, None, now);
        let turn = self.next_number();
        let (_, high) = self.memory.watermarks();
        let Some(slot) = self.slots.get_mut(&id) else { return };
        let Some(queue) = &mut slot.queue else { return };
        let (before, was_empty) = (queue.fetched(), queue.unread() == 0);
        queue.extend(records.batches, records.next.unwrap_or(before));

        slot.turn = turn;
        slot.full = slot.unread() >= high;
        slot.batch_size = records.batch_size.unwrap_or(slot.batch_size);
        // This leader has served the position, whatever the epoch of the records.
        slot.route.validated_in = slot.route.epoch;
        if was_empty && slot.unread() > 0 {
            let awaited = std::mem::replace(&mut slot.demand, Demand::Ahead) == Demand::Waiting;
            slot.evictable_from = if awaited { after(now, PICK_UP_TIME) } else { now };
            slot.watch.progressed(now);
            self.memory.starved = false;
        }
        if let Some(damage) = records.damage {
            let error = Error::new(ErrorKind::Corrupt, damage.to_string());
            self.halt(id, Fault::Failed(error), now);
        } else if slot.fetched() == Some(before) {
            let error = Error::new(ErrorKind::Protocol, "the broker sent only earlier records");
            self.fail(id, error.retriable(true), now);
        } else {
            slot.failures = 0;
            self.withdraw(id, now);
        }
    }

    /// Puts a partition that got no data into the next fetch, on the room that it already had.
    fn relist(&mut self, id: SlotId, now: Instant) {
        let line = self.slots.get(&id).and_then(Slot::fetch_line);
        self.put(id, line, now);
    }
}

fn fetch_topics<'a>(slots: impl Iterator<Item = &'a Slot>) -> Vec<FetchTopic> {
    let partition = |slot: &Slot| FetchPartition {
        partition: slot.partition.partition,
        current_leader_epoch: slot.route.epoch.unwrap_or(-1),
        fetch_offset: slot.fetched().map_or(0, Position::offset),
        partition_max_bytes: to_i32(slot.credit),
        ..FetchPartition::default()
    };
    by_topic(slots, partition, |slot, partitions| FetchTopic {
        topic: slot.partition.topic().to_owned(),
        topic_id: slot.route.topic_id,
        partitions,
    })
}

fn to_i32(bytes: usize) -> i32 {
    i32::try_from(bytes).unwrap_or(i32::MAX)
}
