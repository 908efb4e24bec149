use tidegate_wire::batch::*;

use crate::support::*;

#[test]
fn a_record_that_does_not_fit_changes_nothing() {
    let first = OwnedRecord::new(5, "first");
    let second = OwnedRecord::new(900, "second");
    let mut builder = build(std::slice::from_ref(&first));
    let size = builder.size();
    let needed = builder.size_with(&second.new_record());
    assert_eq!(size, first.new_record().size_alone());

    builder.grow_to(needed - 1);
    assert_eq!(builder.push(&second.new_record()), None);
    assert_eq!((builder.size(), builder.capacity(), builder.count()), (size, needed - 1, 1));
    assert_eq!(builder.finish().stamp(STAMP).header().max_timestamp, 5);
}

#[test]
fn an_open_batch_carries_on_in_another_buffer() {
    let records = sample(3);
    let mut builder = build(&records[..2]);
    let capacity = builder.capacity();
    assert_eq!(builder.move_to(vec![0xff; 4096]).capacity(), capacity);
    assert_eq!((builder.push(&records[2].new_record()), builder.capacity()), (Some(2), 4096));
    assert_eq!(read(builder.finish().stamp(STAMP).bytes()).unwrap(), records);
}

#[test]
fn null_differs_from_empty_and_headers_keep_their_order_and_repeats() {
    let empty = || Some(Vec::new());
    let headers = [("b", None), ("a", empty()), ("b", Some(vec![1])), ("", None)];
    let headers = headers.map(|(name, value)| (name.into(), value)).to_vec();
    let records = [
        OwnedRecord { key: None, value: empty(), headers, timestamp: 0 },
        OwnedRecord { key: empty(), value: None, ..OwnedRecord::default() },
    ];
    assert_eq!(read(seal(&records, Codec::None).bytes()).unwrap(), records);
}

#[test]
fn timestamps_may_be_far_apart_and_out_of_order() {
    for times in [[1 << 41, 1 << 42, 0], [-1, -5, -3], [i64::MIN, i64::MAX, -1]] {
        let records = times.map(|time| OwnedRecord::new(time, "v"));
        let sealed = seal(&records, Codec::None);
        assert_eq!(read(sealed.bytes()).unwrap(), records);
        assert_eq!(Some(header(sealed.bytes()).max_timestamp), times.into_iter().max());
    }
}

#[test]
fn a_batch_that_would_not_shrink_stays_uncompressed() {
    let records = [OwnedRecord::new(0, random_bytes(1000))];
    for codec in CODECS {
        assert_eq!(seal(&records, codec).bytes(), seal(&records, Codec::None).bytes(), "{codec}");
    }
}

#[test]
fn restamping_leaves_shared_bytes_alone_and_does_not_compress_twice() {
    let records = sample(50);
    let sealed = seal(&records, Codec::Lz4);
    let on_the_wire = sealed.bytes().clone();

    let mut batch = sealed.unstamp();
    batch
        .compress(Compression::new(Codec::Gzip, None).unwrap(), &mut Compressor::default())
        .unwrap();
    let again = batch.stamp(Stamp { producer_epoch: 4, base_sequence: 0, ..STAMP });

    let old = header(&on_the_wire);
    assert_eq!((old.producer_epoch, old.base_sequence), (3, 40));
    assert_eq!(header(again.bytes()), BatchHeader { producer_epoch: 4, base_sequence: 0, ..old });
    assert_eq!(read(again.bytes()).unwrap(), records);
}

#[test]
fn the_buffer_is_kept_throughout_and_comes_back_once_unshared() {
    let buffer = Vec::with_capacity(4096);
    let address = buffer.as_ptr();
    let mut builder = Builder::new(buffer);
    builder.push(&OwnedRecord::new(0, [0; 2000]).new_record()).unwrap();
    let mut batch = builder.finish();
    batch
        .compress(Compression::new(Codec::Zstd, None).unwrap(), &mut Compressor::default())
        .unwrap();
    let sealed = batch.stamp(STAMP).unstamp().stamp(Stamp::NONE);

    assert_eq!(sealed.capacity(), 4096);
    assert_eq!(sealed.clone().into_buffer(), None);
    let buffer = sealed.into_buffer().unwrap();
    assert_eq!((buffer.as_ptr(), buffer.capacity()), (address, 4096));
}

#[test]
fn a_compressed_batch_can_give_up_its_spare_room() {
    let mut batch = seal(&sample(100), Codec::Zstd).unstamp();
    assert!(batch.move_to(Vec::new()).capacity() > 4 * batch.size());
    assert_eq!(batch.capacity(), batch.size());
}

#[test]
fn splitting_keeps_every_record_in_order() {
    let records = sample(51);
    for codec in Codec::ALL {
        let (front, back) = seal(&records, codec).split(&mut Unpacker::default()).unwrap();
        for (half, expected) in [(front, &records[..25]), (back, &records[25..])] {
            assert_eq!(half.capacity(), half.size());
            assert_eq!(half.finish().stamp(STAMP).bytes(), seal(expected, Codec::None).bytes());
        }
    }
}

#[test]
fn selecting_leaves_out_the_rejected_records() {
    let mut records = sample(5);
    let kept = seal(&records, Codec::Snappy).select(&mut Unpacker::default(), |index| index != 3);
    records.remove(3);
    assert_eq!(read(kept.unwrap().finish().stamp(STAMP).bytes()).unwrap(), records);
}
