//! Leaders that move, followers, quotas and old versions.

use std::time::Duration;

use tidegate::{End, ErrorCode, Reset, Start};
use tidegate_testkit::{Api, Cluster, Fault, Release};
use tokio::time::Instant;

use crate::support::*;

async fn setup_with_racks() -> (Cluster, tidegate::Client) {
    setup_with(cluster_builder(3, 1).racks(["a", "b", "c"]), |config| config.rack("c")).await
}

fn last_fetched_from(cluster: &Cluster) -> i32 {
    cluster.requests_of(Api::Fetch).last().unwrap().broker()
}

#[deadline::test(start_paused = true)]
async fn reading_follows_a_leader_that_moves_or_dies() {
    let (cluster, client) = setup(3, 1).await;
    let [mut partition] = open_partitions(client.reader("t", Start::Earliest)).await;
    let changes: [fn(&Cluster); 3] = [
        |cluster| cluster.move_leader("t", 0, 2),
        |cluster| cluster.stop_broker(2),
        |cluster| cluster.disconnect_broker(cluster.leader("t", 0).unwrap()),
    ];
    for (offset, change) in (0..).zip(changes) {
        run_until_idle().await;
        change(&cluster);
        append(&cluster, 0, 1);
        let started = Instant::now();
        assert_next(&mut partition, offset..offset + 1).await;
        assert!(started.elapsed() < SECOND, "{:?}", started.elapsed());
    }
}

#[deadline::test(start_paused = true)]
async fn the_replica_in_the_clients_rack_is_fetched_from() {
    let (cluster, client) = setup_with_racks().await;
    append(&cluster, 0, 3);
    let [mut partition] = open_partitions(client.reader("t", Start::Earliest)).await;
    assert_next(&mut partition, 0..3).await;
    assert_eq!(last_fetched_from(&cluster), 3);

    cluster.stop_broker(3);
    append(&cluster, 0, 3);
    assert_next(&mut partition, 3..6).await;
    assert_eq!(last_fetched_from(&cluster), 1);
}

#[deadline::test(start_paused = true)]
async fn a_follower_that_the_client_cannot_reach_is_avoided_for_a_while() {
    let (cluster, client) = setup_with_racks().await;
    append(&cluster, 0, 3);
    let unreachable = cluster.inject(Fault::cut().broker(3));
    let [mut partition] = open_partitions(client.reader("t", Start::Earliest)).await;
    assert_next(&mut partition, 0..3).await;
    assert_eq!(last_fetched_from(&cluster), 1);

    unreachable.release();
    tokio::time::sleep(60 * SECOND).await;
    assert_eq!(last_fetched_from(&cluster), 3);
}

#[deadline::test(start_paused = true)]
async fn an_offset_out_of_range_at_a_follower_is_retried_at_the_leader() {
    let (cluster, client) = setup_with_racks().await;
    append(&cluster, 0, 3);
    let [mut partition] =
        open_partitions(client.reader("t", Start::Earliest).reset(Reset::Earliest)).await;
    assert_next(&mut partition, 0..3).await;

    let lagging =
        error_fault(ErrorCode::OFFSET_OUT_OF_RANGE).api(Api::Fetch).broker(3).partition("t", 0);
    cluster.clear_requests();
    with_timeout(cluster.inject(lagging.times(1)).hit(1)).await;
    append(&cluster, 0, 3);
    assert_next(&mut partition, 3..6).await;
    let fetches = cluster.requests_of(Api::Fetch);
    let to_leader = fetches.iter().find(|fetch| fetch.broker() == 1).unwrap();
    assert_eq!(to_leader.partitions()[0].offset(), Some(3));
    assert_eq!(cluster.request_count(Api::ListOffsets), 0);
}

#[deadline::test(start_paused = true)]
async fn a_throttled_fetch_is_not_the_end_of_the_log_and_is_waited_out() {
    let (cluster, client) = setup(1, 1).await;
    append(&cluster, 0, 3);
    // Longer than the request timeout.
    let throttle = 45 * SECOND;
    cluster.inject(Fault::throttle(throttle).api(Api::Fetch).times(1));
    let [mut partition] = open_partitions(client.reader("t", Start::Earliest)).await;
    let started = Instant::now();
    assert_eq!(with_timeout(partition.recv_backlog()).await.unwrap().unwrap().offset(), 0);
    assert_eq!(started.elapsed().as_secs(), throttle.as_secs());
    let fetches = cluster.requests_of(Api::Fetch);
    assert!(fetches.iter().all(|fetch| fetch.connection() == fetches[0].connection()));
}

#[deadline::test(start_paused = true)]
async fn no_other_request_waits_behind_a_long_poll() {
    let (_cluster, client) = setup(1, 1).await;
    let _parked = open_partitions::<1>(client.reader("t", Start::Earliest)).await;
    run_until_idle().await;
    let started = Instant::now();
    client.reader("t", Start::Latest).build().await.unwrap();
    assert!(started.elapsed() < Duration::from_millis(200));
}

#[deadline::test(start_paused = true)]
async fn old_brokers_and_those_that_give_no_topic_ids_are_read_by_name() {
    let old = cluster_builder(2, 1).pose_as(Release::Kafka2_1);
    let without_ids = cluster_builder(2, 1).max_version(Api::Metadata, 9);
    for (builder, version) in [(old, 10), (without_ids, 12)] {
        let (cluster, client) = setup_with(builder, |config| config).await;
        append_batches(&cluster, 0, 4, 2 * KIB);
        let reader = client.reader("t", Start::Earliest).until(End::Latest).watermarks(1, 1);
        let [mut partition] = open_partitions(reader).await;
        assert_next(&mut partition, 0..1).await;
        cluster.move_leader("t", 0, 2);
        assert_eq!(offsets_to_end(&mut partition).await, [1, 2, 3]);
        assert!(cluster.requests_of(Api::Fetch).iter().all(|fetch| fetch.version() == version));
    }
}
