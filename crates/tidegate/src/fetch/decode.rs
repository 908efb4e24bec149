//! Verifies and unpacks a borrowed batch, and decodes its records a few hundred at a time.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tidegate_wire::batch::{self, Batch, Cursor, Span, TimestampType, Unpacked, Unpacker};

use super::machine::{LentBatch, cannot_read};
use crate::config::FetchSettings;
use crate::error::{Error, ErrorKind, Result};
use crate::message::{DecodedRecords, TimestampKind};
use crate::position::Position;
use crate::topic::TopicPartition;

/// Records decoded at once: enough to share two allocations, and few enough to stay in the cache.
const RECORDS_PER_DECODE: usize = 512;

/// Output buffers kept at once. More are needed only when as many tasks unpack in step.
const MAX_SPARES: usize = 16;

/// The codec contexts and output buffers that a fetcher's partitions share.
#[derive(Debug)]
pub(super) struct Decoders {
    unpackers: Mutex<Vec<Unpacker>>,
    spares: Mutex<Vec<Vec<u8>>>,
    /// The most bytes kept in `spares`.
    spare_limit: usize,
    max_unpacked_bytes: usize,
    verify_checksums: bool,
}

/// A batch whose records are being decoded.
#[derive(Debug)]
pub(super) struct Decoder {
    /// Dropped before `data`, whose last holder can then reclaim the buffer.
    unpacked: Unpacked,
    data: Bytes,
    cursor: Cursor,
    /// The position after the records decoded so far.
    position: Position,
    next: Position,
}

impl Decoders {
    pub(super) fn new(settings: &FetchSettings) -> Self {
        Self {
            unpackers: Mutex::default(),
            spares: Mutex::default(),
            spare_limit: settings.budget / 8,
            max_unpacked_bytes: settings.max_unpacked_bytes,
            verify_checksums: settings.verify_checksums,
        }
    }

    /// Frees everything that is not in use.
    pub(super) fn trim(&self) {
        self.unpackers.lock().clear();
        self.spares.lock().clear();
    }

    pub(super) fn open(
        self: &Arc<Self>,
        batch: LentBatch,
        partition: &TopicPartition,
    ) -> Result<Decoder> {
        let LentBatch { bytes, from, next } = batch;
        let unpacked =
            self.unpack(bytes).map_err(|cause| undecodable(partition, from, next, cause))?;
        let data = match unpacked.capacity() {
            0 => unpacked.data().clone(),
            _ => Bytes::from_owner(RecycledBuffer(Some(unpacked.clone()), Arc::clone(self))),
        };
        Ok(Decoder { unpacked, data, cursor: Cursor::default(), position: from, next })
    }

    fn unpack(&self, bytes: Bytes) -> Result<Unpacked, batch::Error> {
        if self.verify_checksums {
            Batch::first(&bytes)?.iter().try_for_each(Batch::verify)?;
        }
        let mut unpacker = self.unpackers.lock().pop().unwrap_or_default();
        let mut spare = self.spares.lock().pop().unwrap_or_default();
        let unpacked = unpacker.unpack(bytes, self.max_unpacked_bytes, &mut spare);
        self.unpackers.lock().push(unpacker);
        self.recycle(spare);
        unpacked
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

impl Decoder {
    pub(super) fn position(&self) -> Position {
        self.position
    }

    pub(super) fn is_done(&self) -> bool {
        self.position == self.next
    }

    /// The memory that the batch and one group of its decoded records take.
    pub(super) fn size(&self) -> usize {
        let spans = RECORDS_PER_DECODE.min(self.unpacked.header().count as usize);
        self.unpacked.capacity().max(self.data.len()) + spans * size_of::<Span>()
    }

    /// The next records, if any are wanted. A malformed one fails the call after those before it.
    pub(super) fn next_records(
        &mut self,
        partition: &TopicPartition,
    ) -> Result<Option<DecodedRecords>> {
        let header = *self.unpacked.header();
        let left = header.count.saturating_sub(self.cursor.index()) as usize;
        let mut spans = Vec::with_capacity(left.min(RECORDS_PER_DECODE));
        let outcome = self.decode(&mut spans);

        let from = self.position;
        self.position = match (outcome, spans.last()) {
            (Ok(true), _) => self.next,
            (_, Some(last)) => {
                Position::new(last.offset + 1).with_leader_epoch(header.leader_epoch)
            }
            (Ok(false), None) => from,
            (Err(cause), None) => return Err(undecodable(partition, from, self.next, cause)),
        };
        Ok((!spans.is_empty()).then(|| DecodedRecords {
            partition: partition.clone(),
            data: self.data.clone(),
            spans,
            leader_epoch: header.leader_epoch,
            timestamp_kind: match header.timestamp_type {
                TimestampType::Create => TimestampKind::Create,
                TimestampType::LogAppend => TimestampKind::LogAppend,
            },
            from,
            next: self.position,
        }))
    }

    /// Adds up to [`RECORDS_PER_DECODE`] wanted records to `spans`, and says whether they were the last.
    fn decode(&mut self, spans: &mut Vec<Span>) -> Result<bool, batch::Error> {
        let (from, until) = (self.position.offset(), self.next.offset());
        let count = self.unpacked.header().count;
        while spans.len() < RECORDS_PER_DECODE || self.cursor.index() == count {
            match self.cursor.next(&self.unpacked)? {
                Some(span) if span.offset < from => {}
                Some(span) if span.offset < until => spans.push(span),
                _ => return Ok(true),
            }
        }
        Ok(false)
    }
}

fn undecodable(
    partition: &TopicPartition,
    at: Position,
    next: Position,
    cause: batch::Error,
) -> Error {
    let what = cannot_read(partition, Some(at));
    let error = match cause {
        batch::Error::TooLarge { .. } => {
            Error::new(ErrorKind::TooLarge, format!("{what} within max_unpacked_bytes"))
        }
        _ => Error::new(ErrorKind::Corrupt, format!("{what} (seek to {next} to skip the batch)")),
    };
    error.at_partition(partition.clone()).at_offset(at.offset()).caused_by(cause)
}

/// Unpacked data, whose buffer is kept for another batch once no message refers to it.
struct RecycledBuffer(Option<Unpacked>, Arc<Decoders>);

impl AsRef<[u8]> for RecycledBuffer {
    fn as_ref(&self) -> &[u8] {
        self.0.as_ref().map_or(&[], |unpacked| unpacked.data())
    }
}

impl Drop for RecycledBuffer {
    fn drop(&mut self) {
        if let Some(buffer) = self.0.take().and_then(Unpacked::into_buffer) {
            self.1.recycle(buffer);
        }
    }
}
