//! Heartbeat.
//!
//! Departures: none known.

use kafka_protocol::messages::{HeartbeatRequest, HeartbeatResponse};

use crate::api::{Call, Handler, Reply, code};
use crate::group::MemberIdentity;
use crate::state::State;

impl Handler for HeartbeatRequest {
    type Response = HeartbeatResponse;

    fn handle(&self, state: &mut State, call: &Call) -> Reply<Self::Response> {
        let identity =
            MemberIdentity::new(&self.member_id, &self.group_instance_id, self.generation_id);
        let heard = call.attempt(|| state.classic_group(call, &self.group_id)?.heartbeat(identity));
        Reply::Now(HeartbeatResponse::default().with_error_code(code(heard)))
    }
}
