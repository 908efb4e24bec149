//! Membership under KIP-848, where one heartbeat carries everything in both directions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tidegate_wire::protocol::Uuid;
use tidegate_wire::protocol::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, TopicPartitions,
};
use tokio::time::Instant;

use super::Action;
use super::logs::log_later;
use super::member::{Identity, MemberState};
use crate::config::RANGE;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::group::heartbeat::{self, JOIN_EPOCH, LEAVE_EPOCH};
use crate::group::topics::named;
use crate::machine::Pacer;
use crate::time::{after, to_millis};
use crate::topic::{TopicPartition, numbers_by_topic};

/// The epoch with which a static member leaves, after which its partitions wait for its return.
const STATIC_LEAVE_EPOCH: i32 = -2;

#[derive(Debug, Default)]
pub(super) struct ConsumerProtocol {
    /// The latest assignment. It may name topics that the metadata does not know yet.
    target: Vec<TopicPartitions>,
    /// Whether it does.
    has_unknown_topics: bool,
    /// The id that each owned topic was assigned under.
    topic_ids: BTreeMap<Arc<str>, Uuid>,
    /// Something changed that the coordinator has not been told, or it may have missed a request.
    needs_full_request: bool,
    /// The heartbeat in flight, unless a loss since it was sent has made its reply out of date.
    sent: Option<SentHeartbeat>,
    /// Since when another member has been holding this instance id.
    unreleased_since: Option<Instant>,
}

#[derive(Clone, Copy, Debug)]
struct SentHeartbeat {
    at: Instant,
    is_full: bool,
    is_join: bool,
}

impl ConsumerProtocol {
    pub(super) fn new(member: &mut MemberState) -> Self {
        let member_id = heartbeat::new_member_id(&mut member.rng);
        member.identity = Identity { member_id, epoch: JOIN_EPOCH };
        member.heartbeat = Pacer::default();
        Self::default()
    }

    pub(super) fn poll(&mut self, member: &mut MemberState, now: Instant) -> Option<Action> {
        if self.needs_full_request {
            member.heartbeat.skip_interval();
        }
        if !member.heartbeat.try_start(now) {
            return None;
        }
        let is_join = member.identity.epoch == JOIN_EPOCH;
        let is_full = std::mem::take(&mut self.needs_full_request) || is_join;
        self.sent = Some(SentHeartbeat { at: now, is_full, is_join });
        let mut request = Self::minimal_request(member, member.identity.epoch);
        if is_join {
            let member_id = member.identity.member_id.clone();
            log_later!(member, DEBUG, %member_id, protocol = "consumer", "joining the group");
        }
        if is_full {
            self.add_all_fields(&mut request, member);
        }
        Some(Action::ConsumerGroupHeartbeat(request))
    }

    fn minimal_request(member: &MemberState, member_epoch: i32) -> ConsumerGroupHeartbeatRequest {
        ConsumerGroupHeartbeatRequest {
            group_id: member.settings.group.to_string(),
            member_id: member.identity.member_id.clone(),
            member_epoch,
            instance_id: member.settings.instance_id.clone(),
            rack_id: None,
            rebalance_timeout_ms: -1,
            subscribed_topic_names: None,
            subscribed_topic_regex: None,
            server_assignor: None,
            topic_partitions: None,
        }
    }

    /// A null field means "as before", so only a full request acknowledges anything.
    fn add_all_fields(&self, request: &mut ConsumerGroupHeartbeatRequest, member: &MemberState) {
        let owned = numbers_by_topic(&member.owned, |topic, partitions| {
            Some(TopicPartitions { topic_id: *self.topic_ids.get(&*topic)?, partitions })
        });
        request.topic_partitions = Some(owned.into_iter().flatten().collect());
        request.subscribed_topic_names =
            Some(member.metadata.subscribed.iter().map(ToString::to_string).collect());
        request.rebalance_timeout_ms = to_millis(member.settings.rebalance_timeout);
        request.rack_id.clone_from(&member.settings.rack);
        let range = member.settings.is_co_partitioned.then(|| RANGE.to_owned());
        request.server_assignor = member.settings.server_assignor.clone().or(range);
    }

    pub(super) fn leave(member: &MemberState, for_good: bool) -> Action {
        let will_return = member.settings.instance_id.is_some() && !for_good;
        Action::ConsumerGroupLeave(Self::minimal_request(
            member,
            if will_return { STATIC_LEAVE_EPOCH } else { LEAVE_EPOCH },
        ))
    }

