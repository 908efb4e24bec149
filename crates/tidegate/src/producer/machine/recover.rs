//! Acting on answers, so that every record is stored once and in order.
//!
//! After any failure a queue drains, and then sends its oldest batch alone. A retry keeps its numbers and its
//! boundaries, so the broker can tell it from a new batch.

use std::time::Duration;

use tokio::time::Instant;

use super::batch::BatchKey;
use super::dispatch::Flight;
use super::queue::QueueId;
use super::sequence::Sequence;
use super::verdict::{Remedy, Verdict, proves_unwritten, suggests_move};
use super::{Action, Machine};
use crate::error::{Error, ErrorKind};
use crate::time::after;
use crate::topic::BrokerId;

/// How long after an acknowledgement a broker is trusted to remember the producer. By default it does for a day.
const BROKER_MEMORY: Duration = Duration::from_secs(60);

impl Machine {
    /// Takes a verdict for each of a request's shipments, in their order.
    pub(in crate::producer) fn answered(
        &mut self,
        flight: Flight,
        verdicts: Vec<Verdict>,
        throttle: Duration,
        now: Instant,
    ) {
        let Flight { broker, sent_at, batches, .. } = flight;
        let node = self.nodes.entry(broker).or_default();
        node.in_flight -= 1;
        node.silent_since = (node.in_flight > 0).then_some(now);
        node.last_error = match verdicts.first() {
            Some(Verdict::Lost(error)) => Some(error.clone()),
            _ => None,
        };
        if !throttle.is_zero() {
            node.throttled_until = node.throttled_until.max(Some(after(now, throttle)));
        }
        self.meter.answered(now - sent_at, throttle);
        for (key, verdict) in batches.into_iter().zip(verdicts) {
            self.queues[key.queue].in_flight -= 1;
            self.judge(key, broker, verdict, now);
            self.review(key.queue, now);
        }
        self.review_node(broker, now);
        self.note_answer();
    }

    fn judge(&mut self, key: BatchKey, broker: BrokerId, verdict: Verdict, now: Instant) {
        let queue = &mut self.queues[key.queue];
        let Some(at) = queue.position(key) else { return };
        queue.batches[at].in_flight = false;
        match verdict {
            Verdict::Written { offset, append_time } => {
                // The broker took this batch after those before it, so they can no longer move behind it.
                if self.limits.idempotent {
                    queue.batches.iter_mut().take(at).for_each(|earlier| earlier.in_doubt = true);
                }
                if at == 0 && queue.leader == Some(broker) {
                    queue.forget_setbacks();
                    queue.remembered_until = Some(now + BROKER_MEMORY);
                }
                self.succeed(key.queue, at, offset, append_time);
            }
            Verdict::Refused { error, culprits } => {
                queue.refused = queue.leader == Some(broker);
                self.remedy(key.queue, at, broker, error, culprits, now);
            }
            Verdict::Lost(error) => self.remedy(key.queue, at, broker, error, Vec::new(), now),
        }
    }

    fn remedy(
        &mut self,
        id: QueueId,
        at: usize,
        broker: BrokerId,
        error: Error,
        culprits: Vec<(u32, Error)>,
        now: Instant,
    ) {
        let queue = &mut self.queues[id];
        (queue.draining, queue.remembered_until) = (true, None);
        let batch = &mut queue.batches[at];
        batch.in_doubt |= !proves_unwritten(&error);
        let (in_doubt, is_numbered) = (batch.in_doubt, batch.number.is_some());
        let is_divisible =
            !in_doubt && batch.payload.as_ref().is_some_and(|payload| payload.count() > 1);
        match Remedy::of(&error) {
            Remedy::Retry => self.back_off(id, broker, error, now),
            // Behind another batch, this is only the echo of that one's failure.
            Remedy::Renumber if at > 0 => {}
            Remedy::Renumber if is_numbered && !in_doubt && self.scope.is_none() => {
                // A known gap explains it. Otherwise the broker has lost track, and may do so again.
                if !std::mem::replace(&mut queue.gap, true) {
                    self.back_off(id, broker, error, now);
                }
            }
            Remedy::Split if is_divisible => self.split(id, at),
            Remedy::GiveUp if !in_doubt && !culprits.is_empty() => {
                self.weed(id, at, error, culprits)
            }
            Remedy::Renumber | Remedy::Split | Remedy::GiveUp => self.fail(id, at, error),
        }
    }

    fn back_off(&mut self, id: QueueId, broker: BrokerId, error: Error, now: Instant) {
        let queue = &mut self.queues[id];
        // A new leader is tried at once, and the batches of one round share one wait.
        if queue.leader == Some(broker) && queue.retry_at.is_none() {
            queue.setbacks = queue.setbacks.saturating_add(1);
            queue.retry_at =
                Some(after(now, self.limits.backoff.delay(queue.setbacks, &mut self.random)));
            if suggests_move(&error) && !matches!(self.actions.back(), Some(Action::Refresh)) {
                self.actions.push_back(Action::Refresh);
            }
        }
        queue.last_error = Some(error);
    }

    /// Once nothing of a queue is on the wire, lets it send again, under a new epoch if its sequence has a gap.
    pub(super) fn recover_if_drained(&mut self, id: QueueId) {
        let queue = &mut self.queues[id];
        if queue.in_flight > 0 {
            return;
        }
        queue.draining = false;
        self.budget.release(&mut queue.holding, std::mem::take(&mut queue.orphaned));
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
        queue.batches.iter_mut().for_each(|batch| batch.number = None);
        (queue.gap, queue.remembered_until) = (false, None);
        if self.scope.is_some() {
            queue.sequence.iter_mut().for_each(Sequence::close_hole);
        } else if let Some(sequence) = queue.sequence.take() {
            self.identities.retire(sequence);
            self.meter.counts.sequence_restarts += 1;
        }
    }
}
