//! Every decision about fetching. The machine awaits nothing, locks nothing and reads no clock.
//!
//! Reads, responses, metadata and time go in, and [`Action`]s come out. After any change to a
//! partition, `update_status` or `reschedule` decides what it waits for next, and brings the budget's
//! totals up to date.

mod admission;
mod asks;
mod budget;
mod buffer;
mod fetch_requests;
mod health;
mod log_end;
mod logging;
mod merge_depth;
mod offset_lookup;
mod offset_requests;
mod partition;
mod read_error;
mod reading;
mod remainders;
mod retry;
mod routing;
mod schedule;
mod session;
mod shares;
mod slow_storage;
mod stats;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use rustc_hash::FxHashMap;
use tidegate_wire::protocol::Uuid;
use tidegate_wire::protocol::messages::fetch::FetchRequest;
use tidegate_wire::protocol::messages::list_offsets::ListOffsetsRequest;
use tidegate_wire::protocol::messages::offset_for_leader_epoch::OffsetForLeaderEpochRequest;
use tokio::time::Instant;

pub(super) use fetch_requests::SplitResponse;
pub(super) use reading::{ReadOptions, ReadOutcome};
pub(super) use schedule::RequestKind;
pub(super) use stats::SharedCursor;

use self::budget::Budget;
use self::partition::PartitionState;
use self::remainders::Remainders;
use self::routing::TopicState;
use self::schedule::{Schedule, Status};
use self::session::Session;
use self::slow_storage::Expected;
use crate::config::{Config, FetchSettings};
use crate::machine::{Effects, Machine};
use crate::stats::Event;
use crate::time::{Backoff, after};
use crate::topic::BrokerId;

/// Identifies a partition from when it is added until it is removed. Adding it again gives a new id.
pub(super) type StreamId = u64;

#[derive(Debug)]
pub(super) struct FetchMachine {
    settings: FetchSettings,
    rack: String,
    /// Until then the rack is not mentioned, so that leaders serve the records themselves.
    avoid_followers_until: Instant,
    backoff: Backoff,
    rng: Rng,
    /// Seeds the jitter of every back-off that the next reply or failure causes.
    jitter_seed: u64,
    /// How long a topic may be missing before its readers are told.
    missing_topic_timeout: Duration,
    request_timeout: Duration,

    partitions: FxHashMap<StreamId, PartitionState>,
    topics: FxHashMap<Arc<str>, TopicState>,
    topic_names: FxHashMap<Uuid, Arc<str>>,
    brokers: FxHashMap<BrokerId, BrokerState>,
    schedule: Schedule,
    budget: Budget,
    remainders: Remainders,
    /// The brokers that may have a request to send.
    brokers_to_poll: BTreeSet<BrokerId>,
    /// The brokers whose long polls are to be given up.
    polls_to_cancel: Vec<BrokerId>,
    /// The last number given out as a stream id, a rank or a place in the order of eviction.
    last_serial: u64,
    next_tick: Instant,
    is_stopped: bool,
    effects: Effects,
    events: Vec<Event>,
    /// Whether an action or an earlier deadline has come up since the last poll.
    needs_poll: bool,
    needs_metadata: bool,
}

#[derive(Debug, Default)]
struct BrokerState {
    session: Session,
    in_flight: BTreeSet<RequestKind>,
    /// Whether the session's fetch in flight lets the broker wait longer than a side fetch would.
    is_long_polling: bool,
    /// How much a merge had read when that fetch was sent.
    merge_read_at_fetch: u64,
    /// Whether the session names topics by id.
    use_topic_ids: bool,
    /// How many partitions side fetches have listed in vain since the session's fetch was sent.
    listed_in_vain: usize,
    /// The partitions that each kind of fetch should bring records for, and some that it has since.
    expected: BTreeMap<RequestKind, VecDeque<Expected>>,
}

#[derive(Debug)]
pub(super) enum Action {
    /// Its response must come back, or else [`FetchMachine::on_request_error`].
    Send(BrokerId, Request),
    /// Close the connection of the session's fetch, whose response must then not come back.
    CancelFetch(BrokerId),
    RefreshMetadata,
    /// Free the spare buffers that have not been used lately.
    TrimBuffers,
}

