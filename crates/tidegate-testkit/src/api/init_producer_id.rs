//! InitProducerId.
//!
//! Departures: ids count up from 1,000 across the whole cluster.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::{Call, Handler, Reply};
use crate::state::State;

impl Handler for InitProducerIdRequest {
    type Response = InitProducerIdResponse;

    fn handle(&self, state: &mut State, call: &Call) -> Reply<Self::Response> {
        let granted = call.attempt(|| {
            if self.transactional_id.is_some() {
                return Err(ResponseError::InvalidRequest);
            }
            state.ids.producer += 1;
            Ok((state.ids.producer + 999, 0))
        });
        let response = InitProducerIdResponse::default();
        Reply::Now(match granted {
            Ok((id, epoch)) => response.with_producer_id(id.into()).with_producer_epoch(epoch),
            Err(error) => response.with_error_code(error.code()).with_producer_epoch(-1),
        })
    }
}
