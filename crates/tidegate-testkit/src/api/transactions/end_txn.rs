//! EndTxn.
//!
//! Departures: markers are written before the reply, so the next transaction never meets
//! `CONCURRENT_TRANSACTIONS` unless that is injected.

use kafka_protocol::messages::{EndTxnRequest, EndTxnResponse};

use super::at_coordinator;
use crate::api::{Handler, Reply, RequestContext};
use crate::state::State;

impl Handler for EndTxnRequest {
    type Response = EndTxnResponse;

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let id = &self.transactional_id;
        let producer = (self.producer_id.0, self.producer_epoch);
        let end = |state: &mut State| {
            state.end_transaction(id, producer, self.committed, context.version >= 5)
        };
        let response = EndTxnResponse::default();
        Reply::Now(match context.with_faults(|| at_coordinator(state, context, id, 2, end)) {
            Ok((id, epoch)) => response.with_producer_id(id.into()).with_producer_epoch(epoch),
            Err(error) => response.with_error_code(error.code()),
        })
    }
}
