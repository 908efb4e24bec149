//! AddOffsetsToTxn.
//!
//! Departures: it adds just this group, where Kafka adds all that share its internal partition.

use kafka_protocol::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};

use super::at_coordinator;
use crate::api::{Handler, Reply, RequestContext, code};
use crate::state::{Participant, State};

impl Handler for AddOffsetsToTxnRequest {
    type Response = AddOffsetsToTxnResponse;

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let id = &self.transactional_id;
        let producer = (self.producer_id.0, self.producer_epoch);
        let group = Participant::Group(self.group_id.to_string());
        let added = context.with_faults(|| {
            at_coordinator(state, context, id, 2, |state| {
                state.add_to_transaction(id, producer, group)
            })
        });
        Reply::Now(AddOffsetsToTxnResponse::default().with_error_code(code(added)))
    }
}
