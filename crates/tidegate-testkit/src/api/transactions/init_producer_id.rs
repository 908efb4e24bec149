//! InitProducerId.
//!
//! Departures: ids count up across the whole cluster.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::at_coordinator;
use crate::api::{Handler, Reply, RequestContext};
use crate::state::{State, millis};

/// Kafka's default `transaction.max.timeout.ms`.
const MAX_TIMEOUT_MS: i32 = 900_000;

impl Handler for InitProducerIdRequest {
    type Response = InitProducerIdResponse;

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let result = context.with_faults(|| {
            let Some(id) = &self.transactional_id else { return Ok(state.new_producer()) };
            if !(1..=MAX_TIMEOUT_MS).contains(&self.transaction_timeout_ms) {
                return Err(ResponseError::InvalidTransactionTimeout);
            }
            let current =
                Some((self.producer_id.0, self.producer_epoch)).filter(|(id, _)| *id >= 0);
            let timeout = millis(self.transaction_timeout_ms);
            at_coordinator(state, context, id, 4, |state| {
                state.init_producer_id(id, timeout, current)
            })
        });
        let response = InitProducerIdResponse::default();
        Reply::Now(match result {
            Ok((id, epoch)) => response.with_producer_id(id.into()).with_producer_epoch(epoch),
            Err(error) => response.with_error_code(error.code()).with_producer_epoch(-1),
        })
    }
}
