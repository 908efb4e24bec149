//! Record batches in every format and codec. A wrong checksum stops nothing, so damage reaches the decoders.

#![no_main]

use std::cell::RefCell;
use std::io::Write;

use bytes::{BufMut, Bytes};
use lz4_flex::frame::{BlockMode, FrameEncoder, FrameInfo};
use tidegate_wire::batch::{
    Batches, Builder, Codec, Compression, Compressor, HEADER_SIZE, Header, NewRecord, Stamp,
    Unpacker,
};

const LIMIT: usize = 1 << 18;

thread_local! {
    // Reused as the client reuses them, so that what one batch leaves behind meets the next.
    static UNPACKER: RefCell<Unpacker> = RefCell::default();
    static COMPRESSOR: RefCell<Compressor> = RefCell::default();
}

/// Places in a buffer, and the bytes to put there.
type Damage = Vec<(u16, u8)>;

libfuzzer_sys::fuzz_target!(|input: (u8, u8, u8, Damage, &[u8])| {
    let (mode, codec, variant, damage, data) = input;
    let codec = Codec::ALL[usize::from(codec) % Codec::ALL.len()];
    let values = || Vec::from_iter(data.split(|&byte| byte == 0).map(|value| value.repeat(4)));
    let batch = match mode % 5 {
        0 => data.to_vec(),
        1 => frame(codec, variant.into(), data),
        2 => our_batch_reads_back(&values(), codec),
        3 => damaged_records_read_alike_in_every_codec(&values(), codec, variant, &damage),
        _ => a_legacy_set_reads_alike_in_a_wrapper(&values(), codec, variant, &damage),
    };
    let batch = damaged(batch, &damage);
    read(&batch);
    joining_changes_no_record(&batch, usize::from(variant) << 6);
});

/// Joins the batches and a copy of them that follows on, which gives the first records that unpacking each does.
fn joining_changes_no_record(batches: &[u8], size: usize) {
    let mut fetched = batches.to_vec();
    let whole = Vec::from_iter(Batches::new(batches).map_while(Result::ok));
    let shift = whole.last().map_or(0, |last| last.header.next_offset());
    for batch in whole {
        fetched.put_i64(batch.header.base_offset.wrapping_add(shift));
        fetched.put_slice(&batch.bytes[size_of::<i64>()..]);
    }
    let fetched = Bytes::from(fetched);
    UNPACKER.with_borrow_mut(|unpacker| {
        let Some(joined) = unpacker.join(&fetched, size, false, &mut Vec::new()) else { return };
        let mut records = joined.records().map(Result::unwrap);
        let batches = Batches::new(&fetched).map_while(Result::ok);
        let mut count = 0;
        for batch in batches {
            if count == joined.header().count {
                break;
            }
            let bytes = fetched.slice_ref(batch.bytes);
            let alone = unpacker.unpack(bytes, LIMIT, &mut Vec::new()).unwrap();
            for (one, other) in alone.records().map(Result::unwrap).zip(&mut records) {
                assert_eq!((one.offset, one.timestamp), (other.offset, other.timestamp));
                assert_eq!((one.key, one.value), (other.key, other.value));
                assert!(one.headers.eq(other.headers));
                count += 1;
            }
        }
        assert!(records.next().is_none());
    });
}

fn our_batch_reads_back(values: &[Vec<u8>], codec: Codec) -> Vec<u8> {
    let batch = seal(values, codec);
    assert_eq!(read(&batch).values, values);
    batch
}

/// The damage is done before compressing, so it passes the codec and meets the record decoder.
fn damaged_records_read_alike_in_every_codec(
    values: &[Vec<u8>],
    codec: Codec,
    variant: u8,
    damage: &[(u16, u8)],
) -> Vec<u8> {
    let records = damaged(seal(values, Codec::None).split_off(HEADER_SIZE), damage);
    let count = values.len() as i32;
    let batch = frame(codec, count, &pack(codec, variant, &records));
    let (packed, plain) = (read(&batch), read(&frame(Codec::None, count, &records)));
    assert_eq!((packed.intact, packed.codecs, packed.values), (1, vec![codec], plain.values));
    batch
}

fn a_legacy_set_reads_alike_in_a_wrapper(
    values: &[Vec<u8>],
    codec: Codec,
    variant: u8,
    damage: &[(u16, u8)],
) -> Vec<u8> {
    let magic = variant >> 7;
    let messages = (0..).zip(values).map(|(at, value)| message(magic, Codec::None, at, value));
    let set = Vec::from_iter(messages.flatten());
    let wrap = |set: &[u8]| match codec {
        Codec::None => set.to_vec(),
        _ => message(magic, codec, values.len() as i64 - 1, &pack(codec, variant, set)),
    };
    let batch = wrap(&set);
    assert_eq!(read(&batch).values, values);
    read(&wrap(&damaged(set, damage)));
    batch
}

