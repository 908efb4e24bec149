//! Moving records to other batches. Their deliveries follow by way of [`BatchResult::Moved`].

use std::collections::BTreeMap;
use std::sync::Arc;

use tidegate_wire::batch::HEADER_SIZE;
use tokio::time::Instant;

use super::ProducerMachine;
use super::admit::Access;
use super::batch::{Batch, CreatedAt, Payload};
use super::blocked::Destination;
use super::queue::QueueId;
use super::route::TopicId;
use crate::error::{Error, Result};
use crate::producer::encoding::{DecodedBatch, new_record};
use crate::producer::promise::{BatchResult, BatchState};
use crate::record::Record;

/// A batch that is being taken apart.
struct Repack {
    batch: Batch,
    decoded: DecodedBatch,
    count: u32,
    /// Where each record has gone so far.
    locations: BTreeMap<u32, (Arc<BatchState>, u32)>,
}

impl ProducerMachine {
    /// Moves the records of a topic's oldest unrouted batch to the partitions that `choose` gives for their indexes.
    pub(super) fn route_oldest(
        &mut self,
        topic: TopicId,
        choose: impl Fn(u32, &Record<'_>) -> Result<Option<i32>>,
        now: Instant,
    ) {
        let Some(mut repack) = self.start_repack(self.topics[topic].unrouted, 0) else { return };
        let mut rejects = BTreeMap::new();
        for index in 0..repack.count {
            let record = repack.decoded.record(index, &repack.batch.explicit_partitions);
            match choose(index, &record) {
                Ok(partition) => {
                    let destination = self.destination(topic, partition);
                    let location = self.readmit(&record, destination, repack.batch.created, now);
                    repack.locations.insert(index, location);
                }
                Err(error) => {
                    rejects.insert(index, error);
                }
            }
        }
        self.reject(&mut repack, rejects);
        self.finish_repack(repack);
    }

    /// The record has been accepted already, so it does not ask the budget again.
    fn readmit(
        &mut self,
        record: &Record<'_>,
        destination: Destination,
        created: CreatedAt,
        now: Instant,
    ) -> (Arc<BatchState>, u32) {
        let new_record = new_record(record, i64::default);
        let explicit_partition = record.get_partition();
        if let Some((queue, index)) =
            self.push(destination, &new_record, explicit_partition, Access::Turn)
        {
            return (self.open_promise(queue).share(), index);
        }
        let queue = match destination {
            Destination::Queue(queue) => queue,
            Destination::Any(topic) => self.choose_sticky(topic, &new_record, Access::Turn, now),
        };
        let growth = self.growth(queue, &new_record);

        let index =
            self.grow_and_push(queue, growth, &new_record, explicit_partition, created, now);
        (self.open_promise(queue).share(), index)
    }

    /// Halves a batch that the broker found too large, and keeps the topic's later batches from growing as large.
    pub(super) fn split(&mut self, id: QueueId, at: usize) {
        let Some(mut repack) = self.start_repack(id, at) else { return };
        let topic = &mut self.topics[self.queues[id].topic];
        topic.batch_bytes = topic.batch_bytes.min(repack.batch.raw_size / 2);
        let batch_bytes = topic.batch_bytes;
        self.log_split(id, repack.count, batch_bytes);
        let half = repack.count / 2;
        for indexes in [half..repack.count, 0..half] {
            let batch = self.copy_records(&mut repack, indexes);
            self.queues[id].batches.insert(at, batch);
        }
        self.meter.counts.splits += 1;
        self.finish_repack(repack);
    }

    /// Fails the records that the broker objected to, and sends the others again.
    pub(super) fn drop_invalid_records(
        &mut self,
        id: QueueId,
        at: usize,
        error: Error,
        record_errors: Vec<(u32, Error)>,
    ) {
        let count = self.queues[id].batches[at].payload.as_ref().map_or(0, Payload::count);
        let rejects: BTreeMap<_, _> =
            record_errors.into_iter().filter(|&(index, _)| index < count).collect();
        if rejects.is_empty() {
            self.fail(id, at, error);
            return;
        }
        let Some(mut repack) = self.start_repack(id, at) else { return };
        if rejects.len() < count as usize {
            let batch = self
                .copy_records(&mut repack, (0..count).filter(|index| !rejects.contains_key(index)));
            self.queues[id].batches.insert(at, batch);
        }
        self.reject(&mut repack, rejects);
        self.finish_repack(repack);
    }

    fn reject(&mut self, repack: &mut Repack, rejects: BTreeMap<u32, Error>) {
        if rejects.is_empty() {
            return;
        }
        let mut batch = self.copy_records(repack, rejects.keys().copied());
        if let Some(payload) = batch.payload.take() {
            self.finish_with_failure(batch, payload.freeze(), rejects.into_values().collect());
        }
    }

    /// Copies some records to a closed batch of the same queue and age, with no spare capacity.
    fn copy_records(&mut self, repack: &mut Repack, indexes: impl Iterator<Item = u32>) -> Batch {
        let id = repack.batch.key.queue;
        let mut batch = self.new_batch(id, HEADER_SIZE, repack.batch.created);
        for index in indexes {
            let record = repack.decoded.record(index, &repack.batch.explicit_partitions);
            let new_record = new_record(&record, i64::default);
            if let Some(builder) = batch.builder() {
                builder.grow_to(builder.size_with(&new_record).next_power_of_two());
            }
            let new_index = batch
                .push(&new_record, record.get_partition())
                .expect("the batch has just been given the capacity");
            repack.locations.insert(index, (batch.promise.share(), new_index));
        }
        if let Some(builder) = batch.builder() {
            builder.move_to(Vec::new());
            let growth = builder.capacity() - HEADER_SIZE;
            batch.charge += growth;
            self.budget.charge(&mut self.queues[id].usage, growth);
        }
        batch.closed = true;
        batch
    }

    fn start_repack(&mut self, id: QueueId, at: usize) -> Option<Repack> {
        let (mut batch, bytes) = self.withdraw(id, at)?;
        self.budget.release(&mut self.queues[id].usage, std::mem::take(&mut batch.charge));
        let decoded =
            DecodedBatch::read(Arc::clone(&self.topics[self.queues[id].topic].name), &bytes);
        Some(Repack { batch, decoded, count: bytes.header().count, locations: BTreeMap::new() })
    }

    fn finish_repack(&mut self, repack: Repack) {
        self.finish(repack.batch, BatchResult::Moved(repack.locations.into_values().collect()));
    }
}
