//! What is in a record, and what happens when it cannot be decoded.

use tidegate::{End, ErrorKind, Position, Start, TimestampKind};
use tidegate_testkit::Record;
use tidegate_wire::batch::{Codec, Stamp};

use crate::support::*;

const CODECS: [Codec; 5] = [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];

#[deadline::test(start_paused = true)]
async fn null_differs_from_empty_and_headers_keep_their_order_and_repeats() {
    let (cluster, client) = setup(1, 1).await;
    let headers = Record::new("").with_key("").with_timestamp(7).with_header("a", Some(b"1"));
    let headers = headers.with_header("b", Some(b"")).with_header("a", None);
    cluster.append("t", 0, [Record::tombstone(), headers, Record::new("v").with_key("k")]);
    let [mut partition] = open_partitions(client.reader("t", Start::Earliest)).await;

    let null = next_message(&mut partition).await;
    assert_eq!((null.key(), null.value(), null.headers().len()), (None, None, 0));

    let empty = next_message(&mut partition).await;
    assert_eq!((empty.key(), empty.value()), (Some(&b""[..]), Some(&b""[..])));
    assert_eq!((empty.timestamp(), empty.timestamp_kind()), (7, TimestampKind::Create));
    assert_eq!(empty.headers().map(|header| header.name()).collect::<String>(), "aba");
    let values: Vec<_> = empty.headers().get_all("a").map(|header| header.value()).collect();
    assert_eq!(values, [Some(&b"1"[..]), None]);
    assert_eq!(empty.headers().get("a").unwrap().value(), None);

    let plain = next_message(&mut partition).await;
    assert_eq!(
        (plain.key_bytes().unwrap(), plain.value_bytes().unwrap()),
        ("k".into(), "v".into())
    );
    assert_eq!((plain.topic(), plain.partition(), plain.offset()), ("t", 0, 2));
}

#[deadline::test(start_paused = true)]
async fn every_codec_is_read_from_the_middle_of_a_batch() {
    let (cluster, client) = setup(1, 1).await;
    for codec in CODECS {
        cluster.append_batch("t", 0, &encode_batch(1200, 10, codec, Stamp::NONE));
    }
    let reader = client.reader("t", Position::new(700).into()).until(End::Latest);
    let [mut partition] = open_partitions(reader).await;
    assert_eq!(offsets_to_end(&mut partition).await, Vec::from_iter(700..6000));
}

#[deadline::test(start_paused = true)]
async fn compaction_may_take_the_last_records_of_a_batch_or_all_of_them() {
    let (cluster, client) = setup(1, 1).await;
    for _ in 0..4 {
        append(&cluster, 0, 3);
    }
    cluster.compact("t", 0, |record| [0, 10].contains(&record.offset()));
    // The smallest fetches, so that each batch is a reply of its own.
    let reader = client.reader("t", Start::Earliest).watermarks(1, 1);
    let [mut partition] = open_partitions(reader).await;
    assert_next(&mut partition, 0..1).await;
    assert_next(&mut partition, 10..11).await;
    assert_eq!(partition.position().unwrap().offset(), 12);
    assert_no_message(&mut partition).await;
}

#[deadline::test(start_paused = true)]
async fn an_abort_hides_compressed_batches_and_nothing_after_it() {
    let (cluster, client) = setup(1, 1).await;
    let stamp = Stamp { producer_id: 7, producer_epoch: 0, base_sequence: 0, transactional: true };
    cluster.append_abort("t", 0, 7);
    cluster.append_batch("t", 0, &encode_batch(2, 100, Codec::Zstd, stamp));
    append(&cluster, 0, 1);
    cluster.append_abort("t", 0, 7);
    cluster.append_transactional("t", 0, 7, [Record::new("committed")]);
    cluster.append_commit("t", 0, 7);

    for (start, expected) in [(0, &[3, 5][..]), (2, &[3, 5]), (4, &[5])] {
        let reader = client.reader("t", Position::new(start).into()).until(End::Latest);
        let [mut partition] = open_partitions(reader).await;
        assert_eq!(offsets_to_end(&mut partition).await, expected);
    }
}

/// A batch of three records that says it starts at offset 2.
fn second_batch(codec: Codec) -> Vec<u8> {
    let mut batch = encode_batch(3, 10, codec, Stamp::NONE);
    batch[..8].copy_from_slice(&2i64.to_be_bytes());
    batch
}

#[deadline::test(start_paused = true)]
async fn undecodable_data_comes_after_the_good_prefix_and_is_skipped_only_by_a_seek() {
    const MAGIC: usize = 16;
    let corrupt = |codec, index: Option<usize>| {
        let mut batch = second_batch(codec);
        let last = batch.len() - 1;
        batch[index.unwrap_or(last)] ^= 0x55;
        batch
    };
    for (batch, verify, good) in [
        (corrupt(Codec::None, None), true, 2),
        (corrupt(Codec::None, Some(MAGIC)), true, 2),
        (corrupt(Codec::Gzip, Some(61)), false, 2),
        // Unverified, the last record's header count is the first thing found wrong.
        (corrupt(Codec::None, None), false, 4),
    ] {
        let (cluster, client) = setup(1, 1).await;
        append(&cluster, 0, 2);
        cluster.append_verbatim("t", 0, &batch, 3);
        append(&cluster, 0, 1);
        let reader = client.reader("t", Start::Earliest).verify_checksums(verify);
        let [mut partition] = open_partitions(reader).await;

        assert_next(&mut partition, 0..good).await;
        for _ in 0..2 {
            let error = next_error(&mut partition).await;
            assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}");
            assert_eq!((error.partition(), error.offset()), (Some(&t(0)), Some(good)));
        }
        assert_eq!(partition.position().unwrap().offset(), good);
        partition.seek(Position::new(5));
        assert_next(&mut partition, 5..6).await;
    }
}

#[deadline::test(start_paused = true)]
async fn a_batch_that_unpacks_past_the_limit_is_an_error() {
    let (cluster, client) = setup(1, 1).await;
    cluster.append_batch("t", 0, &encode_batch(1, 100 * KIB, Codec::Zstd, Stamp::NONE));
    let reader = client.reader("t", Start::Earliest).max_unpacked_bytes(50 * KIB);
    let [mut partition] = open_partitions(reader).await;
    let error = next_error(&mut partition).await;
    assert_eq!(error.kind(), ErrorKind::TooLarge);
    assert!(error.to_string().contains("max_unpacked_bytes"), "{error}");
}
