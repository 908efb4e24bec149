//! Membership under KIP-848, where one heartbeat carries everything in both directions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tidegate_wire::protocol::Uuid;
use tidegate_wire::protocol::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, TopicPartitions,
};
use tokio::time::Instant;

use super::Ask;
use super::seat::Seat;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::group::topics::named;
use crate::time::{after, from_millis, to_millis};
use crate::topic::{TopicPartition, numbers_by_topic};

const LEAVE: i32 = -1;
/// A static member's way to leave, after which its partitions wait for its return.
const STEP_OUT: i32 = -2;

#[derive(Debug, Default)]
pub(super) struct Modern {
    /// The latest assignment. It may name topics that the metadata does not know yet.
    target: Vec<TopicPartitions>,
    unresolved: bool,
    /// The id that each owned topic was assigned under.
    ids: BTreeMap<Arc<str>, Uuid>,
    /// Something changed that the coordinator has not been told, or it may have missed a request.
    behind: bool,
    /// When the heartbeat in flight was sent, and whether it had every field.
    sent: Option<(Instant, bool)>,
    /// Since when another member has been holding this instance id.
    blocked_since: Option<Instant>,
    has_joined: bool,
}

impl Modern {
    pub(super) fn new(seat: &mut Seat) -> Self {
        seat.identity.member_id = Uuid(fastrand::u128(..).to_be_bytes()).to_string();
        Self::default()
    }

    pub(super) fn ask(&mut self, seat: &mut Seat, now: Instant) -> Option<Ask> {
        if self.behind {
            seat.heartbeat.hasten();
        }
        if !seat.heartbeat.begin(now) {
            return None;
        }
        let full = std::mem::take(&mut self.behind) || seat.identity.epoch == 0;
        self.sent = Some((now, full));
        let mut request = Self::bare(seat, seat.identity.epoch);
        if full {
            self.fill(&mut request, seat);
        }
        Some(Ask::Beat(request))
    }

    fn bare(seat: &Seat, member_epoch: i32) -> ConsumerGroupHeartbeatRequest {
        ConsumerGroupHeartbeatRequest {
            group_id: seat.settings.group.to_string(),
            member_id: seat.identity.member_id.clone(),
            member_epoch,
            instance_id: seat.settings.instance_id.clone(),
            rack_id: None,
            rebalance_timeout_ms: -1,
            subscribed_topic_names: None,
            subscribed_topic_regex: None,
            server_assignor: None,
            topic_partitions: None,
        }
    }

    /// A null field means "as before", so only a full request acknowledges anything.
    fn fill(&self, request: &mut ConsumerGroupHeartbeatRequest, seat: &Seat) {
        let owned = numbers_by_topic(&seat.owned, |topic, partitions| {
            Some(TopicPartitions { topic_id: *self.ids.get(&*topic)?, partitions })
        });
        request.topic_partitions = Some(owned.into_iter().flatten().collect());
        request.subscribed_topic_names =
            Some(seat.catalog.subscribed.iter().map(ToString::to_string).collect());
        request.rebalance_timeout_ms = to_millis(seat.settings.rebalance_timeout);
        request.rack_id.clone_from(&seat.settings.rack);
        request.server_assignor.clone_from(&seat.settings.server_assignor);
    }

    pub(super) fn leave(seat: &Seat, for_good: bool) -> Ask {
        let returning = seat.settings.instance_id.is_some() && !for_good;
        Ask::StepDown(Self::bare(seat, if returning { STEP_OUT } else { LEAVE }))
    }

    /// An error means that the cluster or the group does not allow this protocol.
    pub(super) fn answered(
        &mut self,
        seat: &mut Seat,
        answer: Result<ConsumerGroupHeartbeatResponse>,
        now: Instant,
    ) -> Result<()> {
        let answer = answer.and_then(|reply| {
            Error::check(reply.error_code, reply.error_message.as_deref(), "a heartbeat failed")?;
            Ok(reply)
        });
        match answer {
            Ok(reply) => self.accepted(seat, reply, now),
            Err(error) if !self.has_joined && rules_out(&error) => return Err(error),
            Err(error) => self.refused(seat, error, now),
        }
        Ok(())
    }

