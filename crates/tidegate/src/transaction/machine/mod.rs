//! Every decision of a transactional producer. Events and the time go in; requests, effects and the
//! next deadline come out. One request is in flight at a time.
//!
//! A commit goes through `Open`, `Flushing`, `StagingOffsets`, `SendingOffsets`, `Committing` and `Complete`. Before
//! `Committing` anything can turn it to `Draining`, `Aborting` and `Complete`. From then on only the coordinator can.

mod codes;
mod epoch;
mod events;
mod logs;
mod responses;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::Instant;

use self::epoch::{EpochBump, Step};
pub(super) use self::responses::Response;
use crate::consumer::TxnOutcome;
use crate::error::{Error, ErrorKind, Result};
use crate::machine::{Effects, Machine, Pacer};
use crate::producer::{ProducerIdAndEpoch, TxnIdentity};
use crate::time::Backoff;
use crate::topic::TopicPartition;

/// Something to attempt once. Each is followed by its [`Response`].
#[derive(Debug)]
pub(super) enum Action {
    /// Get a new epoch: as the holder of this one and by this time, or else as a new instance.
    InitProducerId(Option<(ProducerIdAndEpoch, Instant)>),
    /// Version 1 needs this before a partition is written to.
    AddPartitionsToTxn(TxnIdentity, Vec<TopicPartition>),
    /// Fix the inputs' offsets, by this time.
    StageOffsets(Instant),
    /// Send those to their groups' coordinators, after AddOffsetsToTxn under version 1.
    TxnOffsetCommit(TxnIdentity),
    EndTxn {
        identity: TxnIdentity,
        commit: bool,
    },
}

impl Action {
    fn name(&self) -> &'static str {
        match self {
            Self::InitProducerId(_) => "InitProducerId",
            Self::AddPartitionsToTxn(..) => "AddPartitionsToTxn",
            Self::StageOffsets(_) => "OffsetCommit",
            Self::TxnOffsetCommit(_) => "TxnOffsetCommit",
            Self::EndTxn { .. } => "EndTxn",
        }
    }
}

/// What an event means for the producer and the consumers. Unlike [`Effects`], it must be applied before anybody else
/// sees the machine.
#[derive(Debug)]
pub(super) enum Command {
    Begin(TxnIdentity),
    /// This many more partitions may send.
    PartitionsAdded(usize),
    Flush,
    FailBatches,
    Settle(TxnOutcome),
}

#[derive(Debug)]
enum Phase {
    Open,
    /// The user has asked for a commit, and some records have yet to be written.
    Flushing,
    StagingOffsets,
    SendingOffsets,
    /// `in_doubt` once some attempt may have taken effect.
    Committing {
        in_doubt: bool,
    },
    /// A commit that is in doubt has been refused. If an abort under the same epoch succeeds, it did not take effect.
    Resolving(Error),
    /// Waiting for the answers to requests, which must not arrive after the abort.
    Draining(Error),
    Aborting(Error),
    Complete(Result<()>),
}

/// What is known of the latest transaction.
#[derive(Debug, Default)]
struct TxnState {
    has_inputs: bool,
    /// Whether the coordinator may have heard of it.
    may_be_ongoing: bool,
    partitions_to_add: Vec<TopicPartition>,
    /// When it is given up, unless it is `Committing`. The clock starts with its first record.
    expires_at: Option<Instant>,
}

#[derive(Debug)]
pub(super) struct TransactionMachine {
    id: Arc<str>,
    timeout: Duration,
    backoff: Backoff,
    identity: Option<TxnIdentity>,
    /// Whether the next transaction needs a new epoch.
    needs_new_epoch: bool,
    bump: EpochBump,
    /// Whether InitProducerId names the producer that is asking, which it does from Kafka 2.5.
    can_resume: bool,
    /// Why the coordinator has refused a new epoch for now. It is asked again once `begin` has returned this.
    epoch_refusal: Option<Error>,
    phase: Phase,
    txn: TxnState,
    /// Keeps to one action at a time, and backs off after one fails.
    retry: Pacer,
    /// The name of the latest action, for the logs.
    last_request: &'static str,
    /// Why the latest action failed, if it is to be retried.
    last_error: Option<Error>,
    /// Whether an abort has been forced since the last commit.
    has_forced_abort: bool,
    /// Holds the next transaction back after each further one.
    next_begin: Pacer,
    /// Why no transaction can begin any more.
    stop_reason: Option<Error>,
    rng: Rng,
    commands: VecDeque<Command>,
    effects: Effects,
}

impl TransactionMachine {
    pub(super) fn new(id: Arc<str>, timeout: Duration, backoff: Backoff, rng: Rng) -> Self {
        Self {
            id,
            timeout,
            backoff,
            identity: None,
            needs_new_epoch: true,
            bump: EpochBump::default(),
            can_resume: false,
            epoch_refusal: None,
            phase: Phase::Complete(Ok(())),
            txn: TxnState::default(),
            retry: Pacer::default(),
            last_request: "",
            last_error: None,
            has_forced_abort: false,
            next_begin: Pacer::default(),
            stop_reason: None,
            rng,
            commands: VecDeque::new(),
            effects: Effects::default(),
        }
    }

