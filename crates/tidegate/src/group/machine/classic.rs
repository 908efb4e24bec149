//! Membership under the classic protocol: join, sync, and heartbeats in between.
//!
//! Heartbeats go on while the coordinator holds a join, on another connection. Without them a
//! member that keeps its partitions through a rebalance could not tell waiting from being cut off.

use tidegate_wire::protocol::messages::heartbeat::HeartbeatRequest;
use tidegate_wire::protocol::messages::join_group::{
    JoinGroupRequest, JoinGroupRequestProtocol, JoinGroupResponse,
};
use tidegate_wire::protocol::messages::leave_group::{LeaveGroupRequest, MemberIdentity};
use tidegate_wire::protocol::messages::sync_group::{SyncGroupRequest, SyncGroupResponse};
use tokio::time::Instant;

use super::Ask;
use super::leader::Leader;
use super::pace::Pace;
use super::seat::{Identity, Seat};
use crate::error::{Error, ErrorCode, Result};
use crate::group::Assignor;
use crate::group::assignor::{Subscriber, wire};
use crate::time::{after, to_millis};

const PROTOCOL_TYPE: &str = "consumer";

#[derive(Debug)]
pub(super) struct Classic {
    assignors: Vec<Assignor>,
    phase: Phase,
    /// Another round is needed once the present one, and any hand-over, is done.
    rejoin: bool,
    pub(super) pace: Pace,
    /// The assignor that the group chose for this generation.
    chosen: Option<String>,
    leader: Option<Leader>,
    heartbeat: Option<SentHeartbeat>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Outside,
    Joining,
    /// The leader must ask for the metadata of every member's topics, and then wait for it.
    Elected,
    Describing,
    Joined,
    Syncing,
    Stable,
}

#[derive(Debug)]
struct SentHeartbeat {
    at: Instant,
    identity: Identity,
    phase: Phase,
}

impl Classic {
    pub(super) fn new(seat: &mut Seat) -> Self {
        seat.identity = Identity { member_id: String::new(), epoch: -1 };
        seat.heartbeat = Pace::default();
        let named = &seat.settings.assignors;
        Self {
            assignors: if named.is_empty() {
                vec![Assignor::CooperativeSticky]
            } else {
                named.clone()
            },
            phase: Phase::Outside,
            rejoin: false,
            pace: Pace::default(),
            chosen: None,
            leader: None,
            heartbeat: None,
        }
    }

    pub(super) fn ask(&mut self, seat: &mut Seat, now: Instant) -> Option<Ask> {
        let round = self.advance(seat, now).unwrap_or_else(|error| {
            seat.suffer(error);
            None
        });
        round.or_else(|| self.heartbeat(seat, now))
    }

    fn advance(&mut self, seat: &mut Seat, now: Instant) -> Result<Option<Ask>> {
        let (phase, ask) = match self.phase {
            Phase::Stable if !self.rejoin => return Ok(None),
            Phase::Stable | Phase::Outside => {
                if self.is_eager() {
                    seat.revoke_all(now);
                }
                if seat.is_revoking() || !self.pace.begin(now) {
                    return Ok(None);
                }
                (self.rejoin, self.leader) = (false, None);
                (Phase::Joining, Ask::Join(self.join(seat)?))
            }
            Phase::Elected => {
                let topics = self.leader.iter().flat_map(Leader::topics).cloned().collect();
                (Phase::Describing, Ask::Describe(topics))
            }
            Phase::Joined => (Phase::Syncing, Ask::Sync(self.sync(seat)?)),
            Phase::Joining | Phase::Describing | Phase::Syncing => return Ok(None),
        };
        self.phase = phase;
        Ok(Some(ask))
    }

    /// If the group might choose an assignor that moves partitions at once, none can be kept.
    fn is_eager(&self) -> bool {
        self.assignors.iter().any(|&assignor| assignor != Assignor::CooperativeSticky)
    }

