//! The budget and the watermarks.

use std::time::Duration;

use futures_util::future::join_all;
use tidegate::{End, Start};
use tidegate_testkit::{Api, Fault};
use tidegate_wire::batch::{Codec, Stamp};
use tokio::time::{Instant, sleep};

use crate::support::*;

const BUDGET: usize = 256 * KIB;

#[deadline::test(start_paused = true)]
async fn a_slow_merge_stays_in_its_budget_and_fetches_nothing_twice() {
    let (cluster, client) = setup(6, 60).await;
    for partition in 0..60 {
        append_batches(&cluster, partition, 5, 20 * KIB);
    }
    let reader = client.reader("t", Start::Earliest).until(End::Latest).budget(BUDGET);
    let mut merged = reader.build().await.unwrap().merged();

    let mut received = 0;
    while with_timeout(merged.recv()).await.unwrap().is_some() {
        received += 1;
        sleep(Duration::from_millis(100)).await;
        assert!(input_stats(&client).budget_used() <= BUDGET);
    }
    assert_eq!((received, input_stats(&client).evictions()), (300, 0));
    assert!(cluster.reply_bytes(Api::Fetch) < 300 * 20 * KIB * 3 / 2);
}

#[deadline::test(start_paused = true)]
async fn prefetched_data_stays_compressed() {
    let (cluster, client) = setup(1, 1).await;
    let batch = encode_batch(10, 10 * KIB, Codec::Zstd, Stamp::NONE);
    for _ in 0..50 {
        cluster.append_batch("t", 0, &batch);
    }
    let [mut partition] = open_partitions(client.reader("t", Start::Earliest).budget(BUDGET)).await;
    run_until_idle().await;
    assert!(input_stats(&client).budget_used() < 50 * KIB);

    cluster.stop_broker(1);
    assert_next(&mut partition, 0..500).await;
}

#[deadline::test(start_paused = true)]
async fn a_stalled_partition_is_fetched_no_more_keeps_its_data_and_delays_no_other() {
    let (cluster, client) = setup(1, 2).await;
    for partition in 0..2 {
        append_batches(&cluster, partition, 500, 2 * KIB);
    }
    let reader = client.reader("t", Start::Earliest).budget(BUDGET);
    let [mut stalled, mut busy] = open_partitions(reader).await;
    run_until_idle().await;
    let buffered = partition_stats(&client, 0).buffered_bytes();
    assert!((BUDGET / 4..BUDGET / 2).contains(&buffered), "{buffered}");

    cluster.clear_requests();
    let started = Instant::now();
    assert_next(&mut busy, 0..500).await;
    assert!(started.elapsed() < Duration::from_millis(25));
    sleep(60 * SECOND).await;
    assert!(!cluster.requests_of(Api::Fetch).iter().any(|fetch| fetch.names("t", 0)));
    assert_eq!(partition_stats(&client, 0).buffered_bytes(), buffered);
    assert_next(&mut stalled, 0..500).await;
}

#[deadline::test(start_paused = true)]
async fn fetching_stops_at_the_high_watermark_and_resumes_below_the_low_one() {
    let (cluster, client) = setup(1, 1).await;
    // With its framing, each batch is just over 10 KiB.
    append_batches(&cluster, 0, 30, 10 * KIB);
    let reader = client.reader("t", Start::Earliest).watermarks(35 * KIB, 100 * KIB);
    let [mut partition] = open_partitions(reader).await;
    run_until_idle().await;
    cluster.clear_requests();

    assert_next(&mut partition, 0..6).await;
    run_until_idle().await;
    assert_eq!(cluster.request_count(Api::Fetch), 0);
    assert_next(&mut partition, 6..7).await;
    run_until_idle().await;
    assert_eq!(cluster.requests_of(Api::Fetch)[0].partitions()[0].offset(), Some(10));
}

#[deadline::test(start_paused = true)]
async fn a_partition_resumes_at_once_while_a_long_poll_is_parked_on_its_broker() {
    let round_trip = Duration::from_millis(70);
    let (cluster, client) =
        setup_with(cluster_builder(1, 2).latency(round_trip), |config| config).await;
    append_batches(&cluster, 0, 40, 10 * KIB);
    let reader = client.reader("t", Start::Earliest).watermarks(1, 10 * KIB);
    let [mut busy, _idle] = open_partitions(reader).await;

    for offset in 0..40 {
        sleep(Duration::from_millis(400 + 13 * offset as u64)).await;
        cluster.clear_requests();
        let drained = Instant::now();
        assert_next(&mut busy, offset..offset + 1).await;
        let asked = |cluster: &tidegate_testkit::Cluster| {
            cluster.requests_of(Api::Fetch).iter().any(|fetch| fetch.names("t", 0))
        };
        with_timeout(cluster.until(asked)).await;
        // The first time, a second connection has to be opened.
        let allowed = round_trip * if offset == 0 { 3 } else { 1 } + Duration::from_millis(25);
        assert!(drained.elapsed() - round_trip / 2 <= allowed, "{:?}", drained.elapsed());
    }
}

