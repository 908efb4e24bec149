//! What each response and error means.

use std::time::Duration;

use tokio::time::Instant;

use super::codes::{
    explain, is_fatal, is_fenced, is_forgotten, is_rebalancing, may_be_lifted, may_take_effect,
};
use super::{Command, Phase, TransactionMachine, aborted};
use crate::consumer::TxnOutcome;
use crate::error::{Error, ErrorCode, Result};
use crate::producer::{ProducerIdAndEpoch, TxnIdentity};
use crate::time::Backoff;

/// The coordinator is busy only until the markers of the last transaction are written, which under
/// version 1 the next one nearly always has to wait for.
const CONCURRENT_TXN_BACKOFF: Backoff =
    Backoff { min: Duration::from_millis(2), max: Duration::from_millis(100) };

#[derive(Debug)]
pub(in crate::transaction) enum Response {
    InitProducerId {
        identity: TxnIdentity,
        /// Whether the request's version can name the producer that is asking.
        can_resume: bool,
    },
    AddPartitionsToTxn(usize),
    StageOffsets,
    TxnOffsetCommit,
    EndTxn {
        /// Version 2 gives each transaction an epoch of its own.
        next: Option<ProducerIdAndEpoch>,
        /// Whether the cluster is on version 2 by now.
        is_v2: bool,
    },
}

impl TransactionMachine {
    pub(in crate::transaction) fn on_response(&mut self, response: Result<Response>, now: Instant) {
        match response {
            Ok(response) => {
                self.retry.on_success(now);
                self.last_error = None;
                self.on_success(response, now);
            }
            Err(error) if matches!(self.phase, Phase::SendingOffsets) && is_rebalancing(&error) => {
                self.on_retriable_error(error.unsent(), now)
            }
            Err(error) if error.is_passing() => self.on_retriable_error(error, now),
            Err(error) => {
                self.retry.on_success(now);
                self.last_error = None;
                self.on_final_error(error, now);
            }
        }
    }

    fn on_success(&mut self, response: Response, now: Instant) {
        match (response, &self.phase) {
            (Response::InitProducerId { identity, can_resume }, _) => {
                let step = if identity.is_v2 {
                    "got an epoch, under transaction version 2"
                } else {
                    "got an epoch, under transaction version 1"
                };
                self.identity = Some(identity);
                self.can_resume = can_resume;
                self.needs_new_epoch = false;
                self.bump.on_new_epoch();
                self.log_step(step, None);
            }
            (Response::AddPartitionsToTxn(count), _) => {
                self.txn.may_be_ongoing = true;
                let added = self.txn.partitions_to_add.drain(..count).collect();
                self.log_partitions_added(added);
                self.commands.push_back(Command::PartitionsAdded(count));
            }
            (Response::StageOffsets, Phase::StagingOffsets) => self.enter(Phase::SendingOffsets),
            (Response::TxnOffsetCommit, Phase::SendingOffsets) => {
                self.enter(Phase::Committing { in_doubt: false })
            }
            (Response::StageOffsets | Response::TxnOffsetCommit, _) => {}
            (Response::EndTxn { next, is_v2 }, _) => self.on_end_txn(next, is_v2, now),
        }
    }

    fn on_end_txn(&mut self, next: Option<ProducerIdAndEpoch>, is_v2: bool, now: Instant) {
        if let Some(identity) = &mut self.identity {
            identity.producer = next.unwrap_or(identity.producer);
            self.needs_new_epoch =
                (self.needs_new_epoch && next.is_none()) || identity.is_v2 != is_v2;
        }
        match &self.phase {
            Phase::Committing { .. } => self.complete_commit(),
            Phase::Resolving(refusal) => {
                self.enter(Phase::Complete(Err(aborted().caused_by(refusal.clone()))));
                self.commands.push_back(Command::Settle(TxnOutcome::Aborted));
            }
            Phase::Aborting(reason) => self.enter(Phase::Complete(Err(reason.clone()))),
            Phase::Complete(_) if self.needs_new_epoch => self.bump.on_check_passed(now),
            Phase::Complete(_) => self.bump.on_new_epoch(),
            _ => {}
        }
    }

