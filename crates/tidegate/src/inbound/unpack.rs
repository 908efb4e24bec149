//! Verifies and unpacks a batch, and cuts it to a slice if memory is short.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tidegate_wire::batch::{self, Batch, Unpacked, Unpacker};

use super::allowance::Contention;
use super::batch::LentBatch;
use super::decode::{Decoder, undecodable};
use super::pool::{Pool, PooledBuffer, largest_size_within};
use crate::config::FetchSettings;
use crate::error::Result;
use crate::message::Limit;
use crate::position::Position;
use crate::topic::TopicPartition;

/// Output buffers kept at once. More are needed only when as many tasks unpack in step.
const MAX_SPARES: usize = 16;

/// A message keeps no more than 64 KiB, or twice its batch. This leaves room for the structs around its buffer.
const MAX_KEPT_FOR_SMALL_BATCH: usize = 63 << 10;

/// The codec contexts and output buffers that all partitions of one input share.
#[derive(Debug)]
pub(crate) struct Unpackers {
    unpackers: Mutex<Vec<Unpacker>>,
    spares: Mutex<Vec<Vec<u8>>>,
    /// The most bytes kept in `spares`.
    spare_limit: usize,
    pool: Pool,
    max_unpacked_bytes: usize,
    verify_checksums: bool,
}

#[derive(Debug)]
pub(crate) struct OpenedBatch {
    pub(crate) decoder: Decoder,
    /// What the whole batch unpacks to.
    pub(crate) size: usize,
    /// Whether that is more than may be kept, so that the decoder has only a slice.
    pub(crate) is_slice: bool,
    /// The capacity of a buffer that the decoder shares with prefetched batches.
    pub(crate) shared_capacity: usize,
}

impl Unpackers {
    pub(crate) fn new(settings: &FetchSettings, pool: Pool) -> Self {
        Self {
            unpackers: Mutex::default(),
            spares: Mutex::default(),
            spare_limit: settings.budget / 8,
            pool,
            max_unpacked_bytes: settings.max_unpacked_bytes,
            verify_checksums: settings.verify_checksums,
        }
    }

    pub(crate) fn spare_bytes(&self) -> usize {
        self.spares.lock().iter().map(Vec::capacity).sum()
    }

    /// Frees everything that is not in use.
    pub(crate) fn trim(&self) {
        self.unpackers.lock().clear();
        self.spares.lock().clear();
    }

    /// `limit` is that of the receive. What it takes at once is the application's, and needs no allowance.
    pub(crate) fn open(
        self: &Arc<Self>,
        batch: &LentBatch,
        contention: Contention,
        limit: Limit,
        partition: &TopicPartition,
    ) -> Result<OpenedBatch> {
        let from = batch.from;
        let (unpacked, next) = self.unpack_first(batch, partition)?;
        let size = unpacked.data().len();
        let record_size = size.div_ceil(unpacked.header().count.max(1) as usize);
        let taken_at_once = limit.bytes.min(limit.records.saturating_mul(record_size));
        let allowance = contention.allowance(size);

        let (data, capacity, shared_capacity) = match unpacked.capacity() {
            0 if batch.shares_buffer => (unpacked.data().clone(), batch.capacity, batch.capacity),
            0 => (unpacked.data().clone(), batch.capacity, 0),
            capacity => (self.recycled(&unpacked), capacity, 0),
        };
        let memory = capacity - shared_capacity;
        let decoder = Decoder::new(unpacked, data, (from, next), memory, allowance);

        let is_tight =
            capacity + decoder.span_bytes() <= MAX_KEPT_FOR_SMALL_BATCH.max(2 * size - size / 64);
        if is_tight && (capacity <= allowance || size <= taken_at_once) {
            return Ok(OpenedBatch { decoder, size, is_slice: false, shared_capacity });
        }
        // Partitions that are alike round alike, so a slice that is rounded up, by its last record or by the pool, would
        // take them all over the limit together.
        let slice_size = largest_size_within(allowance).saturating_sub(record_size / 2);
        let slice_size = slice_size.max(taken_at_once);
        let decoder = decoder.into_slice(slice_size, &self.pool, partition)?;
        Ok(OpenedBatch { decoder, size, is_slice: size > slice_size, shared_capacity: 0 })
    }

