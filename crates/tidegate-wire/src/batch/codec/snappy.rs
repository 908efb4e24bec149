//! Snappy has two framings: Java's (xerial) is a header and then blocks, each after its length;
//! librdkafka writes one bare block. Every client reads the first.

use super::{BLOCK_SIZE, Codec, Error, Output, scratch_space};
use crate::batch::reader::SliceReader;

/// The magic, the format's version, and the oldest version that can read it.
const XERIAL_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const XERIAL_MAGIC: &[u8] = XERIAL_HEADER.split_at(8).0;

/// Snappy's densest element turns 3 bytes into 64.
const MAX_RATIO: usize = 22;

#[derive(Default)]
pub(super) struct Encoder {
    context: Option<Box<snap::raw::Encoder>>,
    block: Vec<u8>,
}

impl Encoder {
    pub(super) fn compress(&mut self, input: &[u8], out: &mut Vec<u8>) -> Result<(), Error> {
        let context = self.context.get_or_insert_with(|| Box::new(snap::raw::Encoder::new()));
        out.extend_from_slice(XERIAL_HEADER);
        for chunk in input.chunks(BLOCK_SIZE) {
            let block = scratch_space(&mut self.block, snap::raw::max_compress_len(chunk.len()));
            let len = context
                .compress(chunk, block)
                .map_err(|error| Codec::Snappy.compress_error(error))?;
            out.extend_from_slice(&(len as u32).to_be_bytes());
            out.extend_from_slice(&block[..len]);
        }
        Ok(())
    }
}

pub(super) fn decompress(input: &[u8], out: &mut Output<'_>) -> Result<(), Error> {
    if !input.starts_with(XERIAL_MAGIC) {
        return decompress_block(input, out);
    }
    let truncated = || Codec::Snappy.decompress_error("a block is cut short");
    let mut input = SliceReader(input);
    while !input.0.is_empty() {
        // Streams may be concatenated. No length looks like the magic, which would be negative.
        if input.0.starts_with(XERIAL_MAGIC) {
            input.take(XERIAL_HEADER.len()).ok_or_else(truncated)?;
        } else {
            decompress_block(input.i32_bytes().flatten().ok_or_else(truncated)?, out)?;
        }
    }
    Ok(())
}

fn decompress_block(block: &[u8], out: &mut Output<'_>) -> Result<(), Error> {
    let decompress_error = |error| Codec::Snappy.decompress_error(error);
    let len = snap::raw::decompress_len(block).map_err(decompress_error)?;
    if len > block.len().saturating_mul(MAX_RATIO) {
        return Err(
            Codec::Snappy.decompress_error("a block declares more bytes than it could hold")
        );
    }
    let buffer = out.reserve(len)?;
    let start = buffer.len();
    buffer.resize(start + len, 0);
    snap::raw::Decoder::new().decompress(block, &mut buffer[start..]).map_err(decompress_error)?;
    Ok(())
}