    /// An error means that the cluster or the group does not allow this protocol.
    pub(super) fn on_heartbeat(
        &mut self,
        member: &mut MemberState,
        response: Result<ConsumerGroupHeartbeatResponse>,
        now: Instant,
    ) -> Result<()> {
        let response = response.and_then(|reply| {
            Error::check(reply.error_code, reply.error_message.as_deref(), "a heartbeat failed")?;
            Ok(reply)
        });
        let was_join = self.sent.is_some_and(|sent| sent.is_join);
        match response {
            Ok(reply) => self.on_heartbeat_accepted(member, reply, now),
            Err(error) if was_join && is_protocol_unavailable(&error) => return Err(error),
            Err(error) => self.on_heartbeat_error(member, error, now),
        }
        Ok(())
    }

    fn on_heartbeat_accepted(
        &mut self,
        member: &mut MemberState,
        reply: ConsumerGroupHeartbeatResponse,
        now: Instant,
    ) {
        let longest = member.settings.longest_silence();
        let interval = heartbeat::interval(reply.heartbeat_interval_ms, member.backoff, longest);
        member.heartbeat.on_success(after(now, interval));
        member.topic_refusal = None;
        self.unreleased_since = None;
        let Some(sent) = self.sent.take() else { return };
        if let Some(id) = reply.member_id.filter(|id| !id.is_empty()) {
            member.identity.member_id = id;
        }
        member.set_epoch(reply.member_epoch);
        member.renew_session(sent.at);

        let has_assignment = reply.assignment.is_some();
        if let Some(assignment) = reply.assignment {
            self.target = assignment.topic_partitions;
        }
        if has_assignment || self.has_unknown_topics || sent.is_full {
            // Partitions are only ever assigned here, between heartbeats. The coordinator may
            // reassign at once any partition that a request in flight does not list.
            let version = member.assignment_version;
            let mut target = self.resolve_target(member);
            member.keep_whole_sets(&mut target, now);
            member.reconcile(&target, now);
            self.needs_full_request |= member.assignment_version != version;
        }
    }

    fn resolve_target(&mut self, member: &MemberState) -> BTreeSet<TopicPartition> {
        let owned: BTreeSet<_> = member.owned.iter().map(TopicPartition::topic).collect();
        self.topic_ids.retain(|topic, _| owned.contains(&**topic));
        let known = member.metadata.topics.iter().map(|(topic, (id, _))| (topic, id));
        let names: BTreeMap<_, _> =
            known.chain(&self.topic_ids).map(|(topic, id)| (*id, Arc::clone(topic))).collect();

        self.has_unknown_topics = false;
        let mut target = BTreeSet::new();
        for TopicPartitions { topic_id, partitions } in &self.target {
            let Some(topic) = names.get(topic_id) else {
                self.has_unknown_topics = true;
                continue;
            };
            self.topic_ids.insert(Arc::clone(topic), *topic_id);
            target.extend(named(topic, partitions.iter().copied()));
        }
        target
    }

    fn on_heartbeat_error(&mut self, member: &mut MemberState, error: Error, now: Instant) {
        let retry_at = member.heartbeat.on_failure(now, member.backoff, &mut member.rng);
        self.needs_full_request = true;
        match error.code() {
            // The join that follows finds out which protocol the group has now.
            _ if heartbeat::is_fenced(&error) || is_protocol_unavailable(&error) => {
                member.record_error(&error);
                self.on_fenced(member, &error);
            }
            // After a crash, the instance's earlier session has to run out.
            Some(ErrorCode::UNRELEASED_INSTANCE_ID) => {
                let waited = now - *self.unreleased_since.get_or_insert(now);
                let timeout = member.longest_session().saturating_add(member.backoff.max);
                member.on_error(error.clone().retriable(waited <= timeout));
            }
            // The ACL may come back, and a pattern drops a topic that the metadata no longer shows.
            Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED) => {
                member.topic_refusal = Some(error.clone());
                member.on_error(error.clone().retriable(true));
            }
            _ => member.on_error(error.clone()),
        }
        member.log_retry("ConsumerGroupHeartbeat", error, retry_at, now);
    }

    pub(super) fn on_fenced(&mut self, member: &mut MemberState, error: &Error) {
        member.log_error("the member was fenced", error);
        member.identity.epoch = JOIN_EPOCH;
        self.lose_assignment(member);
    }

    /// The coordinator answers a full request with the whole assignment, if it still has one.
    pub(super) fn lose_assignment(&mut self, member: &mut MemberState) {
        member.lose_assignment();
        *self = Self { needs_full_request: true, ..Self::default() };
    }

    /// The owned partitions, the subscription or the known topics have changed.
    pub(super) fn on_change(&mut self) {
        self.needs_full_request = true;
    }

    pub(super) fn lacks_metadata(&self) -> bool {
        self.has_unknown_topics
    }

    pub(super) fn is_steady(&self, member: &MemberState) -> bool {
        member.identity.epoch > 0 && !self.has_unknown_topics
    }
}

/// A classic group that cannot be converted is "not found".
fn is_protocol_unavailable(error: &Error) -> bool {
    error.kind() == ErrorKind::Unsupported || error.code() == Some(ErrorCode::GROUP_ID_NOT_FOUND)
}
