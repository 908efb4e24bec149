//! Acting on answers, so that every record is stored once and in order.
//!
//! After any failure a queue drains, and then sends its oldest batch alone. A retry keeps its numbers and its
//! boundaries, so the broker can tell it from a new batch.

use std::time::Duration;

use tokio::time::Instant;

use super::batch::BatchKey;
use super::dispatch::InFlightRequest;
use super::queue::QueueId;

use super::attempt::{AttemptResult, Recovery, proves_unwritten, suggests_move};
use super::{Action, ProducerMachine};
use crate::error::{Error, ErrorKind};
use crate::time::after;
use crate::topic::BrokerId;

/// How long after an acknowledgement a broker is trusted to remember the producer. By default it does for a day.
const PRODUCER_STATE_LIFETIME: Duration = Duration::from_secs(60);

/// How often a batch that a broker calls corrupt is sent again. The Java client goes on until the delivery timeout,
/// but brokers before 2.4 say this of a keyless record for a compacted topic, and all behind it would expire too.
const MAX_CORRUPT_RETRIES: u8 = 3;

impl ProducerMachine {
    /// Takes a result for each of a request's batches, in their order.
    pub(in crate::producer) fn on_produce_result(
        &mut self,
        request: InFlightRequest,
        results: Vec<AttemptResult>,
        throttle: Duration,
        now: Instant,
    ) {
        let InFlightRequest { broker, sent_at, batches, .. } = request;
        let node = self.nodes.entry(broker).or_default();
        node.in_flight -= 1;
        node.silent_since = (node.in_flight > 0).then_some(now);
        node.last_error = match results.first() {
            Some(AttemptResult::Lost(error)) => Some(error.clone()),
            _ => None,
        };
        if node.last_error.is_none() {
            node.answered_at = Some(now);
            node.round_trips.on_reply(sent_at, now);
        }
        if !throttle.is_zero() {
            node.throttled_until = node.throttled_until.max(Some(after(now, throttle)));
            self.log_throttle(broker, throttle);
        }
        self.meter.record_response(now - sent_at, throttle);
        for (key, result) in batches.into_iter().zip(results) {
            self.queues[key.queue].in_flight -= 1;
            self.on_attempt_result(key, broker, result, now);
            self.reschedule(key.queue, now);
        }
        self.reschedule_node(broker, now);
        self.update_health(broker, now);
        self.wake_txn_if_drained();
    }

    fn on_attempt_result(
        &mut self,
        key: BatchKey,
        broker: BrokerId,
        result: AttemptResult,
        now: Instant,
    ) {
        let queue = &mut self.queues[key.queue];
        let Some(at) = queue.position(key) else { return };
        queue.batches[at].in_flight = false;
        match result {
            AttemptResult::Written { offset, append_time } => {
                // The broker took this batch after those before it, so they can no longer move behind it.
                if self.limits.idempotent {
                    for earlier in queue.batches.iter_mut().take(at) {
                        earlier.in_doubt = true;
                    }
                }
                if at == 0 && queue.leader == Some(broker) {
                    queue.reset_backoff();
                    queue.remembered_until = Some(now + PRODUCER_STATE_LIFETIME);
                }
                self.complete(key.queue, at, offset, append_time);
            }
            AttemptResult::Refused { error, record_errors } => {
                queue.refused = queue.leader == Some(broker);
                self.recover(key.queue, at, broker, error, record_errors, now);
            }
            AttemptResult::Lost(error) => {
                self.recover(key.queue, at, broker, error, Vec::new(), now)
            }
        }
    }

