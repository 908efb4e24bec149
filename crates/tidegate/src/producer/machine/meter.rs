//! The producer's counters, and the snapshot that is made of them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::ProducerMachine;
use super::batch::Batch;
use super::queue::QueueId;
use crate::producer::outcome::Outcome;
use crate::stats::{
    FAILING_TIMEOUT, Histogram, OutputCounts, OutputStats, OutputWait, ProducerStats,
};

#[derive(Debug, Default)]
pub(super) struct Meter {
    pub(super) counts: OutputCounts,
    queue_time: Histogram,
    wire_time: Histogram,
}

impl Meter {
    pub(super) fn record_send(&mut self, batch: &Batch, size: usize, now: Instant) {
        if batch.attempts > 0 {
            self.counts.retries += 1;
            return;
        }
        self.counts.batches += 1;
        self.counts.raw_bytes += batch.raw_size as u64;
        self.counts.wire_bytes += size as u64;
        self.queue_time.record(now - batch.created.at);
    }

    pub(super) fn record_response(&mut self, round_trip: Duration, throttle: Duration) {
        self.wire_time.record(round_trip);
        self.counts.throttles += u64::from(!throttle.is_zero());
    }

    pub(super) fn record_failure(&mut self, outcome: Outcome, records: u32) {
        match outcome {
            Outcome::NotWritten => self.counts.not_written += u64::from(records),
            Outcome::Unknown => self.counts.unknown += u64::from(records),
        }
    }
}

impl ProducerMachine {
    pub(in crate::producer) fn stats(&self, now: Instant) -> ProducerStats {
        let mut outputs: Vec<_> =
            (0..self.queues.len()).filter_map(|at| self.output_stats(QueueId(at), now)).collect();
        outputs.sort_unstable_by(|a, b| (&a.topic, a.partition).cmp(&(&b.topic, b.partition)));
        ProducerStats {
            buffer_limit: self.limits.buffer_bytes,
            buffer_used: self.budget.used(),
            buffer_peak: self.budget.peak(),
            spare_bytes: self.budget.spare_bytes(),
            waiting_senders: self.admission.waiting(),
            counts: self.meter.counts,
            queue_time: self.meter.queue_time.summary(),
            wire_time: self.meter.wire_time.summary(),
            outputs,
        }
    }

    /// The topics that have an old batch which is not merely behind others, each with that batch's age.
    pub(in crate::producer) fn failing_topics(&self, now: Instant) -> Vec<(Arc<str>, Duration)> {
        let failing = (0..self.queues.len()).filter_map(|at| {
            let queue = &self.queues[QueueId(at)];
            let age = now - queue.batches.front()?.created.at;
            let answered_at = queue.leader.and_then(|leader| self.nodes.get(&leader)?.answered_at);
            let is_silent = answered_at.is_none_or(|at| now - at >= FAILING_TIMEOUT);
            let is_lingering = self.waits(QueueId(at), now).0 == Some(OutputWait::Batching);
            let is_failing = queue.retry.failures() > 0 || (is_silent && !is_lingering);
            (age >= FAILING_TIMEOUT && is_failing)
                .then(|| (self.topics[queue.topic].name.clone(), age))
        });
        Vec::from_iter(BTreeMap::from_iter(failing))
    }

    /// Nothing for a queue that has never waited.
    fn output_stats(&self, id: QueueId, now: Instant) -> Option<OutputStats> {
        let queue = &self.queues[id];
        let (waiting_on, totals) = self.waits(id, now);
        let spent = OutputWait::ALL.into_iter().zip(totals).filter(|(_, total)| !total.is_zero());
        let waited_us: Vec<_> =
            spent.map(|(reason, total)| (reason, total.as_micros() as u64)).collect();
        (waiting_on.is_some() || !waited_us.is_empty()).then(|| OutputStats {
            topic: self.topics[queue.topic].name.clone(),
            partition: queue.partition,
            leader: queue.leader,
            buffered: queue.usage.bytes(),
            batches_in_flight: queue.in_flight,
            waiting_on,
            waited_us,
        })
    }
}
