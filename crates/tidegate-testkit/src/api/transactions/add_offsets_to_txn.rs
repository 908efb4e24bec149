//! AddOffsetsToTxn.
//!
//! Departures: it adds just this group, where Kafka adds all that share its internal partition.

use kafka_protocol::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};

use super::coordinate;
use crate::api::{Call, Handler, Reply, code};
use crate::state::{Participant, State};

impl Handler for AddOffsetsToTxnRequest {
    type Response = AddOffsetsToTxnResponse;

    fn handle(&self, state: &mut State, call: &Call) -> Reply<Self::Response> {
        let (id, producer) = (&self.transactional_id, (self.producer_id.0, self.producer_epoch));
        let group = Participant::Group(self.group_id.to_string());
        let added = call.attempt(|| {
            coordinate(state, call, id, 2, |state| state.add_to_transaction(id, producer, group))
        });
        Reply::Now(AddOffsetsToTxnResponse::default().with_error_code(code(added)))
    }
}
