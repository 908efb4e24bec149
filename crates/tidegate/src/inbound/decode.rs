//! Decodes the records of an unpacked batch, a few hundred at a time.

use bytes::Bytes;
use tidegate_wire::batch::{self, Cursor, Span, TimestampType, Unpacked};

use super::batch::cannot_read;
use super::pool::Pool;
use crate::error::{Error, ErrorKind, Result};
use crate::message::{DecodedRecords, TimestampKind};
use crate::position::Position;
use crate::topic::TopicPartition;

/// Records decoded at once: enough to share two allocations, and few enough to stay in the cache.
const MAX_RECORDS_PER_DECODE: usize = 512;
const MIN_RECORDS_PER_DECODE: usize = 16;

/// A batch, or a slice of one, whose records are being decoded.
#[derive(Debug)]
pub(crate) struct Decoder {
    /// Dropped before `data`, whose last holder can then reclaim the buffer.
    unpacked: Unpacked,
    data: Bytes,
    cursor: Cursor,
    /// The position after the records decoded so far.
    position: Position,
    next: Position,
    /// What the budget is charged for `data`.
    memory: usize,
    records_per_decode: usize,
}

impl Decoder {
    /// Decodes the records from `from` up to `next`. `data` is that of `unpacked`, for the messages to hold.
    pub(crate) fn new(
        unpacked: Unpacked,
        data: Bytes,
        (from, next): (Position, Position),
        memory: usize,
        allowance: usize,
    ) -> Self {
        // The spans may add a sixteenth to the allowance.
        let records_per_decode = (allowance / 16 / size_of::<Span>())
            .clamp(MIN_RECORDS_PER_DECODE, MAX_RECORDS_PER_DECODE);
        let cursor = Cursor::default();
        Self { unpacked, data, cursor, position: from, next, memory, records_per_decode }
    }

    pub(crate) fn position(&self) -> Position {
        self.position
    }

    /// The position after its last record.
    pub(crate) fn next(&self) -> Position {
        self.next
    }

    pub(crate) fn is_done(&self) -> bool {
        self.position == self.next
    }

    /// Whether it is to decode at least half the offsets of its batch.
    pub(super) fn wants_most(&self) -> bool {
        let wanted = self.next.offset() - self.position.offset();
        wanted > i64::from(self.unpacked.header().last_offset_delta / 2)
    }

    pub(crate) fn memory(&self) -> usize {
        self.memory
    }

    /// The memory that the spans of one decode take.
    pub(crate) fn span_bytes(&self) -> usize {
        self.records_per_decode.min(self.unpacked.header().count as usize) * size_of::<Span>()
    }

    /// Copies about `size` bytes of the first records, and at least one, to a buffer of their own. The slice ends
    /// before a malformed record, which then fails the next one.
    pub(crate) fn into_slice(
        self,
        size: usize,
        pool: &Pool,
        partition: &TopicPartition,
    ) -> Result<Self> {
        let (from, until) = (self.position.offset(), self.next.offset());
        let (mut start, mut end) = (self.cursor, self.cursor);
        let mut last_offset = None;
        let is_last = loop {
            let mut after = end;
            match after.next(&self.unpacked) {
                Ok(Some(span)) if span.offset < from => start = after,
                Ok(Some(span)) if span.offset < until => {
                    // Rounding down could halve a slice of large records, and rounding up double it.
                    let middle = end.position().midpoint(after.position());
                    if last_offset.is_some() && middle - start.position() > size {
                        break false;
                    }
                    last_offset = Some(span.offset);
                }
                Ok(_) => break true,
                Err(_) if last_offset.is_some() => break false,
                Err(cause) => return Err(undecodable(partition, self.position, self.next, cause)),
            }
            end = after;
        };
        let next = match last_offset {
            Some(last) if !is_last && last + 1 < until => self.position_after(last),
            _ => self.next,
        };
        let records = &self.unpacked.data()[start.position()..end.position()];
        let buffer = pool.copy_tightly(records);
        let memory = buffer.bytes.capacity();
        let data = buffer.freeze();
        let (unpacked, cursor) = self.unpacked.slice(start, end, data.clone());
        let Self { position, records_per_decode, unpacked: whole, data: whole_data, .. } = self;
        drop(whole);
        drop(whole_data);
        Ok(Self { unpacked, data, cursor, position, next, memory, records_per_decode })
    }

    /// The next records, if any are wanted. A malformed one fails the call after those before it.
    pub(crate) fn next_records(
        &mut self,
        partition: &TopicPartition,
    ) -> Result<Option<DecodedRecords>> {
        let header = *self.unpacked.header();
        let left = header.count.saturating_sub(self.cursor.index()) as usize;
        let mut spans = Vec::with_capacity(left.min(self.records_per_decode));
        let outcome = self.decode(&mut spans);

        let from = self.position;
        self.position = match (outcome, spans.last()) {
            (Ok(true), _) => self.next,
            (_, Some(last)) => self.position_after(last.offset),
            (Ok(false), None) => from,
            (Err(cause), None) => return Err(undecodable(partition, from, self.next, cause)),
        };
        Ok((!spans.is_empty()).then(|| DecodedRecords {
            partition: partition.clone(),
            data: self.data.clone(),
            data_memory: if self.is_done() { self.memory } else { 0 },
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

    /// Adds one decode's worth of wanted records to `spans`, and says whether they were the last.
    fn decode(&mut self, spans: &mut Vec<Span>) -> Result<bool, batch::Error> {
        let (from, until) = (self.position.offset(), self.next.offset());
        let (count, limit) = (self.unpacked.header().count, self.records_per_decode);
        while spans.len() < limit || self.cursor.index() == count {
            match self.cursor.next(&self.unpacked)? {
                Some(span) if span.offset < from => {}
                Some(span) if span.offset < until => spans.push(span),
                _ => return Ok(true),
            }
        }
        Ok(false)
    }

    fn position_after(&self, offset: i64) -> Position {
        Position::new(offset + 1).with_leader_epoch(self.unpacked.header().leader_epoch)
    }
}

pub(crate) fn undecodable(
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
