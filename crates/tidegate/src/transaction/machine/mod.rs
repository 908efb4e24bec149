//! Every decision of a transactional producer. Events and the time go in; requests, effects and the
//! next deadline come out. One request is in flight at a time.
//!
//! A commit goes through `Open`, `Flushing`, `StagingOffsets`, `SendingOffsets`, `Committing` and `Complete`. Before
//! `Committing` anything can turn it to `Draining`, `Aborting` and `Complete`. From then on only the coordinator can.

mod events;
mod responses;

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

pub(super) use self::responses::Response;
use crate::consumer::Settlement;
use crate::error::{Error, ErrorKind, Result};
use crate::producer::{ProducerIdAndEpoch, TxnIdentity};
use crate::time::Backoff;
use crate::topic::TopicPartition;

/// Something to attempt once. Each is followed by its [`Response`].
#[derive(Debug)]
pub(super) enum Action {
    /// Get a new epoch, as the holder of this one or as a new instance.
    InitProducerId(Option<ProducerIdAndEpoch>),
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

/// What an event means for records and inputs. It must be applied before anybody else sees the machine.
#[derive(Debug)]
pub(super) enum Command {
    Begin(TxnIdentity),
    /// This many more partitions may send.
    PartitionsAdded(usize),
    Flush,
    FailBatches,
    Settle(Settlement),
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
    timeout: Duration,
    backoff: Backoff,
    identity: Option<TxnIdentity>,
    /// Whether the next transaction needs a new epoch.
    needs_new_epoch: bool,
    phase: Phase,
    txn: TxnState,
    in_flight: bool,
    /// Failed attempts in a row, the last one's error, and when the next may be made.
    failures: u32,
    last_error: Option<Error>,
    retry_at: Option<Instant>,
    /// Transactions in a row that were forced to abort, and until when the next is held back.
    forced_aborts: u32,
    next_begin_at: Option<Instant>,
    /// Why no transaction can begin any more.
    stop_reason: Option<Error>,
    pub(super) commands: VecDeque<Command>,
}

impl TransactionMachine {
    pub(super) fn new(timeout: Duration, backoff: Backoff) -> Self {
        Self {
            timeout,
            backoff,
            identity: None,
            needs_new_epoch: true,
            phase: Phase::Complete(Ok(())),
            txn: TxnState::default(),
            in_flight: false,
            failures: 0,
            last_error: None,
            retry_at: None,
            forced_aborts: 0,
            next_begin_at: None,
            stop_reason: None,
            commands: VecDeque::new(),
        }
    }

    /// The next thing to attempt, if it is time for one.
    pub(super) fn poll(&mut self, now: Instant) -> Option<Action> {
        self.retry_at.take_if(|at| *at <= now);
        self.next_begin_at.take_if(|at| *at <= now);
        if self.in_flight || self.retry_at.is_some() {
            return None;
        }
        let action = match (&self.phase, self.identity.clone()) {
            (Phase::Complete(_), identity)
                if self.needs_new_epoch && self.stop_reason.is_none() =>
            {
                Action::InitProducerId(identity.map(|identity| identity.producer))
            }
            (Phase::Open | Phase::Flushing, Some(identity))
                if !self.txn.partitions_to_add.is_empty() =>
            {
                Action::AddPartitionsToTxn(identity, self.txn.partitions_to_add.clone())
            }
            (Phase::StagingOffsets, _) => Action::StageOffsets(self.txn.expires_at.unwrap_or(now)),
            (Phase::SendingOffsets, Some(identity)) => {
                self.txn.may_be_ongoing = true;
                Action::TxnOffsetCommit(identity)
            }
            (Phase::Committing { .. }, Some(identity)) => Action::EndTxn { identity, commit: true },
            (Phase::Aborting(_), Some(identity)) => Action::EndTxn { identity, commit: false },
            _ => return None,
        };
        self.in_flight = true;
        Some(action)
    }

    pub(super) fn deadline(&self, now: Instant) -> Option<Instant> {
        let expires_at = self.txn.expires_at.filter(|&at| at > now && !self.is_complete());
        [self.retry_at, self.next_begin_at, expires_at].into_iter().flatten().min()
    }

    /// Whether a transaction may begin, once that is known.
    pub(super) fn readiness(&self) -> Option<Result<()>> {
        let is_ready = self.is_complete() && !self.needs_new_epoch && self.next_begin_at.is_none();
        self.stop_reason.clone().map(Err).or(is_ready.then_some(Ok(())))
    }

    /// Whether the transaction is committing, aborting or complete, which it is by the time that it expires.
    pub(super) fn is_decided(&self) -> bool {
        !matches!(
            self.phase,
            Phase::Open | Phase::Flushing | Phase::StagingOffsets | Phase::SendingOffsets
        )
    }

    pub(super) fn is_committing(&self) -> bool {
        matches!(self.phase, Phase::Committing { .. })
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
        match self.phase {
            Phase::Committing { .. } => unknown(self.delay_cause()),
            _ => self.delay_cause(),
        }
    }
}

fn unknown(cause: Error) -> Error {
    Error::new(ErrorKind::OutcomeUnknown, "the transaction may or may not have been committed")
        .caused_by(cause)
}

fn aborted() -> Error {
    Error::new(ErrorKind::Aborted, "the transaction was aborted")
}
