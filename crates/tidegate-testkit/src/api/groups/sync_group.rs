//! SyncGroup.
//!
//! Departures: none known.

use kafka_protocol::messages::{SyncGroupRequest, SyncGroupResponse};

use super::reply_when_ready;
use crate::api::{Handler, Reply, RequestContext};
use crate::state::State;

impl Handler for SyncGroupRequest {
    type Response = SyncGroupResponse;

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let receiver =
            context.with_faults(|| state.classic_group(context, &self.group_id)?.sync(self));
        reply_when_ready(receiver, |code| SyncGroupResponse::default().with_error_code(code))
    }
}
