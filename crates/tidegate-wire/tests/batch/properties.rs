use std::cell::RefCell;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use tidegate_wire::batch::*;

use crate::raw::{self, RawBatch};
use crate::support::*;

const SMALL_LIMIT: usize = 1 << 16;

fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

fn field() -> impl Strategy<Value = Vec<u8>> {
    let repeats = prop_oneof![8 => 0..20_usize, 1 => 0..5_000_usize];
    (vec(any::<u8>(), 0..6), repeats).prop_map(|(unit, repeats)| unit.repeat(repeats))
}

fn record() -> impl Strategy<Value = OwnedRecord> {
    let nullable = || proptest::option::of(field());
    let timestamp = (any::<i64>(), 0..64).prop_map(|(bits, shift)| bits >> shift);
    (timestamp, nullable(), nullable(), vec((field(), nullable()), 0..3))
        .prop_map(|(timestamp, key, value, headers)| OwnedRecord { timestamp, key, value, headers })
}

/// A valid batch in each format and codec, for damaging.
fn valid_batches() -> Vec<Vec<u8>> {
    let mut all = Vec::new();
    for codec in Codec::ALL {
        all.push(seal(&sample(4), codec).bytes().to_vec());
        all.push(RawBatch::new(codec, 4, raw::compress(codec, &payload(&sample(4)))).encode());
        for magic in [0, 1] {
            let set = [8, 9].map(|offset| raw::message(magic, 0, offset, 5, b"value")).concat();
            all.push(raw::message(magic, codec as u8, 9, 5, &raw::compress(codec, &set)));
        }
    }
    all
}

/// Reads as far as it can without verifying checksums. Whatever comes out must be coherent.
fn read_unverified(fetched: &[u8]) {
    thread_local!(static UNPACKER: RefCell<Unpacker> = RefCell::default());
    for batch in Batches::new(fetched).flatten() {
        let bytes = batch.bytes.to_vec().into();
        let mut spare = Vec::new();
        let unpacked = UNPACKER.with_borrow_mut(|u| u.unpack(bytes, SMALL_LIMIT, &mut spare));
        assert!(spare.capacity() <= SMALL_LIMIT);
        let Ok(unpacked) = unpacked else { continue };
        assert!(unpacked.capacity() <= SMALL_LIMIT);

        let mut lowest = unpacked.header().base_offset;
        for record in unpacked.records().flatten() {
            assert!((lowest..batch.header.next_offset()).contains(&record.offset));
            assert_eq!(record.headers.len(), record.headers.count());
            lowest = record.offset + 1;
        }
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn any_records_survive_every_codec(records in vec(record(), 1..30)) {
        for codec in Codec::ALL {
            prop_assert_eq!(&read(seal(&records, codec).bytes()).unwrap(), &records);
        }
    }

    #[test]
    fn the_predicted_size_is_exact(records in vec(record(), 1..80)) {
        let mut builder = Builder::new(Vec::new());
        for (record, index) in records.iter().zip(0..) {
            let predicted = builder.size_with(&record.new_record());
            builder.grow_to(predicted);
            prop_assert_eq!(builder.push(&record.new_record()), Some(index));
            prop_assert_eq!((builder.size(), builder.capacity()), (predicted, predicted));
        }
    }
}

proptest! {
    #![proptest_config(seeded(10_000))]

    #[test]
    fn damaged_batches_never_panic_or_pass_the_limit(
        mut batch in select(valid_batches()),
        damage in vec((any::<Index>(), prop_oneof![any::<u8>(), select(&[0, 0x7f, 0x80, 0xff])]), 1..4),
    ) {
        for (index, byte) in damage {
            *index.get_mut(&mut batch) = byte;
        }
        read_unverified(&batch);
    }

    #[test]
    fn garbage_never_panics_or_passes_the_limit(
        codec in select(&Codec::ALL),
        valid_prefix in 0..20_usize,
        garbage in vec(any::<u8>(), 0..60),
    ) {
        static VALID: std::sync::LazyLock<[Sealed; 5]> =
            std::sync::LazyLock::new(|| Codec::ALL.map(|codec| seal(&sample(4), codec)));
        let prefix = &VALID[codec as usize].bytes()[HEADER_SIZE..][..valid_prefix];
        read_unverified(&garbage);
        read_unverified(&RawBatch::new(codec, 4, [prefix, &garbage].concat()).encode());
    }
}