    fn on_retriable_error(&mut self, error: Error, now: Instant) {
        if self.is_complete() {
            self.bump.on_error(may_take_effect(&error));
        }
        if may_take_effect(&error) {
            // Under one epoch, a request that arrives late is taken for part of the next transaction.
            self.txn.may_be_ongoing = true;
            self.needs_new_epoch = true;
            if let Phase::Committing { in_doubt } = &mut self.phase {
                *in_doubt = true;
            }
        }
        let is_concurrent = error.code() == Some(ErrorCode::CONCURRENT_TRANSACTIONS);
        let backoff = if is_concurrent { CONCURRENT_TXN_BACKOFF } else { self.backoff };
        let retry_at = self.retry.on_failure(now, backoff, &mut self.rng);
        self.log_retry(error.clone(), retry_at - now);
        self.last_error = Some(error);
    }

    fn on_final_error(&mut self, error: Error, now: Instant) {
        let is_not_open = error.code() == Some(ErrorCode::INVALID_TXN_STATE);
        // Since KAFKA-20785 version 2 also answers "fenced" to a commit that the coordinator has timed out. The
        // answer to an abort tells that from a successor.
        let is_v2 = self.identity.as_ref().is_some_and(|identity| identity.is_v2);
        let is_abortable =
            error.code() == Some(ErrorCode::TRANSACTION_ABORTABLE) || (is_v2 && is_fenced(&error));
        let can_register = is_forgotten(&error) && self.can_register_again();
        self.needs_new_epoch |= can_register;
        match &self.phase {
            // Had an earlier attempt committed it, this one would have succeeded.
            Phase::Committing { .. } if is_not_open => self.abort_with_backoff(error, now),
            Phase::Committing { in_doubt: false } if is_abortable || can_register => {
                self.abort_with_backoff(error, now)
            }
            Phase::Committing { in_doubt: true } if is_abortable => {
                self.enter(Phase::Resolving(error))
            }
            // The request that would have opened it was lost, or the coordinator has forgotten it.
            Phase::Aborting(reason) if is_not_open || can_register => {
                self.enter(Phase::Complete(Err(reason.clone())));
                self.needs_new_epoch = true;
            }
            // An unreadable reply, or a code that is new, does not show that it was not committed.
            Phase::Committing { .. } if !is_fatal(&error) && may_take_effect(&error) => {
                self.phase = Phase::Committing { in_doubt: true };
                self.on_fatal_error(error);
            }
            Phase::Complete(_) if self.bump.is_checking() && (is_not_open || can_register) => {
                self.bump.on_check_passed(now)
            }
            Phase::Complete(_) if may_be_lifted(&error) => {
                self.bump.on_error(false);
                self.epoch_refusal = Some(error);
            }
            Phase::Committing { .. }
            | Phase::Resolving(_)
            | Phase::Aborting(_)
            | Phase::Complete(_) => self.on_fatal_error(explain(error)),
            // Where there is something to abort, the answer to that tells whether the producer can go on.
            _ if is_fatal(&error) && !can_register && !self.txn.may_be_ongoing => {
                self.on_fatal_error(explain(error))
            }
            _ => self.force_abort(error, now),
        }
    }

    /// Whether a producer that the coordinator has forgotten may ask for a new producer id. A successor has another
    /// id by then, so a request that names the old one is refused and disturbs nothing. The exception is an id whose
    /// epochs have run out, which Kafka takes for the same producer as the next.
    fn can_register_again(&self) -> bool {
        let has_epochs_left = |identity: &TxnIdentity| identity.producer.epoch < i16::MAX - 1;
        self.can_resume && self.identity.as_ref().is_some_and(has_epochs_left)
    }
}