    /// For a batch whose wanted records are all taken at once. If they are few of its records, they are copied out.
    pub(crate) fn open_wanted(
        self: &Arc<Self>,
        batch: &LentBatch,
        partition: &TopicPartition,
    ) -> Result<Decoder> {
        let OpenedBatch { decoder, .. } =
            self.open(batch, Contention::default(), Limit::default(), partition)?;
        if decoder.wants_most() {
            return Ok(decoder);
        }
        decoder.into_slice(usize::MAX, &self.pool, partition)
    }

    /// Unpacks the batch, or the first few of several, and gives the position after that.
    fn unpack_first(
        &self,
        batch: &LentBatch,
        partition: &TopicPartition,
    ) -> Result<(Unpacked, Position)> {
        let mut next = batch.next;
        if let Some(join) = batch.join {
            let size = join.bytes.min(self.max_unpacked_bytes);
            let joined = self.with_unpacker(|unpacker, spare| {
                unpacker.join(&batch.bytes, size, self.verify_checksums, spare)
            });
            match joined {
                Some(joined) => {
                    let next = batch.next_after(joined.header());
                    return Ok((joined, next));
                }
                None => {
                    next = Batch::first(&batch.bytes)
                        .ok()
                        .flatten()
                        .map_or(next, |it| batch.next_after(&it.header))
                }
            }
        }
        let unpacked = self.unpack(batch.bytes.clone());
        Ok((unpacked.map_err(|cause| undecodable(partition, batch.from, next, cause))?, next))
    }

    fn unpack(&self, bytes: Bytes) -> Result<Unpacked, batch::Error> {
        if self.verify_checksums {
            Batch::first(&bytes)?.iter().try_for_each(Batch::verify)?;
        }
        self.with_unpacker(|unpacker, spare| unpacker.unpack(bytes, self.max_unpacked_bytes, spare))
    }

    fn with_unpacker<T>(&self, unpack: impl FnOnce(&mut Unpacker, &mut Vec<u8>) -> T) -> T {
        let mut unpacker = self.unpackers.lock().pop().unwrap_or_default();
        let mut spare = self.spares.lock().pop().unwrap_or_default();
        let unpacked = unpack(&mut unpacker, &mut spare);
        self.unpackers.lock().push(unpacker);
        self.recycle(spare);
        unpacked
    }

    /// The batch's data, whose buffer becomes a spare once no message refers to it.
    fn recycled(self: &Arc<Self>, unpacked: &Unpacked) -> Bytes {
        Bytes::from_owner(RecycledBuffer {
            unpacked: Some(unpacked.clone()),
            unpackers: Arc::clone(self),
            _placeholder: self.pool.placeholder(unpacked.capacity()),
        })
    }

    fn recycle(&self, spare: Vec<u8>) {
        if spare.capacity() > 0 {
            let mut spares = self.spares.lock();
            let kept: usize = spares.iter().map(Vec::capacity).sum();
            if spares.len() < MAX_SPARES && kept + spare.capacity() <= self.spare_limit {
                spares.push(spare);
            }
        }
    }
}

struct RecycledBuffer {
    unpacked: Option<Unpacked>,
    unpackers: Arc<Unpackers>,
    _placeholder: PooledBuffer,
}

impl AsRef<[u8]> for RecycledBuffer {
    fn as_ref(&self) -> &[u8] {
        self.unpacked.as_ref().map_or(&[], |unpacked| unpacked.data())
    }
}

impl Drop for RecycledBuffer {
    fn drop(&mut self) {
        if let Some(buffer) = self.unpacked.take().and_then(Unpacked::into_buffer) {
            self.unpackers.recycle(buffer);
        }
    }
}
