//! Membership under the classic protocol: join, sync, and heartbeats in between.

mod heartbeat;
mod takeover;

use tidegate_wire::protocol::messages::join_group::{
    JoinGroupRequest, JoinGroupRequestProtocol, JoinGroupResponse,
};
use tidegate_wire::protocol::messages::leave_group::{LeaveGroupRequest, MemberIdentity};
use tidegate_wire::protocol::messages::sync_group::{SyncGroupRequest, SyncGroupResponse};
use tokio::time::Instant;

use self::heartbeat::SentHeartbeat;
use self::takeover::Takeover;
use super::leader::Leader;
use super::logs::log_later;
use super::member::{Identity, MemberState};
use super::{Action, GroupSnapshot};
use crate::error::{Error, ErrorCode, Result};
use crate::group::Assignor;
use crate::group::assignor::{Subscriber, wire};
use crate::machine::Pacer;
use crate::time::to_millis;

const PROTOCOL_TYPE: &str = "consumer";

/// The first version of JoinGroup that carries an instance id.
const FIRST_STATIC_VERSION: i16 = 5;

/// What a member offers by default, one or the other. With both, the group could turn eager in any
/// rebalance, and so no partition could be kept through one.
const COOPERATIVE: &[Assignor] = &[Assignor::CooperativeSticky];
/// What other clients offer unless they are told otherwise.
const EAGER: &[Assignor] = &[Assignor::Range, Assignor::RoundRobin];

#[derive(Debug)]
pub(super) struct ClassicProtocol {
    assignors: Vec<Assignor>,
    /// Whether the group has refused the other default offer since the member was last admitted.
    has_switched_assignors: bool,
    phase: Phase,
    /// Another rebalance is needed once the present one, and any revocation, is done.
    needs_rejoin: bool,
    pacer: Pacer,
    /// The assignor that the group chose for this generation.
    protocol_name: Option<String>,
    /// The generation of the last assignment, or -1.
    assigned_in: i32,
    leader: Option<Leader>,
    takeover: Option<Box<Takeover>>,
    sent_heartbeat: Option<SentHeartbeat>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Unjoined,
    Joining,
    /// The leader must ask for the metadata of every member's topics, and then wait for it.
    Elected,
    AwaitingMetadata,
    Joined,
    Syncing,
    Stable,
}

impl ClassicProtocol {
    pub(super) fn new(member: &mut MemberState) -> Self {
        member.identity = Identity { member_id: String::new(), epoch: -1 };
        member.heartbeat = Pacer::default();
        let configured = &member.settings.assignors;
        Self {
            assignors: if member.settings.is_co_partitioned {
                vec![Assignor::Range]
            } else if configured.is_empty() {
                COOPERATIVE.to_vec()
            } else {
                configured.clone()
            },
            has_switched_assignors: false,
            phase: Phase::Unjoined,
            needs_rejoin: false,
            pacer: Pacer::default(),
            protocol_name: None,
            assigned_in: -1,
            leader: None,
            takeover: None,
            sent_heartbeat: None,
        }
    }

    pub(super) fn poll(&mut self, member: &mut MemberState, now: Instant) -> Option<Action> {
        match self.poll_rebalance(member, now) {
            Ok(Some(action)) => return Some(action),
            Ok(None) => {}
            Err(error) => member.on_error(error),
        }
        self.poll_heartbeat(member, now)
    }

    fn poll_rebalance(&mut self, member: &mut MemberState, now: Instant) -> Result<Option<Action>> {
        self.needs_rejoin |= self.takeover.as_deref().is_some_and(Takeover::needs_rebalance);
        let (phase, action) = match self.phase {
            Phase::Stable if !self.needs_rejoin => {
                return Ok(self.takeover.as_mut().and_then(|takeover| takeover.poll(now)));
            }
            Phase::Stable | Phase::Unjoined => {
                if self.is_eager() {
                    member.revoke_all(now);
                } else if !member.is_revoking() {
                    // A leader may give these to another member at once, whoever claims them.
                    member.revoke_unsubscribed(now);
                }
                if member.is_revoking() || !self.pacer.try_start(now) {
                    return Ok(None);
                }
                self.needs_rejoin = false;
                self.leader = None;
                self.takeover = None;
                let member_id = member.identity.member_id.clone();
                let assignors = self.assignors.clone();
                log_later!(member, DEBUG, %member_id, protocol = "classic", ?assignors, "joining the group");
                (Phase::Joining, Action::JoinGroup(self.join_request(member)?))
            }
            Phase::Elected => {
                let topics = self.leader.iter().flat_map(Leader::topics).cloned().collect();
                (Phase::AwaitingMetadata, Action::Metadata(topics))
            }
            Phase::Joined => (Phase::Syncing, Action::SyncGroup(self.sync_request(member)?)),
            Phase::Joining | Phase::AwaitingMetadata | Phase::Syncing => return Ok(None),
        };
        self.phase = phase;
        Ok(Some(action))
    }

