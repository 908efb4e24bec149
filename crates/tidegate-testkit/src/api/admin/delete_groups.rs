//! DeleteGroups.
//!
//! Departures: none known.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse};

use crate::api::{Call, Handler, Reply, code};
use crate::state::State;

impl Handler for DeleteGroupsRequest {
    type Response = DeleteGroupsResponse;

    fn handle(&self, state: &mut State, call: &Call) -> Reply<Self::Response> {
        let results = self.groups_names.iter().map(|id| {
            let deleted = call.attempt(|| match state.group(call, id, false)?.is_empty() {
                true => Ok(state.groups.remove(id.as_str())),
                false => Err(ResponseError::NonEmptyGroup),
            });
            DeletableGroupResult::default().with_group_id(id.clone()).with_error_code(code(deleted))
        });
        Reply::Now(DeleteGroupsResponse::default().with_results(results.collect()))
    }
}
