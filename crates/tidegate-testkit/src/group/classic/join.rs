//! Gathering a classic group's members into a new generation.

use std::cmp::Reverse;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};
use kafka_protocol::protocol::StrBytes;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::{Classic, Member, Phase};
use crate::group::Claim;

impl Classic {
    /// `member` is what `request` describes, under a fresh id if the request has none.
    pub(crate) fn join(
        &mut self,
        request: &JoinGroupRequest,
        mut member: Member,
        version: i16,
    ) -> Result<oneshot::Receiver<Result<JoinGroupResponse, ResponseError>>, ResponseError> {
        self.check_protocols(request)?;
        let (reply, receiver) = oneshot::channel();
        member.joining = Some(reply);
        let is_new = request.member_id.is_empty();
        if is_new && let Some(index) = self.instance(member.instance_id.as_ref()) {
            self.replace_instance(index, member, version);
        } else if is_new && member.instance_id.is_none() && version >= 4 {
            self.invited.insert(member.id.clone(), member.heard + member.session_timeout);
            let retry = JoinGroupResponse::default()
                .with_error_code(ResponseError::MemberIdRequired.code())
                .with_member_id(member.id.clone());
            member.answer_join(Ok(retry));
        } else if is_new || self.invited.remove(&member.id).is_some() {
            self.protocol_type = request.protocol_type.clone();
            self.members.push(member);
            self.rebalance();
        } else {
            let index =
                self.member(Claim::new(&request.member_id, &request.group_instance_id, -1))?;
            self.rejoin(index, member);
        }
        Ok(receiver)
    }

    fn check_protocols(&self, request: &JoinGroupRequest) -> Result<(), ResponseError> {
        let same_type = self.members.is_empty() || request.protocol_type == self.protocol_type;
        let shared = request.protocols.iter().any(|protocol| self.all_support(&protocol.name));
        match same_type && shared && !request.protocol_type.is_empty() {
            true => Ok(()),
            false => Err(ResponseError::InconsistentGroupProtocol),
        }
    }

    /// A restarted static member takes its predecessor's assignment without a rebalance.
    fn replace_instance(&mut self, index: usize, member: Member, version: i16) {
        let mut old = self.members[index].succeed(member);
        old.dismiss(ResponseError::FencedInstanceId);
        let leads = self.leader == old.id;
        if leads {
            self.leader = self.members[index].id.clone();
        }
        if self.phase != Phase::Stable || self.vote() != self.protocol {
            return self.rebalance();
        }
        let response = match self.joined(index) {
            response if leads && version >= 9 => response.with_skip_assignment(true),
            // An older leader is kept from assigning by not being told that it leads.
            response if leads => response.with_leader(old.id).with_members(Vec::new()),
            response => response,
        };
        self.members[index].answer_join(Ok(response));
    }

    /// A member that changes nothing is told the current generation again, unless it leads a
    /// stable group: that is how a leader asks for a rebalance.
    fn rejoin(&mut self, index: usize, member: Member) {
        let mut old = self.members[index].succeed(member);
        old.dismiss(ResponseError::RebalanceInProgress);
        let repeats = old.protocols == self.members[index].protocols
            && (self.phase == Phase::Syncing
                || (self.phase == Phase::Stable && old.id != self.leader));
        if !repeats {
            return self.rebalance();
        }
        let response = self.joined(index);
        self.members[index].answer_join(Ok(response));
    }

    pub(crate) fn rebalance(&mut self) {
        if self.phase != Phase::Joining {
            self.phase = Phase::Joining;
            self.start_deadline();
            for member in &mut self.members {
                member.answer_sync(Err(ResponseError::RebalanceInProgress));
            }
        }
        self.complete_join();
    }

    pub(super) fn complete_join(&mut self) {
        let all_here = self.members.iter().all(|member| member.joining.is_some());
        if self.phase == Phase::Joining && all_here && self.invited.is_empty() {
            self.next_generation();
        }
    }

    pub(super) fn next_generation(&mut self) {
        self.start_deadline();
        let present = self.members.iter().filter(|member| member.joining.is_some());
        match present.min_by_key(|member| member.id != self.leader) {
            Some(leader) => (self.leader, self.phase) = (leader.id.clone(), Phase::Syncing),
            None if self.members.is_empty() => self.phase = Phase::Stable,
            // Only absent static members remain, and none of them can assign.
            None => return,
        }
        self.generation += 1;
        self.protocol = self.vote();
        for index in 0..self.members.len() {
            let response = self.joined(index);
            self.members[index].synced = false;
            self.members[index].answer_join(Ok(response));
        }
    }

    fn start_deadline(&mut self) {
        let longest = self.members.iter().map(|member| member.rebalance_timeout).max();
        self.deadline = longest.map(|timeout| Instant::now() + timeout);
    }

    /// Each member votes for its favourite among the protocols that all support.
    fn vote(&self) -> StrBytes {
        let favourites = self.members.iter().filter_map(|member| {
            member
                .protocols
                .iter()
                .map(|protocol| &protocol.name)
                .find(|name| self.all_support(name))
        });
        let votes =
            |name: &&StrBytes| Reverse(favourites.clone().filter(|vote| vote == name).count());
        favourites.clone().min_by_key(votes).cloned().unwrap_or_default()
    }

    fn all_support(&self, protocol: &StrBytes) -> bool {
        self.members.iter().all(|member| member.metadata(protocol).is_some())
    }

    fn joined(&self, index: usize) -> JoinGroupResponse {
        let id = &self.members[index].id;
        let roll = self.members.iter().filter(|_| *id == self.leader).map(|member| {
            JoinGroupResponseMember::default()
                .with_member_id(member.id.clone())
                .with_group_instance_id(member.instance_id.clone())
                .with_metadata(member.metadata(&self.protocol).unwrap_or_default())
        });
        JoinGroupResponse::default()
            .with_generation_id(self.generation)
            .with_protocol_type(Some(self.protocol_type.clone()))
            .with_protocol_name(Some(self.protocol.clone()))
            .with_leader(self.leader.clone())
            .with_member_id(id.clone())
            .with_members(roll.collect())
    }
}
