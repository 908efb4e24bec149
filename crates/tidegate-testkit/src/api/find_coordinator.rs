//! FindCoordinator.
//!
//! Departures: an id's coordinator follows from a hash of it, not from the leader of an internal
//! topic, and is available from the first request.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::StrBytes;

use super::{Handler, Reply, RequestContext};
use crate::state::{Brokers, CoordinatorKey, State};

impl Handler for FindCoordinatorRequest {
    type Response = FindCoordinatorResponse;

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let find = |key| find(&state.brokers, context, self.key_type, key);
        let response = FindCoordinatorResponse::default();
        if context.version >= 4 {
            let found = self.coordinator_keys.iter().map(find).collect();
            return Reply::Now(response.with_coordinators(found));
        }
        let found = find(&self.key);
        Reply::Now(
            response
                .with_error_code(found.error_code)
                .with_error_message(None)
                .with_node_id(found.node_id)
                .with_host(found.host)
                .with_port(found.port),
        )
    }
}

fn find(brokers: &Brokers, context: &RequestContext, key_type: i8, key: &StrBytes) -> Coordinator {
    let found = context.with_faults(|| {
        let coordinator_key = match key_type {
            0 => CoordinatorKey::Group(key.to_string()),
            1 => CoordinatorKey::Transaction(key.to_string()),
            _ => return Err(ResponseError::InvalidRequest),
        };
        brokers.coordinator(&coordinator_key).ok_or(ResponseError::CoordinatorNotAvailable)
    });
    let response = Coordinator::default().with_key(key.clone()).with_error_message(None);
    match found {
        Ok(broker) => response
            .with_node_id(broker.id.into())
            .with_host(broker.host.clone())
            .with_port(broker.port.into()),
        Err(error) => {
            response.with_error_code(error.code()).with_node_id((-1).into()).with_port(-1)
        }
    }
}
