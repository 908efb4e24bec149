//! The merge by timestamp.

use std::time::Duration;

use tidegate::{End, Position, Start};
use tidegate_testkit::{Api, Cluster, Record};
use tokio::time::Instant;

use crate::support::*;

fn append_at(cluster: &Cluster, partition: i32, timestamps: &[i64]) {
    cluster.append(
        "t",
        partition,
        timestamps.iter().map(|&at| Record::new("v").with_timestamp(at)),
    );
}

#[deadline::test(start_paused = true)]
async fn the_order_is_by_time_then_partition_whichever_broker_is_slow() {
    for slow in 1..=3 {
        let (cluster, client) = setup(3, 4).await;
        cluster.set_latency(slow, SECOND);
        append_at(&cluster, 0, &[20, 20, 50]);
        append_at(&cluster, 1, &[10, 40, 30]);
        append_at(&cluster, 2, &[20, 35]);
        let reader = client.reader("t", Start::Earliest).until(End::Latest);
        let order = read_to_end(&mut reader.build().await.unwrap().merged_by_time()).await;
        assert_eq!(order, [(1, 0), (0, 0), (0, 1), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)]);
    }
}

#[deadline::test(start_paused = true)]
async fn an_idle_partition_holds_the_others_back_unless_it_is_skipped() {
    let (cluster, client) = setup(1, 2).await;
    append_at(&cluster, 0, &[20, 30, 40]);
    let mut by_time = client.reader("t", Start::Earliest).build().await.unwrap().merged_by_time();
    assert_no_message(&mut by_time).await;
    append_at(&cluster, 1, &[10]);
    assert_eq!(next_message(&mut by_time).await.timestamp(), 10);

    let mut by_time = by_time.skip_idle(3 * SECOND);
    let started = Instant::now();
    assert_next(&mut by_time, 0..3).await;
    assert_eq!(started.elapsed().as_secs(), 3);
}

#[deadline::test(start_paused = true)]
async fn a_partition_that_lags_is_never_skipped_as_idle() {
    let (cluster, client) = setup(2, 2).await;
    cluster.set_latency(2, 2 * SECOND);
    append_at(&cluster, 0, &[20]);
    append_at(&cluster, 1, &[10]);
    let reader = client.reader("t", Start::Earliest).build().await.unwrap();
    assert_eq!(
        next_message(&mut reader.merged_by_time().skip_idle(Duration::ZERO)).await.timestamp(),
        10
    );
}

#[deadline::test(start_paused = true)]
async fn a_seek_replaces_the_partitions_head() {
    let (cluster, client) = setup(1, 2).await;
    append_at(&cluster, 0, &[10, 30]);
    append_at(&cluster, 1, &[20, 40]);
    let reader = client.reader("t", Start::Earliest).until(End::Latest);
    let mut by_time = reader.build().await.unwrap().merged_by_time();
    assert_eq!(next_message(&mut by_time).await.timestamp(), 10);
    by_time.seek(&t(1), Position::new(1)).unwrap();
    assert_eq!(read_to_end(&mut by_time).await, [(0, 1), (1, 1)]);
}

/// Merges partitions whose records interleave one by one, and gives the bytes fetched per byte stored.
async fn amplification(
    partitions: i32,
    batches: i64,
    records: i64,
    size: usize,
    budget: usize,
) -> f64 {
    let (cluster, client) = setup(3, partitions).await;
    for partition in 0..partitions {
        for batch in 0..batches {
            let at = |n| (batch * records + n) * i64::from(partitions) + i64::from(partition);
            let record = |n| Record::new(vec![0; size]).with_timestamp(at(n));
            cluster.append("t", partition, (0..records).map(record));
        }
    }
    let reader = client.reader("t", Start::Earliest).until(End::Latest).budget(budget);
    let mut by_time = reader.build().await.unwrap().merged_by_time();
    let total = i64::from(partitions) * batches * records;
    for expected in 0..total {
        assert_eq!(next_message(&mut by_time).await.timestamp(), expected);
        if expected % 16 == 0 {
            let one_batch = 2 * records as usize * size;
            assert!(input_stats(&client).budget_used() <= budget + one_batch);
        }
    }
    assert!(with_timeout(by_time.recv()).await.unwrap().is_none());
    cluster.reply_bytes(Api::Fetch) as f64 / (total as usize * size) as f64
}

#[deadline::test(start_paused = true)]
async fn many_partitions_merge_in_a_small_budget_without_much_refetching() {
    let amplification = amplification(100, 10, 4, KIB, 1600 * KIB).await;
    assert!(amplification < 1.5, "{amplification}");
}

#[deadline::test(start_paused = true)]
async fn the_merge_finishes_even_if_the_heads_do_not_fit_in_the_budget() {
    assert!(amplification(20, 2, 4, 8 * KIB, 256 * KIB).await > 1.5);
}
