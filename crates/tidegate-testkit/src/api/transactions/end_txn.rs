//! EndTxn.
//!
//! Departures: markers are written before the reply, so the next transaction never meets
//! `CONCURRENT_TRANSACTIONS` unless that is injected.

use kafka_protocol::messages::{EndTxnRequest, EndTxnResponse};

use super::coordinate;
use crate::api::{Call, Handler, Reply};
use crate::state::State;

impl Handler for EndTxnRequest {
    type Response = EndTxnResponse;

    fn handle(&self, state: &mut State, call: &Call) -> Reply<Self::Response> {
        let (id, producer) = (&self.transactional_id, (self.producer_id.0, self.producer_epoch));
        let end = |state: &mut State| {
            state.end_transaction(id, producer, self.committed, call.version >= 5)
        };
        let response = EndTxnResponse::default();
        Reply::Now(match call.attempt(|| coordinate(state, call, id, 2, end)) {
            Ok((id, epoch)) => response.with_producer_id(id.into()).with_producer_epoch(epoch),
            Err(error) => response.with_error_code(error.code()),
        })
    }
}
