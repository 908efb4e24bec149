use bytes::Bytes;
use tidegate_wire::batch::*;

use crate::raw::{RawBatch, framed, record, varints};
use crate::support::*;

fn two_records() -> RawBatch {
    RawBatch::of(&[record(0, 0, b"a"), record(1, 5, b"b")])
}

#[test]
fn the_header_is_read_without_touching_the_records() {
    let batch = RawBatch {
        base_offset: 100,
        attributes: 0x14,
        ..RawBatch::new(Codec::Zstd, 3, random_bytes(9))
    };
    let expected = BatchHeader {
        base_offset: 100,
        last_offset_delta: 2,
        count: 3,
        leader_epoch: 5,
        magic: 2,
        codec: Codec::Zstd,
        timestamp_type: TimestampType::Create,
        base_timestamp: 1_000,
        max_timestamp: 9_000,
        producer_id: 77,
        producer_epoch: 2,
        base_sequence: 30,
        transactional: true,
        control: false,
        delete_horizon: false,
    };
    assert_eq!(header(&batch.encode()), expected);
    assert_eq!(expected.first_timestamp(), Some(1_000));
}

#[test]
fn compacted_and_emptied_batches_still_say_where_to_resume() {
    let thinned = RawBatch::of(&[record(2, 0, b"a"), record(5, 0, b"b")]);
    let fetched = [
        RawBatch { base_offset: 10, last_offset_delta: 9, ..thinned }.encode(),
        RawBatch { base_offset: 20, last_offset_delta: 4, ..RawBatch::default() }.encode(),
        RawBatch { base_offset: 25, attributes: Codec::Lz4 as i16, ..RawBatch::default() }.encode(),
    ]
    .concat();
    let next: Vec<_> = Batches::new(&fetched).map(|b| b.unwrap().header.next_offset()).collect();
    assert_eq!(next, [20, 25, 26]);
    assert_eq!(offsets(&fetched), [12, 15]);
}

#[test]
fn a_tail_cut_anywhere_is_reported_and_is_no_error() {
    let batch = two_records().encode();
    for kept in 0..batch.len() {
        let fetched = [&batch, &batch[..kept]].concat();
        let mut batches = Batches::new(&fetched);
        assert_eq!(batches.truncated(), None);
        assert_eq!(batches.next().unwrap().unwrap().bytes, batch);
        assert!(batches.next().is_none());
        let size = (kept >= 12).then_some(batch.len());
        assert_eq!(batches.truncated(), (kept > 0).then_some(Truncated { size }));
        assert_eq!(batches.rest().len(), kept);
    }
}

#[test]
fn an_impossible_header_ends_the_scan_after_the_good_batches() {
    let good = two_records().encode();
    let cases: [(usize, &[u8], &str); 9] = [
        (0, &(-1_i64).to_be_bytes(), "offsets are out of range"),
        (0, &(i64::MAX - 1).to_be_bytes(), "offsets are out of range"),
        (8, &(-1_i32).to_be_bytes(), "length is too small"),
        (8, &0_i32.to_be_bytes(), "length is too small"),
        (8, &48_i32.to_be_bytes(), "header is incomplete"),
        (16, &[3], "(magic) 3"),
        (22, &[5], "codec 5"),
        (23, &[0xff], "negative"),
        (57, &[0xff], "negative"),
    ];
    for (at, patch, text) in cases {
        let mut bad = good.clone();
        bad[at..at + patch.len()].copy_from_slice(patch);
        let fetched = [&good[..], &bad, &good].concat();
        let found: Vec<_> = Batches::new(&fetched).collect();
        let [Ok(_), Err(error)] = &found[..] else { panic!("{text}: {found:?}") };
        assert!(error.to_string().contains(text), "{text}: {error}");
    }
}

#[test]
fn verifying_notices_damage_to_any_covered_byte() {
    let good = two_records().encode();
    for at in 17..good.len() {
        let mut bad = good.clone();
        bad[at] ^= 1;
        assert!(matches!(read(&bad), Err(Error::Checksum { .. })), "byte {at}");
    }
}

