//! LZ4 frames, framed here so that contexts and buffers outlive a batch.
//!
//! A frame's own checksums are not checked. The batch's checksum covers the same bytes, and
//! writers of magic 0 computed the one in the frame's header wrongly.

use lz4_flex::block::{self, CompressTable};

use super::{BLOCK_SIZE, Codec, Error, Output, scratch_space};
use crate::batch::reader::SliceReader;

const MAGIC: [u8; 4] = [0x04, 0x22, 0x4d, 0x18];

const VERSION_MASK: u8 = 0xc0;
const VERSION_1: u8 = 0x40;
const INDEPENDENT_BLOCKS: u8 = 0x20;
const BLOCK_CHECKSUMS: u8 = 0x10;
const CONTENT_SIZE: u8 = 0x08;
const CONTENT_CHECKSUM: u8 = 0x04;
const DICTIONARY: u8 = 0x01;

/// The flags, the code for 64 KiB blocks, and the checksum of both. Java refuses linked blocks.
const DESCRIPTOR: [u8; 3] = [VERSION_1 | INDEPENDENT_BLOCKS, 0x40, 0x82];

/// Set in a block's length if it is not compressed.
const STORED: u32 = 1 << 31;
const END_MARK: u32 = 0;

/// How far back a linked block can refer.
const WINDOW: usize = 64 * 1024;

/// One more byte of a match's length adds at most this much output.
const MAX_RATIO: usize = 255;

#[derive(Default)]
pub(super) struct Encoder {
    table: Option<Box<CompressTable>>,
    block: Vec<u8>,
}

impl Encoder {
    pub(super) fn compress(&mut self, input: &[u8], out: &mut Vec<u8>) -> Result<(), Error> {
        let table = self.table.get_or_insert_default();
        out.extend_from_slice(&MAGIC);
        out.extend_from_slice(&DESCRIPTOR);
        for chunk in input.chunks(BLOCK_SIZE) {
            let packed =
                scratch_space(&mut self.block, block::get_maximum_output_size(chunk.len()));
            let len = block::compress_into_with_table(chunk, packed, table)
                .map_err(|error| Codec::Lz4.compress_error(error))?;
            let (flag, bytes) =
                if len < chunk.len() { (0, &packed[..len]) } else { (STORED, chunk) };
            out.extend_from_slice(&(flag | bytes.len() as u32).to_le_bytes());
            out.extend_from_slice(bytes);
        }
        out.extend_from_slice(&END_MARK.to_le_bytes());
        Ok(())
    }
}

/// Decodes frames until the input ends.
pub(super) fn decompress(
    input: &[u8],
    scratch: &mut Vec<u8>,
    out: &mut Output<'_>,
) -> Result<(), Error> {
    let mut input = SliceReader(input);
    while !input.0.is_empty() {
        FrameHeader::read(&mut input)?.decompress(&mut input, scratch, out)?;
    }
    Ok(())
}

struct FrameHeader {
    flags: u8,
    max_block_size: usize,
}

impl FrameHeader {
    fn read(input: &mut SliceReader<'_>) -> Result<Self, Error> {
        if input.array() != Some(MAGIC) {
            return Err(Codec::Lz4.decompress_error("it is not in the frame format"));
        }
        let [flags, sizes] = input.array().ok_or_else(truncated)?;
        let size_code = sizes >> 4;
        if flags & VERSION_MASK != VERSION_1 || !(4..=7).contains(&size_code) {
            return Err(Codec::Lz4.decompress_error("a frame has an unknown version or block size"));
        }
        if flags & DICTIONARY != 0 {
            return Err(Codec::Lz4.decompress_error("a frame needs a dictionary"));
        }
        let frame = Self { flags, max_block_size: 1 << (8 + 2 * size_code) };
        frame.skip_if(CONTENT_SIZE, 8, input)?;
        let [_checksum] = input.array().ok_or_else(truncated)?;
        Ok(frame)
    }

    fn decompress(
        &self,
        input: &mut SliceReader<'_>,
        scratch: &mut Vec<u8>,
        out: &mut Output<'_>,
    ) -> Result<(), Error> {
        let start = out.written().len();
        loop {
            let length = u32::from_le_bytes(input.array().ok_or_else(truncated)?);
            if length == END_MARK {
                return self.skip_if(CONTENT_CHECKSUM, 4, input);
            }
            let mut bytes = input.take((length & !STORED) as usize).ok_or_else(truncated)?;
            if length & STORED == 0 {
                bytes = self.decompress_block(bytes, &out.written()[start..], scratch)?;
            }
            out.append(bytes)?;
            self.skip_if(BLOCK_CHECKSUMS, 4, input)?;
        }
    }

    fn decompress_block<'s>(
        &self,
        packed: &[u8],
        earlier: &[u8],
        scratch: &'s mut Vec<u8>,
    ) -> Result<&'s [u8], Error> {
        let room = self.max_block_size.min(packed.len().saturating_mul(MAX_RATIO));
        let scratch = scratch_space(scratch, room);
        let len = if self.flags & INDEPENDENT_BLOCKS != 0 {
            block::decompress_into(packed, scratch)
        } else {
            let window = &earlier[earlier.len().saturating_sub(WINDOW)..];
            block::decompress_into_with_dict(packed, scratch, window)
        };
        Ok(&scratch[..len.map_err(|error| Codec::Lz4.decompress_error(error))?])
    }

    fn skip_if(&self, flag: u8, len: usize, input: &mut SliceReader<'_>) -> Result<(), Error> {
        if self.flags & flag != 0 {
            input.take(len).ok_or_else(truncated)?;
        }
        Ok(())
    }
}

fn truncated() -> Error {
    Codec::Lz4.decompress_error("a frame is cut short")
}
