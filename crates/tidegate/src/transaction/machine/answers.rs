//! What each answer means.

use std::time::Duration;

use tokio::time::Instant;

use super::{Effect, Machine, Phase};
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::producer::{ProducerIdAndEpoch, TxnIdentity};
use crate::time::{Backoff, after};

/// The coordinator is busy only until the markers of the last transaction are written, which under
/// version 1 the next one nearly always has to wait for.
const WHILE_BUSY: Backoff =
    Backoff { min: Duration::from_millis(2), max: Duration::from_millis(100) };

#[derive(Debug)]
pub(in crate::transaction) enum Answer {
    Identified(TxnIdentity),
    Listed(usize),
    Staged,
    Offered,
    Ended {
        /// Version 2 gives each transaction an identity of its own.
        next: Option<ProducerIdAndEpoch>,
        /// Whether the cluster is on version 2 by now.
        is_v2: bool,
    },
}

impl Machine {
    pub(in crate::transaction) fn answered(&mut self, answer: Result<Answer>, now: Instant) {
        self.asking = false;
        match answer {
            Ok(answer) => {
                (self.failures, self.last_error) = (0, None);
                self.succeeded(answer);
            }
            Err(error) if error.is_passing() => self.retry(error, now),
            Err(error) => {
                (self.failures, self.last_error) = (0, None);
                self.refused(error, now);
            }
        }
    }

    fn succeeded(&mut self, answer: Answer) {
        match (answer, &self.phase) {
            (Answer::Identified(terms), _) => (self.terms, self.stale) = (Some(terms), false),
            (Answer::Listed(count), _) => {
                self.facts.seen = true;
                self.facts.unlisted.drain(..count);
                self.effects.push_back(Effect::Listed(count));
            }
            (Answer::Staged, Phase::Staging) => self.phase = Phase::Offering,
            (Answer::Offered, Phase::Offering) => {
                self.phase = Phase::Committing { in_doubt: false }
            }
            (Answer::Staged | Answer::Offered, _) => {}
            (Answer::Ended { next, is_v2 }, _) => self.ended(next, is_v2),
        }
    }

    fn ended(&mut self, next: Option<ProducerIdAndEpoch>, is_v2: bool) {
        if let Some(terms) = &mut self.terms {
            terms.producer = next.unwrap_or(terms.producer);
            self.stale = (self.stale && next.is_none()) || terms.is_v2 != is_v2;
        }
        match &self.phase {
            Phase::Committing { .. } => self.committed(),
            Phase::Aborting(reason) => self.phase = Phase::Over(Err(reason.clone())),
            _ => {}
        }
    }

    fn retry(&mut self, error: Error, now: Instant) {
        if may_take_effect(&error) {
            // Under one epoch, a request that arrives late is taken for part of the next transaction.
            (self.facts.seen, self.stale) = (true, true);
            if let Phase::Committing { in_doubt } = &mut self.phase {
                *in_doubt = true;
            }
        }
        let is_busy = error.code() == Some(ErrorCode::CONCURRENT_TRANSACTIONS);
        let backoff = if is_busy { WHILE_BUSY } else { self.backoff };
        self.failures = self.failures.saturating_add(1);
        self.retry_at = Some(after(now, backoff.delay(self.failures, &mut fastrand::Rng::new())));
        self.last_error = Some(error);
    }

    fn refused(&mut self, error: Error, now: Instant) {
        let is_not_open = error.code() == Some(ErrorCode::INVALID_TXN_STATE);
        let is_abortable = error.code() == Some(ErrorCode::TRANSACTION_ABORTABLE);
        match &self.phase {
            // Had an earlier attempt committed it, this one would have succeeded.
            Phase::Committing { in_doubt } if is_not_open || (is_abortable && !in_doubt) => {
                self.abort_because(error, now);
            }
            // The request that would have opened it was lost.
            Phase::Aborting(reason) if is_not_open => {
                (self.phase, self.stale) = (Phase::Over(Err(reason.clone())), true);
            }
            // An unreadable reply, or a code that is new, does not show that it was not committed.
            Phase::Committing { .. } if !ends_producer(&error) && may_take_effect(&error) => {
                self.phase = Phase::Committing { in_doubt: true };
                self.die(error);
            }
            Phase::Committing { .. } | Phase::Aborting(_) | Phase::Over(_) => {
                self.die(explain(error))
            }
            // Where there is something to abort, the answer to that tells whether the producer can go on.
            _ if ends_producer(&error) && !self.facts.seen => self.die(explain(error)),
            _ => self.spoil(error, now),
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

fn ends_producer(error: &Error) -> bool {
    const DISOWNED: [ErrorCode; 2] =
        [ErrorCode::INVALID_PRODUCER_ID_MAPPING, ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED];
    is_fenced(error) || error.code().is_some_and(|code| DISOWNED.contains(&code))
}

/// A fenced producer never asks for a new epoch: that would abort its successor's transaction.
fn explain(error: Error) -> Error {
    if !is_fenced(&error) {
        return error;
    }
    let message = "this producer is fenced: another has taken its transactional id, or the \
                   coordinator timed its transaction out";
    Error::new(ErrorKind::Fenced, message).caused_by(error)
}
