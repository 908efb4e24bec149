//! Small batches, which are unpacked several at a time.

use futures_util::StreamExt;
use tidegate::{End, ErrorKind, Position, Start};
use tidegate_wire::batch::{Codec, Stamp};

use crate::support::*;

#[deadline::test(start_paused = true)]
async fn any_mix_of_batches_is_read_once_and_in_order_between_any_bounds_and_in_any_budget() {
    for seed in 0..40 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (cluster, client) = setup(1, 3).await;
        let mut stored = Vec::new();
        for partition in 0..3 {
            for _ in 0..150 {
                let (count, size) = *rng
                    .choice(&[(1, 10), (1, 100), (5, 100), (3, 3 * KIB), (2, 40 * KIB)])
                    .unwrap();
                let codec = rng.choice([Codec::None, Codec::Lz4, Codec::Zstd]).unwrap();
                let first = cluster.append_batch(
                    "t",
                    partition,
                    &encode_batch(count, size, codec, Stamp::NONE),
                );
                stored.extend((first..).take(count).map(|offset| (partition, offset, size)));
                if rng.u8(..20) == 0 {
                    cluster.append_commit("t", partition, 1);
                }
            }
        }
        let (from, until) = (rng.i64(0..50), rng.i64(200..300));
        stored.retain(|(_, offset, _)| (from..until).contains(offset));

        let budget = rng.choice([128 * KIB, 1024 * KIB, 64 * 1024 * KIB]).unwrap();
        let reader = client
            .reader("t", Start::At(Position::new(from)))
            .until(End::At(Position::new(until)))
            .budget(budget);
        let reader = reader.build().await.unwrap();
        let messages =
            if rng.bool() { reader.merged().boxed() } else { reader.merged_by_time().boxed() };
        let read = messages
            .map(Result::unwrap)
            .map(|it| (it.partition(), it.offset(), it.value().unwrap().len()));
        let mut read: Vec<_> = with_timeout(read.collect()).await;
        read.sort_by_key(|(partition, ..)| *partition);
        assert_eq!(read, stored, "seed {seed}");
    }
}

#[deadline::test(start_paused = true)]
async fn a_damaged_one_among_small_batches_fails_alone_after_those_before_it() {
    let (cluster, client) = setup(1, 1).await;
    for number in 0..9 {
        let mut batch = encode_batch(2, 10, Codec::None, Stamp::NONE);
        batch[70] ^= u8::from(number == 4);
        cluster.append_batch("t", 0, &batch);
    }
    let [mut partition] = open_partitions(client.reader("t", Start::Earliest)).await;
    assert_next(&mut partition, 0..8).await;
    let error = next_error(&mut partition).await;
    assert_eq!((error.kind(), error.offset()), (ErrorKind::Corrupt, Some(8)));
    assert!(error.to_string().contains("seek to 10"), "{error}");
    partition.seek(Position::new(10));
    assert_next(&mut partition, 10..18).await;
}

#[deadline::test(start_paused = true)]
async fn a_merge_gives_a_partition_of_small_batches_about_16_kib_at_a_turn() {
    let (cluster, client) = setup(1, 2).await;
    for partition in 0..2 {
        append_batches(&cluster, partition, 1000, 100);
    }
    let mut merged =
        client.reader("t", Start::Earliest).until(End::Latest).build().await.unwrap().merged();
    let read = read_to_end(&mut merged).await;
    let turns = Vec::from_iter(read[..1000].chunk_by(|a, b| a.0 == b.0).map(<[_]>::len));
    assert!((50..160).contains(turns.iter().max().unwrap()), "{turns:?}");
}
