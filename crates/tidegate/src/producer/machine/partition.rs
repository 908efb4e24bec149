//! Calling a user's partitioner, which may use the producer and so must not run under its lock.
//!
//! A sender unlocks the machine, makes a [`PartitionChoice`], and tries again with that. For records that were admitted
//! before their topic's metadata came, the driver does the same with a [`PartitionJob`]. Until those are routed, the
//! topic's later records queue behind them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use tidegate_wire::batch::Sealed;
use tokio::time::Instant;

use super::batch::{BatchKey, Payload};
use super::route::TopicId;
use super::{Action, ProducerMachine};
use crate::config::{Partitioner, Partitioning};
use crate::error::{Error, ErrorKind, Result};
use crate::producer::encoding::{DecodedBatch, ExplicitPartitions};
use crate::record::Record;

/// What a partitioner said about one record.
#[derive(Debug)]
pub(in crate::producer) struct PartitionChoice {
    /// The choice is void if the topic no longer has this many partitions.
    pub(super) partition_count: i32,
    /// `None` if any will do.
    pub(super) partition: Result<Option<i32>>,
}

impl PartitionChoice {
    /// The caller must hold no lock.
    pub(in crate::producer) fn new(
        partitioning: &Partitioning,
        record: &Record<'_>,
        partition_count: i32,
    ) -> Self {
        Self { partition_count, partition: choose(partitioning, record, partition_count) }
    }
}

/// A copy of a topic's unrouted batches. The batches themselves stay queued, and may fail meanwhile.
#[derive(Debug)]
pub(in crate::producer) struct PartitionJob {
    topic: TopicId,
    name: Arc<str>,
    partition_count: i32,
    batches: Vec<UnroutedBatch>,
}

#[derive(Debug)]
struct UnroutedBatch {
    key: BatchKey,
    records: Sealed,
    explicit_partitions: ExplicitPartitions,
    /// One for each record, once the job has run.
    partitions: Vec<Result<Option<i32>>>,
}

impl PartitionJob {
    /// The caller must hold no lock.
    pub(in crate::producer) fn run(&mut self, partitioning: &Partitioning) {
        for batch in &mut self.batches {
            let decoded = DecodedBatch::read(Arc::clone(&self.name), &batch.records);
            for index in 0..batch.records.header().count {
                let record = decoded.record(index, &batch.explicit_partitions);
                batch.partitions.push(choose(partitioning, &record, self.partition_count));
            }
        }
    }
}

impl ProducerMachine {
    /// Routes the records that were admitted before their topic's metadata came, or has the driver partition them.
    pub(super) fn route_waiting(&mut self, topic: TopicId, now: Instant) {
        let unrouted = self.topics[topic].unrouted;
        self.queues[unrouted].missing = false;
        match self.limits.partitioner {
            Partitioning::KeyHash(hash) => {
                let count = self.topics[topic].partition_count();
                let choose = |_, record: &Record<'_>| {
                    Ok(record.get_partition().or_else(|| hash.partition(record, count)))
                };
                while !self.queues[unrouted].batches.is_empty() {
                    self.route_oldest(topic, choose, now);
                }
            }
            Partitioning::Custom(_) => self.start_partition_job(topic),
        }
        self.reschedule(unrouted, now);
    }

    /// Each job takes every batch. A sender that outruns the driver soon has to wait for room, and then one more job
    /// empties the queue.
    fn start_partition_job(&mut self, id: TopicId) {
        let topic = &mut self.topics[id];
        let queue = &mut self.queues[topic.unrouted];
        if topic.has_partition_job || queue.batches.is_empty() {
            return;
        }
        queue.close_open_batch();
        let mut batches = Vec::new();
        for batch in queue.batches.iter_mut() {
            let Some(records) = batch.payload.take().map(Payload::freeze) else { continue };
            batch.payload = Some(Payload::Sealed(records.clone()));
            let explicit_partitions = batch.explicit_partitions.clone();
            batches.push(UnroutedBatch {
                key: batch.key,
                records,
                explicit_partitions,
                partitions: Vec::new(),
            });
        }
        topic.has_partition_job = true;
        self.actions.push_back(Action::Partition(PartitionJob {
            topic: id,
            name: Arc::clone(&topic.name),
            partition_count: topic.partition_count(),
            batches,
        }));
    }

    /// Takes back a job that has run.
    pub(in crate::producer) fn on_partitioned(&mut self, job: PartitionJob, now: Instant) {
        let topic = &mut self.topics[job.topic];
        topic.has_partition_job = false;
        let unrouted = topic.unrouted;
        if job.partition_count == topic.partition_count() {
            for UnroutedBatch { key, partitions, .. } in job.batches {
                if self.queues[unrouted].position(key) == Some(0) {
                    self.route_oldest(
                        job.topic,
                        |index, _| partitions[index as usize].clone(),
                        now,
                    );
                }
            }
        }
        self.route_waiting(job.topic, now);
    }
}

/// A panic is caught so that it fails only its record, whether this runs in a sender or in the driver.
fn choose(partitioning: &Partitioning, record: &Record<'_>, count: i32) -> Result<Option<i32>> {
    if let Some(partition) = record.get_partition() {
        return Ok(Some(partition));
    }
    let mistake = match catch_unwind(AssertUnwindSafe(|| partitioning.partition(record, count))) {
        Ok(Some(partition)) if !(0..count).contains(&partition) => {
            format!("chose partition {partition} of {count}")
        }
        Ok(partition) => return Ok(partition),
        Err(_) => "panicked".to_owned(),
    };
    let message = format!("the partitioner {mistake}, given a record for `{}`", record.get_topic());
    Err(Error::new(ErrorKind::Handler, message))
}