#[derive(Debug)]
pub(super) enum Request {
    Fetch { kind: RequestKind, request: FetchRequest, use_topic_ids: bool },
    ListOffsets(ListOffsetsRequest),
    OffsetForLeaderEpoch(OffsetForLeaderEpochRequest),
}

impl Request {
    pub(super) fn kind(&self) -> RequestKind {
        match self {
            Self::Fetch { kind, .. } => *kind,
            Self::ListOffsets(_) => RequestKind::ListOffsets,
            Self::OffsetForLeaderEpoch(_) => RequestKind::OffsetForLeaderEpoch,
        }
    }
}

impl Machine for FetchMachine {
    type Action = Action;

    fn poll(&mut self, now: Instant) -> Option<Action> {
        if self.is_stopped {
            return None;
        }
        if self.next_tick <= now {
            self.next_tick = after(now, self.settings.lag_interval);
            self.on_tick(now);
            return Some(Action::TrimBuffers);
        }
        if std::mem::take(&mut self.needs_metadata) {
            return Some(Action::RefreshMetadata);
        }
        if let Some(broker) = self.polls_to_cancel.pop() {
            self.cancel_long_poll(broker, now);
            return Some(Action::CancelFetch(broker));
        }

        self.end_backoffs(now);
        let replies = &mut self.budget.replies;
        replies.recheck |= replies.evict_at.take_if(|at| *at <= now).is_some();
        self.allocate_memory(now);
        let request = self.next_request(now);
        self.needs_poll = request.is_some();
        request.map(|(broker, request)| Action::Send(broker, request))
    }

    fn deadline(&self, _: Instant) -> Option<Instant> {
        if self.is_stopped {
            return None;
        }
        let next_retry = self.schedule.next_retry().map(|(at, _)| at);
        [next_retry, self.budget.replies.evict_at, Some(self.next_tick)].into_iter().flatten().min()
    }

    #[inline]
    fn take_effects(&mut self) -> Effects {
        std::mem::take(&mut self.effects)
    }
}

impl FetchMachine {
    pub(super) fn new(
        settings: FetchSettings,
        config: &Config,
        mut rng: Rng,
        now: Instant,
    ) -> Self {
        Self {
            rack: config.rack.clone().unwrap_or_default(),
            avoid_followers_until: now,
            backoff: config.backoff,
            jitter_seed: rng.u64(..),
            rng,
            missing_topic_timeout: config.operation_timeout,
            request_timeout: config.request_timeout,
            partitions: FxHashMap::default(),
            topics: FxHashMap::default(),
            topic_names: FxHashMap::default(),
            brokers: FxHashMap::default(),
            schedule: Schedule::default(),
            budget: Budget::new(&settings, config.max_reply_bytes),
            remainders: Remainders::default(),
            brokers_to_poll: BTreeSet::new(),
            polls_to_cancel: Vec::new(),
            last_serial: 0,
            next_tick: after(now, settings.lag_interval),
            is_stopped: false,
            effects: Effects::default(),
            events: Vec::new(),
            needs_poll: false,
            needs_metadata: false,
            settings,
        }
    }

    /// The events for the client's subscribers since the last call.
    #[inline]
    pub(super) fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    /// Whether the driver must be woken. Most reads give it nothing to do.
    #[inline]
    pub(super) fn take_needs_poll(&mut self) -> bool {
        std::mem::take(&mut self.needs_poll)
    }

    fn next_request(&mut self, now: Instant) -> Option<(BrokerId, Request)> {
        while let Some(&broker) = self.brokers_to_poll.first() {
            let request =
                self.lookup_request(broker, now).or_else(|| self.fetch_request(broker, now));
            if let Some(request) = request {
                return Some((broker, request));
            }
            self.brokers_to_poll.remove(&broker);
        }
        None
    }

    /// Ends every partition, and any that is added later.
    pub(super) fn stop(&mut self, now: Instant) {
        self.needs_poll |= !std::mem::replace(&mut self.is_stopped, true);
        for id in self.partitions.keys().copied().collect::<Vec<_>>() {
            self.remove(id, now);
        }
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.is_stopped
    }

    /// The requests that close the fetch sessions, each with the kind whose connection is free.
    pub(super) fn close_session_requests(&self) -> Vec<(BrokerId, RequestKind, FetchRequest)> {
        let close_request = |(&id, broker): (&BrokerId, &BrokerState)| {
            let kind = if broker.in_flight.contains(&RequestKind::Fetch) {
                RequestKind::SideFetch
            } else {
                RequestKind::Fetch
            };
            Some((id, kind, broker.session.close_request()?))
        };
        self.brokers.iter().filter_map(close_request).collect()
    }