    fn recover(
        &mut self,
        id: QueueId,
        at: usize,
        broker: BrokerId,
        error: Error,
        record_errors: Vec<(u32, Error)>,
        now: Instant,
    ) {
        let queue = &mut self.queues[id];
        queue.draining = true;
        queue.remembered_until = None;
        let batch = &mut queue.batches[at];
        batch.in_doubt |= !proves_unwritten(&error);
        let (in_doubt, is_numbered) = (batch.in_doubt, batch.number.is_some());
        let is_divisible =
            !in_doubt && batch.payload.as_ref().is_some_and(|payload| payload.count() > 1);
        let recovery = Recovery::of(&error);
        batch.failures = batch.failures.saturating_add((!error.is_unsent()).into());
        batch.corruptions += u8::from(recovery == Recovery::RetryBriefly);
        let may_retry = batch.corruptions <= MAX_CORRUPT_RETRIES
            && self.limits.retries.is_none_or(|retries| batch.failures <= retries);
        match recovery {
            Recovery::Retry | Recovery::RetryBriefly if may_retry => {
                self.back_off(id, broker, error, now)
            }
            // The batches behind it still need the pause, and the new leader.
            Recovery::Retry => {
                self.back_off(id, broker, error.clone(), now);
                self.fail(id, at, error);
            }
            // Behind another batch, this is only a consequence of that one's failure.
            Recovery::Renumber if at > 0 => {}
            Recovery::Renumber if is_numbered && !in_doubt && self.txn.is_none() => {
                // A known gap explains it. Otherwise the broker has lost track, and may do so again.
                if !std::mem::replace(&mut queue.gap, true) {
                    self.back_off(id, broker, error, now);
                }
            }
            Recovery::Split if is_divisible => self.split(id, at),
            Recovery::RetryBriefly | Recovery::GiveUp if !in_doubt && !record_errors.is_empty() => {
                self.drop_invalid_records(id, at, error, record_errors)
            }
            // The Java client also renumbers and splits a batch that is in doubt, which can store it twice. It may
            // restart a transaction's sequence at zero too, which gives two batches one number.
            Recovery::Renumber | Recovery::Split | Recovery::RetryBriefly | Recovery::GiveUp => {
                self.fail(id, at, error)
            }
        }
    }

    fn back_off(&mut self, id: QueueId, broker: BrokerId, error: Error, now: Instant) {
        let queue = &mut self.queues[id];
        // A new leader is tried at once, and the batches of one round share one wait.
        if queue.leader == Some(broker) && queue.retry.is_due(now) {
            let retry_at = queue.retry.on_failure(now, self.limits.backoff, &mut self.rng);
            self.log_retry(id, broker, &error, retry_at - now);
            // A refusal is about one partition, but a broker that is silent may have lost all that it led.
            if suggests_move(&error) && error.code().is_some() {
                self.refresh_topic_of(id);
            } else if suggests_move(&error)
                && !matches!(self.actions.back(), Some(Action::RefreshMetadata))
            {
                self.actions.push_back(Action::RefreshMetadata);
            }
        } else if queue.leader != Some(broker) {
            self.log_retry(id, broker, &error, Duration::ZERO);
        }
        self.queues[id].last_error = Some(error);
    }

    /// Once nothing of a queue is on the wire, lets it send again, under a new epoch if its sequence has a gap.
    pub(super) fn recover_if_drained(&mut self, id: QueueId) {
        let queue = &mut self.queues[id];
        if queue.in_flight > 0 {
            return;
        }
        queue.draining = false;
        self.budget.release(&mut queue.usage, std::mem::take(&mut queue.orphaned));
        // An oldest batch that is in doubt goes again as it was: the broker will either store it, know it, or refuse it.
        let must_ask =
            queue.batches.front().is_some_and(|oldest| oldest.in_doubt && oldest.number.is_some());
        if queue.gap && !queue.sealing && !must_ask {
            self.restart_sequence(id);
        }
    }

    fn restart_sequence(&mut self, id: QueueId) {
        while let Some(at) = self.queues[id].batches.position(|batch| batch.in_doubt) {
            let message = "an earlier batch failed, and sending this one under new numbers could store it twice";
            self.fail(id, at, Error::new(ErrorKind::OutcomeUnknown, message));
        }
        let queue = &mut self.queues[id];
        for batch in queue.batches.iter_mut() {
            batch.number = None;
        }
        queue.gap = false;
        queue.remembered_until = None;
        if self.txn.is_some() {
            if let Some(sequence) = &mut queue.sequence {
                sequence.rewind();
            }
        } else if let Some(sequence) = queue.sequence.take() {
            self.log_sequence_restart(id, sequence.producer);
            self.producer_id.retire(sequence);
            self.meter.counts.sequence_restarts += 1;
        }
    }
}
