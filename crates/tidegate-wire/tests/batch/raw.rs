//! What brokers and other clients write, laid out without the code under test.

use std::io::Write;

use bytes::BufMut;
use lz4_flex::frame::{FrameEncoder, FrameInfo};
use tidegate_wire::batch::Codec;

/// A batch of magic 2. Its base timestamp is 1,000 and its maximum 9,000.
#[derive(Clone, Default)]
pub(crate) struct RawBatch {
    pub(crate) base_offset: i64,
    pub(crate) attributes: i16,
    pub(crate) last_offset_delta: i32,
    pub(crate) count: i32,
    pub(crate) payload: Vec<u8>,
}

impl RawBatch {
    pub(crate) fn new(codec: Codec, count: i32, payload: Vec<u8>) -> Self {
        Self {
            base_offset: 0,
            attributes: codec as i16,
            last_offset_delta: count - 1,
            count,
            payload,
        }
    }

    pub(crate) fn of(records: &[Vec<u8>]) -> Self {
        Self::new(Codec::None, records.len() as i32, records.concat())
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut body = Vec::new();
        body.put_i16(self.attributes);
        body.put_i32(self.last_offset_delta);
        body.put_i64(1_000);
        body.put_i64(9_000);
        body.put_i64(77); // producer id
        body.put_i16(2); // producer epoch
        body.put_i32(30); // base sequence
        body.put_i32(self.count);
        body.put_slice(&self.payload);

        let mut out = Vec::new();
        out.put_i64(self.base_offset);
        out.put_i32(body.len() as i32 + 9);
        out.put_i32(5); // leader epoch
        out.put_i8(2);
        out.put_u32(crc32c::crc32c(&body));
        [out, body].concat()
    }
}

/// A record with a null value and no headers.
pub(crate) fn record(offset_delta: i64, timestamp_delta: i64, key: &[u8]) -> Vec<u8> {
    let front = varints(&[0, timestamp_delta, offset_delta, key.len() as i64]);
    framed(&[front, key.to_vec(), varints(&[-1, 0])].concat())
}

pub(crate) fn framed(body: &[u8]) -> Vec<u8> {
    [&varints(&[body.len() as i64]), body].concat()
}

pub(crate) fn varints(values: &[i64]) -> Vec<u8> {
    let mut out = Vec::new();
    for value in values.iter().map(|&value| i128::from(value)) {
        let mut rest = if value < 0 { -2 * value - 1 } else { 2 * value };
        while rest >= 128 {
            out.push((rest % 128 + 128) as u8);
            rest /= 128;
        }
        out.push(rest as u8);
    }
    out
}

/// A message of magic 0 or 1, with a null key.
pub(crate) fn message(
    magic: u8,
    attributes: u8,
    offset: i64,
    timestamp: i64,
    value: &[u8],
) -> Vec<u8> {
    let mut body = vec![magic, attributes];
    if magic > 0 {
        body.put_i64(timestamp);
    }
    body.put_i32(-1);
    body.put_i32(value.len() as i32);
    body.put_slice(value);

    let mut out = Vec::new();
    out.put_i64(offset);
    out.put_i32(body.len() as i32 + 4);
    out.put_u32(crc32fast::hash(&body));
    [out, body].concat()
}

/// Compresses as a stream, so that no frame declares its size. Snappy is one bare block.
pub(crate) fn compress(codec: Codec, data: &[u8]) -> Vec<u8> {
    match codec {
        Codec::None => data.to_vec(),
        Codec::Gzip => {
            let mut encoder =
                flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder.write_all(data).unwrap();
            encoder.finish().unwrap()
        }
        Codec::Snappy => snap::raw::Encoder::new().compress_vec(data).unwrap(),
        Codec::Lz4 => lz4(FrameInfo::new(), data),
        Codec::Zstd => zstd::stream::encode_all(data, 1).unwrap(),
    }
}

pub(crate) fn lz4(frame: FrameInfo, data: &[u8]) -> Vec<u8> {
    let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

pub(crate) const XERIAL_HEADER: [u8; 16] =
    [0x82, b'S', b'N', b'A', b'P', b'P', b'Y', 0, 0, 0, 0, 1, 0, 0, 0, 1];

/// Snappy as Java frames it.
pub(crate) fn xerial(data: &[u8]) -> Vec<u8> {
    let mut out = XERIAL_HEADER.to_vec();
    for block in data.chunks(32 * 1024).map(|chunk| compress(Codec::Snappy, chunk)) {
        out.put_i32(block.len() as i32);
        out.put_slice(&block);
    }
    out
}
