//! Record batches in format 2: the header, and packing records in and out.

use std::io::{self, Read};

use bytes::{Buf, BufMut, Bytes};

use super::Record;

const HEADER_LEN: usize = 61;
/// The checksum ends here, and covers everything from here on.
const CHECKSUM_END: usize = 21;
const CODEC: i16 = 0x07;
const LOG_APPEND_TIME: i16 = 0x08;
const TRANSACTIONAL: i16 = 0x10;
const CONTROL: i16 = 0x20;
const ZSTD: i16 = 4;
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
/// Stops a small batch from unpacking into all of the process's memory.
const MAX_UNPACKED: usize = 1 << 30;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Header {
    pub base_offset: i64,
    /// The size of the whole batch, as the batch states it.
    pub size: i64,
    pub leader_epoch: i32,
    crc: u32,
    attributes: i16,
    pub last_offset_delta: i32,
    base_timestamp: i64,
    pub max_timestamp: i64,
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub count: i32,
}

impl Header {
    /// `None` if `batch` is too short or in another format.
    pub(crate) fn parse(mut batch: &[u8]) -> Option<Self> {
        if batch.len() < HEADER_LEN || batch[16] != 2 {
            return None;
        }
        let base_offset = batch.get_i64();
        let length = batch.get_i32();
        let leader_epoch = batch.get_i32();
        let _magic = batch.get_i8();
        Some(Self {
            base_offset,
            size: i64::from(length) + 12,
            leader_epoch,
            crc: batch.get_u32(),
            attributes: batch.get_i16(),
            last_offset_delta: batch.get_i32(),
            base_timestamp: batch.get_i64(),
            max_timestamp: batch.get_i64(),
            producer_id: batch.get_i64(),
            producer_epoch: batch.get_i16(),
            base_sequence: batch.get_i32(),
            count: batch.get_i32(),
        })
    }

    /// The header of a batch that belongs to no producer, or to one's open transaction.
    pub(crate) fn unsequenced(transaction: Option<(i64, i16)>) -> Self {
        let (producer_id, producer_epoch) = transaction.unwrap_or((-1, -1));
        let attributes = if transaction.is_some() { TRANSACTIONAL } else { 0 };
        Self { attributes, producer_id, producer_epoch, base_sequence: -1, ..Self::default() }
    }

    pub(crate) fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL != 0
    }

    pub(crate) fn is_control(&self) -> bool {
        self.attributes & CONTROL != 0
    }

    pub(crate) fn is_zstd(&self) -> bool {
        self.attributes & CODEC == ZSTD
    }

    pub(crate) fn checksum_matches(&self, batch: &[u8]) -> bool {
        self.crc == crc32c::crc32c(&batch[CHECKSUM_END..])
    }

    /// Sequences count records, and wrap to 0 after `i32::MAX`.
    pub(crate) fn last_sequence(&self) -> i32 {
        self.base_sequence.wrapping_add(self.last_offset_delta) & i32::MAX
    }

    /// Overwrites the start of `batch`.
    pub(super) fn write(&self, mut batch: &mut [u8]) {
        batch.put_i64(self.base_offset);
        batch.put_i32((self.size - 12) as i32);
        batch.put_i32(self.leader_epoch);
        batch.put_i8(2);
        batch.put_u32(self.crc);
        batch.put_i16(self.attributes);
        batch.put_i32(self.last_offset_delta);
        batch.put_i64(self.base_timestamp);
        batch.put_i64(self.max_timestamp);
        batch.put_i64(self.producer_id);
        batch.put_i16(self.producer_epoch);
        batch.put_i32(self.base_sequence);
        batch.put_i32(self.count);
    }
}

/// A batch with room for exactly its header's offsets, which need not be assigned yet.
#[derive(Clone, Debug)]
pub(crate) struct Batch {
    pub header: Header,
    pub bytes: Vec<u8>,
}

