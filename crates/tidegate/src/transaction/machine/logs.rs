//! The machine's log lines. Each is put off until the lock is released.
//!
//! They name the transactional id themselves, since many are written on the user's task, outside the driver's span.

use std::sync::Arc;
use std::time::Duration;

use tracing::debug;
use tracing::field::display;

use super::{Phase, TransactionMachine};
use crate::error::{Error, ErrorKind};
use crate::log;
use crate::topic::TopicPartition;

impl TransactionMachine {
    pub(super) fn log_phase(&mut self) {
        let (step, error) = match &self.phase {
            Phase::Open => ("transaction begun", None),
            Phase::Flushing => ("commit requested; flushing the records", None),
            Phase::StagingOffsets => ("fixing the offsets to commit", None),
            Phase::SendingOffsets => ("sending the offsets to their groups", None),
            Phase::Committing { .. } => ("committing", None),
            Phase::Resolving(refusal) => ("aborting a commit that is in doubt", Some(refusal)),
            Phase::Draining(reason) => {
                ("abort decided; waiting for requests in flight", Some(reason))
            }
            Phase::Aborting(_) => ("aborting", None),
            Phase::Complete(Ok(())) => ("transaction committed", None),
            Phase::Complete(Err(error)) if error.kind() == ErrorKind::OutcomeUnknown => {
                ("the transaction's outcome is unknown", Some(error))
            }
            Phase::Complete(Err(error)) => ("transaction not committed", Some(error)),
        };
        self.log_step(step, error.cloned());
    }

    pub(super) fn log_step(&mut self, step: &'static str, error: Option<Error>) {
        let transactional_id = Arc::clone(&self.id);
        let producer = self.identity.as_ref().map(|identity| identity.producer);
        self.effects.defer(move || {
            debug!(
                target: log::TRANSACTION,
                %transactional_id,
                producer_id = producer.map(|producer| producer.id),
                epoch = producer.map(|producer| producer.epoch),
                code = error.as_ref().and_then(Error::code).map(display),
                error = error.as_ref().map(display),
                "{step}"
            );
        });
    }

    pub(super) fn log_partitions_added(&mut self, partitions: Vec<TopicPartition>) {
        let transactional_id = Arc::clone(&self.id);
        self.effects.defer(move || {
            let names =
                || Vec::from_iter(partitions.iter().map(TopicPartition::to_string)).join(", ");
            debug!(
                target: log::TRANSACTION, %transactional_id, partitions = names(),
                "partitions added to the transaction"
            );
        });
    }

    pub(super) fn log_retry(&mut self, error: Error, backoff: Duration) {
        let transactional_id = Arc::clone(&self.id);
        let request = self.last_request;
        let failures = self.retry.failures();
        self.effects.defer(move || {
            let code = error.code().map(display);
            debug!(
                target: log::TRANSACTION, %transactional_id, request, code, failures, ?backoff, %error,
                "retrying a request"
            );
        });
    }
}
