//! Heartbeats go on while the coordinator holds a join, on another connection. Without them a
//! member that keeps its partitions through a rebalance could not tell waiting from being cut off.

use tidegate_wire::protocol::messages::heartbeat::HeartbeatRequest;
use tokio::time::Instant;

use super::{ClassicProtocol, Phase, is_fencing};
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::group::machine::Action;
use crate::group::machine::member::{Identity, MemberState};
use crate::time::after;

#[derive(Debug)]
pub(super) struct SentHeartbeat {
    at: Instant,
    identity: Identity,
    phase: Phase,
}

impl ClassicProtocol {
    pub(super) fn poll_heartbeat(
        &mut self,
        member: &mut MemberState,
        now: Instant,
    ) -> Option<Action> {
        if member.session_deadline.is_none() || !member.heartbeat.try_start(now) {
            return None;
        }
        let identity = member.identity.clone();
        self.sent_heartbeat = Some(SentHeartbeat { at: now, identity, phase: self.phase });
        Some(Action::Heartbeat(HeartbeatRequest {
            group_id: member.settings.group.to_string(),
            generation_id: member.identity.epoch,
            member_id: member.identity.member_id.clone(),
            group_instance_id: member.settings.instance_id.clone(),
        }))
    }

    pub(in crate::group::machine) fn on_heartbeat(
        &mut self,
        member: &mut MemberState,
        response: Result<()>,
        now: Instant,
    ) {
        let Some(sent) = self.sent_heartbeat.take() else { return };
        let interval = member.settings.heartbeat_interval.min(member.settings.longest_silence());
        let is_current = sent.identity == member.identity && member.session_deadline.is_some();
        let stayed_stable =
            is_current && sent.phase == Phase::Stable && self.phase == Phase::Stable;
        match response.map_err(|error| (error.code(), error)) {
            Ok(()) | Err((Some(ErrorCode::REBALANCE_IN_PROGRESS), _)) if !is_current => {}
            Ok(()) => member.renew_session(sent.at),
            Err((Some(ErrorCode::REBALANCE_IN_PROGRESS), error)) => {
                member.renew_session(sent.at);
                if stayed_stable && !self.needs_rejoin {
                    member.log_error("the group is rebalancing", &error);
                    self.needs_rejoin = true;
                }
            }
            // The member has replaced itself since.
            Err((Some(ErrorCode::FENCED_INSTANCE_ID), _))
                if sent.identity.member_id != member.identity.member_id => {}
            Err((Some(code), error)) if is_fencing(code) => {
                if is_current && !self.awaits_generation(&error) {
                    self.on_fenced(member, &error);
                }
            }
            Err((_, error)) => {
                let retry_at = member.heartbeat.on_failure(now, member.backoff, &mut member.rng);
                let is_last = member.session_deadline.is_some_and(|at| at <= retry_at);
                member.on_error(error.clone().retriable(is_heartbeat_retried(&error, is_last)));
                member.log_retry("Heartbeat", error, retry_at, now);
                return;
            }
        }
        member.heartbeat.on_success(after(now, interval));
    }
}

/// A refused heartbeat costs nothing while the session lasts, and after that a JoinGroup decides. A missing ACL is
/// final on the session's last attempt, so that the partitions end with the reason.
fn is_heartbeat_retried(error: &Error, is_last: bool) -> bool {
    match error.kind() {
        _ if error.is_retriable() => true,
        _ if error.code() == Some(ErrorCode::FENCED_INSTANCE_ID) => false,
        ErrorKind::Authentication => false,
        ErrorKind::Authorization => !is_last,
        _ => error.code().is_some(),
    }
}
