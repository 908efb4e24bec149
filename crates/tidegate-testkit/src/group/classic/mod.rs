//! The classic protocol: members join, one of them assigns, and all sync.

mod join;
mod member;

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SyncGroupRequest, SyncGroupResponse};
use kafka_protocol::protocol::StrBytes;
use tokio::sync::oneshot;
use tokio::time::Instant;

pub(crate) use self::member::Member;
use super::MemberIdentity;

#[derive(Debug, Default)]
pub(crate) struct ClassicGroup {
    pub generation: i32,
    pub protocol_type: StrBytes,
    pub protocol: StrBytes,
    /// In the order in which they came.
    pub members: Vec<Member>,
    /// When it last became empty, if it has ever had members.
    pub(super) emptied_at: Option<Instant>,
    state: GroupState,
    leader: StrBytes,
    /// Ids that were given out but have not joined yet, and when each expires.
    pending_members: BTreeMap<StrBytes, Instant>,
    /// When those who have not yet joined, or synced, are dropped.
    deadline: Option<Instant>,
    /// Until when the first rebalance of a group that was empty waits for more members.
    delayed_until: Option<Instant>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum GroupState {
    PreparingRebalance,
    CompletingRebalance,
    #[default]
    Stable,
}

impl ClassicGroup {
    pub(super) fn state_name(&self) -> &'static str {
        match self.state {
            _ if self.members.is_empty() => "Empty",
            GroupState::PreparingRebalance => "PreparingRebalance",
            GroupState::CompletingRebalance => "CompletingRebalance",
            GroupState::Stable => "Stable",
        }
    }

    pub(crate) fn sync(
        &mut self,
        request: &SyncGroupRequest,
    ) -> Result<oneshot::Receiver<Result<SyncGroupResponse, ResponseError>>, ResponseError> {
        let identity = MemberIdentity::new(
            &request.member_id,
            &request.group_instance_id,
            request.generation_id,
        );
        let index = self.current_member(identity)?;
        let differs =
            |given: &Option<StrBytes>, own| given.as_ref().is_some_and(|given| given != own);
        if differs(&request.protocol_type, &self.protocol_type)
            || differs(&request.protocol_name, &self.protocol)
        {
            return Err(ResponseError::InconsistentGroupProtocol);
        }
        if self.state == GroupState::PreparingRebalance {
            return Err(ResponseError::RebalanceInProgress);
        }
        let (reply, receiver) = oneshot::channel();
        self.members[index].awaiting_sync = Some(reply);
        self.members[index].synced = true;
        if self.state == GroupState::CompletingRebalance && request.member_id == self.leader {
            self.state = GroupState::Stable;
            for member in &mut self.members {
                let given = request.assignments.iter().find(|given| given.member_id == member.id);
                member.assignment = given.map(|given| given.assignment.clone()).unwrap_or_default();
            }
        }
        if self.state == GroupState::Stable {
            self.respond_to_syncs();
        }
        Ok(receiver)
    }

    fn respond_to_syncs(&mut self) {
        for member in &mut self.members {
            let response = SyncGroupResponse::default()
                .with_protocol_type(Some(self.protocol_type.clone()))
                .with_protocol_name(Some(self.protocol.clone()))
                .with_assignment(member.assignment.clone());
            member.respond_to_sync(Ok(response));
        }
        if self.members.iter().all(|member| member.synced) {
            self.deadline = None;
        }
    }

    pub(crate) fn heartbeat(&mut self, identity: MemberIdentity<'_>) -> Result<(), ResponseError> {
        self.refresh_session(identity, GroupState::PreparingRebalance)
    }

    /// A member may commit while a rebalance is prepared, but not while it awaits its assignment.
    pub(super) fn check_commit(
        &mut self,
        identity: MemberIdentity<'_>,
    ) -> Result<(), ResponseError> {
        self.refresh_session(identity, GroupState::CompletingRebalance)
    }

    fn refresh_session(
        &mut self,
        identity: MemberIdentity<'_>,
        refused_in: GroupState,
    ) -> Result<(), ResponseError> {
        let index = self.current_member(identity)?;
        self.members[index].last_heartbeat = Instant::now();
        if self.state == refused_in { Err(ResponseError::RebalanceInProgress) } else { Ok(()) }
    }

    pub(crate) fn leave(&mut self, identity: MemberIdentity<'_>) -> Result<(), ResponseError> {
        if self.pending_members.remove(identity.member_id).is_some() {
            self.complete_join();
            return Ok(());
        }
        // An administrator removes a static member by its instance id alone.
        let by_instance =
            self.find_static_member(identity.instance_id).filter(|_| identity.member_id.is_empty());
        let index = by_instance.map_or_else(|| self.find_member(identity), Ok)?;
        self.members.remove(index).fail_requests(ResponseError::UnknownMemberId);
        self.rebalance();
        Ok(())
    }

    /// Fails every request that is waiting here.
    pub(crate) fn on_coordinator_moved(&mut self) {
        for member in &mut self.members {
            member.fail_requests(ResponseError::NotCoordinator);
        }
    }

    pub(super) fn expire(&mut self) -> Option<Instant> {
        let now = Instant::now();
        let overdue = self.deadline.take_if(|deadline| *deadline <= now).is_some();
        self.delayed_until.take_if(|until| *until <= now);
        self.pending_members.retain(|_, expires| *expires > now);
        let state = self.state;
        let before = self.members.len();
        self.members.retain(|member| {
            let lagging = match state {
                // A static member stays in the group until its session ends.
                GroupState::PreparingRebalance => {
                    member.awaiting_join.is_none() && member.instance_id.is_none()
                }
                GroupState::CompletingRebalance | GroupState::Stable => !member.synced,
            };
            !(overdue && lagging) && member.expiry().is_none_or(|expiry| expiry > now)
        });
        if self.members.len() < before && state != GroupState::PreparingRebalance {
            self.rebalance();
        } else if overdue && state == GroupState::PreparingRebalance {
            self.next_generation();
        } else {
            self.complete_join();
        }
        let sessions = self.members.iter().filter_map(Member::expiry);
        sessions
            .chain(self.pending_members.values().copied())
            .chain(self.deadline)
            .chain(self.delayed_until)
            .min()
    }

    pub(super) fn current_member(
        &self,
        identity: MemberIdentity<'_>,
    ) -> Result<usize, ResponseError> {
        let index = self.find_member(identity)?;
        if identity.epoch == self.generation {
            Ok(index)
        } else {
            Err(ResponseError::IllegalGeneration)
        }
    }

    fn find_member(&self, identity: MemberIdentity<'_>) -> Result<usize, ResponseError> {
        let index = match identity.instance_id {
            Some(_) => self.find_static_member(identity.instance_id),
            None => self.members.iter().position(|member| member.id == *identity.member_id),
        };
        match index.ok_or(ResponseError::UnknownMemberId)? {
            index if self.members[index].id == *identity.member_id => Ok(index),
            _ => Err(ResponseError::FencedInstanceId),
        }
    }

    fn find_static_member(&self, id: Option<&StrBytes>) -> Option<usize> {
        self.members.iter().position(|member| id.is_some() && member.instance_id.as_ref() == id)
    }
}