#[test]
fn a_malformed_record_comes_after_the_good_prefix_and_its_error_repeats() {
    let body = |fields: &[i64]| framed(&varints(fields));
    let cases = [
        (Vec::new(), "missing"),
        (varints(&[i64::MAX]), "overruns"),
        (varints(&[-1]), "overruns"),
        (body(&[]), "empty"),
        (framed(&[&[0][..], &[0xff; 9], &[2, 2, 1, 1, 0]].concat()), "timestamp"),
        (body(&[0, 0, 1, -2, -1, 0]), "key's length"),
        (body(&[0, 0, 1, -1, 1 << 32, 0]), "value's length"),
        (body(&[0, 0, 1, -1, -1, -1]), "header count"),
        (body(&[0, 0, 1, -1, -1, i32::MAX.into()]), "a header is missing"),
        (body(&[0, 0, 1, -1, -1, 1, -1, -1]), "invalid length"),
        (body(&[0, 0, 1, -1, -1, 0, 0]), "bytes follow"),
        (record(0, 0, b"repeated"), "out of order"),
        (record(2, 0, b"beyond"), "outside the batch"),
    ];
    for (bad, text) in cases {
        let batch = unpack(&RawBatch::of(&[record(0, 0, b"a"), bad]).encode(), LIMIT).unwrap();
        let mut cursor = Cursor::default();
        assert_eq!(cursor.next(&batch).unwrap().unwrap().offset, 0);
        let error = cursor.next(&batch).unwrap_err();
        assert!(matches!(error, Error::MalformedRecord { index: 1, .. }), "{text}: {error}");
        assert!(error.to_string().contains(text), "{text}: {error}");
        assert_eq!(cursor.next(&batch).unwrap_err(), error);
        assert_eq!(batch.records().take(9).count(), 2);
    }
}

#[test]
fn the_count_must_match_the_records() {
    let with_count = |count| read(&RawBatch { count, ..two_records() }.encode());
    assert!(matches!(with_count(1), Err(Error::MalformedBatch(_))));
    assert!(matches!(with_count(i32::MAX), Err(Error::MalformedRecord { index: 2, .. })));
}

#[test]
fn log_append_time_replaces_every_timestamp() {
    let times = |batch: &[u8]| read(batch).unwrap().iter().map(|r| r.timestamp).collect::<Vec<_>>();
    assert_eq!(times(&two_records().encode()), [1_000, 1_005]);
    let stamped = RawBatch { attributes: 0x08, ..two_records() }.encode();
    assert_eq!(times(&stamped), [9_000, 9_000]);
    assert_eq!(header(&stamped).first_timestamp(), Some(9_000));
}

#[test]
fn a_delete_horizon_is_not_taken_for_the_first_timestamp() {
    let batch = RawBatch { attributes: 0x40, ..RawBatch::of(&[record(0, -900, b"a")]) }.encode();
    assert_eq!(header(&batch).first_timestamp(), None);
    assert_eq!(read(&batch).unwrap()[0].timestamp, 100);
}

#[test]
fn control_records_are_told_apart_by_type() {
    let control = |attributes, key: &[u8]| {
        let batch = RawBatch { attributes, ..RawBatch::of(&[record(0, 0, key)]) };
        unpack(&batch.encode(), LIMIT).unwrap().control()
    };
    assert_eq!(control(0x30, &[0, 0, 0, 0]), Ok(Some(Control::Abort)));
    assert_eq!(control(0x30, &[0, 1, 0, 1, 9]), Ok(Some(Control::Commit)));
    assert_eq!(control(0x20, &[0, 0, 0, 6]), Ok(Some(Control::Other(6))));
    assert_eq!(control(0x10, &[0, 0, 0, 0]), Ok(None));
    assert!(matches!(control(0x30, &[0, 0]), Err(Error::MalformedBatch(_))));

    let emptied = RawBatch { attributes: 0x30, ..RawBatch::default() };
    assert_eq!(unpack(&emptied.encode(), LIMIT).unwrap().control(), Ok(None));
}

#[test]
fn uncompressed_records_are_slices_of_the_input() {
    let fetched = Bytes::from(two_records().encode().repeat(2));
    let mut spare = Vec::with_capacity(64);
    let batch = Unpacker::default().unpack(fetched.clone(), 0, &mut spare).unwrap();
    assert_eq!(batch.data().as_ptr_range(), fetched[HEADER_SIZE..fetched.len() / 2].as_ptr_range());
    assert_eq!((batch.capacity(), spare.capacity()), (0, 64));

    let mut cursor = Cursor::default();
    let span = cursor.next(&batch).unwrap().unwrap();
    assert_eq!((&batch.data()[span.key().unwrap()], span.value()), (&b"a"[..], None));
    let rest: Vec<_> = batch.records_from(cursor).map(|record| record.unwrap().offset).collect();
    assert_eq!(rest, [1]);
}
