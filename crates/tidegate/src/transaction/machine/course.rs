//! How the user, the records and the clock move a transaction on.

use tokio::time::Instant;

use super::{Effect, Facts, Machine, Phase, aborted, unknown};
use crate::consumer::Settlement;
use crate::error::{Error, ErrorKind, Result};
use crate::producer::TxnProgress;
use crate::time::after;

impl Machine {
    /// Begins a transaction, unless it is too early to say whether one can.
    pub(in crate::transaction) fn begin(&mut self) -> Option<Result<()>> {
        let readiness = self.readiness()?;
        if let (Ok(()), Some(terms)) = (&readiness, &self.terms) {
            (self.phase, self.facts) = (Phase::Open, Facts::default());
            self.effects.push_back(Effect::Open(terms.clone()));
        }
        Some(readiness)
    }

    /// No more records will come.
    pub(in crate::transaction) fn commit(&mut self, has_inputs: bool, now: Instant) {
        if matches!(self.phase, Phase::Open) {
            (self.phase, self.facts.has_inputs) = (Phase::Flushing, has_inputs);
            self.start_clock(now);
            self.effects.push_back(Effect::Flush);
        } else {
            self.effects.push_back(Effect::Settle(Settlement::Aborted));
        }
    }

    /// The user wants an abort. It does nothing once the user has asked for a commit.
    pub(in crate::transaction) fn abandon(&mut self) {
        if matches!(self.phase, Phase::Open) {
            self.abort(aborted());
        }
    }

    /// Forces an abort, unless the transaction has taken its direction.
    pub(in crate::transaction) fn spoil(&mut self, cause: Error, now: Instant) {
        if !self.is_decided() {
            self.abort_because(cause, now);
        }
    }

    pub(super) fn abort_because(&mut self, cause: Error, now: Instant) {
        // A cause that lasts must not make a pipeline spin.
        self.rest_until =
            Some(after(now, self.backoff.delay(self.aborts, &mut fastrand::Rng::new())));
        self.aborts = self.aborts.saturating_add(1);
        self.abort(aborted().caused_by(cause));
    }

    /// No commit has been or will be asked for, so the inputs need not wait for the coordinator.
    fn abort(&mut self, reason: Error) {
        self.phase = Phase::Draining(reason);
        self.effects.extend([Effect::Condemn, Effect::Settle(Settlement::Aborted)]);
    }

    /// Takes in how the records stand. `holdup` says why one of them is late.
    pub(in crate::transaction) fn observe(
        &mut self,
        report: TxnProgress,
        holdup: impl FnOnce() -> Option<Error>,
        now: Instant,
    ) {
        if self.is_over() {
            return;
        }
        self.facts.unlisted.extend(report.new_partitions);
        self.facts.seen |= report.sent;
        if report.started {
            self.start_clock(now);
        }
        let is_expired = self.facts.expires.is_some_and(|at| at <= now);
        if let Some(failure) = report.failure {
            // Sequences may have gaps, and a request that was given up may yet arrive.
            self.stale |= report.sent;
            self.spoil(failure, now);
        } else if is_expired && !self.is_decided() {
            self.spoil(self.expiry(holdup), now);
        }
        // Under version 2 the abort itself fences whatever arrives after it.
        let is_v2 = self.terms.as_ref().is_some_and(|terms| terms.is_v2);
        let is_drained = !self.asking && (!report.in_flight || is_v2 || is_expired);
        match &self.phase {
            _ if report.pending => {}
            Phase::Flushing if self.facts.has_inputs => self.phase = Phase::Staging,
            Phase::Flushing if self.facts.seen => {
                self.phase = Phase::Committing { in_doubt: false }
            }
            Phase::Flushing => self.committed(),
            Phase::Draining(reason) if is_drained && self.facts.seen => {
                self.phase = Phase::Aborting(reason.clone());
            }
            Phase::Draining(reason) if is_drained => self.phase = Phase::Over(Err(reason.clone())),
            _ => {}
        }
    }

    /// A transaction is given up a little before the coordinator would do that, because under
    /// version 1 the coordinator also fences the producer.
    fn start_clock(&mut self, now: Instant) {
        self.facts.expires.get_or_insert(after(now, self.timeout - self.timeout / 10));
    }

    fn expiry(&self, holdup: impl FnOnce() -> Option<Error>) -> Error {
        let message = format!("it came too near its transaction_timeout of {:?}", self.timeout);
        let cause = self.last_error.clone().or_else(holdup);
        Error::new(ErrorKind::Timeout, message).caused_by_any(cause)
    }

    pub(super) fn committed(&mut self) {
        (self.phase, self.aborts) = (Phase::Over(Ok(())), 0);
        self.effects.push_back(Effect::Settle(Settlement::Committed));
    }

    /// Lets a commit finish, and aborts a transaction that is still open.
    pub(in crate::transaction) fn close(&mut self, now: Instant) {
        self.dead.get_or_insert_with(Error::closed);
        if matches!(self.phase, Phase::Open) {
            self.abort_because(Error::closed(), now);
        }
    }

    /// Nothing more can be asked of the coordinator.
    pub(in crate::transaction) fn die(&mut self, cause: Error) {
        let (error, settlement) = match self.phase {
            Phase::Over(_) => {
                self.dead.get_or_insert(cause);
                return;
            }
            Phase::Committing { in_doubt } if in_doubt || self.asking => {
                (unknown(cause.clone()), Settlement::Unknown(unknown(cause.clone())))
            }
            _ => (cause.clone().context("the transaction was not committed"), Settlement::Aborted),
        };
        (self.phase, self.dead) = (Phase::Over(Err(error)), Some(cause));
        self.effects.extend([Effect::Condemn, Effect::Settle(settlement)]);
    }
}
