use super::reader::SliceReader;
use super::{Codec, Error};

/// The bytes of a batch that come before its first record.
pub const HEADER_SIZE: usize = 61;

/// The most that a batch can hold, packed or unpacked: Kafka's lengths are signed 32-bit numbers.
pub const MAX_BATCH_SIZE: usize = i32::MAX as usize;

/// Where each field of the header starts. The length and the magic are there in every version.
pub(super) mod layout {
    pub(in crate::batch) const LENGTH: usize = 8;
    /// The length counts the bytes from here on.
    pub(in crate::batch) const AFTER_LENGTH: usize = 12;
    pub(in crate::batch) const MAGIC: usize = 16;
    pub(in crate::batch) const CRC: usize = 17;
    /// The checksum covers the bytes from here on.
    pub(in crate::batch) const ATTRIBUTES: usize = 21;
}

pub(super) const CODEC_MASK: i16 = 0x07;
const LOG_APPEND_TIME: i16 = 0x08;
const TRANSACTIONAL: i16 = 0x10;
const CONTROL: i16 = 0x20;
const DELETE_HORIZON: i16 = 0x40;

/// Whose clock a batch's timestamps come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimestampType {
    /// The producer's.
    Create,
    /// The broker's: every record has the batch's `max_timestamp`.
    LogAppend,
}

impl TimestampType {
    pub(super) fn from_attributes(attributes: i16) -> Self {
        if attributes & LOG_APPEND_TIME == 0 { Self::Create } else { Self::LogAppend }
    }
}

/// What a batch says of itself. Ids, epochs, sequences and timestamps are -1 where absent.
///
/// A compressed message set of magic 0 or 1 states only its last offset, so it looks like one
/// record at that offset. [`Unpacked::header`](super::Unpacked::header) has the true figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchHeader {
    /// The offset that the first record had when written. Compaction may have removed it since.
    pub base_offset: i64,
    /// Likewise for the last record, counted from `base_offset`.
    pub last_offset_delta: u32,
    /// How many records remain, perhaps none.
    pub count: u32,
    /// The epoch of the leader that appended the batch.
    pub leader_epoch: i32,
    /// The format version: 2 since Kafka 0.11.
    pub magic: i8,
    /// How the records are compressed.
    pub codec: Codec,
    /// Whose clock the timestamps come from.
    pub timestamp_type: TimestampType,
    /// What the records' timestamps count from. See [`first_timestamp`](Self::first_timestamp).
    pub base_timestamp: i64,
    /// The latest timestamp of any record.
    pub max_timestamp: i64,
    /// The idempotent producer that wrote the batch.
    pub producer_id: i64,
    /// That producer's epoch.
    pub producer_epoch: i16,
    /// That producer's sequence number for the record at `base_offset`.
    pub base_sequence: i32,
    /// Whether the batch belongs to a transaction.
    pub transactional: bool,
    /// Whether the batch holds a [`Control`](super::Control) record and no data.
    pub control: bool,
    /// Whether compaction has put the time at which tombstones expire in `base_timestamp`.
    pub delete_horizon: bool,
}

impl BatchHeader {
    pub(super) const EMPTY: Self = Self {
        base_offset: 0,
        last_offset_delta: 0,
        count: 0,
        leader_epoch: -1,
        magic: 2,
        codec: Codec::None,
        timestamp_type: TimestampType::Create,
        base_timestamp: -1,
        max_timestamp: -1,
        producer_id: -1,
        producer_epoch: -1,
        base_sequence: -1,
        transactional: false,
        control: false,
        delete_horizon: false,
    };

    /// Where to read on after this batch, whichever of its records compaction has removed.
    #[inline]
    pub fn next_offset(&self) -> i64 {
        self.base_offset.saturating_add(i64::from(self.last_offset_delta) + 1)
    }

    /// The first record's timestamp, if the header is enough to tell.
    pub fn first_timestamp(&self) -> Option<i64> {
        let wrapper = self.magic < 2 && self.codec != Codec::None;
        match self.timestamp_type {
            _ if self.count == 0 => None,
            TimestampType::LogAppend => Some(self.max_timestamp),
            TimestampType::Create if self.delete_horizon || wrapper => None,
            TimestampType::Create => Some(self.base_timestamp),
        }
    }

    /// Whether this batch and the one before it can be [joined](super::Unpacker::join).
    #[inline]
    pub fn can_join(&self, previous: &Self) -> bool {
        (self.magic, previous.magic) == (2, 2)
            && !(self.control || previous.control)
            && self.leader_epoch == previous.leader_epoch
            && self.timestamp_type == previous.timestamp_type
            && self.base_offset >= previous.next_offset()
    }

    #[inline]
    pub(super) fn append_time(&self) -> Option<i64> {
        (self.timestamp_type == TimestampType::LogAppend).then_some(self.max_timestamp)
    }

    /// Reads the header of a batch of magic 2.
    #[inline(always)]
    pub(super) fn read(batch: &[u8]) -> Result<Self, Error> {
        // With the length known, one check serves every field.
        let fields = batch.first_chunk::<HEADER_SIZE>();
        let Some((header, attributes)) = fields.and_then(Self::read_fields) else {
            let reason = "its header is incomplete or has a negative record count or span";
            return Err(Error::MalformedBatch(reason));
        };
        Ok(Self { codec: Codec::from_attributes(attributes)?, ..header })
    }

    #[inline(always)]
    fn read_fields(fields: &[u8; HEADER_SIZE]) -> Option<(Self, i16)> {
        let mut reader = SliceReader(fields);
        let base_offset = reader.i64()?;
        let _length = reader.i32()?;
        let leader_epoch = reader.i32()?;
        reader.take(layout::ATTRIBUTES - layout::MAGIC)?;
        let attributes = reader.i16()?;
        let header = Self {
            base_offset,
            leader_epoch,
            last_offset_delta: reader.i32()?.try_into().ok()?,
            base_timestamp: reader.i64()?,
            max_timestamp: reader.i64()?,
            producer_id: reader.i64()?,
            producer_epoch: reader.i16()?,
            base_sequence: reader.i32()?,
            count: reader.i32()?.try_into().ok()?,
            timestamp_type: TimestampType::from_attributes(attributes),
            transactional: attributes & TRANSACTIONAL != 0,
            control: attributes & CONTROL != 0,
            delete_horizon: attributes & DELETE_HORIZON != 0,
            ..Self::EMPTY
        };
        Some((header, attributes))
    }

    /// Writes a producer's header, with the length and checksum, over the start of `batch`.
    pub(super) fn write(&self, batch: &mut [u8]) {
        use bytes::BufMut;

        let length = batch.len() - layout::AFTER_LENGTH;
        let mut out = &mut batch[..HEADER_SIZE];
        out.put_i64(self.base_offset);
        out.put_u32(length as u32);
        out.put_i32(self.leader_epoch);
        out.put_i8(self.magic);
        out.put_u32(0);
        out.put_i16(self.codec as i16 | if self.transactional { TRANSACTIONAL } else { 0 });
        out.put_u32(self.last_offset_delta);
        out.put_i64(self.base_timestamp);
        out.put_i64(self.max_timestamp);
        out.put_i64(self.producer_id);
        out.put_i16(self.producer_epoch);
        out.put_i32(self.base_sequence);
        out.put_u32(self.count);

        let crc = checksum(batch);
        batch[layout::CRC..layout::ATTRIBUTES].copy_from_slice(&crc.to_be_bytes());
    }
}

/// The checksum that a batch of magic 2 should carry.
pub(super) fn checksum(batch: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(batch.get(layout::ATTRIBUTES..).unwrap_or_default())
}