    fn join(&self, seat: &Seat) -> Result<JoinGroupRequest> {
        let subscriber = Subscriber {
            topics: seat.catalog.subscribed.clone(),
            owned: seat.owned.clone(),
            generation: seat.identity.epoch,
        };
        let metadata = subscriber.encode(seat.settings.rack.clone())?;
        let protocols = self.assignors.iter().map(|assignor| JoinGroupRequestProtocol {
            name: assignor.name().to_owned(),
            metadata: metadata.clone(),
        });
        Ok(JoinGroupRequest {
            group_id: seat.settings.group.to_string(),
            session_timeout_ms: to_millis(seat.settings.session_timeout),
            rebalance_timeout_ms: to_millis(seat.settings.rebalance_timeout),
            member_id: seat.identity.member_id.clone(),
            group_instance_id: seat.settings.instance_id.clone(),
            protocol_type: PROTOCOL_TYPE.to_owned(),
            protocols: protocols.collect(),
            reason: None,
        })
    }

    pub(super) fn joined(
        &mut self,
        seat: &mut Seat,
        answer: Result<JoinGroupResponse>,
        now: Instant,
    ) {
        if self.phase != Phase::Joining {
            return;
        }
        let outcome = answer.and_then(|reply| {
            if reply.error_code == ErrorCode::MEMBER_ID_REQUIRED.get()
                && seat.identity.member_id.is_empty()
                && !reply.member_id.is_empty()
            {
                seat.identity.member_id = reply.member_id;
                self.pace.succeeded(now);
                return Ok(Phase::Outside);
            }
            Error::check(reply.error_code, None, "cannot join")?;
            seat.identity.member_id.clone_from(&reply.member_id);
            seat.enter(reply.generation_id);
            seat.renew(now);
            self.chosen.clone_from(&reply.protocol_name);
            self.leader = Leader::elected(reply, &self.assignors)?;
            Ok(if self.leader.is_some() { Phase::Elected } else { Phase::Joined })
        });
        match outcome {
            Ok(phase) => self.phase = phase,
            Err(error) => self.round_failed(seat, error, now),
        }
    }

    pub(super) fn described(&mut self) {
        if self.phase == Phase::Describing {
            self.phase = Phase::Joined;
        }
    }

    fn sync(&mut self, seat: &Seat) -> Result<SyncGroupRequest> {
        let assignments = self.leader.as_mut().map(|leader| leader.assign(&seat.catalog));
        Ok(SyncGroupRequest {
            group_id: seat.settings.group.to_string(),
            generation_id: seat.identity.epoch,
            member_id: seat.identity.member_id.clone(),
            group_instance_id: seat.settings.instance_id.clone(),
            protocol_type: Some(PROTOCOL_TYPE.to_owned()),
            protocol_name: self.chosen.clone(),
            assignments: assignments.transpose()?.unwrap_or_default(),
        })
    }

    pub(super) fn synced(
        &mut self,
        seat: &mut Seat,
        answer: Result<SyncGroupResponse>,
        now: Instant,
    ) {
        if self.phase != Phase::Syncing {
            return;
        }
        let target = answer.and_then(|reply| {
            Error::check(reply.error_code, None, "cannot get an assignment")?;
            wire::decode_assignment(&reply.assignment)
        });
        match target {
            Ok(target) => {
                self.phase = Phase::Stable;
                self.pace.succeeded(now);
                seat.renew(now);
                seat.reconcile(&target, now);
                // The leader has withheld what was revoked, and assigns it in the next round.
                self.rejoin |= seat.is_revoking();
            }
            Err(error) => self.round_failed(seat, error, now),
        }
    }

    fn round_failed(&mut self, seat: &mut Seat, error: Error, now: Instant) {
        self.phase = Phase::Outside;
        let by_default = seat.settings.assignors.is_empty() && !self.is_eager();
        match error.code() {
            Some(ErrorCode::REBALANCE_IN_PROGRESS) => {}
            Some(ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::ILLEGAL_GENERATION) => {
                self.fenced(seat, &error);
            }
            // These two are what other clients offer unless they are told otherwise.
            Some(ErrorCode::INCONSISTENT_GROUP_PROTOCOL) if by_default => {
                self.assignors = vec![Assignor::Range, Assignor::RoundRobin];
            }
            _ => seat.suffer(error),
        }
        self.pace.failed(now, seat.backoff);
    }

