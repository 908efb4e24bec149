//! JoinGroup.
//!
//! Departures: a new group's first rebalance is not delayed by default, any positive session timeout
//! is allowed, and a group with consumer-protocol members refuses classic ones instead of hosting them.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};

use super::reply_when_ready;
use crate::api::{Handler, Reply, RequestContext};
use crate::group::classic::Member;
use crate::state::State;

impl Handler for JoinGroupRequest {
    type Response = JoinGroupResponse;

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let receiver = context.with_faults(|| {
            if self.group_id.is_empty() {
                return Err(ResponseError::InvalidGroupId);
            }
            if self.session_timeout_ms <= 0 {
                return Err(ResponseError::InvalidSessionTimeout);
            }
            let id = if self.member_id.is_empty() {
                state.new_member_id(self.group_instance_id.as_ref().unwrap_or(&context.client_id))
            } else {
                self.member_id.clone()
            };
            let member = Member::new(id, context.client_id.clone(), self);
            let initial_delay = state.settings.initial_rebalance_delay;
            let group = state.group(context, &self.group_id, true)?.join_classic()?;
            group.join(self, member, context.version, initial_delay)
        });
        let failed = JoinGroupResponse::default().with_member_id(self.member_id.clone());
        reply_when_ready(receiver, |code| failed.with_error_code(code))
    }
}
