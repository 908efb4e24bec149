//! One batch, from its first record to its end.

use std::sync::Arc;

use tidegate_wire::batch::{Builder, NewRecord, Sealed, Stamp};
use tokio::time::Instant;

use super::ProducerMachine;
use super::budget::BATCH_OVERHEAD;
use super::queue::QueueId;
use crate::producer::encoding::{ExplicitPartitions, Headers};
use crate::producer::promise::BatchPromise;

/// Names a batch, which may have ended by the time that the name is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(test, derive(Default))]
pub(in crate::producer) struct BatchKey {
    pub(super) queue: QueueId,
    pub(super) id: u64,
}

/// When a batch's oldest record was admitted. Records take it with them when they move to another batch.
#[derive(Clone, Copy, Debug)]
pub(super) struct CreatedAt {
    pub(super) at: Instant,
    /// Orders batches where the clock cannot.
    pub(super) serial: u64,
}

#[derive(Debug)]
pub(super) enum Payload {
    Building(Builder),
    Sealed(Sealed),
}

impl Payload {
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Building(builder) => builder.size(),
            Self::Sealed(sealed) => sealed.bytes().len(),
        }
    }

    pub(super) fn count(&self) -> u32 {
        match self {
            Self::Building(builder) => builder.count(),
            Self::Sealed(sealed) => sealed.header().count,
        }
    }

    /// The bytes in a form that can be read back.
    pub(super) fn freeze(self) -> Sealed {
        match self {
            Self::Building(builder) => builder.finish().stamp(Stamp::NONE),
            Self::Sealed(sealed) => sealed,
        }
    }
}

/// A batch's position in its partition's sequence.
#[derive(Clone, Copy, Debug)]
pub(super) struct BatchSequence {
    pub(super) stamp: Stamp,
    /// Counts batches, where the stamp's sequence counts records.
    pub(super) ordinal: u64,
}

#[derive(Debug)]
pub(super) struct Batch {
    pub(super) key: BatchKey,
    pub(super) created: CreatedAt,
    pub(super) promise: BatchPromise,
    /// Absent while a job is sealing it.
    pub(super) payload: Option<Payload>,
    pub(super) explicit_partitions: ExplicitPartitions,
    /// What the budget is charged for it.
    pub(super) charge: usize,
    /// Its size before compression, once it has been sealed.
    pub(super) raw_size: usize,
    /// Whether it takes no more records.
    pub(super) closed: bool,
    pub(super) awaited: bool,
    /// Whether keyless records moved on because it was held up. Its size then says nothing of the next batch's.
    pub(super) held_up: bool,
    pub(super) number: Option<BatchSequence>,
    pub(super) attempts: u32,
    /// How many of its attempts failed after they had left, and how many of those as corrupt.
    pub(super) failures: u32,
    pub(super) corruptions: u8,
    pub(super) in_flight: bool,
    /// Whether some attempt may have written it. No later answer but a success can clear that doubt, so the batch
    /// can never again be split, renumbered or called not written.
    pub(super) in_doubt: bool,
}

impl Batch {
    /// Appends a record if that needs no more memory, and returns its index.
    #[inline]
    pub(super) fn push<'a>(
        &mut self,
        new_record: &NewRecord<'a, impl Headers<'a>>,
        explicit_partition: Option<i32>,
    ) -> Option<u32> {
        let index = self.builder()?.push(new_record)?;
        self.explicit_partitions.push(index, explicit_partition);
        Some(index)
    }

    /// The builder, while the batch is open.
    #[inline]
    pub(super) fn builder(&mut self) -> Option<&mut Builder> {
        match &mut self.payload {
            Some(Payload::Building(builder)) if !self.closed => Some(builder),
            _ => None,
        }
    }
}

impl ProducerMachine {
    /// Makes and charges for an empty batch, which the caller fills and places.
    pub(super) fn new_batch(
        &mut self,
        queue: QueueId,
        capacity: usize,
        created: CreatedAt,
    ) -> Batch {
        let key = BatchKey { queue, id: self.next_batch };
        self.next_batch += 1;
        *self.unresolved.entry(created.serial).or_default() += 1;
        let builder = Builder::new(self.budget.buffer(capacity));
        let charge = builder.capacity() + BATCH_OVERHEAD;
        self.budget.charge(&mut self.queues[queue].usage, charge);
        Batch {
            key,
            created,
            promise: BatchPromise::new(key, Arc::clone(&self.deliveries)),
            payload: Some(Payload::Building(builder)),
            explicit_partitions: ExplicitPartitions::default(),
            charge,
            raw_size: 0,
            closed: false,
            awaited: false,
            held_up: false,
            number: None,
            attempts: 0,
            failures: 0,
            corruptions: 0,
            in_flight: false,
            in_doubt: false,
        }
    }
}
