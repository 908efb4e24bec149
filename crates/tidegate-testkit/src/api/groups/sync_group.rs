//! SyncGroup.
//!
//! Departures: none known.

use kafka_protocol::messages::{SyncGroupRequest, SyncGroupResponse};

use super::when_ready;
use crate::api::{Call, Handler, Reply};
use crate::state::State;

impl Handler for SyncGroupRequest {
    type Response = SyncGroupResponse;

    fn handle(&self, state: &mut State, call: &Call) -> Reply<Self::Response> {
        let parked = call.attempt(|| state.classic_group(call, &self.group_id)?.sync(self));
        when_ready(parked, |code| SyncGroupResponse::default().with_error_code(code))
    }
}
