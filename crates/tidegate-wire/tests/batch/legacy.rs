use tidegate_wire::batch::*;

use crate::raw::{self, RawBatch, message};
use crate::support::*;

/// A wrapper at offset 105, around messages whose timestamps are ten times their `inner` offsets.
fn wrapper(magic: u8, codec: Codec, flags: u8, inner: &[i64]) -> Vec<u8> {
    let set: Vec<_> = inner.iter().flat_map(|&n| message(magic, 0, n, n * 10, b"v")).collect();
    message(magic, codec as u8 | flags, 105, 9_000, &raw::compress(codec, &set))
}

#[test]
fn old_and_new_formats_are_read_from_one_fetch() {
    let modern = RawBatch {
        base_offset: 9,
        ..RawBatch::new(Codec::None, 1, payload(&[OwnedRecord::new(0, "two")]))
    };
    let fetched =
        [message(0, 0, 7, 0, b"zero"), message(1, 0, 8, 55, b""), modern.encode()].concat();
    let expected = [
        (7, OwnedRecord::new(-1, "zero")),
        (8, OwnedRecord::new(55, "")),
        (9, OwnedRecord::new(1_000, "two")),
    ];
    assert_eq!(read_with_offsets(&fetched).unwrap(), expected);
}

#[test]
fn offsets_in_a_wrapper_are_absolute_in_magic_0_and_relative_in_magic_1() {
    for codec in [Codec::Gzip, Codec::Snappy, Codec::Lz4] {
        for batch in [wrapper(0, codec, 0, &[101, 102, 105]), wrapper(1, codec, 0, &[1, 2, 5])] {
            assert_eq!(offsets(&batch), [101, 102, 105]);
            let packed = header(&batch);
            let unpacked = *unpack(&batch, LIMIT).unwrap().header();
            assert_eq!((packed.next_offset(), packed.first_timestamp()), (106, None));
            assert_eq!(
                (unpacked.base_offset, unpacked.count, unpacked.next_offset()),
                (101, 3, 106)
            );
        }
    }
}

#[test]
fn a_wrappers_log_append_time_replaces_the_timestamps_inside() {
    let times = |flags| {
        let records = read(&wrapper(1, Codec::Gzip, flags, &[1, 2])).unwrap();
        records.iter().map(|record| record.timestamp).collect::<Vec<_>>()
    };
    assert_eq!(times(0), [10, 20]);
    assert_eq!(times(0x08), [9_000, 9_000]);
}

#[test]
fn lz4_in_magic_0_is_read_despite_its_wrong_header_checksum() {
    let mut frame = raw::compress(Codec::Lz4, &message(0, 0, 4, 0, b"v"));
    frame[6] ^= 0x98;
    assert_eq!(offsets(&message(0, Codec::Lz4 as u8, 4, 0, &frame)), [4]);
}

#[test]
fn a_damaged_message_fails_its_checksum() {
    let mut damaged = message(1, 0, 0, 0, b"value");
    *damaged.last_mut().unwrap() ^= 1;
    assert!(matches!(read(&damaged), Err(Error::Checksum { .. })));
}

#[test]
fn a_wrapper_that_makes_no_sense_fails_by_name() {
    let around =
        |set: &[u8]| message(1, Codec::Gzip as u8, 105, 0, &raw::compress(Codec::Gzip, set));
    let cases = [
        (around(&wrapper(1, Codec::Gzip, 0, &[0])), "holds a wrapper"),
        (around(&message(0, 0, 0, 0, b"v")), "another magic"),
        (around(&message(1, 0, 0, 0, b"v")[..30]), "lengths"),
        (around(&[]), "lengths"),
        (wrapper(1, Codec::Gzip, 0, &[0, 106]), "offsets"),
        (wrapper(1, Codec::Gzip, 0, &[3, 1]), "offsets"),
        (wrapper(0, Codec::Gzip, 0, &[0, 1]), "offsets"),
        (wrapper(1, Codec::Gzip, 0, &[0, 1, 1]), "out of order"),
    ];
    for (batch, text) in cases {
        let error = read(&batch).unwrap_err().to_string();
        assert!(error.contains(text), "{text}: {error}");
    }
}