    /// If the group might choose an assignor that moves partitions at once, none can be kept.
    fn is_eager(&self) -> bool {
        self.assignors.iter().any(|&assignor| assignor != Assignor::CooperativeSticky)
    }

    fn join_request(&self, member: &MemberState) -> Result<JoinGroupRequest> {
        let subscriber = Subscriber {
            topics: member.metadata.subscribed.clone(),
            owned: member.owned.clone(),
            generation: member.identity.epoch,
        };
        let metadata = subscriber.encode_with(self.assigned_in, member.settings.rack.clone())?;
        let protocols = self.assignors.iter().map(|assignor| JoinGroupRequestProtocol {
            name: assignor.name().to_owned(),
            metadata: metadata.clone(),
        });
        Ok(JoinGroupRequest {
            group_id: member.settings.group.to_string(),
            session_timeout_ms: to_millis(member.settings.session_timeout),
            rebalance_timeout_ms: to_millis(member.settings.rebalance_timeout),
            member_id: member.identity.member_id.clone(),
            group_instance_id: member.settings.instance_id.clone(),
            protocol_type: PROTOCOL_TYPE.to_owned(),
            protocols: protocols.collect(),
            reason: None,
        })
    }

    pub(super) fn on_join_group(
        &mut self,
        member: &mut MemberState,
        response: Result<(JoinGroupResponse, i16)>,
        now: Instant,
    ) {
        if self.phase != Phase::Joining {
            return;
        }
        let outcome = response.and_then(|(reply, version)| {
            if version < FIRST_STATIC_VERSION && let Some(instance_id) = member.settings.instance_id.take() {
                log_later!(member, WARN, %instance_id, "static members need Kafka 2.3, so this one is dynamic");
            }
            if reply.error_code == ErrorCode::MEMBER_ID_REQUIRED.get()
                && member.identity.member_id.is_empty()
                && !reply.member_id.is_empty()
            {
                member.identity.member_id = reply.member_id;
                self.pacer.on_success(now);
                return Ok(Phase::Unjoined);
            }
            Error::check(reply.error_code, None, "cannot join")?;
            self.has_switched_assignors = false;
            if member.settings.instance_id.is_some() && member.identity.member_id.is_empty() {
                self.takeover = Some(Box::default());
            }
            member.identity.member_id.clone_from(&reply.member_id);
            member.set_epoch(reply.generation_id);
            member.renew_session(now);
            self.protocol_name.clone_from(&reply.protocol_name);
            self.leader = Leader::if_elected(member, reply, &self.assignors)?;
            let assignor = self.protocol_name.clone();
            let is_leader = self.leader.is_some();
            log_later!(member, DEBUG, assignor, is_leader, "joined; waiting for an assignment");
            Ok(if is_leader { Phase::Elected } else { Phase::Joined })
        });
        match outcome {
            Ok(phase) => self.phase = phase,
            Err(error) => self.on_rebalance_error(member, error, now),
        }
    }

    pub(super) fn on_metadata_refreshed(&mut self) {
        if self.phase == Phase::AwaitingMetadata {
            self.phase = Phase::Joined;
        }
    }

    fn sync_request(&mut self, member: &MemberState) -> Result<SyncGroupRequest> {
        let assignments = self.leader.as_mut().map(|leader| leader.assign(&member.metadata));
        Ok(SyncGroupRequest {
            group_id: member.settings.group.to_string(),
            generation_id: member.identity.epoch,
            member_id: member.identity.member_id.clone(),
            group_instance_id: member.settings.instance_id.clone(),
            protocol_type: Some(PROTOCOL_TYPE.to_owned()),
            protocol_name: self.protocol_name.clone(),
            assignments: assignments.transpose()?.unwrap_or_default(),
        })
    }

    pub(super) fn on_sync_group(
        &mut self,
        member: &mut MemberState,
        response: Result<SyncGroupResponse>,
        now: Instant,
    ) {
        if self.phase != Phase::Syncing {
            return;
        }
        let target = response.and_then(|reply| {
            Error::check(reply.error_code, None, "cannot get an assignment")?;
            wire::decode_assignment(&reply.assignment)
        });
        match target {
            Ok(mut target) => {
                self.phase = Phase::Stable;
                self.assigned_in = member.identity.epoch;
                // A static member is given its predecessor's assignment, whatever it subscribes to.
                let count = target.len();
                target.retain(|partition| member.metadata.subscribed.contains(partition.topic()));
                if target.len() == count {
                    self.pacer.on_success(now);
                } else {
                    log_later!(member, DEBUG, "the assignment does not match the subscription");
                    self.pacer.on_failure(now, member.backoff, &mut member.rng);
                    self.needs_rejoin = true;
                }
                member.renew_session(now);
                member.keep_whole_sets(&mut target, now);
                member.reconcile(&target, now);
                // The leader has withheld what was revoked, and assigns it in the next rebalance.
                self.needs_rejoin |= member.is_revoking();
            }
            Err(error) => self.on_rebalance_error(member, error, now),
        }
    }

