//! Heartbeat.
//!
//! Departures: none known.

use kafka_protocol::messages::{HeartbeatRequest, HeartbeatResponse};

use crate::api::{Handler, Reply, RequestContext, code};
use crate::group::MemberIdentity;
use crate::state::State;

impl Handler for HeartbeatRequest {
    type Response = HeartbeatResponse;

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let identity =
            MemberIdentity::new(&self.member_id, &self.group_instance_id, self.generation_id);
        let result = context
            .with_faults(|| state.classic_group(context, &self.group_id)?.heartbeat(identity));
        Reply::Now(HeartbeatResponse::default().with_error_code(code(result)))
    }
}
