use allocation_counter::measure;
use bytes::Bytes;
use tidegate_wire::batch::*;

use crate::raw::{self, RawBatch};
use crate::support::*;

#[test]
fn a_warm_round_trip_allocates_nothing_per_record() {
    let records = sample(2_000);
    for codec in Codec::ALL {
        let mut compressor = Compressor::default();
        let mut unpacker = Unpacker::default();
        let mut buffer = Vec::with_capacity(1 << 20);
        let mut spare = Vec::new();
        let mut round_trip = || {
            let mut builder = Builder::new(std::mem::take(&mut buffer));
            for record in &records {
                builder.push(&record.new_record()).unwrap();
            }
            let mut batch = builder.finish();
            batch.compress(Compression::new(codec, None).unwrap(), &mut compressor).unwrap();
            let sealed = batch.stamp(STAMP);

            let unpacked = unpacker.unpack(sealed.bytes().clone(), LIMIT, &mut spare).unwrap();
            assert_eq!(
                unpacked.records().flat_map(|record| record.unwrap().headers).count(),
                2_000
            );
            spare = unpacked.into_buffer().unwrap_or_default();
            buffer = sealed.into_buffer().unwrap();
        };
        round_trip();
        // One reference count for the sealed bytes, and one for the unpacked ones.
        let used = measure(round_trip);
        assert!(used.count_total <= 2 && used.bytes_total < 100, "{codec}: {used:?}");
    }
}

/// Unpacks a batch that must fail, and gives the error and the most memory held on the way.
fn unpack_error(batch: Vec<u8>, limit: usize) -> (Error, u64) {
    let batch = Bytes::from(batch);
    let mut error = None;
    let used = measure(|| error = Unpacker::default().unpack(batch, limit, &mut Vec::new()).err());
    (error.unwrap(), used.bytes_max)
}

#[test]
fn a_decompression_bomb_is_refused_within_the_limit() {
    let zeros = vec![0; 32 << 20];
    let limit = 256 << 10;
    let frame = lz4_flex::frame::FrameInfo::new().block_size(lz4_flex::frame::BlockSize::Max64KB);
    let bombs = [
        (Codec::Gzip, raw::compress(Codec::Gzip, &zeros)),
        (Codec::Snappy, raw::compress(Codec::Snappy, &zeros)),
        (Codec::Snappy, raw::xerial(&zeros)),
        (Codec::Lz4, raw::lz4(frame, &zeros)),
        (Codec::Zstd, raw::compress(Codec::Zstd, &zeros)),
        (Codec::Zstd, zstd::bulk::compress(&zeros, 1).unwrap()),
    ];
    for (codec, bomb) in bombs {
        let legacy = raw::message(1, codec as u8, 0, 0, &bomb);
        for batch in [RawBatch::new(codec, 1, bomb).encode(), legacy] {
            let (error, held) = unpack_error(batch, limit);
            assert_eq!(error, Error::TooLarge { limit }, "{codec}");
            assert!(held < 2 << 20, "{codec} held {held} bytes");
        }
    }
}

#[test]
fn a_declared_size_is_not_allocated_on_trust() {
    let snappy_gibibyte = vec![0x80, 0x80, 0x80, 0x80, 0x04, 0, 0];
    let zstd_gibibyte = vec![0x28, 0xb5, 0x2f, 0xfd, 0x80, 0, 0, 0, 0, 0x40];
    for (codec, payload) in [(Codec::Snappy, snappy_gibibyte), (Codec::Zstd, zstd_gibibyte)] {
        let (error, held) = unpack_error(RawBatch::new(codec, 1, payload).encode(), usize::MAX);
        assert!(matches!(error, Error::Decompress { .. }), "{error}");
        assert!(held < 1 << 20, "{codec} held {held} bytes");
    }
}

#[test]
fn the_unpacker_lets_go_of_its_input() {
    let mut unpacker = Unpacker::default();
    for codec in CODECS {
        for limit in [1, LIMIT] {
            let sealed = seal(&sample(20), codec);
            let outcome = unpacker.unpack(sealed.bytes().clone(), limit, &mut Vec::new());
            assert_eq!(outcome.is_ok(), limit == LIMIT);
            assert!(sealed.bytes().is_unique(), "{codec}");
        }
    }
}
