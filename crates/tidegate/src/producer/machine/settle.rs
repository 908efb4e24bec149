//! The ends of batches.

use std::collections::btree_map::Entry;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tidegate_wire::batch::Sealed;
use tokio::time::Instant;

use super::Machine;
use super::batch::{Batch, Payload};
use super::node::Link;
use super::queue::{Queue, QueueId};
use crate::error::{Error, ErrorKind};
use crate::producer::outcome::{Failure, Outcome, Receipt};
use crate::producer::slot::Fate;
use crate::topic::{BrokerId, TopicPartition};

impl Machine {
    pub(super) fn succeed(
        &mut self,
        id: QueueId,
        at: usize,
        offset: Option<i64>,
        append_time: Option<i64>,
    ) {
        let Some(partition) = self.partition(id) else { return };
        let Some(mut batch) = self.queues[id].batches.remove(at) else { return };
        let payload = batch.payload.take();
        self.end(batch, Fate::Written(Receipt { partition, offset, append_time }));
        if let Some(Payload::Sealed(sealed)) = payload {
            self.meter.counts.written += u64::from(sealed.header().count);
            // A buffer that the connection still holds is left to it.
            sealed.into_buffer().into_iter().for_each(|buffer| self.budget.recycle(buffer));
        }
    }

    pub(super) fn fail(&mut self, id: QueueId, at: usize, error: Error) {
        if let Some((batch, bytes)) = self.withdraw(id, at) {
            self.end_in_failure(batch, bytes, vec![error]);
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
    pub(super) fn end_in_failure(&mut self, mut batch: Batch, bytes: Sealed, causes: Vec<Error>) {
        let topic = Arc::clone(&self.topics[self.queues[batch.key.queue].topic].name);
        let partition = self.partition(batch.key.queue);
        let place =
            partition.as_ref().map_or_else(|| format!("`{topic}`"), TopicPartition::to_string);
        let (outcome, verb) = match batch.in_doubt {
            true => (Outcome::Unknown, "may or may not have been"),
            false => (Outcome::NotWritten, "was not"),
        };
        let explain = |cause: Error| {
            let error = cause.context(format!("a record {verb} written to {place}"));
            partition.iter().cloned().fold(error, Error::at_partition)
        };
        let errors: Vec<_> = causes.into_iter().map(explain).collect();
        tracing::debug!(records = bytes.header().count, error = %errors[0], "a batch failed");
        self.note_failure(&errors[0]);
        self.meter.failed(outcome, bytes.header().count);
        let pins = std::mem::take(&mut batch.pins);
        let failure =
            Failure { outcome, errors, topic, batch: bytes, pins, contents: OnceLock::new() };
        self.end(batch, Fate::Failed(Arc::new(failure)));
    }

    pub(super) fn end(&mut self, batch: Batch, fate: Fate) {
        self.budget.release(&mut self.queues[batch.key.queue].holding, batch.charge);
        if let Entry::Occupied(mut batches) = self.unresolved.entry(batch.birth.serial) {
            *batches.get_mut() -= 1;
            if *batches.get() == 0 {
                batches.remove();
            }
        }
        self.effects.fates.push((batch.handle, fate));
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
        for id in ready.map(|turn| turn.queue).collect::<Vec<_>>() {
            self.fail_queue(id, error);
            self.review(id, now);
        }
    }

    /// Closes the producer and fails every batch. One that is being sealed fails when it comes back.
    pub(in crate::producer) fn abort(&mut self, reason: Error, now: Instant) {
        self.close(reason.clone(), now);
        for id in (0..self.queues.len()).map(QueueId) {
            if !self.queues[id].batches.is_empty() {
                self.fail_queue(id, &reason.clone().caused_by(self.obstacle(id)));
                self.review(id, now);
            }
        }
        self.aborted = Some(reason);
    }

    pub(super) fn time_allowed(&self, queue: &Queue) -> Duration {
        match queue.missing {
            _ if self.doom().is_some() => Duration::ZERO,
            true => self.limits.missing_topic_timeout,
            false => self.limits.delivery_timeout,
        }
    }

    pub(super) fn expire_oldest(&mut self, id: QueueId) {
        if let Some(reason) = self.doom() {
            return self.fail(id, 0, reason.clone());
        }
        let queue = &self.queues[id];
        let (allowed, obstacle) = (self.time_allowed(queue), self.obstacle(id));
        let error = match queue.missing {
            true => obstacle.context(format!("it was still missing after {allowed:?}")),
            false => Error::new(
                ErrorKind::Timeout,
                format!("the delivery timeout of {allowed:?} passed"),
            )
            .caused_by(obstacle),
        };
        self.fail(id, 0, error);
    }

    /// The best account of why a queue's batches have not been written yet.
    pub(super) fn obstacle(&self, id: QueueId) -> Error {
        let queue = &self.queues[id];
        let Some((broker, node)) =
            queue.leader.and_then(|leader| self.nodes.get_key_value(&leader))
        else {
            return self.why_leaderless(queue);
        };
        let identity_error = self.identity_error.as_ref().filter(|_| !self.identities.are_ready());
        if let Some(error) =
            node.last_error.as_ref().or(queue.last_error.as_ref()).or(identity_error)
        {
            return error.clone();
        }
        let name = node.name.clone().unwrap_or_else(|| format!("broker {broker}"));
        let message = match node.link {
            _ if node.throttled_until.is_some() => {
                format!("{name} is throttling this client; see its quotas")
            }
            Link::Down | Link::Dialling => format!("the connection to {name} was not ready"),
            Link::Up if !self.identities.are_ready() => {
                "no broker had answered the request for a producer id".to_owned()
            }
            Link::Up if queue.unlisted => {
                "the coordinator had not added the partition to the transaction".to_owned()
            }
            Link::Up => format!("{name} was too slow to answer"),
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
