//! JoinGroup in a classic group, and the start of each generation.

use std::cmp::Reverse;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};
use kafka_protocol::protocol::StrBytes;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::{ClassicGroup, GroupState, Member};
use crate::group::MemberIdentity;

impl ClassicGroup {
    /// `member` is what `request` describes, under a fresh id if the request has none.
    pub(crate) fn join(
        &mut self,
        request: &JoinGroupRequest,
        mut member: Member,
        version: i16,
        initial_delay: Duration,
    ) -> Result<oneshot::Receiver<Result<JoinGroupResponse, ResponseError>>, ResponseError> {
        self.check_protocols(request)?;
        let (reply, receiver) = oneshot::channel();
        member.awaiting_join = Some(reply);
        let is_new = request.member_id.is_empty();
        if is_new && let Some(index) = self.find_static_member(member.instance_id.as_ref()) {
            self.replace_instance(index, member, version);
        } else if is_new && member.instance_id.is_none() && version >= 4 {
            self.pending_members
                .insert(member.id.clone(), member.last_heartbeat + member.session_timeout);
            let retry = JoinGroupResponse::default()
                .with_error_code(ResponseError::MemberIdRequired.code())
                .with_member_id(member.id.clone());
            member.respond_to_join(Ok(retry));
        } else if is_new || self.pending_members.remove(&member.id).is_some() {
            self.protocol_type = request.protocol_type.clone();
            if !initial_delay.is_zero() && (self.members.is_empty() || self.delayed_until.is_some())
            {
                self.delayed_until = Some(Instant::now() + initial_delay);
            }
            self.members.push(member);
            self.rebalance();
        } else {
            let identity = MemberIdentity::new(&request.member_id, &request.group_instance_id, -1);
            let index = self.find_member(identity)?;
            self.rejoin(index, member);
        }
        Ok(receiver)
    }

    fn check_protocols(&self, request: &JoinGroupRequest) -> Result<(), ResponseError> {
        let same_type = self.members.is_empty() || request.protocol_type == self.protocol_type;
        let shared = request.protocols.iter().any(|protocol| self.all_support(&protocol.name));
        if same_type && shared && !request.protocol_type.is_empty() {
            Ok(())
        } else {
            Err(ResponseError::InconsistentGroupProtocol)
        }
    }

    /// A restarted static member takes its predecessor's assignment without a rebalance.
    fn replace_instance(&mut self, index: usize, member: Member, version: i16) {
        let mut old = self.members[index].replace(member);
        old.fail_requests(ResponseError::FencedInstanceId);
        let is_leader = self.leader == old.id;
        if is_leader {
            self.leader = self.members[index].id.clone();
        }
        if self.state != GroupState::Stable || self.select_protocol() != self.protocol {
            self.rebalance();
            return;
        }
        let response = match self.join_response(index) {
            response if is_leader && version >= 9 => response.with_skip_assignment(true),
            // An older leader is kept from assigning by not being told that it leads.
            response if is_leader => response.with_leader(old.id).with_members(Vec::new()),
            response => response,
        };
        self.members[index].respond_to_join(Ok(response));
    }

    /// A member that changes nothing is told the current generation again, unless it leads a
    /// stable group: that is how a leader asks for a rebalance.
    fn rejoin(&mut self, index: usize, member: Member) {
        let mut old = self.members[index].replace(member);
        old.fail_requests(ResponseError::RebalanceInProgress);
        let unchanged = old.protocols == self.members[index].protocols
            && (self.state == GroupState::CompletingRebalance
                || (self.state == GroupState::Stable && old.id != self.leader));
        if !unchanged {
            self.rebalance();
            return;
        }
        let response = self.join_response(index);
        self.members[index].respond_to_join(Ok(response));
    }

    pub(crate) fn rebalance(&mut self) {
        if self.state != GroupState::PreparingRebalance {
            self.state = GroupState::PreparingRebalance;
            self.start_deadline();
            for member in &mut self.members {
                member.respond_to_sync(Err(ResponseError::RebalanceInProgress));
            }
        }
        self.complete_join();
    }

    pub(super) fn complete_join(&mut self) {
        let all_joined = self.members.iter().all(|member| member.awaiting_join.is_some());
        if self.state == GroupState::PreparingRebalance
            && all_joined
            && self.pending_members.is_empty()
            && self.delayed_until.is_none()
        {
            self.next_generation();
        }
    }

    pub(super) fn next_generation(&mut self) {
        self.delayed_until = None;
        self.start_deadline();
        let present = self.members.iter().filter(|member| member.awaiting_join.is_some());
        match present.min_by_key(|member| member.id != self.leader) {
            Some(leader) => {
                self.leader = leader.id.clone();
                self.state = GroupState::CompletingRebalance;
            }
            None if self.members.is_empty() => {
                self.state = GroupState::Stable;
                self.emptied_at = Some(Instant::now());
            }
            // Only absent static members remain, and none of them can assign.
            None => return,
        }
        self.generation += 1;
        self.protocol = self.select_protocol();
        for index in 0..self.members.len() {
            let response = self.join_response(index);
            self.members[index].synced = false;
            self.members[index].respond_to_join(Ok(response));
        }
    }

    fn start_deadline(&mut self) {
        let longest = self.members.iter().map(|member| member.rebalance_timeout).max();
        self.deadline = longest.map(|timeout| Instant::now() + timeout);
    }

    /// Each member votes for its first choice among the protocols that all support.
    fn select_protocol(&self) -> StrBytes {
        let preferred = self.members.iter().filter_map(|member| {
            member
                .protocols
                .iter()
                .map(|protocol| &protocol.name)
                .find(|name| self.all_support(name))
        });
        let votes =
            |name: &&StrBytes| Reverse(preferred.clone().filter(|vote| vote == name).count());
        preferred.clone().min_by_key(votes).cloned().unwrap_or_default()
    }

    fn all_support(&self, protocol: &StrBytes) -> bool {
        self.members.iter().all(|member| member.metadata(protocol).is_some())
    }

    fn join_response(&self, index: usize) -> JoinGroupResponse {
        let id = &self.members[index].id;
        let members = self.members.iter().filter(|_| *id == self.leader).map(|member| {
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
            .with_members(members.collect())
    }
}
