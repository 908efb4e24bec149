use std::io::Read;

use bytes::{Buf, Bytes};
use lz4_flex::frame::{BlockMode, BlockSize, FrameDecoder, FrameInfo};
use tidegate_wire::batch::*;

use crate::raw::{self, RawBatch};
use crate::support::*;

/// Several blocks in any codec, one of them incompressible.
fn large() -> Vec<OwnedRecord> {
    [sample(1_500), vec![OwnedRecord::new(0, random_bytes(150_000))], sample(10)].concat()
}

fn assert_reads(codec: Codec, compress: impl Fn(&[u8]) -> Vec<u8>) {
    let records = large();
    let batch = RawBatch::new(codec, records.len() as i32, compress(&payload(&records)));
    assert!(read(&batch.encode()).unwrap() == records, "{codec}");
}

/// Decodes as a stream, with none of the framing code under test.
fn decompress(codec: Codec, mut packed: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    match codec {
        Codec::None => out.extend(packed),
        Codec::Gzip => drop(flate2::read::GzDecoder::new(packed).read_to_end(&mut out).unwrap()),
        Codec::Lz4 => drop(FrameDecoder::new(packed).read_to_end(&mut out).unwrap()),
        Codec::Zstd => zstd::stream::copy_decode(packed, &mut out).unwrap(),
        Codec::Snappy => {
            packed = packed.strip_prefix(&raw::XERIAL_HEADER).unwrap();
            while !packed.is_empty() {
                let len = packed.get_u32() as usize;
                let block = packed.split_off(..len).unwrap();
                out.extend(snap::raw::Decoder::new().decompress_vec(block).unwrap());
            }
        }
    }
    out
}

#[test]
fn other_decoders_read_what_a_reused_compressor_writes() {
    let mut compressor = Compressor::default();
    for records in [large(), sample(20)] {
        for codec in CODECS {
            let sealed =
                seal_with(&records, Compression::new(codec, None).unwrap(), &mut compressor);
            assert_eq!(header(sealed.bytes()).codec, codec);
            assert!(
                decompress(codec, &sealed.bytes()[HEADER_SIZE..]) == payload(&records),
                "{codec}"
            );
            assert!(read(sealed.bytes()).unwrap() == records, "{codec}");
        }
    }
}

#[test]
fn lz4_is_written_in_independent_blocks_of_64_kib() {
    let frame = FrameInfo::new().block_mode(BlockMode::Independent).block_size(BlockSize::Max64KB);
    assert_eq!(seal(&large(), Codec::Lz4).bytes()[HEADER_SIZE..][..7], raw::lz4(frame, b"x")[..7]);
}

#[test]
fn lz4_is_read_with_linked_or_large_blocks_and_optional_fields() {
    let linked = FrameInfo::new().block_mode(BlockMode::Linked).block_size(BlockSize::Max64KB);
    assert_reads(Codec::Lz4, |data| raw::lz4(linked.clone(), data));
    assert_reads(Codec::Lz4, |data| {
        let frame =
            FrameInfo::new().block_size(BlockSize::Max4MB).content_size(Some(data.len() as u64));
        raw::lz4(frame.block_checksums(true).content_checksum(true), data)
    });
}

#[test]
fn snappy_is_read_in_both_framings() {
    assert_reads(Codec::Snappy, raw::xerial);
    assert_reads(Codec::Snappy, |data| raw::compress(Codec::Snappy, data));
}

#[test]
fn concatenated_streams_are_read_to_the_end() {
    for codec in [Codec::Gzip, Codec::Lz4, Codec::Zstd] {
        assert_reads(codec, |data| {
            data.chunks(99_999).flat_map(|c| raw::compress(codec, c)).collect()
        });
    }
    assert_reads(Codec::Snappy, |data| data.chunks(99_999).flat_map(raw::xerial).collect());
    assert_reads(Codec::Zstd, |data| {
        data.chunks(99_999).flat_map(|chunk| zstd::bulk::compress(chunk, 1).unwrap()).collect()
    });
}

#[test]
fn a_stream_cut_short_fails_and_leaves_the_unpacker_usable() {
    let data = payload(&sample(3));
    let mut unpacker = Unpacker::default();
    for codec in CODECS {
        let packed = raw::compress(codec, &data);
        let mut unpack = |len| {
            let batch = RawBatch::new(codec, 3, packed[..len].to_vec()).encode();
            unpacker.unpack(batch.into(), LIMIT, &mut Vec::new())
        };
        for len in 1..packed.len() {
            assert!(matches!(unpack(len), Err(Error::Decompress { .. })), "{codec} at {len}");
            assert_eq!(unpack(packed.len()).unwrap().data(), &data);
        }
    }
}

#[test]
fn the_limit_is_exact_whatever_the_buffer() {
    let records = large();
    let data = payload(&records);
    for codec in CODECS {
        let streamed = Bytes::from(RawBatch::new(codec, 1, raw::compress(codec, &data)).encode());
        for batch in [streamed, seal(&records, codec).bytes().clone()] {
            for capacity in [0, LIMIT] {
                let unpack = |limit| {
                    Unpacker::default().unpack(
                        batch.clone(),
                        limit,
                        &mut Vec::with_capacity(capacity),
                    )
                };
                assert_eq!(unpack(data.len()).unwrap().capacity(), data.len().max(capacity));
                let limit = data.len() - 1;
                assert_eq!(unpack(limit).unwrap_err(), Error::TooLarge { limit }, "{codec}");
            }
        }
    }
}

#[test]
fn levels_are_checked() {
    let error = |codec, level| Compression::new(codec, Some(level)).unwrap_err().to_string();
    assert_eq!(error(Codec::Gzip, 0), "gzip has no level 0; choose one from 1 to 9");
    assert_eq!(error(Codec::Zstd, 23), "zstd has no level 23; choose one from -131072 to 22");
    for codec in [Codec::None, Codec::Snappy, Codec::Lz4] {
        assert_eq!(Compression::new(codec, Some(1)), Err(Error::NoLevels(codec)));
    }
}

#[test]
fn a_reused_compressor_follows_each_batchs_level() {
    let records = sample(300);
    let mut compressor = Compressor::default();
    for (codec, low, high) in [(Codec::Gzip, 1, 9), (Codec::Zstd, -20, 22)] {
        let [low, high] = [low, high].map(|level| {
            let compression = Compression::new(codec, Some(level)).unwrap();
            seal_with(&records, compression, &mut compressor).bytes().len()
        });
        assert!(high < low, "{codec}: {high} against {low}");
    }
}
