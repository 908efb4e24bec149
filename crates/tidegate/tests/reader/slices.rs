//! Unpacked batches count in the budget, and are cut to slices when they do not fit.

use std::time::Duration;

use futures_util::future::join_all;
use tidegate::reader::Partition;
use tidegate::{Client, End, Limit, Start};
use tidegate_testkit::{Api, Cluster, Record};
use tidegate_wire::batch::{Codec, Stamp};
use tokio::time::sleep;

use crate::support::*;

const BUDGET: usize = 256 * KIB;
const RECORDS: i64 = 64;
const BATCH: usize = RECORDS as usize * KIB;

/// Each partition has two batches.
async fn open_all(count: i32, codec: Codec) -> (Cluster, Client, Vec<Partition>) {
    let (cluster, client) = setup(3, count).await;
    let batch = encode_batch(RECORDS as usize, KIB, codec, Stamp::NONE);
    for partition in (0..count).chain(0..count) {
        cluster.append_batch("t", partition, &batch);
    }
    let reader = client.reader("t", Start::Earliest).until(End::Latest).budget(BUDGET);
    let mut reader = reader.build().await.unwrap();
    let mut partitions = Vec::new();
    for _ in 0..count {
        partitions.push(reader.next().await.unwrap().unwrap().resume());
    }
    (cluster, client, partitions)
}

#[deadline::test(start_paused = true)]
async fn slow_partitions_stay_in_the_budget_at_a_cost_in_proportion_to_the_shortage() {
    for (count, codec) in [(2, Codec::None), (8, Codec::None), (40, Codec::None), (40, Codec::Zstd)]
    {
        let (cluster, client, partitions) = open_all(count, codec).await;
        let client = &client;
        join_all(partitions.into_iter().map(|mut partition| async move {
            for offset in 0..2 * RECORDS {
                assert_next(&mut partition, offset..offset + 1).await;
                sleep(Duration::from_millis(50)).await;
                if partition.topic_partition().partition() == 0 {
                    assert!(input_stats(client).budget_used() <= BUDGET + 2 * BATCH);
                }
            }
            assert!(partition.recv().await.unwrap().is_none());
        }))
        .await;
        let data = (2 * count as usize * BATCH) as f64;
        let shortage = (data / 2.0 / BUDGET as f64).max(1.0);
        let fetched = cluster.reply_bytes(Api::Fetch) as f64 / data;
        assert!(fetched <= 3.0 * shortage, "{count} partitions: {fetched} times the data");
    }
}

#[deadline::test(start_paused = true)]
async fn the_statistics_count_unpacked_records() {
    let (_cluster, client, mut partitions) = open_all(2, Codec::Zstd).await;
    for partition in &mut partitions {
        assert_next(partition, 0..1).await;
    }
    assert!(input_stats(&client).budget_used() >= 2 * BATCH);
    assert!(partition_stats(&client, 0).buffered_bytes() >= BATCH);
}

#[deadline::test(start_paused = true)]
async fn records_that_are_evicted_from_a_reader_are_read_again_in_order() {
    for seed in 0..10 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let codec = if seed % 2 == 0 { Codec::None } else { Codec::Lz4 };
        let (_cluster, client, mut partitions) = open_all(12, codec).await;
        let mut next = [0; 12];
        while let Some(index) =
            rng.choice(Vec::from_iter((0..12).filter(|&i| next[i] < 2 * RECORDS)))
        {
            let (partition, next) = (&mut partitions[index], &mut next[index]);
            let limit = Limit::default().records(rng.usize(1..20));
            if rng.bool() {
                let batch = with_timeout(partition.recv_batch(limit)).await.unwrap().unwrap();
                assert!(
                    batch
                        .iter()
                        .map(|record| record.offset())
                        .eq(*next..*next + batch.len() as i64)
                );
                *next += batch.len() as i64;
            } else {
                let end = (*next + rng.i64(1..20)).min(2 * RECORDS);
                assert_next(partition, *next..end).await;
                *next = end;
            }
            assert_eq!(partition.position().unwrap().offset(), *next, "seed {seed}");
        }
        assert!(input_stats(&client).evictions() > 0, "seed {seed}");
    }
}

#[deadline::test(start_paused = true)]
async fn a_lone_batch_that_is_larger_than_the_budget_is_fetched_once() {
    let (cluster, client) = setup(1, 1).await;
    cluster.append("t", 0, (0..2000).map(|_| Record::new(vec![0; KIB])));
    let [mut partition] = open_partitions(client.reader("t", Start::Earliest).budget(BUDGET)).await;
    assert_next(&mut partition, 0..2000).await;
    assert!(cluster.reply_bytes(Api::Fetch) < 2100 * KIB);
}

#[deadline::test(start_paused = true)]
async fn a_small_batch_is_not_left_in_the_buffer_of_a_large_one() {
    let (cluster, client) = setup(1, 1).await;
    cluster.append_batch("t", 0, &encode_batch(1, 900 * KIB, Codec::Zstd, Stamp::NONE));
    cluster.append_batch("t", 0, &encode_batch(2, 300, Codec::Zstd, Stamp::NONE));
    let [mut partition] = open_partitions(client.reader("t", Start::Earliest)).await;
    assert_next(&mut partition, 0..2).await;
    assert!(input_stats(&client).budget_used() < 64 * KIB);
}
