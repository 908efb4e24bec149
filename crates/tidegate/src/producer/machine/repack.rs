//! Moving records to other batches. Their deliveries follow by way of [`Fate::Moved`].

use std::collections::BTreeMap;
use std::sync::Arc;

use tidegate_wire::batch::HEADER_SIZE;
use tokio::time::Instant;

use super::Machine;
use super::batch::{Batch, Payload};
use super::lines::Target;
use super::queue::QueueId;
use super::route::TopicId;
use crate::error::{Error, Result};
use crate::producer::contents::{Contents, draft};
use crate::producer::slot::{Fate, Slot};
use crate::record::Record;

/// A batch that is being taken apart.
struct Source {
    batch: Batch,
    contents: Contents,
    count: u32,
    /// Where each record has gone so far.
    places: BTreeMap<u32, (Arc<Slot>, u32)>,
}

impl Source {
    fn record(&self, index: u32) -> Record<'_> {
        self.contents.record(index, &self.batch.pins)
    }
}

impl Machine {
    /// Routes the records that were admitted before their topic's metadata came, in order.
    pub(super) fn route_waiting(&mut self, topic: TopicId, now: Instant) {
        let unrouted = self.topics[topic].unrouted;
        while let Some(mut source) = self.open_source(unrouted, 0) {
            let mut rejects = BTreeMap::new();
            for index in 0..source.count {
                match self.readmit(topic, &source, index, now) {
                    Ok(place) => drop(source.places.insert(index, place)),
                    Err(error) => drop(rejects.insert(index, error)),
                }
            }
            self.reject(&mut source, rejects);
            self.close_source(source);
        }
        self.review(unrouted, now);
    }

    /// The record has been accepted already, so it does not ask the budget again.
    fn readmit(
        &mut self,
        topic: TopicId,
        source: &Source,
        index: u32,
        now: Instant,
    ) -> Result<(Arc<Slot>, u32)> {
        let record = source.record(index);
        let (draft, pin) = (draft(&record, i64::default), record.get_partition());
        let target = self.route(topic, &record)?;
        let (queue, index) = self.push(target, &draft, pin).unwrap_or_else(|| {
            let queue = match target {
                Target::Queue(queue) => queue,
                Target::Any(topic) => self.choose(topic, &draft, true, now),
            };
            let growth = self.growth(queue, &draft);
            (queue, self.grow_and_push(queue, growth, &draft, pin, source.batch.birth, now))
        });
        Ok((self.open_handle(queue).share(), index))
    }

    /// Halves a batch that the broker found too large, and keeps the topic's later batches from growing as large.
    pub(super) fn split(&mut self, id: QueueId, at: usize) {
        let Some(mut source) = self.open_source(id, at) else { return };
        let topic = &mut self.topics[self.queues[id].topic];
        topic.batch_bytes = topic.batch_bytes.min(source.batch.raw_size / 2);
        let half = source.count / 2;
        for indexes in [half..source.count, 0..half] {
            let batch = self.carve(&mut source, indexes);
            self.queues[id].batches.insert(at, batch);
        }
        self.meter.counts.splits += 1;
        self.close_source(source);
    }

    /// Fails the records that the broker objected to, and sends the others again.
    pub(super) fn weed(
        &mut self,
        id: QueueId,
        at: usize,
        error: Error,
        culprits: Vec<(u32, Error)>,
    ) {
        let count = self.queues[id].batches[at].payload.as_ref().map_or(0, Payload::count);
        let rejects: BTreeMap<_, _> =
            culprits.into_iter().filter(|&(index, _)| index < count).collect();
        if rejects.is_empty() {
            return self.fail(id, at, error);
        }
        let Some(mut source) = self.open_source(id, at) else { return };
        if rejects.len() < count as usize {
            let batch =
                self.carve(&mut source, (0..count).filter(|index| !rejects.contains_key(index)));
            self.queues[id].batches.insert(at, batch);
        }
        self.reject(&mut source, rejects);
        self.close_source(source);
    }

    fn reject(&mut self, source: &mut Source, rejects: BTreeMap<u32, Error>) {
        if rejects.is_empty() {
            return;
        }
        let mut batch = self.carve(source, rejects.keys().copied());
        if let Some(payload) = batch.payload.take() {
            self.end_in_failure(batch, payload.freeze(), rejects.into_values().collect());
        }
    }

    /// Copies some records to a closed batch of the same queue and age, with no spare capacity.
    fn carve(&mut self, source: &mut Source, indexes: impl Iterator<Item = u32>) -> Batch {
        let id = source.batch.key.queue;
        let mut batch = self.new_batch(id, HEADER_SIZE, source.batch.birth);
        for index in indexes {
            let record = source.contents.record(index, &source.batch.pins);
            let draft = draft(&record, i64::default);
            if let Some(builder) = batch.builder() {
                builder.grow_to(builder.size_with(&draft).next_power_of_two());
            }
            let new_index = batch
                .push(&draft, record.get_partition())
                .expect("the batch has just been given the capacity");
            source.places.insert(index, (batch.handle.share(), new_index));
        }
        if let Some(builder) = batch.builder() {
            builder.move_to(Vec::new());
            let growth = builder.capacity() - HEADER_SIZE;
            batch.charge += growth;
            self.budget.charge(&mut self.queues[id].holding, growth);
        }
        batch.closed = true;
        batch
    }

    fn open_source(&mut self, id: QueueId, at: usize) -> Option<Source> {
        let (mut batch, bytes) = self.withdraw(id, at)?;
        self.budget.release(&mut self.queues[id].holding, std::mem::take(&mut batch.charge));
        let contents = Contents::read(Arc::clone(&self.topics[self.queues[id].topic].name), &bytes);
        Some(Source { batch, contents, count: bytes.header().count, places: BTreeMap::new() })
    }

    fn close_source(&mut self, source: Source) {
        self.end(source.batch, Fate::Moved(source.places.into_values().collect()));
    }
}