fn damaged(mut bytes: Vec<u8>, damage: &[(u16, u8)]) -> Vec<u8> {
    for &(place, byte) in damage {
        if let Some(place) = usize::from(place).checked_rem(bytes.len()) {
            bytes[place] = byte;
        }
    }
    bytes
}

fn seal(values: &[Vec<u8>], codec: Codec) -> Vec<u8> {
    let mut builder = Builder::new(Vec::new());
    for (value, timestamp) in values.iter().zip(0..) {
        let header = Header { name: b"name", value: value.get(..2) };
        let new_record = NewRecord::new(timestamp, value.get(..1), Some(value), [header]);
        builder.grow_to(builder.size_with(&new_record));
        builder.push(&new_record).unwrap();
    }
    let mut batch = builder.finish();
    let compression = Compression::new(codec, None).unwrap();
    COMPRESSOR.with_borrow_mut(|compressor| batch.compress(compression, compressor)).unwrap();
    batch.stamp(Stamp::NONE).bytes().to_vec()
}

/// Compresses in the framings that other clients use and Tidegate's writer does not.
fn pack(codec: Codec, variant: u8, bytes: &[u8]) -> Vec<u8> {
    let flag = |bit: u8| variant & (1 << bit) != 0;
    let one = |part: &[u8]| match codec {
        Codec::None => part.to_vec(),
        Codec::Gzip => {
            let mut encoder =
                flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder.write_all(part).and_then(|()| encoder.finish()).unwrap()
        }
        Codec::Snappy => snap::raw::Encoder::new().compress_vec(part).unwrap(),
        Codec::Lz4 => {
            let info = FrameInfo::new()
                .block_mode(if flag(1) { BlockMode::Linked } else { BlockMode::Independent })
                .block_checksums(flag(2))
                .content_checksum(flag(3))
                .content_size(flag(4).then_some(part.len() as u64));
            let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
            for block in part.chunks(100) {
                encoder.write_all(block).and_then(|()| encoder.flush()).unwrap();
            }
            encoder.finish().unwrap()
        }
        Codec::Zstd if flag(1) => zstd::encode_all(part, 1).unwrap(),
        Codec::Zstd => zstd::bulk::compress(part, 1).unwrap(),
    };
    // Every stream but a bare Snappy block can follow another.
    let parts = if flag(0) && codec != Codec::Snappy { 2 } else { 1 };
    bytes.chunks(bytes.len().div_ceil(parts)).flat_map(one).collect()
}

/// A batch of magic 2 around any payload, with a true length and checksum.
fn frame(codec: Codec, count: i32, payload: &[u8]) -> Vec<u8> {
    let mut covered = Vec::new();
    covered.put_i16(codec as i16);
    covered.put_i32(count - 1);
    covered.put_bytes(0, 30); // the timestamps and the producer
    covered.put_i32(count);
    covered.put_slice(payload);
    entry(0, &[&[0, 0, 0, 0, 2], &crc32c::crc32c(&covered).to_be_bytes()[..], &covered].concat())
}

/// A message of magic 0 or 1 with a null key.
fn message(magic: u8, codec: Codec, offset: i64, value: &[u8]) -> Vec<u8> {
    let mut covered = vec![magic, codec as u8];
    covered.put_bytes(0, usize::from(magic) * 8); // the timestamp
    covered.put_i32(-1);
    covered.put_i32(value.len() as i32);
    covered.put_slice(value);
    entry(offset, &[&crc32fast::hash(&covered).to_be_bytes()[..], &covered].concat())
}

fn entry(offset: i64, body: &[u8]) -> Vec<u8> {
    [&offset.to_be_bytes()[..], &(body.len() as i32).to_be_bytes(), body].concat()
}

#[derive(Default)]
struct Reading {
    /// How many batches had the right checksum.
    intact: usize,
    /// The codec of each batch that could be unpacked.
    codecs: Vec<Codec>,
    values: Vec<Vec<u8>>,
}

/// Reads all that can be read. Whatever comes out must be coherent.
fn read(fetched: &[u8]) -> Reading {
    let (fetched, mut reading) = (Bytes::copy_from_slice(fetched), Reading::default());
    for batch in Batches::new(&fetched).flatten() {
        reading.intact += usize::from(batch.verify().is_ok());
        let (bytes, mut spare) = (fetched.slice_ref(batch.bytes), Vec::new());
        let Ok(unpacked) =
            UNPACKER.with_borrow_mut(|unpacker| unpacker.unpack(bytes, LIMIT, &mut spare))
        else {
            continue;
        };
        assert!(unpacked.capacity() <= LIMIT);
        reading.codecs.push(batch.header.codec);
        let _ = unpacked.control();

        let mut lowest = unpacked.header().base_offset;
        for record in unpacked.records().flatten() {
            assert!((lowest..batch.header.next_offset()).contains(&record.offset));
            assert_eq!(record.headers.len(), record.headers.count());
            lowest = record.offset + 1;
            reading.values.extend(record.value.map(<[u8]>::to_vec));
        }
    }
    reading
}
