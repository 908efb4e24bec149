//! Fetch requests, and what their replies do to each partition.

use std::time::Duration;

use tidegate_wire::protocol::Uuid;
use tidegate_wire::protocol::messages::fetch::{
    FetchPartition, FetchRequest, FetchResponse, FetchTopic, PartitionData,
};
use tokio::time::Instant;

use super::logging::{debug_later, debug_partition};
use super::partition::{Demand, PartitionState};
use super::read_error::ReadError;
use super::schedule::{RequestKind, Status};
use super::slow_storage::USUAL_STORAGE_WAIT;
use super::{FetchMachine, Request, StreamId, drop_later, group_by_topic};
use crate::error::{Error, ErrorCode, ErrorKind};
use crate::fetch::split::{PartitionRecords, split};
use crate::inbound::ReplyChunks;
use crate::position::{Isolation, Position};
use crate::time::{after, to_millis};
use crate::topic::BrokerId;

/// The wait of a fetch that another partition may soon want to join. It bounds how long, beyond a
/// round trip, a partition below its low watermark stays out.
const SHORT_WAIT: Duration = Duration::from_millis(20);

/// How long data is spared eviction if a receive was waiting for it, or had just taken the batch before it. Without
/// this, large replies would evict each other unread for ever. It has to end, as the reader may not come back.
const EVICTION_GRACE: Duration = Duration::from_millis(100);

/// Side fetches may list this many partitions in vain, or as many as the session has, before the long poll that keeps
/// them out of the session is given up. That costs a new connection and a request that lists every partition.
const MAX_LISTED_IN_VAIN: usize = 2000;

/// How long a follower is fetched from before the leader is asked for the nearest replica again.
const PREFERRED_REPLICA_MAX_AGE: Duration = Duration::from_secs(300);

/// A Fetch response, with each partition's records split into batches.
#[derive(Debug)]
pub(in crate::fetch) struct SplitResponse {
    error: ErrorCode,
    session_id: i32,
    topics: Vec<FetchedTopic>,
}

#[derive(Debug)]
struct FetchedTopic {
    name: String,
    id: Uuid,
    partitions: Vec<(PartitionData, PartitionRecords)>,
}

impl SplitResponse {
    /// `chunks` holds each partition's records, in the reply's order. Walking them takes long enough that the
    /// machine should not be locked for it.
    pub(in crate::fetch) fn new(
        reply: FetchResponse,
        chunks: ReplyChunks,
        isolation: Isolation,
    ) -> Self {
        let mut chunks = chunks.into_iter();
        let mut split_partition = |mut data: PartitionData| {
            let records = split(&chunks.next().unwrap_or_default(), &mut data, isolation);
            (data, records)
        };
        let topics = reply.responses.into_iter().map(|topic| FetchedTopic {
            name: topic.topic,
            id: topic.topic_id,
            partitions: topic.partitions.into_iter().map(&mut split_partition).collect(),
        });
        let error = ErrorCode::new(reply.error_code);
        Self { error, session_id: reply.session_id, topics: topics.collect() }
    }
}

impl FetchMachine {
    pub(super) fn fetch_request(&mut self, id: BrokerId, now: Instant) -> Option<Request> {
        let broker = self.brokers.entry(id).or_default();
        let side_busy = broker.in_flight.contains(&RequestKind::SideFetch);
        let kind = match broker.in_flight.contains(&RequestKind::Fetch) {
            false => RequestKind::Fetch,
            true if broker.is_long_polling && !side_busy => RequestKind::SideFetch,
            true => return None,
        };
        let mut ids = self.choose_joining(id);
        if ids.is_empty() && self.schedule.first(Status::InFlight(id, kind)).is_none() {
            return None;
        }
        self.begin_request(id, kind, &ids, now);

        self.rank_in_order(&ids);
        self.expect_records(id, kind, &ids);
        let mut request = self.empty_request(id, &ids, now);
        let use_topic_ids = self.all_topics_have_ids();
        if kind == RequestKind::Fetch
            && self.continue_session(id, &ids, use_topic_ids, &mut request)
        {
            ids = self.schedule.all(Status::InFlight(id, kind));
        }
        request.topics = fetch_topics(ids.iter().filter_map(|id| self.partitions.get(id)));
        Some(Request::Fetch { kind, request, use_topic_ids })
    }

