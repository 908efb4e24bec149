//! Every decision of a share consumer.
//!
//! A record is asked for ([`credit`]) from a broker's [`session`], acquired under a lock ([`locks`]), queued for the
//! receiver ([`queue`]), handed out, and acknowledged ([`acks`]). From the request to the broker's confirmation it takes
//! one of `max_in_progress`.

mod acks;
mod credit;
mod locks;
mod membership;
mod offsets;
mod partitions;
mod queue;
mod responses;
mod session;
mod stats;
mod stop;

use std::collections::{BTreeMap, VecDeque};
use std::mem::take;
use std::task::Waker;
use std::time::Duration;

use fastrand::Rng;
use tidegate_wire::protocol::messages::share_group_heartbeat::{
    ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse,
};
use tokio::time::Instant;

pub(super) use self::acks::{AckOutcome, AckType};
pub(super) use self::locks::RecordId;
use self::locks::{Acquisition, AcquisitionId};
pub(super) use self::membership::LONGEST_SILENCE;
use self::membership::Membership;
pub(super) use self::offsets::Offsets;
use self::partitions::{PartitionId, Partitions};
pub(super) use self::queue::{AcquiredBatch, Next};
pub(super) use self::responses::{PartitionResponse, Response};
pub(super) use self::session::Request;
use self::session::Session;
use self::stop::Phase;
use crate::config::{Config, ShareSettings};
use crate::error::{Error, ErrorKind, Result};
use crate::log;
use crate::machine::{Effects, Machine};
use crate::stats::{Event, ShareStats};
use crate::time::{Backoff, after};
use crate::topic::BrokerId;

/// Kafka's default for `group.share.delivery.count.limit`.
const DEFAULT_DELIVERY_LIMIT: u16 = 5;

/// How long acknowledgements wait for more, and for a fetch to carry them, unless somebody waits for them or their room.
const ACK_LINGER: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub(super) enum Action {
    Heartbeat(ShareGroupHeartbeatRequest),
    Send(BrokerId, Request),
    /// The broker then frees whatever this member holds there.
    Disconnect(BrokerId),
    RefreshMetadata,
    Emit(Event),
}

#[derive(Debug)]
pub(super) struct ShareMachine {
    settings: ShareSettings,
    backoff: Backoff,
    idle_timeout: Duration,
    delivery_limit: u16,
    phase: Phase,
    membership: Membership,
    partitions: Partitions,
    sessions: BTreeMap<BrokerId, Session>,
    acquisitions: BTreeMap<AcquisitionId, Acquisition>,
    next_acquisition: AcquisitionId,
    /// No lock expires before this.
    next_expiry: Option<Instant>,

    queue: VecDeque<AcquiredBatch>,
    /// The memory of the queue.
    queued_bytes: usize,
    /// Acquired offsets that are in the queue or with the receiver.
    buffered: usize,
    /// Acks that the application holds, whether or not their locks are lost.
    in_progress: usize,
    /// The records that a waiting receive asks for.
    wanted: usize,
    receiver: Option<Waker>,
    has_consumer: bool,
    /// Somebody has begun to wait for a confirmation since the last poll.
    is_ack_awaited: bool,
    /// The next receive's error.
    error: Option<Error>,
    /// The error of every receive from then on.
    fatal_error: Option<Error>,
    last_error: Option<Error>,
    /// Failed acknowledgements that no event has told of yet.
    failed_acks: BTreeMap<PartitionId, (u64, Error)>,
    /// The latest since the stop began, for `close` to report.
    failure_in_stop: Option<Error>,

    /// The counts. The rest is filled in for a snapshot.
    stats: ShareStats,
    actions: VecDeque<Action>,
    effects: Effects,
    needs_poll: bool,
    rng: Rng,
}

impl ShareMachine {
    pub(super) fn new(settings: ShareSettings, config: &Config, mut rng: Rng) -> Self {
        Self {
            backoff: config.backoff,
            idle_timeout: config.idle_timeout,
            delivery_limit: settings.delivery_limit.unwrap_or(DEFAULT_DELIVERY_LIMIT),
            phase: Phase::Running,
            membership: Membership::new(&settings.group, config, &mut rng),
            partitions: Partitions::default(),
            sessions: BTreeMap::new(),
            acquisitions: BTreeMap::new(),
            next_acquisition: 0,
            next_expiry: None,
            queue: VecDeque::new(),
            queued_bytes: 0,
            buffered: 0,
            in_progress: 0,
            wanted: 0,
            receiver: None,
            has_consumer: true,
            is_ack_awaited: false,
            error: None,
            fatal_error: None,
            last_error: None,
            failed_acks: BTreeMap::new(),
            failure_in_stop: None,
            stats: ShareStats::default(),
            actions: VecDeque::new(),
            effects: Effects::default(),
            needs_poll: false,
            settings,
            rng,
        }
    }