    pub(super) fn next_command(&mut self) -> Option<Command> {
        self.commands.pop_front()
    }

    fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        self.log_phase();
    }

    /// What the phase calls for, whether or not it is time for that.
    fn next_action(&self, now: Instant) -> Option<Action> {
        let action = match (&self.phase, self.identity.clone()) {
            (Phase::Complete(_), identity) if self.needs_new_epoch && self.refusal().is_none() => {
                let Some(identity) = identity else { return Some(Action::InitProducerId(None)) };
                match self.bump.next_step(now)? {
                    Step::Check => Action::EndTxn { identity, commit: false },
                    Step::Request(by) => Action::InitProducerId(Some((identity.producer, by))),
                }
            }
            (Phase::Open | Phase::Flushing, Some(identity))
                if !self.txn.partitions_to_add.is_empty() =>
            {
                Action::AddPartitionsToTxn(identity, self.txn.partitions_to_add.clone())
            }
            (Phase::StagingOffsets, _) => Action::StageOffsets(self.txn.expires_at.unwrap_or(now)),
            (Phase::SendingOffsets, Some(identity)) => Action::TxnOffsetCommit(identity),
            (Phase::Committing { .. }, Some(identity)) => Action::EndTxn { identity, commit: true },
            (Phase::Resolving(_) | Phase::Aborting(_), Some(identity)) => {
                Action::EndTxn { identity, commit: false }
            }
            _ => return None,
        };
        Some(action)
    }

    /// Whether a transaction may begin, once that is known.
    pub(super) fn readiness(&self, now: Instant) -> Option<Result<()>> {
        let is_ready = self.is_complete() && !self.needs_new_epoch && self.next_begin.is_due(now);
        self.refusal().cloned().map(Err).or(is_ready.then_some(Ok(())))
    }

    /// Why no transaction can begin, for good or for now.
    fn refusal(&self) -> Option<&Error> {
        self.stop_reason.as_ref().or(self.epoch_refusal.as_ref())
    }

    /// Whether the transaction is committing, aborting or complete, which it is by the time that it expires.
    pub(super) fn is_decided(&self) -> bool {
        !matches!(
            self.phase,
            Phase::Open | Phase::Flushing | Phase::StagingOffsets | Phase::SendingOffsets
        )
    }

    pub(super) fn is_committing(&self) -> bool {
        matches!(self.phase, Phase::Committing { .. } | Phase::Resolving(_))
    }

    pub(super) fn is_complete(&self) -> bool {
        matches!(self.phase, Phase::Complete(_))
    }

    pub(super) fn is_finished(&self) -> bool {
        self.stop_reason.is_some() && self.is_complete()
    }

    /// The latest transaction's outcome, as far as it is known.
    pub(super) fn outcome(&self) -> Result<()> {
        match &self.phase {
            Phase::Complete(outcome) => outcome.clone(),
            Phase::Draining(reason) | Phase::Aborting(reason) => Err(reason.clone()),
            _ => Err(unknown(self.delay_cause())),
        }
    }

    /// Why the coordinator has not got further.
    pub(super) fn delay_cause(&self) -> Error {
        let error = Error::new(ErrorKind::Timeout, "the coordinator did not answer in time");
        error.caused_by_any(self.last_error.clone())
    }

    /// Why no transaction can begin, after a wait for that.
    pub(super) fn not_ready_error(&self) -> Error {
        if self.is_committing() { unknown(self.delay_cause()) } else { self.delay_cause() }
    }
}

impl Machine for TransactionMachine {
    type Action = Action;

    fn poll(&mut self, now: Instant) -> Option<Action> {
        let action = self.next_action(now)?;
        if !self.retry.try_start(now) {
            return None;
        }
        match action {
            Action::TxnOffsetCommit(_) => self.txn.may_be_ongoing = true,
            Action::EndTxn { .. } if self.is_complete() => self.bump.on_check_sent(now),
            Action::InitProducerId(Some((_, deadline))) => self.bump.on_request_sent(deadline),
            _ => {}
        }
        self.last_request = action.name();
        Some(action)
    }

    /// At the deadline the driver reports [progress](Self::on_progress) before it polls, as it does at every wake-up.
    fn deadline(&self, now: Instant) -> Option<Instant> {
        let expires_at = self.txn.expires_at.filter(|&at| at > now && !self.is_complete());
        [self.retry.deadline(now), self.next_begin.deadline(now), expires_at]
            .into_iter()
            .flatten()
            .min()
    }

    fn take_effects(&mut self) -> Effects {
        std::mem::take(&mut self.effects)
    }
}

fn unknown(cause: Error) -> Error {
    Error::new(ErrorKind::OutcomeUnknown, "the transaction may or may not have been committed")
        .caused_by(cause)
}

fn aborted() -> Error {
    Error::new(ErrorKind::Aborted, "the transaction was aborted")
}
