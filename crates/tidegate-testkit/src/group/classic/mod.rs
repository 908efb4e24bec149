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
use super::Claim;

#[derive(Debug, Default)]
pub(crate) struct Classic {
    pub generation: i32,
    pub protocol_type: StrBytes,
    pub protocol: StrBytes,
    /// In the order in which they came.
    pub members: Vec<Member>,
    phase: Phase,
    leader: StrBytes,
    /// Ids that were given out but have not joined yet, and when each lapses.
    invited: BTreeMap<StrBytes, Instant>,
    /// When those who have not yet joined, or synced, are dropped.
    deadline: Option<Instant>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Phase {
    Joining,
    Syncing,
    #[default]
    Stable,
}

impl Classic {
    pub(super) fn state(&self) -> &'static str {
        match self.phase {
            _ if self.members.is_empty() => "Empty",
            Phase::Joining => "PreparingRebalance",
            Phase::Syncing => "CompletingRebalance",
            Phase::Stable => "Stable",
        }
    }

    pub(crate) fn sync(
        &mut self,
        request: &SyncGroupRequest,
    ) -> Result<oneshot::Receiver<Result<SyncGroupResponse, ResponseError>>, ResponseError> {
        let claim =
            Claim::new(&request.member_id, &request.group_instance_id, request.generation_id);
        let index = self.current_member(claim)?;
        let differs = |said: &Option<StrBytes>, own| said.as_ref().is_some_and(|said| said != own);
        if differs(&request.protocol_type, &self.protocol_type)
            || differs(&request.protocol_name, &self.protocol)
        {
            return Err(ResponseError::InconsistentGroupProtocol);
        }
        if self.phase == Phase::Joining {
            return Err(ResponseError::RebalanceInProgress);
        }
        let (reply, receiver) = oneshot::channel();
        (self.members[index].syncing, self.members[index].synced) = (Some(reply), true);
        if self.phase == Phase::Syncing && request.member_id == self.leader {
            self.phase = Phase::Stable;
            for member in &mut self.members {
                let given = request.assignments.iter().find(|given| given.member_id == member.id);
                member.assignment = given.map(|given| given.assignment.clone()).unwrap_or_default();
            }
        }
        if self.phase == Phase::Stable {
            self.answer_syncs();
        }
        Ok(receiver)
    }

    fn answer_syncs(&mut self) {
        for member in &mut self.members {
            let response = SyncGroupResponse::default()
                .with_protocol_type(Some(self.protocol_type.clone()))
                .with_protocol_name(Some(self.protocol.clone()))
                .with_assignment(member.assignment.clone());
            member.answer_sync(Ok(response));
        }
        self.deadline = self.deadline.filter(|_| self.members.iter().any(|member| !member.synced));
    }

    pub(crate) fn heartbeat(&mut self, claim: Claim<'_>) -> Result<(), ResponseError> {
        self.hear(claim, Phase::Joining)
    }

    /// A member may still commit while the group gathers, but not while it awaits its assignment.
    pub(super) fn check_commit(&mut self, claim: Claim<'_>) -> Result<(), ResponseError> {
        self.hear(claim, Phase::Syncing)
    }

    fn hear(&mut self, claim: Claim<'_>, refused_in: Phase) -> Result<(), ResponseError> {
        let index = self.current_member(claim)?;
        self.members[index].heard = Instant::now();
        if self.phase == refused_in { Err(ResponseError::RebalanceInProgress) } else { Ok(()) }
    }

    pub(crate) fn leave(&mut self, claim: Claim<'_>) -> Result<(), ResponseError> {
        if self.invited.remove(claim.member_id).is_some() {
            self.complete_join();
            return Ok(());
        }
        // An administrator removes a static member by its instance id alone.
        let by_instance = self.instance(claim.instance_id).filter(|_| claim.member_id.is_empty());
        let index = by_instance.map_or_else(|| self.member(claim), Ok)?;
        self.members.remove(index).dismiss(ResponseError::UnknownMemberId);
        self.rebalance();
        Ok(())
    }

    /// Fails every request that is waiting here.
    pub(crate) fn resign(&mut self) {
        self.members.iter_mut().for_each(|member| member.dismiss(ResponseError::NotCoordinator));
    }

    pub(super) fn expire(&mut self) -> Option<Instant> {
        let now = Instant::now();
        let overdue = self.deadline.take_if(|deadline| *deadline <= now).is_some();
        self.invited.retain(|_, lapses| *lapses > now);
        let (phase, before) = (self.phase, self.members.len());
        self.members.retain(|member| {
            let lagging = match phase {
                // A static member keeps its place until its session ends.
                Phase::Joining => member.joining.is_none() && member.instance_id.is_none(),
                Phase::Syncing | Phase::Stable => !member.synced,
            };
            !(overdue && lagging) && member.expiry().is_none_or(|expiry| expiry > now)
        });
        if self.members.len() < before && phase != Phase::Joining {
            self.rebalance();
        } else if overdue && phase == Phase::Joining {
            self.next_generation();
        } else {
            self.complete_join();
        }
        let sessions = self.members.iter().filter_map(Member::expiry);
        sessions.chain(self.invited.values().copied()).chain(self.deadline).min()
    }

    pub(super) fn current_member(&self, claim: Claim<'_>) -> Result<usize, ResponseError> {
        let index = self.member(claim)?;
        if claim.epoch == self.generation {
            Ok(index)
        } else {
            Err(ResponseError::IllegalGeneration)
        }
    }

    fn member(&self, claim: Claim<'_>) -> Result<usize, ResponseError> {
        let index = match claim.instance_id {
            Some(_) => self.instance(claim.instance_id),
            None => self.members.iter().position(|member| member.id == *claim.member_id),
        };
        match index.ok_or(ResponseError::UnknownMemberId)? {
            index if self.members[index].id == *claim.member_id => Ok(index),
            _ => Err(ResponseError::FencedInstanceId),
        }
    }

    fn instance(&self, id: Option<&StrBytes>) -> Option<usize> {
        self.members.iter().position(|member| id.is_some() && member.instance_id.as_ref() == id)
    }
}