    fn on_rebalance_error(&mut self, member: &mut MemberState, error: Error, now: Instant) {
        let request = if self.phase == Phase::Joining { "JoinGroup" } else { "SyncGroup" };
        self.phase = Phase::Unjoined;
        let has_choice = member.settings.assignors.is_empty() && !member.settings.is_co_partitioned;
        let may_switch = has_choice && !self.has_switched_assignors;
        match error.code() {
            Some(ErrorCode::REBALANCE_IN_PROGRESS) => {}
            Some(code) if is_fencing(code) || code == ErrorCode::MEMBER_ID_REQUIRED => {
                self.on_fenced(member, &error);
            }
            Some(ErrorCode::INCONSISTENT_GROUP_PROTOCOL) if may_switch => {
                self.assignors = if self.is_eager() { COOPERATIVE } else { EAGER }.to_vec();
                self.has_switched_assignors = true;
            }
            _ => member.on_error(error.clone()),
        }
        let retry_at = self.pacer.on_failure(now, member.backoff, &mut member.rng);
        member.log_retry(request, error, retry_at, now);
    }

    /// Whether the error only means that the reply to a join is on its way, or was lost.
    pub(super) fn awaits_generation(&self, error: &Error) -> bool {
        matches!(self.phase, Phase::Joining | Phase::Unjoined)
            && error.code() == Some(ErrorCode::ILLEGAL_GENERATION)
    }

    pub(super) fn on_fenced(&mut self, member: &mut MemberState, error: &Error) {
        member.record_error(error);
        member.log_error("the member was fenced", error);
        member.identity.epoch = -1;
        self.assigned_in = -1;
        if error.code() != Some(ErrorCode::ILLEGAL_GENERATION) {
            member.identity.member_id.clear();
        }
        self.lose_assignment(member);
    }

    /// Also abandons a rebalance in progress, whose connection may be dead.
    pub(super) fn lose_assignment(&mut self, member: &mut MemberState) {
        member.lose_assignment();
        self.phase = Phase::Unjoined;
        if self.pacer.is_in_flight() {
            self.pacer = Pacer::default();
        }
    }

    pub(super) fn on_metadata_change(&mut self, member: &mut MemberState, resubscribed: bool) {
        let outdated =
            self.leader.as_ref().is_some_and(|leader| leader.is_outdated(&member.metadata));
        if outdated && !self.needs_rejoin {
            log_later!(member, DEBUG, "a topic's partition count has changed since the assignment");
        }
        self.needs_rejoin |= resubscribed || outdated;
        if let Some(takeover) = &mut self.takeover {
            takeover.look_for_unowned(member);
        }
    }

    pub(super) fn on_described(
        &mut self,
        member: &mut MemberState,
        response: Result<GroupSnapshot>,
        now: Instant,
    ) {
        if let Some(takeover) = &mut self.takeover {
            takeover.on_response(member, response, now);
        }
    }

    pub(super) fn deadline(&self, now: Instant) -> Option<Instant> {
        let takeover = self.takeover.as_ref().and_then(|takeover| takeover.pacer.deadline(now));
        self.pacer.deadline(now).into_iter().chain(takeover).min()
    }

    /// Between a join and its sync the coordinator refuses commits.
    pub(super) fn may_commit(&self) -> bool {
        matches!(self.phase, Phase::Unjoined | Phase::Joining | Phase::Stable)
    }

    pub(super) fn is_steady(&self) -> bool {
        self.phase == Phase::Stable && !self.needs_rejoin
    }

    /// A static member that will return sends nothing, and so keeps its assignment for a session.
    pub(super) fn leave(member: &MemberState, for_good: bool) -> Option<Action> {
        let member_id = member.identity.member_id.clone();
        let group_instance_id = member.settings.instance_id.clone();
        if member_id.is_empty() || (group_instance_id.is_some() && !for_good) {
            return None;
        }
        Some(Action::LeaveGroup(LeaveGroupRequest {
            group_id: member.settings.group.to_string(),
            member_id: member_id.clone(),
            members: vec![MemberIdentity { member_id, group_instance_id, reason: None }],
        }))
    }
}

fn is_fencing(code: ErrorCode) -> bool {
    [ErrorCode::UNKNOWN_MEMBER_ID, ErrorCode::ILLEGAL_GENERATION, ErrorCode::GROUP_ID_NOT_FOUND]
        .contains(&code)
}