    fn heartbeat(&mut self, seat: &mut Seat, now: Instant) -> Option<Ask> {
        if seat.expires.is_none() || !seat.heartbeat.begin(now) {
            return None;
        }
        let identity = seat.identity.clone();
        self.heartbeat = Some(SentHeartbeat { at: now, identity, phase: self.phase });
        Some(Ask::Heartbeat(HeartbeatRequest {
            group_id: seat.settings.group.to_string(),
            generation_id: seat.identity.epoch,
            member_id: seat.identity.member_id.clone(),
            group_instance_id: seat.settings.instance_id.clone(),
        }))
    }

    pub(super) fn heard(&mut self, seat: &mut Seat, answer: Result<()>, now: Instant) {
        let Some(sent) = self.heartbeat.take() else { return };
        let interval = seat.settings.heartbeat_interval.min(seat.settings.longest_silence());
        let current = sent.identity == seat.identity && seat.expires.is_some();
        let undisturbed = current && sent.phase == Phase::Stable && self.phase == Phase::Stable;
        match answer.map_err(|error| (error.code(), error)) {
            Ok(()) | Err((Some(ErrorCode::REBALANCE_IN_PROGRESS), _)) if !current => {}
            Ok(()) => seat.renew(sent.at),
            Err((Some(ErrorCode::REBALANCE_IN_PROGRESS), _)) => {
                seat.renew(sent.at);
                self.rejoin |= undisturbed;
            }
            Err((Some(ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::ILLEGAL_GENERATION), error)) => {
                if current && !self.awaits_generation(&error) {
                    self.fenced(seat, &error);
                }
            }
            Err((_, error)) => {
                seat.heartbeat.failed(now, seat.backoff);
                return seat.suffer(error);
            }
        }
        seat.heartbeat.succeeded(after(now, interval));
    }

    /// Whether the error only means that the reply to a join is on its way, or was lost.
    pub(super) fn awaits_generation(&self, error: &Error) -> bool {
        matches!(self.phase, Phase::Joining | Phase::Outside)
            && error.code() == Some(ErrorCode::ILLEGAL_GENERATION)
    }

    pub(super) fn fenced(&mut self, seat: &mut Seat, error: &Error) {
        seat.note(error);
        seat.identity.epoch = -1;
        if error.code() == Some(ErrorCode::UNKNOWN_MEMBER_ID) {
            seat.identity.member_id.clear();
        }
        self.lose(seat);
    }

    /// Also abandons a round in progress, whose connection may be dead.
    pub(super) fn lose(&mut self, seat: &mut Seat) {
        seat.lose();
        self.phase = Phase::Outside;
        if self.pace.is_in_flight() {
            self.pace = Pace::default();
        }
    }

    pub(super) fn catalog_changed(&mut self, seat: &Seat, resubscribed: bool) {
        let outdated = self.leader.as_ref().is_some_and(|it| it.is_outdated(&seat.catalog));
        self.rejoin |= resubscribed || outdated;
    }

    /// Between a join and its sync the coordinator refuses commits.
    pub(super) fn may_commit(&self) -> bool {
        matches!(self.phase, Phase::Outside | Phase::Joining | Phase::Stable)
    }

    pub(super) fn is_steady(&self) -> bool {
        self.phase == Phase::Stable && !self.rejoin
    }

    /// A static member that will return says nothing, and so keeps its place for a session.
    pub(super) fn leave(seat: &Seat, for_good: bool) -> Option<Ask> {
        let member_id = seat.identity.member_id.clone();
        let group_instance_id = seat.settings.instance_id.clone();
        let silent = member_id.is_empty() || (group_instance_id.is_some() && !for_good);
        (!silent).then(|| {
            Ask::Leave(LeaveGroupRequest {
                group_id: seat.settings.group.to_string(),
                member_id: member_id.clone(),
                members: vec![MemberIdentity { member_id, group_instance_id, reason: None }],
            })
        })
    }
}