#[deadline::test(start_paused = true)]
async fn the_least_recently_read_prefetch_is_evicted_for_a_waiting_receive() {
    let (cluster, client) = setup(1, 3).await;
    let reader = client.reader("t", Start::Earliest).budget(BUDGET);
    let [mut oldest, mut newer, mut waiting] = open_partitions(reader).await;
    for partition in 0..2 {
        append_batches(&cluster, partition, 1, 80 * KIB);
        run_until_idle().await;
    }
    append_batches(&cluster, 2, 1, 80 * KIB);
    run_until_idle().await;
    assert_eq!(
        (partition_stats(&client, 2).buffered_bytes(), input_stats(&client).evictions()),
        (0, 0)
    );

    assert_next(&mut waiting, 0..1).await;
    run_until_idle().await;
    let kept = [0, 1].map(|partition| partition_stats(&client, partition).buffered_bytes() > 0);
    assert_eq!((kept, input_stats(&client).evictions()), ([false, true], 1));
    assert_next(&mut newer, 0..1).await;
    assert_next(&mut oldest, 0..1).await;
}

#[deadline::test(start_paused = true)]
async fn a_batch_larger_than_the_budget_is_admitted_only_for_a_waiting_receive() {
    let (cluster, client) = setup(1, 1).await;
    append_batches(&cluster, 0, 3, 2 * BUDGET);
    let [mut partition] = open_partitions(client.reader("t", Start::Earliest).budget(BUDGET)).await;
    sleep(120 * SECOND).await;
    assert_eq!(input_stats(&client).budget_used(), 0);
    assert_next(&mut partition, 0..3).await;
    // The wait in the socket counted toward no timeout.
    assert!(cluster.reply_bytes(Api::Fetch) < 7 * BUDGET);
}

#[deadline::test(start_paused = true)]
async fn a_partition_of_large_batches_is_not_starved_by_one_of_small_batches() {
    for sessions in [0, 10] {
        let (cluster, client) =
            setup_with(cluster_builder(1, 2).fetch_sessions(sessions), |config| config).await;
        append_batches(&cluster, 0, 1000, KIB);
        append_batches(&cluster, 1, 3, 60 * KIB);
        let reader = client.reader("t", Start::Earliest).until(End::Latest).budget(BUDGET);
        let all = read_to_end(&mut reader.build().await.unwrap().merged()).await;
        let last_large = all.iter().position(|&record| record == (1, 2)).unwrap();
        assert!(last_large < 300, "{last_large}");
    }
}

#[deadline::test(start_paused = true)]
async fn a_broker_that_never_answers_keeps_no_memory_from_the_others() {
    let (cluster, client) = setup(2, 40).await;
    for partition in 0..40 {
        append_batches(&cluster, partition, 5, 20 * KIB);
    }
    cluster.inject(Fault::hold().api(Api::Fetch).broker(1).skip(2));
    let mut merged =
        client.reader("t", Start::Earliest).budget(BUDGET).build().await.unwrap().merged();
    let started = Instant::now();
    let mut from_second = 0;
    while from_second < 100 {
        from_second += next_message(&mut merged).await.partition() % 2;
    }
    assert!(started.elapsed() < SECOND);
}

#[deadline::test(start_paused = true)]
async fn a_long_link_is_filled_without_tuning() {
    let round_trip = Duration::from_millis(400);
    let (cluster, client) =
        setup_with(cluster_builder(1, 1).latency(round_trip), |config| config).await;
    append_batches(&cluster, 0, 160, 256 * KIB);
    let [mut partition] = open_partitions(client.reader("t", Start::Earliest)).await;
    assert_next(&mut partition, 0..1).await;
    let started = Instant::now();
    assert_next(&mut partition, 1..160).await;
    // Over 3 MiB a round trip, where a fixed megabyte would take forty.
    assert!(started.elapsed() < 12 * round_trip, "{:?}", started.elapsed());
}

#[deadline::test(start_paused = true)]
async fn large_replies_do_not_evict_each_other_before_their_receives_have_run() {
    let (cluster, client) = setup(4, 4).await;
    for partition in 0..4 {
        append_batches(&cluster, partition, 3, BUDGET);
    }
    cluster.inject(Fault::delay_reply(Duration::from_millis(10)).api(Api::Fetch));
    let mut partitions =
        open_partitions::<4>(client.reader("t", Start::Earliest).budget(BUDGET)).await;
    let started = Instant::now();
    join_all(partitions.iter_mut().map(|partition| assert_next(partition, 0..3))).await;
    assert_eq!(input_stats(&client).evictions(), 0);
    assert!(started.elapsed() < Duration::from_millis(100), "{:?}", started.elapsed());
}

#[deadline::test(start_paused = true)]
async fn data_for_a_cancelled_receive_is_spared_only_briefly() {
    let (cluster, client) = setup(2, 2).await;
    let [mut abandoned, mut wanted] =
        open_partitions(client.reader("t", Start::Earliest).budget(BUDGET)).await;
    assert_no_message(&mut abandoned).await;
    append_batches(&cluster, 0, 1, BUDGET);
    sleep(Duration::from_millis(10)).await;

    let started = Instant::now();
    append_batches(&cluster, 1, 1, BUDGET);
    assert_next(&mut wanted, 0..1).await;
    assert!(started.elapsed() <= Duration::from_millis(100), "{:?}", started.elapsed());
    assert_eq!(input_stats(&client).evictions(), 1);
    assert_next(&mut abandoned, 0..1).await;
}
