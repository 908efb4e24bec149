//! JoinGroup.
//!
//! Departures: a new group's first rebalance is not delayed, any positive session timeout is
//! allowed, and a group with consumer-protocol members refuses classic ones instead of hosting them.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};

use super::when_ready;
use crate::api::{Call, Handler, Reply};
use crate::group::classic::Member;
use crate::state::State;

impl Handler for JoinGroupRequest {
    type Response = JoinGroupResponse;

    fn handle(&self, state: &mut State, call: &Call) -> Reply<Self::Response> {
        let parked = call.attempt(|| {
            if self.group_id.is_empty() {
                return Err(ResponseError::InvalidGroupId);
            }
            if self.session_timeout_ms <= 0 {
                return Err(ResponseError::InvalidSessionTimeout);
            }
            let id = match self.member_id.is_empty() {
                true => {
                    state.new_member_id(self.group_instance_id.as_ref().unwrap_or(&call.client_id))
                }
                false => self.member_id.clone(),
            };
            let member = Member::new(id, call.client_id.clone(), self);
            state.group(call, &self.group_id, true)?.join_classic()?.join(
                self,
                member,
                call.version,
            )
        });
        let failed = JoinGroupResponse::default().with_member_id(self.member_id.clone());
        when_ready(parked, |code| failed.with_error_code(code))
    }
}
