//! Completing and failing batches, and explaining why one is late.

use std::collections::btree_map::Entry;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tidegate_wire::batch::Sealed;
use tokio::time::Instant;

use super::ProducerMachine;
use super::batch::{Batch, Payload};
use super::node::ConnectionState;
use super::queue::{Queue, QueueId};
use crate::error::{Error, ErrorKind};
use crate::producer::outcome::{Failure, Outcome, Receipt};
use crate::producer::promise::BatchResult;
use crate::topic::{BrokerId, TopicPartition};

impl ProducerMachine {
    pub(super) fn complete(
        &mut self,
        id: QueueId,
        at: usize,
        offset: Option<i64>,
        append_time: Option<i64>,
    ) {
        let Some(partition) = self.partition(id) else { return };
        let Some(mut batch) = self.queues[id].batches.remove(at) else { return };
        let payload = batch.payload.take();
        self.finish(batch, BatchResult::Written(Receipt { partition, offset, append_time }));
        if let Some(Payload::Sealed(sealed)) = payload {
            self.meter.counts.written += u64::from(sealed.header().count);
            // A buffer that the connection still holds is left to it.
            if let Some(buffer) = sealed.into_buffer() {
                self.budget.recycle(buffer);
            }
        }
    }

    pub(super) fn fail(&mut self, id: QueueId, at: usize, error: Error) {
        if let Some((batch, bytes)) = self.withdraw(id, at) {
            self.finish_with_failure(batch, bytes, vec![error]);
        }
    }

    /// Takes out a batch that will not be written as it stands. One that is being sealed stays.
    pub(super) fn withdraw(&mut self, id: QueueId, at: usize) -> Option<(Batch, Sealed)> {
        let queue = &mut self.queues[id];
        let bytes = queue.batches.get_mut(at)?.payload.take()?.freeze();
        let mut batch = queue.batches.remove(at)?;
        if let Some((sequence, number)) = queue.sequence.as_mut().zip(batch.number) {
            sequence.withdraw(number);
            queue.gap = true;
        }
        queue.draining = true;
        if batch.in_flight {
            batch.in_doubt = true;
            queue.orphaned += std::mem::take(&mut batch.charge);
        }
        Some((batch, bytes))
    }

    /// `causes` holds one error for each record, or one for all.
    pub(super) fn finish_with_failure(
        &mut self,
        mut batch: Batch,
        bytes: Sealed,
        causes: Vec<Error>,
    ) {
        let topic = Arc::clone(&self.topics[self.queues[batch.key.queue].topic].name);
        let partition = self.partition(batch.key.queue);
        let destination =
            partition.as_ref().map_or_else(|| format!("`{topic}`"), TopicPartition::to_string);
        let (outcome, verb) = match batch.in_doubt {
            true => (Outcome::Unknown, "may or may not have been"),
            false => (Outcome::NotWritten, "was not"),
        };
        let explain = |cause: Error| {
            let error = cause.context(format!("a record {verb} written to {destination}"));
            match &partition {
                Some(partition) => error.at_partition(partition.clone()),
                None => error,
            }
        };
        let errors: Vec<_> = causes.into_iter().map(explain).collect();
        self.log_failure(batch.key.queue, bytes.header().count, outcome, &errors[0]);
        self.on_txn_batch_failed(&errors[0]);
        self.meter.record_failure(outcome, bytes.header().count);
        let explicit_partitions = std::mem::take(&mut batch.explicit_partitions);
        let failure = Failure {
            outcome,
            errors,
            topic,
            batch: bytes,
            explicit_partitions,
            decoded: OnceLock::new(),
        };
        self.finish(batch, BatchResult::Failed(Arc::new(failure)));
    }

    pub(super) fn finish(&mut self, batch: Batch, result: BatchResult) {
        self.budget.release(&mut self.queues[batch.key.queue].usage, batch.charge);
        if let Entry::Occupied(mut batches) = self.unresolved.entry(batch.created.serial) {
            *batches.get_mut() -= 1;
            if *batches.get() == 0 {
                batches.remove();
            }
        }
        self.completed.push((batch.promise, result));
    }

    pub(super) fn fail_queue(&mut self, id: QueueId, error: &Error) {
        let mut at = 0;
        while let Some(batch) = self.queues[id].batches.get(at) {
            match batch.payload {
                Some(_) => self.fail(id, at, error.clone()),
                None => at += 1,
            }
        }
    }

