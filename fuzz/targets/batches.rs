//! Record batches in every format and codec. Checksums are computed and ignored, so damage reaches the decoders.

#![no_main]

use std::cell::RefCell;

use bytes::Bytes;
use tidegate_wire::batch::{
    Batches, Builder, Codec, Compression, Compressor, Draft, Header, Stamp, Unpacker,
};

const LIMIT: usize = 1 << 18;

thread_local! {
    // Reused as the client reuses them, so that what one batch leaves behind meets the next.
    static UNPACKER: RefCell<Unpacker> = RefCell::default();
    static COMPRESSOR: RefCell<Compressor> = RefCell::default();
}

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<(u16, u8)>, &[u8])| {
    let (choice, damage, data) = input;
    let Some(&codec) = Codec::ALL.get(usize::from(choice) % 8) else {
        read(data.to_vec());
        return;
    };
    let values: Vec<_> = data.split(|&byte| byte == 0).map(|value| value.repeat(4)).collect();
    let mut batch = seal(&values, codec);
    assert_eq!(read(batch.clone()), values);
    for (place, byte) in damage {
        let place = usize::from(place) % batch.len();
        batch[place] = byte;
    }
    read(batch);
});

fn seal(values: &[Vec<u8>], codec: Codec) -> Vec<u8> {
    let mut builder = Builder::new(Vec::new());
    for (value, timestamp) in values.iter().zip(0..) {
        let header = Header { name: b"name", value: value.get(..2) };
        let draft = Draft::new(timestamp, value.get(..1), Some(value), [header]);
        builder.grow_to(builder.size_with(&draft));
        builder.push(&draft).unwrap();
    }
    let mut batch = builder.finish();
    let compression = Compression::new(codec, None).unwrap();
    COMPRESSOR.with_borrow_mut(|compressor| batch.compress(compression, compressor)).unwrap();
    batch.stamp(Stamp::NONE).bytes().to_vec()
}

/// The values that can be read. Whatever comes out must be coherent.
fn read(fetched: Vec<u8>) -> Vec<Vec<u8>> {
    let (fetched, mut values) = (Bytes::from(fetched), Vec::new());
    for batch in Batches::new(&fetched).flatten() {
        let _ = batch.verify();
        let (bytes, mut spare) = (fetched.slice_ref(batch.bytes), Vec::new());
        let Ok(unpacked) =
            UNPACKER.with_borrow_mut(|unpacker| unpacker.unpack(bytes, LIMIT, &mut spare))
        else {
            continue;
        };
        assert!(unpacked.capacity() <= LIMIT);
        let _ = unpacked.control();

        let mut lowest = unpacked.header().base_offset;
        for record in unpacked.records().flatten() {
            assert!((lowest..batch.header.next_offset()).contains(&record.offset));
            assert_eq!(record.headers.len(), record.headers.count());
            lowest = record.offset + 1;
            values.extend(record.value.map(<[u8]>::to_vec));
        }
    }
    values
}
