//! Every decision of a transactional producer. Events and the time go in; requests, effects and the
//! next deadline come out. One request is in flight at a time.
//!
//! A commit goes `Open`, `Flushing`, `Staging`, `Offering`, `Committing`, `Over`. Until `Committing`
//! anything can turn it to `Draining`, `Aborting`, `Over`. From then on only the coordinator can.

mod answers;
mod course;

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

pub(super) use self::answers::Answer;
use crate::consumer::Settlement;
use crate::error::{Error, ErrorKind, Result};
use crate::producer::{ProducerIdAndEpoch, TxnIdentity};
use crate::time::Backoff;
use crate::topic::TopicPartition;

/// Something to attempt once. Each is followed by its [`Answer`].
#[derive(Debug)]
pub(super) enum Ask {
    /// Get a new epoch, as the holder of this one or as a new instance.
    Identify(Option<ProducerIdAndEpoch>),
    List(TxnIdentity, Vec<TopicPartition>),
    /// Fix the inputs' offsets, by this time.
    Stage(Instant),
    /// Give those to their groups' coordinators.
    Offer(TxnIdentity),
    End {
        terms: TxnIdentity,
        commit: bool,
    },
}

/// What an event means for records and inputs. It must be applied before anybody else sees the machine.
#[derive(Debug)]
pub(super) enum Effect {
    Open(TxnIdentity),
    /// This many more partitions may send.
    Listed(usize),
    Flush,
    Condemn,
    Settle(Settlement),
}

#[derive(Debug)]
enum Phase {
    Open,
    Flushing,
    Staging,
    Offering,
    /// `in_doubt` once some attempt may have taken effect.
    Committing {
        in_doubt: bool,
    },
    /// Waiting for the answers to requests, which must not arrive after the abort.
    Draining(Error),
    Aborting(Error),
    Over(Result<()>),
}

/// What is known of the latest transaction.
#[derive(Debug, Default)]
struct Facts {
    has_inputs: bool,
    /// Whether the coordinator may have heard of it.
    seen: bool,
    unlisted: Vec<TopicPartition>,
    /// When it is given up, unless it is `Committing`. The clock starts with its first record.
    expires: Option<Instant>,
}

#[derive(Debug)]
pub(super) struct Machine {
    timeout: Duration,
    backoff: Backoff,
    terms: Option<TxnIdentity>,
    /// Whether the next transaction needs a new epoch.
    stale: bool,
    phase: Phase,
    facts: Facts,
    asking: bool,
    /// Failed attempts in a row, the last one's error, and when the next may be made.
    failures: u32,
    last_error: Option<Error>,
    retry_at: Option<Instant>,
    /// Transactions in a row that were forced to abort, and until when the next is held back.
    aborts: u32,
    rest_until: Option<Instant>,
    /// Why no transaction can begin any more.
    dead: Option<Error>,
    pub(super) effects: VecDeque<Effect>,
}

impl Machine {
    pub(super) fn new(timeout: Duration, backoff: Backoff) -> Self {
        Self {
            timeout,
            backoff,
            terms: None,
            stale: true,
            phase: Phase::Over(Ok(())),
            facts: Facts::default(),
            asking: false,
            failures: 0,
            last_error: None,
            retry_at: None,
            aborts: 0,
            rest_until: None,
            dead: None,
            effects: VecDeque::new(),
        }
    }

    /// The next thing to attempt, if it is time for one.
    pub(super) fn ask(&mut self, now: Instant) -> Option<Ask> {
        self.retry_at.take_if(|at| *at <= now);
        self.rest_until.take_if(|at| *at <= now);
        if self.asking || self.retry_at.is_some() {
            return None;
        }
        let ask = match (&self.phase, self.terms.clone()) {
            (Phase::Over(_), terms) if self.stale && self.dead.is_none() => {
                Ask::Identify(terms.map(|terms| terms.producer))
            }
            (Phase::Open | Phase::Flushing, Some(terms)) if !self.facts.unlisted.is_empty() => {
                Ask::List(terms, self.facts.unlisted.clone())
            }
            (Phase::Staging, _) => Ask::Stage(self.facts.expires.unwrap_or(now)),
            (Phase::Offering, Some(terms)) => {
                self.facts.seen = true;
                Ask::Offer(terms)
            }
            (Phase::Committing { .. }, Some(terms)) => Ask::End { terms, commit: true },
            (Phase::Aborting(_), Some(terms)) => Ask::End { terms, commit: false },
            _ => return None,
        };
        self.asking = true;
        Some(ask)
    }

    pub(super) fn deadline(&self, now: Instant) -> Option<Instant> {
        let expires = self.facts.expires.filter(|&at| at > now && !self.is_over());
        [self.retry_at, self.rest_until, expires].into_iter().flatten().min()
    }

    /// Whether a transaction may begin, once that is known.
    pub(super) fn readiness(&self) -> Option<Result<()>> {
        let is_ready = self.is_over() && !self.stale && self.rest_until.is_none();
        self.dead.clone().map(Err).or(is_ready.then_some(Ok(())))
    }

    /// Whether the transaction has taken its direction, which it does by the time that it expires.
    pub(super) fn is_decided(&self) -> bool {
        !matches!(self.phase, Phase::Open | Phase::Flushing | Phase::Staging | Phase::Offering)
    }

    pub(super) fn is_committing(&self) -> bool {
        matches!(self.phase, Phase::Committing { .. })
    }

    pub(super) fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Over(_))
    }

    pub(super) fn is_finished(&self) -> bool {
        self.dead.is_some() && self.is_over()
    }

    /// The latest transaction's outcome, as far as it is known.
    pub(super) fn verdict(&self) -> Result<()> {
        match &self.phase {
            Phase::Over(verdict) => verdict.clone(),
            Phase::Draining(reason) | Phase::Aborting(reason) => Err(reason.clone()),
            _ => Err(unknown(self.obstacle())),
        }
    }

    /// Why the coordinator has not got further.
    pub(super) fn obstacle(&self) -> Error {
        let error = Error::new(ErrorKind::Timeout, "the coordinator did not answer in time");
        error.caused_by_any(self.last_error.clone())
    }

    /// Why no transaction can begin, after a wait for that.
    pub(super) fn unreadiness(&self) -> Error {
        match self.phase {
            Phase::Committing { .. } => unknown(self.obstacle()),
            _ => self.obstacle(),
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
