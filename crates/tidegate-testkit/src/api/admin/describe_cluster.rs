//! DescribeCluster.
//!
//! Departures: the controller is the first running broker. Stopped brokers are never listed.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::{DescribeClusterRequest, DescribeClusterResponse};

use crate::api::metadata::CLUSTER_ID;
use crate::api::{Handler, Reply, RequestContext, code, endpoint};
use crate::state::State;

const BROKERS: i8 = 1;

impl Handler for DescribeClusterRequest {
    type Response = DescribeClusterResponse;

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let checked = context.with_faults(|| match self.endpoint_type {
            BROKERS => Ok(()),
            _ => Err(ResponseError::MismatchedEndpointType),
        });
        let brokers = state.brokers.running().map(|broker| {
            endpoint!(DescribeClusterBroker, broker).with_broker_id(broker.id.into())
        });
        Reply::Now(
            DescribeClusterResponse::default()
                .with_error_code(code(checked))
                .with_cluster_id(CLUSTER_ID.into())
                .with_controller_id(state.brokers.controller().into())
                .with_brokers(brokers.collect()),
        )
    }
}
