//! LeaveGroup.
//!
//! Departures: it cannot remove a consumer-protocol member.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};

use crate::api::{Handler, Reply, RequestContext, code};
use crate::group::MemberIdentity;
use crate::state::State;

impl Handler for LeaveGroupRequest {
    type Response = LeaveGroupResponse;

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let left = context.with_faults(|| {
            let group = state.classic_group(context, &self.group_id)?;
            if context.version < 3 {
                group.leave(MemberIdentity::new(&self.member_id, &None, -1))?;
            }
            let members = self.members.iter().map(|member| {
                let left = group.leave(MemberIdentity::new(
                    &member.member_id,
                    &member.group_instance_id,
                    -1,
                ));
                MemberResponse::default()
                    .with_member_id(member.member_id.clone())
                    .with_group_instance_id(member.group_instance_id.clone())
                    .with_error_code(code(left))
            });
            Ok::<_, ResponseError>(members.collect())
        });
        let response = LeaveGroupResponse::default();
        Reply::Now(match left {
            Ok(members) => response.with_members(members),
            Err(error) => response.with_error_code(error.code()),
        })
    }
}