    fn accepted(&mut self, seat: &mut Seat, reply: ConsumerGroupHeartbeatResponse, now: Instant) {
        let interval = from_millis(reply.heartbeat_interval_ms).max(seat.backoff.min);
        seat.heartbeat.succeeded(after(now, interval.min(seat.settings.longest_silence())));
        (self.has_joined, self.blocked_since) = (true, None);
        // A loss since the request was sent makes its reply out of date.
        let Some((sent_at, full)) = self.sent.take() else { return };
        if let Some(id) = reply.member_id.filter(|id| !id.is_empty()) {
            seat.identity.member_id = id;
        }
        seat.enter(reply.member_epoch);
        seat.renew(sent_at);

        let assigned = reply.assignment.map(|assignment| self.target = assignment.topic_partitions);
        if assigned.is_some() || self.unresolved || full {
            // Partitions are only ever gained here, between heartbeats. The coordinator may hand
            // on at once any partition that a request in flight does not list.
            let (term, target) = (seat.term, self.resolve(seat));
            seat.reconcile(&target, now);
            self.behind |= seat.term != term;
        }
    }

    fn resolve(&mut self, seat: &Seat) -> BTreeSet<TopicPartition> {
        let owned: BTreeSet<_> = seat.owned.iter().map(TopicPartition::topic).collect();
        self.ids.retain(|topic, _| owned.contains(&**topic));
        let known = seat.catalog.topics.iter().map(|(topic, (id, _))| (topic, id));
        let names: BTreeMap<_, _> =
            known.chain(&self.ids).map(|(topic, id)| (*id, Arc::clone(topic))).collect();

        self.unresolved = false;
        let mut target = BTreeSet::new();
        for TopicPartitions { topic_id, partitions } in &self.target {
            let Some(topic) = names.get(topic_id) else {
                self.unresolved = true;
                continue;
            };
            self.ids.insert(Arc::clone(topic), *topic_id);
            target.extend(named(topic, partitions.iter().copied()));
        }
        target
    }

    fn refused(&mut self, seat: &mut Seat, error: Error, now: Instant) {
        seat.heartbeat.failed(now, seat.backoff);
        self.behind = true;
        match error.code() {
            Some(
                ErrorCode::FENCED_MEMBER_EPOCH
                | ErrorCode::UNKNOWN_MEMBER_ID
                | ErrorCode::GROUP_ID_NOT_FOUND,
            ) => {
                seat.note(&error);
                self.fenced(seat);
            }
            // After a crash, the instance's earlier session has to run out.
            Some(ErrorCode::UNRELEASED_INSTANCE_ID) => {
                let waited = now - *self.blocked_since.get_or_insert(now);
                let patience = seat.settings.session_timeout.saturating_add(seat.backoff.max);
                seat.suffer(error.retriable(waited <= patience));
            }
            _ => seat.suffer(error),
        }
    }

    pub(super) fn fenced(&mut self, seat: &mut Seat) {
        seat.identity.epoch = 0;
        self.lose(seat);
    }

    /// The coordinator answers a full request with the whole assignment, if it still has one.
    pub(super) fn lose(&mut self, seat: &mut Seat) {
        seat.lose();
        *self = Self { behind: true, has_joined: self.has_joined, ..Self::default() };
    }

    /// The owned partitions, the subscription or the known topics have changed.
    pub(super) fn changed(&mut self) {
        self.behind = true;
    }

    pub(super) fn lacks_metadata(&self) -> bool {
        self.unresolved
    }

    pub(super) fn is_steady(&self, seat: &Seat) -> bool {
        seat.identity.epoch > 0 && !self.unresolved
    }
}

/// A classic group that cannot be converted is "not found".
fn rules_out(error: &Error) -> bool {
    error.kind() == ErrorKind::Unsupported || error.code() == Some(ErrorCode::GROUP_ID_NOT_FOUND)
}
