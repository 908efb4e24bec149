//! Turning a node's ready queues into requests.

use std::sync::Arc;

use bytes::Bytes;
use tidegate_wire::batch::Stamp;
use tidegate_wire::protocol::Uuid;
use tokio::time::Instant;

use super::batch::{BatchKey, Payload};
use super::budget::BATCH_OVERHEAD;
use super::node::{ConnectionState, ReadyEntry};
use super::queue::QueueId;
use super::seal::{SealItem, SealJob};
use super::{Action, ProducerMachine, TxnIdentity};
use crate::topic::{BrokerId, TopicPartition};

/// A Produce request that has not been answered.
#[derive(Debug)]
pub(in crate::producer) struct InFlightRequest {
    pub(in crate::producer) broker: BrokerId,
    pub(in crate::producer) txn_identity: Option<TxnIdentity>,
    pub(super) sent_at: Instant,
    /// In the order in which the request has them.
    pub(super) batches: Vec<BatchKey>,
}

/// One batch of a request. Those of one topic are next to each other, in the order of their partitions.
#[derive(Debug)]
pub(in crate::producer) struct PartitionBatch {
    pub(in crate::producer) partition: TopicPartition,
    pub(in crate::producer) uuid: Uuid,
    pub(in crate::producer) records: Bytes,
}

/// More than a request spends on naming a batch's topic and partition, in any version.
pub(super) fn partition_overhead(topic: &str) -> usize {
    topic.len() + 36
}

impl ProducerMachine {
    /// Acts on a node whose time has come.
    pub(super) fn dispatch(&mut self, broker: BrokerId, now: Instant) {
        let node = self.nodes.entry(broker).or_default();
        let was_throttled = node.throttled_until.is_some();
        if node.connection == ConnectionState::Disconnected && !was_throttled {
            node.connection = ConnectionState::Connecting;
            node.silent_since.get_or_insert(now);
            self.actions.push_back(Action::Connect(broker));
            self.update_health(broker, now);
        } else if !was_throttled && self.producer_id.is_ready() {
            node.sealing += 1;
            let items = self
                .select(broker, now)
                .into_iter()
                .filter_map(|queue| self.take_next(queue, now))
                .collect();
            self.actions.push_back(Action::Seal(SealJob { broker, items, spare: Vec::new() }));
        }
        self.reschedule_node(broker, now);
    }

    /// The queues that fill the next request, longest due first.
    ///
    /// Batches that are not yet due go too, unless the linger is one that the user chose.
    fn select(&self, broker: BrokerId, now: Instant) -> Vec<QueueId> {
        let node = &self.nodes[&broker];
        let linger_from = self.linger_from.max(node.linger_from);
        let may_leave = |entry: &&ReadyEntry| {
            self.limits.linger.is_none() || entry.due <= now || entry.serial < linger_from
        };
        let mut filled = 0;
        let fits = |&id: &QueueId| {
            let queue = &self.queues[id];
            let size = queue.batches[queue.in_flight].payload.as_ref().map_or(0, Payload::size);
            let is_first = filled == 0;
            filled += size + partition_overhead(&self.topics[queue.topic].name);
            is_first || filled <= self.limits.request_bytes
        };
        let mut queues: Vec<_> = node
            .ready
            .iter()
            .take_while(may_leave)
            .map(|entry| entry.queue)
            .take_while(fits)
            .collect();
        queues.sort_unstable_by_key(|&id| (self.queues[id].topic, self.queues[id].partition));
        queues
    }

    /// Closes and numbers a queue's next batch, and lends its bytes to a job.
    fn take_next(&mut self, id: QueueId, now: Instant) -> Option<SealItem> {
        let queue = &mut self.queues[id];
        if queue.in_flight + 1 == queue.batches.len() {
            queue.close_open_batch();
        }
        if queue.sequence.is_none() {
            queue.sequence = self.producer_id.start_sequence();
        }
        let batch = queue.batches.get_mut(queue.in_flight)?;
        let payload = batch.payload.take()?;
        if batch.number.is_none() {
            batch.number = queue.sequence.as_mut().map(|sequence| sequence.assign(payload.count()));
        }
        batch.raw_size = batch.raw_size.max(payload.size());
        let item = SealItem {
            key: batch.key,
            stamp: batch.number.map_or(Stamp::NONE, |number| Stamp {
                transactional: self.txn.is_some(),
                ..number.stamp
            }),
            payload,
        };
        queue.sealing = true;
        self.reschedule(id, now);
        Some(item)
    }

    /// Takes a job back, and sends those of its batches that nothing has happened to meanwhile.
    pub(in crate::producer) fn on_sealed(&mut self, job: SealJob, now: Instant) {
        let SealJob { broker, items, spare } = job;
        let mut batches = Vec::new();
        let mut partition_batches = Vec::new();
        for SealItem { key, payload, .. } in items {
            self.take_back(key, payload);
            if let Some(partition_batch) = self.start_attempt(key, broker, now) {
                batches.push(key);
                partition_batches.push(partition_batch);
            }
            if let Some(reason) = self.aborted.clone() {
                self.fail_queue(key.queue, &reason);
            }
            self.reschedule(key.queue, now);
        }
        for buffer in spare {
            self.budget.recycle(buffer);
        }
        let brokers = self.nodes.len();
        let node = self.nodes.entry(broker).or_default();
        node.sealing -= 1;
        if !batches.is_empty() {
            node.on_send(brokers, now);
            let txn_identity = self.txn.as_mut().map(|txn| txn.on_send());
            self.actions.push_back(Action::Produce(
                InFlightRequest { broker, txn_identity, sent_at: now, batches },
                partition_batches,
            ));
            self.update_health(broker, now);
        }
        self.reschedule_node(broker, now);
    }

    fn take_back(&mut self, key: BatchKey, payload: Payload) {
        let queue = &mut self.queues[key.queue];
        queue.sealing = false;
        let Some(batch) = queue.batches.iter_mut().find(|batch| batch.key == key) else { return };
        if let Payload::Sealed(sealed) = &payload {
            let saved = batch.charge.saturating_sub(sealed.capacity() + BATCH_OVERHEAD);
            batch.charge -= saved;
            self.budget.release(&mut queue.usage, saved);
        }
        batch.payload = Some(payload);
    }

    fn start_attempt(
        &mut self,
        key: BatchKey,
        broker: BrokerId,
        now: Instant,
    ) -> Option<PartitionBatch> {
        if self.aborted.is_some() || self.abort_reason().is_some() {
            return None;
        }
        let node = self.nodes.get(&broker)?;
        let queue = &mut self.queues[key.queue];
        let is_next =
            queue.next_to_send(self.limits.idempotent, now).is_some_and(|next| next.key == key);
        if !is_next
            || queue.leader != Some(broker)
            || node.connection != ConnectionState::Connected
            // Another request was sealed first. This batch stays sealed, and goes with a later one.
            || node.in_flight >= self.limits.max_in_flight
        {
            return None;
        }
        let batch = &mut queue.batches[queue.in_flight];
        let Some(Payload::Sealed(sealed)) = &batch.payload else { return None };
        let topic = &self.topics[queue.topic];
        let partition = TopicPartition::new(Arc::clone(&topic.name), queue.partition?);
        self.meter.record_send(batch, sealed.bytes().len(), now);
        let partition_batch =
            PartitionBatch { partition, uuid: topic.uuid, records: sealed.bytes().clone() };
        batch.attempts = batch.attempts.saturating_add(1);
        batch.in_flight = true;
        queue.in_flight += 1;
        Some(partition_batch)
    }
}
