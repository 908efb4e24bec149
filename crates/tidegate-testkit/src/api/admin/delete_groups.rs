//! DeleteGroups.
//!
//! Departures: none known.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse};

use crate::api::{Handler, Reply, RequestContext, code};
use crate::state::State;

impl Handler for DeleteGroupsRequest {
    type Response = DeleteGroupsResponse;

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let results = self.groups_names.iter().map(|id| {
            let deleted = context.with_faults(|| {
                if state.group(context, id, false)?.is_empty() {
                    Ok(state.groups.remove(id.as_str()))
                } else {
                    Err(ResponseError::NonEmptyGroup)
                }
            });
            DeletableGroupResult::default().with_group_id(id.clone()).with_error_code(code(deleted))
        });
        Reply::Now(DeleteGroupsResponse::default().with_results(results.collect()))
    }
}