    /// Fails the queues that are waiting to send to a broker.
    pub(super) fn fail_ready(&mut self, broker: BrokerId, error: &Error, now: Instant) {
        let ready = self.nodes.get(&broker).into_iter().flat_map(|node| &node.ready);
        for id in ready.map(|entry| entry.queue).collect::<Vec<_>>() {
            self.fail_queue(id, error);
            self.reschedule(id, now);
        }
    }

    /// Closes the producer and fails every batch. One that is being sealed fails when it comes back.
    pub(in crate::producer) fn abort(&mut self, reason: Error, now: Instant) {
        self.close(reason.clone(), now);
        for id in (0..self.queues.len()).map(QueueId) {
            if !self.queues[id].batches.is_empty() {
                self.fail_queue(id, &reason.clone().caused_by(self.delay_cause(id)));
                self.reschedule(id, now);
            }
        }
        self.aborted = Some(reason);
    }

    pub(super) fn timeout_of(&self, queue: &Queue) -> Duration {
        match queue.missing {
            _ if self.abort_reason().is_some() => Duration::ZERO,
            true => self.limits.missing_topic_timeout,
            false => self.limits.delivery_timeout,
        }
    }

    pub(super) fn expire_oldest(&mut self, id: QueueId) {
        if let Some(reason) = self.abort_reason() {
            self.fail(id, 0, reason.clone());
            return;
        }
        let queue = &self.queues[id];
        let (allowed, delay_cause) = (self.timeout_of(queue), self.delay_cause(id));
        let error = match queue.missing {
            true => delay_cause.context(format!("it was still missing after {allowed:?}")),
            false => Error::new(
                ErrorKind::Timeout,
                format!("the delivery timeout of {allowed:?} passed"),
            )
            .caused_by(delay_cause),
        };
        self.fail(id, 0, error);
    }

    /// The best account of why a queue's batches have not been written yet.
    pub(super) fn delay_cause(&self, id: QueueId) -> Error {
        let queue = &self.queues[id];
        let Some((broker, node)) =
            queue.leader.and_then(|leader| self.nodes.get_key_value(&leader))
        else {
            return self.why_leaderless(queue);
        };
        let producer_id_error =
            self.producer_id_error.as_ref().filter(|_| !self.producer_id.is_ready());
        if let Some(error) =
            node.last_error.as_ref().or(queue.last_error.as_ref()).or(producer_id_error)
        {
            return error.clone();
        }
        let name = node.name.clone().unwrap_or_else(|| format!("broker {broker}"));
        let message = match node.connection {
            _ if node.throttled_until.is_some() => {
                format!("{name} is throttling this client; see its quotas")
            }
            ConnectionState::Disconnected | ConnectionState::Connecting => {
                format!("the connection to {name} was not ready")
            }
            ConnectionState::Connected if !self.producer_id.is_ready() => {
                "no broker had answered the request for a producer id".to_owned()
            }
            ConnectionState::Connected if queue.awaits_add_to_txn => {
                "the coordinator had not added the partition to the transaction".to_owned()
            }
            ConnectionState::Connected => format!("{name} was too slow to answer"),
        };
        Error::new(ErrorKind::Timeout, message).at_broker(*broker)
    }

    fn why_leaderless(&self, queue: &Queue) -> Error {
        let topic = &self.topics[queue.topic];
        if queue.partition.is_some_and(|partition| partition as usize >= topic.partitions.len()) {
            let message =
                format!("`{}` has partitions 0 to {}", topic.name, topic.partitions.len() - 1);
            return Error::new(ErrorKind::UnknownTopic, message);
        }
        let known =
            self.metadata_error.as_ref().filter(|_| !queue.missing).or(queue.last_error.as_ref());
        let message = if queue.partition.is_some() {
            "the partition has no leader"
        } else {
            "no metadata came for the topic"
        };
        known.cloned().unwrap_or_else(|| Error::new(ErrorKind::Timeout, message))
    }

    pub(super) fn partition(&self, id: QueueId) -> Option<TopicPartition> {
        let queue = &self.queues[id];
        Some(TopicPartition::new(Arc::clone(&self.topics[queue.topic].name), queue.partition?))
    }
}
