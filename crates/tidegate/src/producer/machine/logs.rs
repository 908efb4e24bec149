//! The machine's log lines. Each is put off until the lock is released.
//!
//! A send logs nothing about itself, or a logger that sends would call itself without end.

use std::sync::Arc;
use std::time::Duration;

use tracing::debug;
use tracing::field::display;

use super::ProducerMachine;
use super::queue::QueueId;
use super::sequence::ProducerIdAndEpoch;
use crate::error::Error;
use crate::log;
use crate::producer::Outcome;
use crate::topic::BrokerId;

impl ProducerMachine {
    pub(super) fn log_retry(
        &mut self,
        id: QueueId,
        broker: BrokerId,
        error: &Error,
        backoff: Duration,
    ) {
        let (topic, partition) = self.topic_and_partition(id);
        let failures = self.queues[id].retry.failures();
        let error = error.clone();
        self.effects.defer(move || {
            let code = error.code().map(display);
            debug!(
                target: log::PRODUCER, %topic, partition, broker, code, failures, ?backoff, %error,
                "retrying Produce"
            );
        });
    }

    pub(super) fn log_failure(
        &mut self,
        id: QueueId,
        records: u32,
        outcome: Outcome,
        error: &Error,
    ) {
        let (topic, partition) = self.topic_and_partition(id);
        let error = error.clone();
        self.effects.defer(move || {
            let code = error.code().map(display);
            debug!(
                target: log::PRODUCER, %topic, partition, records, ?outcome, code, %error,
                "a batch failed"
            );
        });
    }

    pub(super) fn log_split(&mut self, id: QueueId, records: u32, batch_bytes: usize) {
        let (topic, partition) = self.topic_and_partition(id);
        self.effects.defer(move || {
            debug!(
                target: log::PRODUCER, %topic, partition, records, batch_bytes,
                "splitting a batch that is too large, and lowering the topic's batch size"
            );
        });
    }

    pub(super) fn log_sequence_restart(&mut self, id: QueueId, old: ProducerIdAndEpoch) {
        let (topic, partition) = self.topic_and_partition(id);
        self.effects.defer(move || {
            debug!(
                target: log::PRODUCER, %topic, partition, producer_id = old.id, old_epoch = old.epoch,
                "restarting the sequence under a new epoch"
            );
        });
    }

    pub(super) fn log_leader_change(
        &mut self,
        id: QueueId,
        old_leader: Option<BrokerId>,
        recreated: bool,
    ) {
        let (topic, partition) = self.topic_and_partition(id);
        let leader = self.queues[id].leader;
        self.effects.defer(move || {
            debug!(
                target: log::PRODUCER, %topic, partition, old_leader, leader, recreated,
                "the leader changed"
            );
        });
    }

    pub(super) fn log_no_leader(&mut self, id: QueueId) {
        let (topic, partition) = self.topic_and_partition(id);
        let error = self.delay_cause(id);
        self.effects.defer(move || {
            let code = error.code().map(display);
            debug!(
                target: log::PRODUCER, %topic, partition, code, %error,
                "records are waiting for a leader; refreshing metadata"
            );
        });
    }

    pub(super) fn log_connect_failure(&mut self, broker: BrokerId, error: Error) {
        self.effects.defer(move || {
            let will_retry = error.is_retriable();
            debug!(target: log::PRODUCER, broker, will_retry, %error, "cannot connect to a leader");
        });
    }

    pub(super) fn log_throttle(&mut self, broker: BrokerId, throttle: Duration) {
        self.effects.defer(move || {
            debug!(target: log::PRODUCER, broker, ?throttle, "holding requests back for a throttle");
        });
    }

    pub(super) fn log_producer_id(&mut self, ProducerIdAndEpoch { id, epoch }: ProducerIdAndEpoch) {
        self.effects.defer(move || {
            debug!(target: log::PRODUCER, producer_id = id, epoch, "got a producer id");
        });
    }

    pub(super) fn log_producer_id_failure(&mut self, error: Error, backoff: Duration) {
        self.effects.defer(move || {
            let code = error.code().map(display);
            debug!(target: log::PRODUCER, code, ?backoff, %error, "InitProducerId failed");
        });
    }

    pub(super) fn log_close(&mut self) {
        let buffered_bytes = self.budget.used();
        self.effects.defer(move || debug!(target: log::PRODUCER, buffered_bytes, "closing"));
    }

    fn topic_and_partition(&self, id: QueueId) -> (Arc<str>, Option<i32>) {
        let queue = &self.queues[id];
        (Arc::clone(&self.topics[queue.topic].name), queue.partition)
    }
}