impl Batch {
    /// Packs records that have no offsets yet. Those without a timestamp get `now`.
    pub(crate) fn of(header: Header, mut records: Vec<Record>, now: i64) -> Self {
        for (offset, record) in (0..).zip(&mut records) {
            record.offset = offset;
            record.timestamp.get_or_insert(now);
        }
        Self::pack(Header { last_offset_delta: records.len() as i32 - 1, ..header }, &records)
    }

    /// The control batch that ends a transaction.
    pub(crate) fn marker(producer: (i64, i16), commit: bool, now: i64) -> Self {
        let mut header = Header::unsequenced(Some(producer));
        header.attributes |= CONTROL;
        let record = Record::new([0; 6]).with_key([0, 0, 0, u8::from(commit)]);
        Self::of(header, vec![record], now)
    }

    /// Packs `records`, uncompressed, at their own offsets within the header's range.
    pub(super) fn pack(mut header: Header, records: &[Record]) -> Self {
        header.attributes &= !CODEC;
        header.count = records.len() as i32;
        header.base_timestamp = records.first().map_or(-1, Record::timestamp);
        header.max_timestamp = records.iter().map(Record::timestamp).max().unwrap_or(-1);
        let mut bytes = vec![0; HEADER_LEN];
        for record in records {
            record.encode(header.base_offset, header.base_timestamp, &mut bytes);
        }
        header.size = bytes.len() as i64;
        Self { header, bytes }.with_checksum()
    }

    pub(crate) fn with_log_append_time(mut self, now: i64) -> Self {
        self.header.attributes |= LOG_APPEND_TIME;
        self.header.max_timestamp = now;
        self.with_checksum()
    }

    fn with_checksum(mut self) -> Self {
        self.header.write(&mut self.bytes);
        self.header.crc = crc32c::crc32c(&self.bytes[CHECKSUM_END..]);
        self.header.write(&mut self.bytes);
        self
    }
}

/// The records of a batch, or `None` if they are malformed.
pub(crate) fn unpack(header: &Header, batch: &Bytes) -> Option<Vec<Record>> {
    let mut body = decompress(header.attributes & CODEC, batch.slice(HEADER_LEN..)).ok()?;
    let records = (0..header.count).map(|_| {
        let mut record = Record::decode(header.base_offset, header.base_timestamp, &mut body)?;
        if header.attributes & LOG_APPEND_TIME != 0 {
            record.timestamp = Some(header.max_timestamp);
        }
        Some(record)
    });
    records.collect()
}

fn decompress(codec: i16, body: Bytes) -> io::Result<Bytes> {
    let reader: Box<dyn Read> = match codec {
        0 => return Ok(body),
        1 => Box::new(flate2::read::MultiGzDecoder::new(body.reader())),
        2 => return decompress_snappy(&body),
        3 => Box::new(lz4_flex::frame::FrameDecoder::new(body.reader())),
        ZSTD => Box::new(zstd::Decoder::new(body.reader())?),
        _ => return Err(io::ErrorKind::InvalidData.into()),
    };
    let mut unpacked = Vec::new();
    reader.take(MAX_UNPACKED as u64).read_to_end(&mut unpacked)?;
    Ok(unpacked.into())
}

/// Snappy comes as one raw block, or as Java's run of length-prefixed ones.
fn decompress_snappy(body: &[u8]) -> io::Result<Bytes> {
    let mut unpacked = Vec::new();
    let mut add = |block: &[u8]| {
        if unpacked.len() + snap::raw::decompress_len(block)? > MAX_UNPACKED {
            return Err(io::Error::from(io::ErrorKind::InvalidData));
        }
        unpacked.extend(snap::raw::Decoder::new().decompress_vec(block)?);
        Ok(())
    };
    match body.strip_prefix(XERIAL_MAGIC).and_then(|rest| rest.get(8..)) {
        None => add(body)?,
        Some(mut blocks) => {
            while let Ok(len) = blocks.try_get_u32() {
                add(blocks.split_off(..len as usize).ok_or(io::ErrorKind::UnexpectedEof)?)?;
            }
        }
    }
    Ok(unpacked.into())
}