    /// A request without its topics, whose wait suits the `joining` partitions.
    fn empty_request(&self, broker: BrokerId, joining: &[StreamId], now: Instant) -> FetchRequest {
        // A side fetch's partitions must soon rejoin the session.
        let broker = self.brokers.get(&broker);
        let is_short =
            broker.is_some_and(|broker| broker.in_flight.contains(&RequestKind::SideFetch));
        let states = joining.iter().filter_map(|id| self.partitions.get(id));
        let may_be_behind =
            |state: &&PartitionState| state.is_behind() || state.is_log_end_in_doubt();
        let mut behind = states.filter(may_be_behind).peekable();
        let is_behind = behind.peek().is_some();
        let storage_wait = behind.filter_map(|state| Some(state.slow_storage?.wait)).max();
        let (wait, min_bytes) = match storage_wait {
            Some(wait) => (wait, 1),
            // With no bytes to wait for, a broker answers at once unless it is reading from tiered storage.
            None if is_behind => (USUAL_STORAGE_WAIT, 0),
            None if is_short => (self.settings.max_wait.min(SHORT_WAIT), 1),
            None => (self.settings.max_wait, 1),
        };
        FetchRequest {
            max_wait_ms: to_millis(wait),
            min_bytes,
            max_bytes: to_i32(self.reply_max_bytes()),
            isolation_level: self.isolation_level(),
            rack_id: if now < self.avoid_followers_until {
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
        broker_id: BrokerId,
        joining: &[StreamId],
        use_topic_ids: bool,
        request: &mut FetchRequest,
    ) -> bool {
        let broker = self.brokers.entry(broker_id).or_default();
        broker.listed_in_vain = 0;
        broker.merge_read_at_fetch = self.budget.merge_depth.read();
        broker.is_long_polling =
            request.min_bytes > 0 && request.max_wait_ms > to_millis(SHORT_WAIT);
        if std::mem::replace(&mut broker.use_topic_ids, use_topic_ids) != use_topic_ids {
            broker.session.restart("switching between topic names and ids");
        }
        for state in joining.iter().filter_map(|id| self.partitions.get(id)) {
            // The broker does not repeat a log end that it has already told this session.
            let is_unknown = state.log_end_for_position().is_none() || state.is_log_end_in_doubt();
            if broker.session.keep(&state.partition) && is_unknown {
                broker.session.restart("a partition's log end is unknown");
            }
        }
        if let Some((session, reason)) = broker.session.pending_restart() {
            debug_later!(
                self.effects,
                broker = broker_id,
                session,
                reason,
                "resetting the fetch session"
            );
        }
        broker.session.begin(request)
    }

    pub(in crate::fetch) fn on_fetch_response(
        &mut self,
        broker: BrokerId,
        kind: RequestKind,
        reply: SplitResponse,
        now: Instant,
    ) {
        if reply.error != ErrorCode::NONE {
            self.on_fetch_error(broker, kind, reply.error, now);
            return;
        }
        if kind == RequestKind::Fetch {
            let state = self.brokers.entry(broker).or_default();
            state.session.on_response(reply.session_id);
            if !state.is_long_polling {
                let backlogs = self.budget.backlogs();
                self.budget.merge_depth.on_round_trip(state.merge_read_at_fetch, backlogs);
            }
        }
        let sizes = reply.topics.iter().flat_map(|topic| &topic.partitions);
        let bytes = sizes.clone().map(|(_, records)| records.bytes).sum();
        let batch_size = sizes.filter_map(|(_, records)| records.batch_size).max();
        for topic in reply.topics {
            let name =
                self.topic_names.get(&topic.id).cloned().unwrap_or_else(|| topic.name.into());
            for (data, records) in topic.partitions {
                self.on_partition_data((broker, kind), &name, &data, records, batch_size, now);
            }
        }
        self.find_slow_storage(broker, kind, bytes, now);
        if kind == RequestKind::SideFetch {
            self.on_side_fetch_answered(broker, now);
        }
        self.finish_request(broker, kind, now);
    }

    fn on_side_fetch_answered(&mut self, id: BrokerId, now: Instant) {
        let empty = self.schedule.all(Status::InFlight(id, RequestKind::SideFetch));
        let broker = self.brokers.entry(id).or_default();
        broker.listed_in_vain += empty.len();
        let mut session = self.schedule.at(Status::InFlight(id, RequestKind::Fetch));
        if broker.is_long_polling
            && broker.in_flight.contains(&RequestKind::Fetch)
            && broker.listed_in_vain > MAX_LISTED_IN_VAIN
            && session.nth(broker.listed_in_vain).is_none()
        {
            self.polls_to_cancel.push(id);
        }
        drop(session);
        for id in empty {
            self.requeue(id, now);
        }
    }

    pub(super) fn cancel_long_poll(&mut self, broker: BrokerId, now: Instant) {
        self.broker(broker).session.restart("many partitions were waiting for a long poll to end");
        for id in self.schedule.all(Status::InFlight(broker, RequestKind::Fetch)) {
            self.requeue(id, now);
        }
        self.finish_request(broker, RequestKind::Fetch, now);
    }

    fn on_fetch_error(
        &mut self,
        broker: BrokerId,
        kind: RequestKind,
        code: ErrorCode,
        now: Instant,
    ) {
        let session = &mut self.broker(broker).session;
        let about_session = matches!(
            code,
            ErrorCode::FETCH_SESSION_ID_NOT_FOUND
                | ErrorCode::INVALID_FETCH_SESSION_EPOCH
                | ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR
        );
        let retry_at_once = about_session && kind == RequestKind::Fetch && session.is_incremental();
        if kind == RequestKind::Fetch {
            match code {
                ErrorCode::FETCH_SESSION_ID_NOT_FOUND => session.on_not_found(),
                _ => session.restart("the broker refused the last fetch"),
            }
        }
        if about_session {
            debug_later!(self.effects, broker, %code, "the broker rejected the fetch session");
        }
        if !retry_at_once {
            // No error of a whole reply is about a partition, so none is a reason to give one up.
            let error = Error::refused("the broker refused to fetch", code, None).retriable(true);
            self.fail_request(broker, kind, &error, now);
        }
        self.finish_request(broker, kind, now);
    }

    /// `others_size` is the size of the largest batches that any partition got in this reply.
    fn on_partition_data(
        &mut self,
        (broker, kind): (BrokerId, RequestKind),
        topic: &str,
        data: &PartitionData,
        records: PartitionRecords,
        others_size: Option<usize>,
        now: Instant,
    ) {
        let Some(id) = self.find(topic, data.partition_index) else { return };
        let log_end = self.log_end_in(data);
        let Some(state) = self.partitions.get_mut(&id) else { return };
        if state.status != Some(Status::InFlight(broker, kind)) {
            // The data is for an old position, but a session tells each log end only once.
            state.log_end = state.log_end.max(log_end);
            self.wake(id);
            self.update_status(id, now);
            return;
        }
        if data.error_code != 0 {
            self.on_partition_error_code(id, broker, ErrorCode::new(data.error_code), now);
            return;
        }
        drop_later(&mut self.effects, state.meter.last_error.take());
        if let Some(offset) = log_end {
            state.on_log_end(offset);
        }
        let waker = state.waker.take();
        // A merge that is not woken, because it has no use for this partition just now, is as starved as before.
        self.budget.is_merge_starved &= waker.is_none() || records.runs.is_empty();
        self.effects.wake(waker);

        let replica = data.preferred_read_replica;
        let is_redirected = replica >= 0 && replica != broker;
        state.is_position_in_range |= !is_redirected;
        if is_redirected {
            debug_partition!(
                self.effects,
                state,
                broker,
                replica,
                "fetching from the preferred replica"
            );
            state.route.preferred_replica = Some((replica, after(now, PREFERRED_REPLICA_MAX_AGE)));
            self.requeue(id, now);
        } else if records.next.is_some() || records.corruption.is_some() {
            self.on_records(id, records, now);
        } else if state.is_behind() {
            // It may have asked for less than its next batch, and this is the best guess there is.
            state.batch_size =
                records.batch_size.or(others_size).unwrap_or(0).max(state.batch_size);
            self.reschedule(id, now);
        } else if state.is_fetched_to_the_end() {
            self.reschedule(id, now);
        } else {
            state.retry.reset_backoff();
            self.update_status(id, now);
        }
    }

    fn log_end_in(&self, data: &PartitionData) -> Option<i64> {
        let committed = self.settings.isolation == Isolation::ReadCommitted;
        let stable = Some(data.last_stable_offset).filter(|offset| committed && *offset >= 0);
        stable.or(Some(data.high_watermark)).filter(|offset| data.error_code == 0 && *offset >= 0)
    }

    fn on_partition_error_code(
        &mut self,
        id: StreamId,
        broker: BrokerId,
        code: ErrorCode,
        now: Instant,
    ) {
        let Some(state) = self.partitions.get_mut(&id) else { return };
        let from_leader = state.route.leader == Some(broker);
        if code == ErrorCode::OFFSET_OUT_OF_RANGE && from_leader {
            state.is_position_in_range = false;
            self.fail_partition(id, ReadError::OutOfRange, now);
            return;
        }
        // A follower may be lagging or damaged, so the leader is asked before anything is concluded.
        // Brokers also report transient problems of their own as an unknown error.
        let may_pass = code.is_retriable() || code == ErrorCode::UNKNOWN_SERVER_ERROR;
        let is_retriable = !from_leader || (may_pass && code != ErrorCode::CORRUPT_MESSAGE);
        let error = Error::refused("the broker refused to fetch", code, None).at_broker(broker);
        self.on_partition_error(id, error.retriable(is_retriable), now);
    }

    fn on_records(&mut self, id: StreamId, records: PartitionRecords, now: Instant) {
        // The schedule is keyed by rank, so the partition leaves it while that changes.
        self.set_status(id, None, now);
        let Some(state) = self.partitions.get_mut(&id) else { return };
        let Some(buffer) = &mut state.buffer else { return };
        let (before, was_empty) = (buffer.fetched(), buffer.unread() == 0);
        buffer.extend(records.runs, records.next.unwrap_or(before));

        state.rank = state.next_rank;
        // Such a reader is in every fetch, whatever its share. Any other gets its turn as memory allows.
        let outpaces = state.outpaces_its_replies(now) && !self.budget.is_at_high_watermark(state);
        state.is_full = !outpaces && self.budget.is_full(state);
        state.records_came_at = now;
        state.batch_size = records.batch_size.unwrap_or(state.batch_size);
        state.on_storage_progress(self.budget.partition_max_bytes);
        // This leader has served the position, whatever the epoch of the records.
        state.route.validated_epoch = state.route.leader_epoch;
        let is_being_read = state.batch_lent_at.is_some_and(|at| now - at < EVICTION_GRACE);
        if was_empty && state.unread() > 0 {
            let awaited = state.is_awaited();
            if awaited {
                state.demand = Demand::Prefetch;
            }
            state.evictable_from = if awaited { after(now, EVICTION_GRACE) } else { now };
            state.meter.on_progress(now);
        }
        if is_being_read {
            state.evictable_from = after(now, EVICTION_GRACE);
        }
        if let Some(corruption) = records.corruption {
            let error = Error::new(ErrorKind::Corrupt, corruption.to_string());
            self.fail_partition(id, ReadError::Failed(error), now);
        } else if state.fetched() == Some(before) {
            let error = Error::new(
                ErrorKind::Protocol,
                "the broker sent only records before the fetch offset",
            );
            self.on_partition_error(id, error.retriable(true), now);
        } else {
            state.retry.reset_backoff();
            self.reschedule(id, now);
            self.prefetch_if_busy(id, now);
            let status = self.partitions.get(&id).and_then(|state| state.status);
            if outpaces && status == Some(Status::AwaitingMemory) {
                self.requeue(id, now);
            }
        }
    }

    /// Puts a partition that got no data into the next fetch, with the memory that it had reserved.
    fn requeue(&mut self, id: StreamId, now: Instant) {
        let status = self.partitions.get(&id).and_then(PartitionState::queued_for_fetch);
        self.set_status(id, status, now);
    }
}

fn fetch_topics<'a>(states: impl Iterator<Item = &'a PartitionState>) -> Vec<FetchTopic> {
    let partition = |state: &PartitionState| FetchPartition {
        partition: state.partition.partition,
        current_leader_epoch: state.route.leader_epoch.unwrap_or(-1),
        fetch_offset: state.fetched().map_or(0, Position::offset),
        partition_max_bytes: to_i32(state.max_bytes),
        ..FetchPartition::default()
    };
    group_by_topic(states, partition, |state, partitions| FetchTopic {
        topic: state.partition.topic().to_owned(),
        topic_id: state.route.topic_id,
        partitions,
    })
}

fn to_i32(bytes: usize) -> i32 {
    i32::try_from(bytes).unwrap_or(i32::MAX)
}
