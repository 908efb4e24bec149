//! How the user, the records and the clock move a transaction on.

use tokio::time::Instant;

use super::{Command, Phase, TransactionMachine, TxnState, aborted, unknown};
use crate::consumer::TxnOutcome;
use crate::error::{Error, ErrorKind, Result};
use crate::producer::TxnProgress;
use crate::time::after;

impl TransactionMachine {
    /// Begins a transaction, unless it is too early to say whether one can.
    pub(in crate::transaction) fn begin(&mut self, now: Instant) -> Option<Result<()>> {
        let readiness = self.readiness(now)?;
        self.epoch_refusal = None;
        if let (Ok(()), Some(identity)) = (&readiness, &self.identity) {
            self.commands.push_back(Command::Begin(identity.clone()));
            self.txn = TxnState::default();
            self.enter(Phase::Open);
        }
        Some(readiness)
    }

    /// A `begin` waits until `deadline`, or none does any more.
    pub(in crate::transaction) fn set_begin_deadline(&mut self, deadline: Option<Instant>) {
        self.bump.wanted_until = deadline;
    }

    /// No more records will come.
    pub(in crate::transaction) fn on_commit(&mut self, has_inputs: bool, now: Instant) {
        if matches!(self.phase, Phase::Open) {
            self.enter(Phase::Flushing);
            self.txn.has_inputs = has_inputs;
            self.start_clock(now);
            self.commands.push_back(Command::Flush);
        } else {
            self.commands.push_back(Command::Settle(TxnOutcome::Aborted));
        }
    }

    /// The user wants an abort. It does nothing once the user has asked for a commit.
    pub(in crate::transaction) fn on_abort(&mut self) {
        if matches!(self.phase, Phase::Open) {
            self.abort(aborted());
        }
    }

    /// Forces an abort, unless the transaction is already committing, aborting or complete.
    pub(in crate::transaction) fn force_abort(&mut self, cause: Error, now: Instant) {
        if !self.is_decided() {
            self.abort_with_backoff(cause, now);
        }
    }

    pub(super) fn abort_with_backoff(&mut self, cause: Error, now: Instant) {
        // A cause that lasts must not make a pipeline spin.
        if self.has_forced_abort {
            self.next_begin.on_failure(now, self.backoff, &mut self.rng);
        }
        self.has_forced_abort = true;
        self.abort(aborted().caused_by(cause));
    }

    /// No commit has been or will be asked for, so the inputs need not wait for the coordinator.
    fn abort(&mut self, reason: Error) {
        self.enter(Phase::Draining(reason));
        self.commands.extend([Command::FailBatches, Command::Settle(TxnOutcome::Aborted)]);
    }

    /// Takes in how the records stand. `record_delay_cause` says why one of them is late.
    pub(in crate::transaction) fn on_progress(
        &mut self,
        progress: TxnProgress,
        record_delay_cause: impl FnOnce() -> Option<Error>,
        now: Instant,
    ) {
        if self.is_complete() {
            return;
        }
        self.txn.partitions_to_add.extend(progress.new_partitions);
        self.txn.may_be_ongoing |= progress.sent;
        if progress.started {
            self.start_clock(now);
        }
        let is_expired = self.txn.expires_at.is_some_and(|at| at <= now);
        if let Some(failure) = progress.failure {
            // Sequences may have gaps, and a request that was given up may yet arrive.
            self.needs_new_epoch |= progress.sent;
            self.force_abort(failure, now);
        } else if is_expired && !self.is_decided() {
            self.force_abort(self.expiry(record_delay_cause), now);
        }
        // Under version 2 the abort itself fences whatever arrives after it.
        let is_v2 = self.identity.as_ref().is_some_and(|identity| identity.is_v2);
        let is_drained = !self.retry.is_in_flight() && (!progress.in_flight || is_v2 || is_expired);
        match &self.phase {
            _ if progress.pending => {}
            Phase::Flushing if self.txn.has_inputs => self.enter(Phase::StagingOffsets),
            Phase::Flushing if self.txn.may_be_ongoing => {
                self.enter(Phase::Committing { in_doubt: false })
            }
            Phase::Flushing => self.complete_commit(),
            Phase::Draining(reason) if is_drained && self.txn.may_be_ongoing => {
                self.enter(Phase::Aborting(reason.clone()));
            }
            Phase::Draining(reason) if is_drained => {
                self.enter(Phase::Complete(Err(reason.clone())))
            }
            _ => {}
        }
    }

    /// A transaction is given up a little before the coordinator would do that, because under
    /// version 1 the coordinator also fences the producer.
    fn start_clock(&mut self, now: Instant) {
        self.txn.expires_at.get_or_insert(after(now, self.timeout - self.timeout / 10));
    }

    fn expiry(&self, record_delay_cause: impl FnOnce() -> Option<Error>) -> Error {
        let message =
            format!("it was about to exceed its transaction_timeout of {:?}", self.timeout);
        let cause = self.last_error.clone().or_else(record_delay_cause);
        Error::new(ErrorKind::Timeout, message).caused_by_any(cause)
    }

    pub(super) fn complete_commit(&mut self) {
        self.enter(Phase::Complete(Ok(())));
        self.has_forced_abort = false;
        self.next_begin.reset_backoff();
        self.commands.push_back(Command::Settle(TxnOutcome::Committed));
    }

    /// Lets a commit finish, and aborts a transaction that is still open.
    pub(in crate::transaction) fn close(&mut self, now: Instant) {
        if self.stop_reason.is_none() {
            self.stop_reason = Some(Error::closed());
            self.log_step("closing", None);
        }
        if matches!(self.phase, Phase::Open) {
            self.abort_with_backoff(Error::closed(), now);
        }
    }

    /// Nothing more can be asked of the coordinator.
    pub(in crate::transaction) fn on_fatal_error(&mut self, cause: Error) {
        let is_in_doubt = match self.phase {
            Phase::Committing { in_doubt } => in_doubt || self.retry.is_in_flight(),
            Phase::Resolving(_) => true,
            _ => false,
        };
        let (error, settlement) = match self.phase {
            Phase::Complete(_) if self.stop_reason.is_some() => return,
            Phase::Complete(_) => {
                self.stop(cause);
                return;
            }
            _ if is_in_doubt => {
                (unknown(cause.clone()), TxnOutcome::Unknown(unknown(cause.clone())))
            }
            _ => (cause.clone().context("the transaction was not committed"), TxnOutcome::Aborted),
        };
        self.enter(Phase::Complete(Err(error)));
        self.stop(cause);
        self.commands.extend([Command::FailBatches, Command::Settle(settlement)]);
    }

    fn stop(&mut self, cause: Error) {
        self.log_step("no further transaction can begin", Some(cause.clone()));
        self.stop_reason = Some(cause);
    }
}
