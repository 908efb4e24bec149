//! What each response and error means.

use std::time::Duration;

use tokio::time::Instant;

use super::{Command, Phase, TransactionMachine};
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::producer::{ProducerIdAndEpoch, TxnIdentity};
use crate::time::Backoff;

/// The coordinator is busy only until the markers of the last transaction are written, which under
/// version 1 the next one nearly always has to wait for.
const CONCURRENT_TXN_BACKOFF: Backoff =
    Backoff { min: Duration::from_millis(2), max: Duration::from_millis(100) };

#[derive(Debug)]
pub(in crate::transaction) enum Response {
    InitProducerId(TxnIdentity),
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
                self.on_success(response);
            }
            Err(error) if error.is_passing() => self.on_retriable_error(error, now),
            Err(error) => {
                self.retry.on_success(now);
                self.last_error = None;
                self.on_final_error(error, now);
            }
        }
    }

    fn on_success(&mut self, response: Response) {
        match (response, &self.phase) {
            (Response::InitProducerId(identity), _) => {
                let step = if identity.is_v2 {
                    "got an epoch, under transaction version 2"
                } else {
                    "got an epoch, under transaction version 1"
                };
                self.identity = Some(identity);
                self.needs_new_epoch = false;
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
            (Response::EndTxn { next, is_v2 }, _) => self.on_end_txn(next, is_v2),
        }
    }

    fn on_end_txn(&mut self, next: Option<ProducerIdAndEpoch>, is_v2: bool) {
        if let Some(identity) = &mut self.identity {
            identity.producer = next.unwrap_or(identity.producer);
            self.needs_new_epoch =
                (self.needs_new_epoch && next.is_none()) || identity.is_v2 != is_v2;
        }
        match &self.phase {
            Phase::Committing { .. } => self.complete_commit(),
            Phase::Aborting(reason) => self.enter(Phase::Complete(Err(reason.clone()))),
            _ => {}
        }
    }

    fn on_retriable_error(&mut self, error: Error, now: Instant) {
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
        let is_abortable = error.code() == Some(ErrorCode::TRANSACTION_ABORTABLE);
        match &self.phase {
            // Had an earlier attempt committed it, this one would have succeeded.
            Phase::Committing { in_doubt } if is_not_open || (is_abortable && !in_doubt) => {
                self.abort_with_backoff(error, now);
            }
            // The request that would have opened it was lost.
            Phase::Aborting(reason) if is_not_open => {
                self.enter(Phase::Complete(Err(reason.clone())));
                self.needs_new_epoch = true;
            }
            // An unreadable reply, or a code that is new, does not show that it was not committed.
            Phase::Committing { .. } if !is_fatal(&error) && may_take_effect(&error) => {
                self.phase = Phase::Committing { in_doubt: true };
                self.on_fatal_error(error);
            }
            Phase::Committing { .. } | Phase::Aborting(_) | Phase::Complete(_) => {
                self.on_fatal_error(explain_fencing(error))
            }
            // Where there is something to abort, the answer to that tells whether the producer can go on.
            _ if is_fatal(&error) && !self.txn.may_be_ongoing => {
                self.on_fatal_error(explain_fencing(error))
            }
            _ => self.force_abort(error, now),
        }
    }
}

/// A coordinator that is deposed while it writes to its log answers NOT_COORDINATOR, and its
/// successor may well find that entry. So few errors prove anything.
fn may_take_effect(error: &Error) -> bool {
    const BEFORE_WRITING: [ErrorCode; 3] = [
        ErrorCode::CONCURRENT_TRANSACTIONS,
        ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
    ];
    !error.is_unsent() && !error.code().is_some_and(|code| BEFORE_WRITING.contains(&code))
}

fn is_fenced(error: &Error) -> bool {
    matches!(error.code(), Some(ErrorCode::PRODUCER_FENCED | ErrorCode::INVALID_PRODUCER_EPOCH))
}

fn is_fatal(error: &Error) -> bool {
    const FATAL: [ErrorCode; 2] =
        [ErrorCode::INVALID_PRODUCER_ID_MAPPING, ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED];
    is_fenced(error) || error.code().is_some_and(|code| FATAL.contains(&code))
}

/// A fenced producer never asks for a new epoch: that would abort its successor's transaction.
fn explain_fencing(error: Error) -> Error {
    if !is_fenced(&error) {
        return error;
    }
    let message = "this producer is fenced: another has taken its transactional id, or the \
                   coordinator timed its transaction out";
    Error::new(ErrorKind::Fenced, message).caused_by(error)
}