    pub(super) fn set_delivery_limit(&mut self, limit: u16) {
        self.delivery_limit = limit;
    }

    /// Whether the application has done something that the driver must act on.
    #[inline]
    pub(super) fn take_needs_poll(&mut self) -> bool {
        take(&mut self.needs_poll)
    }

    /// Says whether the assignment has to be matched with the metadata again.
    pub(super) fn on_heartbeat(
        &mut self,
        reply: Result<ShareGroupHeartbeatResponse>,
        now: Instant,
    ) -> bool {
        match reply {
            Ok(reply) => {
                let is_reassigned = reply.assignment.is_some() || self.partitions.lacks_metadata;
                self.membership.on_accepted(reply, now, &mut self.rng);
                is_reassigned
            }
            Err(error) => {
                self.note_error("a heartbeat failed", &error);
                match self.membership.on_error(&error, now, &mut self.rng) {
                    Err(error) => self.fail(error),
                    Ok(()) if error.kind() == ErrorKind::Authorization => self.report(error),
                    Ok(()) => {}
                }
                false
            }
        }
    }

    /// The member stops, and every receive fails once the records that it has are given out.
    pub(super) fn fail(&mut self, error: Error) {
        self.fatal_error.get_or_insert(error);
        self.begin_draining();
    }

    fn note_error(&mut self, what: &'static str, error: &Error) {
        let (error, replaced) = (error.clone(), self.last_error.replace(error.clone()));
        self.effects.defer(move || {
            drop(replaced);
            tracing::debug!(target: log::SHARE, %error, "{what}");
        });
    }

    fn advance(&mut self, now: Instant) {
        self.expire_locks(now);
        self.advance_stop(now);
        self.route(now);
        for broker in self.idle_sessions() {
            self.maintain_session(broker, now);
        }
        self.grant_credit(now);
        for broker in self.idle_sessions() {
            self.send_acks_if_due(broker, now);
        }
        self.is_ack_awaited = false;
        self.finish_stop(now);
        self.actions.extend(self.membership.poll(now).map(Action::Heartbeat));
        for (partition, (records, error)) in take(&mut self.failed_acks) {
            let group = self.settings.group.to_string();
            let partition = self.partitions[partition].name.clone();
            let event = Event::AcknowledgementFailed { group, partition, records, error };
            self.actions.push_back(Action::Emit(event));
        }
    }

    fn idle_sessions(&self) -> Vec<BrokerId> {
        let idle = self.sessions.iter().filter(|(_, session)| session.in_flight.is_none());
        idle.map(|(&broker, _)| broker).collect()
    }

    #[inline]
    fn are_acks_urgent(&self) -> bool {
        self.wanted > 0 || !matches!(self.phase, Phase::Running)
    }

    pub(super) fn on_confirmation_awaited(&mut self) {
        self.is_ack_awaited = true;
        self.needs_poll = true;
    }

    /// Sends what no fetch has taken along.
    fn send_acks_if_due(&mut self, broker: BrokerId, now: Instant) {
        let Some(session) = self.sessions.get_mut(&broker) else { return };
        if session.acks.is_empty() {
            session.acks_due.take_if(|due| *due <= now);
            return;
        }
        let due = *session.acks_due.get_or_insert(after(now, ACK_LINGER));
        if due <= now || self.is_ack_awaited || self.are_acks_urgent() {
            self.send_acks(broker, now);
        }
    }
}

impl Machine for ShareMachine {
    type Action = Action;

    fn poll(&mut self, now: Instant) -> Option<Action> {
        if self.actions.is_empty() {
            self.advance(now);
        }
        // The caller polls until nothing is left, so it need not be woken for that.
        self.needs_poll = false;
        self.actions.pop_front()
    }

    fn deadline(&self, now: Instant) -> Option<Instant> {
        let idle = self.sessions.values().filter(|session| session.in_flight.is_none());
        let sessions = idle.flat_map(|session| {
            let probe_at = session.probe_at.filter(|_| self.wanted > 0);
            [session.pacer.deadline(now), session.renew_at, session.acks_due, probe_at]
        });
        let others = [self.membership.deadline(now), self.next_expiry, self.partitions.next_retry];
        let all = sessions.chain(others).chain(self.phase.deadlines());
        all.flatten().filter(|&at| at > now).min()
    }

    #[inline]
    fn take_effects(&mut self) -> Effects {
        take(&mut self.effects)
    }
}