    fn broker(&mut self, id: BrokerId) -> &mut BrokerState {
        self.brokers.entry(id).or_default()
    }

    fn begin_request(
        &mut self,
        broker: BrokerId,
        kind: RequestKind,
        ids: &[StreamId],
        now: Instant,
    ) {
        self.broker(broker).in_flight.insert(kind);
        for &id in ids {
            self.set_status(id, Some(Status::InFlight(broker, kind)), now);
        }
    }

    fn finish_request(&mut self, broker: BrokerId, kind: RequestKind, now: Instant) {
        self.broker(broker).in_flight.remove(&kind);
        drop_later(&mut self.effects, self.budget.replies.on_request_finished(broker, kind));
        self.jitter_seed = self.rng.u64(..);
        self.brokers_to_poll.insert(broker);
        self.allocate_memory(now);
    }

    fn wake(&mut self, id: StreamId) {
        if let Some(state) = self.partitions.get_mut(&id) {
            self.effects.wake(state.waker.take());
        }
    }

    /// Takes the partition out of its request or back-off, so that a late reply is ignored.
    fn reschedule(&mut self, id: StreamId, now: Instant) {
        let status = self.partitions.get(&id).and_then(PartitionState::next_status);
        self.set_status(id, status, now);
    }

    /// Reconsiders the partition's status, unless it is in a request or backing off.
    fn update_status(&mut self, id: StreamId, now: Instant) {
        let Some(state) = self.partitions.get(&id) else { return };
        let status = match (state.status, state.next_status()) {
            // Data does not wait for a refresh of the lag.
            (
                Some(Status::InFlight(_, RequestKind::ListOffsets)),
                next @ Some(Status::Queued(_, RequestKind::Fetch)),
            ) => next,
            (current @ Some(Status::InFlight(..) | Status::BackingOff(_)), _) => current,
            (_, next) => next,
        };
        self.set_status(id, status, now);
    }

    /// The only place where a status changes, so the schedule, sessions and budget stay in step with it.
    fn set_status(&mut self, id: StreamId, status: Option<Status>, now: Instant) {
        let Some(state) = self.partitions.get_mut(&id) else { return };
        let is_awaited = status == Some(Status::AwaitingMemory)
            && self.budget.is_merge_starved
            && state.unread() == 0;
        let status = if is_awaited { state.queued_for_fetch() } else { status };
        let old = std::mem::replace(&mut state.status, status);
        if old != status {
            state.meter.is_reply_waiting = false;
            if let Some(old) = old {
                self.schedule.remove(old, state.rank, id);
            }
            if let Some(Status::InFlight(broker, RequestKind::Fetch)) = old {
                let session = &mut self.brokers.entry(broker).or_default().session;
                session.forget(state.partition.clone(), state.route.topic_id);
            }
            if let Some(new) = status {
                self.schedule.insert(new, state.rank, id);
            }
            if let Some(Status::Queued(broker, _)) = status {
                state.max_bytes = self.budget.max_bytes(state);
                self.needs_poll |= self.brokers_to_poll.insert(broker);
            }
        }
        self.budget.account(id, state);
        state.record_wait(now);
    }

    fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }
}

/// For a value whose drop may run the application's code: a waker, or an error that came from its
/// dialer or token provider.
fn drop_later<T: Send + Sync + 'static>(effects: &mut Effects, value: Option<T>) {
    if let Some(value) = value {
        effects.defer(move || drop(value));
    }
}

/// Groups neighbours of one topic, keeping their order. A topic may thus come up more than once.
fn group_by_topic<'a, P, T>(
    states: impl Iterator<Item = &'a PartitionState>,
    partition: impl Fn(&PartitionState) -> P,
    topic: impl Fn(&PartitionState, Vec<P>) -> T,
) -> Vec<T> {
    let states: Vec<&PartitionState> = states.collect();
    let runs = states.chunk_by(|a, b| a.partition.topic == b.partition.topic);
    runs.map(|run| topic(run[0], run.iter().map(|state| partition(state)).collect())).collect()
}
