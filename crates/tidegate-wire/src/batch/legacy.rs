//! Message sets of magic 0 and 1, which Kafka wrote before 0.11 and still serves from old logs.
//!
//! Each message counts as a batch. A compressed one is a wrapper, whose value is a message set.

use bytes::Bytes;

use super::codec::{Decompressor, Output};
use super::header::layout;
use super::new_record::Deltas;
use super::reader::SliceReader;
use super::{BatchHeader, Codec, Error, MAX_BATCH_SIZE, NewRecord, TimestampType};

/// The least that a length field can say in any version: magic 0, with no key or value.
pub(super) const MIN_LENGTH: i32 = 14;

const BAD_LENGTHS: Error = Error::MalformedBatch("the lengths in a legacy message do not add up");
const BAD_OFFSETS: Error = Error::MalformedBatch("the offsets in a legacy wrapper do not add up");

pub(super) fn header(batch: &[u8]) -> Result<BatchHeader, Error> {
    LegacyMessage::read(&mut SliceReader(batch)).ok_or(BAD_LENGTHS)?.header()
}

pub(super) fn checksum(batch: &[u8]) -> u32 {
    crc32fast::hash(batch.get(layout::MAGIC..).unwrap_or_default())
}

/// Rewrites a message's records into `out` as magic 2 lays them out, and returns their header.
pub(super) fn convert(
    batch: &Bytes,
    decompressor: &mut Decompressor,
    limit: usize,
    out: &mut Vec<u8>,
) -> Result<BatchHeader, Error> {
    let outer = LegacyMessage::read(&mut SliceReader(batch)).ok_or(BAD_LENGTHS)?;
    let header = outer.header()?;
    if header.codec == Codec::None {
        return rewrite(header, batch, Output::new(out, MAX_BATCH_SIZE));
    }
    let packed = outer.value.ok_or(Error::MalformedBatch("a legacy wrapper has a null value"))?;
    let mut set = Vec::new();
    decompressor.decompress(header.codec, batch.slice_ref(packed), limit, &mut set)?;
    rewrite(header, &set, Output::new(out, limit))
}

fn rewrite(outer: BatchHeader, set: &[u8], mut out: Output<'_>) -> Result<BatchHeader, Error> {
    let mut set = SliceReader(set);
    let mut peek = set;
    let first = LegacyMessage::read(&mut peek).ok_or(BAD_LENGTHS)?;
    let mut header = BatchHeader { count: 0, base_timestamp: first.timestamp, ..outer };
    while !set.0.is_empty() {
        let message = LegacyMessage::read(&mut set).ok_or(BAD_LENGTHS)?;
        if message.magic != outer.magic || message.header()?.codec != Codec::None {
            return Err(Error::MalformedBatch("a legacy wrapper holds a wrapper or another magic"));
        }
        let deltas = message.deltas_from(&first).ok_or(BAD_OFFSETS)?;
        let new_record = NewRecord::new(message.timestamp, message.key, message.value, []);
        new_record.write(deltas, out.reserve(new_record.size(deltas))?);
        header.count += 1;
        header.last_offset_delta = deltas.offset;
    }
    // A wrapper has its last message's offset. Those inside are absolute in magic 0 and relative
    // in magic 1.
    header.base_offset = outer.base_offset - i64::from(header.last_offset_delta);
    if header.base_offset < 0 || (outer.magic == 0 && header.base_offset != first.offset) {
        return Err(BAD_OFFSETS);
    }
    Ok(header)
}

struct LegacyMessage<'a> {
    offset: i64,
    magic: i8,
    attributes: i16,
    timestamp: i64,
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
}

impl<'a> LegacyMessage<'a> {
    fn read(set: &mut SliceReader<'a>) -> Option<Self> {
        let offset = set.i64()?;
        let mut body = SliceReader(set.i32_bytes()??);
        let _checksum = body.i32()?;
        let [magic, attributes] = body.array()?;
        let message = Self {
            offset,
            magic: magic as i8,
            attributes: attributes.into(),
            timestamp: if magic == 0 { -1 } else { body.i64()? },
            key: body.i32_bytes()?,
            value: body.i32_bytes()?,
        };
        body.0.is_empty().then_some(message)
    }

    fn header(&self) -> Result<BatchHeader, Error> {
        Ok(BatchHeader {
            base_offset: self.offset,
            count: 1,
            magic: self.magic,
            codec: Codec::from_attributes(self.attributes)?,
            timestamp_type: TimestampType::from_attributes(self.attributes),
            base_timestamp: self.timestamp,
            max_timestamp: self.timestamp,
            ..BatchHeader::EMPTY
        })
    }

    fn deltas_from(&self, first: &Self) -> Option<Deltas> {
        let offset = i32::try_from(self.offset.checked_sub(first.offset)?).ok()?;
        let timestamp = self.timestamp.wrapping_sub(first.timestamp);
        Some(Deltas { timestamp, offset: offset.try_into().ok()? })
    }
}
