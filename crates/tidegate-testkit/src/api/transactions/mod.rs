//! The APIs of idempotent and transactional producers.

mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod end_txn;
mod init_producer_id;
mod txn_offset_commit;

use kafka_protocol::ResponseError;

use super::RequestContext;
use crate::state::{CoordinatorKey, State};

/// Does `work` at the coordinator of `id`. Versions before `fenced_from` name fencing the old way.
fn at_coordinator<T>(
    state: &mut State,
    context: &RequestContext,
    id: &str,
    fenced_from: i16,
    work: impl FnOnce(&mut State) -> Result<T, ResponseError>,
) -> Result<T, ResponseError> {
    if id.is_empty() {
        return Err(ResponseError::InvalidRequest);
    }
    state.brokers.check_coordinator(&CoordinatorKey::Transaction(id.into()), context.broker)?;
    work(state).map_err(|error| match error {
        ResponseError::ProducerFenced if context.version < fenced_from => {
            ResponseError::InvalidProducerEpoch
        }
        error => error,
    })
}
