//! Incremental fetch sessions, and what an idle reader costs.

use tidegate::{ErrorCode, Start};
use tidegate_testkit::{Api, Cluster, Fault, Request};
use tokio::time::{Instant, sleep};

use crate::support::*;

fn fetches(cluster: &Cluster) -> Vec<Request> {
    cluster.requests_of(Api::Fetch)
}

fn last_session(cluster: &Cluster) -> (i32, i32) {
    fetches(cluster).last().unwrap().session().unwrap()
}

#[deadline::test(start_paused = true)]
async fn a_request_names_only_the_partitions_that_changed() {
    let (cluster, client) = setup(1, 100).await;
    let mut merged = client.reader("t", Start::Latest).build().await.unwrap().merged();
    run_until_idle().await;
    cluster.clear_requests();
    append(&cluster, 42, 1);
    assert_next(&mut merged, 0..1).await;
    assert_no_message(&mut merged).await;

    let named: Vec<_> = fetches(&cluster).iter().map(|fetch| fetch.partitions().len()).collect();
    assert_eq!(named, [1, 0, 0, 0, 0][..named.len()]);
}

#[deadline::test(start_paused = true)]
async fn a_partition_that_is_full_dropped_or_moved_is_forgotten() {
    let (cluster, client) = setup(2, 8).await;
    let reader = client.reader([t(0), t(2), t(4), t(6)], Start::Earliest).watermarks(1, 1);
    let [_full, dropped, _moved, _idle] = open_partitions(reader).await;
    run_until_idle().await;
    append(&cluster, 0, 1);
    drop(dropped);
    cluster.move_leader("t", 4, 2);
    sleep(20 * SECOND).await;

    let fetches = fetches(&cluster);
    let forgotten = fetches.iter().filter(|fetch| fetch.broker() == 1).flat_map(Request::forgotten);
    let mut forgotten: Vec<_> = forgotten.map(|partition| partition.partition()).collect();
    forgotten.sort_unstable();
    assert_eq!(forgotten, [0, 2, 4]);
}

#[deadline::test(start_paused = true)]
async fn a_full_fetch_replaces_a_session_that_is_lost_or_out_of_step() {
    let (cluster, client) = setup(1, 2).await;
    let mut merged = client.reader("t", Start::Earliest).build().await.unwrap().merged();
    let faults = [
        (error_fault(ErrorCode::FETCH_SESSION_ID_NOT_FOUND), false),
        (error_fault(ErrorCode::INVALID_FETCH_SESSION_EPOCH), true),
        (Fault::cut_reply(), true),
    ];
    for (offset, (fault, names_old)) in (0..).zip(faults) {
        sleep(10 * SECOND).await;
        let (old, _) = last_session(&cluster);
        cluster.clear_requests();
        cluster.inject(fault.api(Api::Fetch).times(1));
        sleep(20 * SECOND).await;
        let full = &fetches(&cluster)[1];
        assert_eq!(full.session(), Some((if names_old { old } else { 0 }, 0)));
        assert_eq!(full.partitions().len(), 2);
        append(&cluster, 0, 1);
        assert_next(&mut merged, offset..offset + 1).await;
    }
}

#[deadline::test(start_paused = true)]
async fn requests_stay_full_if_the_broker_grants_no_session() {
    let (cluster, client) =
        setup_with(cluster_builder(1, 3).fetch_sessions(0), |config| config).await;
    let mut merged = client.reader("t", Start::Latest).build().await.unwrap().merged();
    for offset in 0..3 {
        run_until_idle().await;
        append(&cluster, 1, 1);
        assert_next(&mut merged, offset..offset + 1).await;
    }
    assert!(
        fetches(&cluster).iter().all(|f| (f.session(), f.partitions().len()) == (Some((0, 0)), 3))
    );
}

#[deadline::test(start_paused = true)]
async fn closing_ends_the_session_and_does_not_wait_long_for_the_answer() {
    let (cluster, client) = setup(1, 1).await;
    let _merged = client.reader("t", Start::Earliest).build().await.unwrap().merged();
    run_until_idle().await;
    let (id, _) = last_session(&cluster);
    cluster.inject(Fault::lose_reply().api(Api::Fetch));
    let started = Instant::now();
    client.close().await.unwrap();
    assert!(started.elapsed() < SECOND);
    assert_eq!(last_session(&cluster), (id, -1));
}

#[deadline::test(start_paused = true)]
async fn an_idle_reader_makes_a_request_every_few_seconds_whatever_it_is_idle_for() {
    let states: [fn(&Cluster); 4] = [
        |_| {},
        |cluster| (0..4).for_each(|partition| append_batches(cluster, partition, 3, 2 * KIB)),
        |cluster| append_batches(cluster, 0, 3, 2 * KIB),
        |cluster| cluster.remove_leader("t", 0),
    ];
    for enter in states {
        let (cluster, client) = setup(1, 4).await;
        let reader = client.reader("t", Start::Earliest).watermarks(1, 1);
        let _partitions = open_partitions::<4>(reader).await;
        enter(&cluster);
        sleep(20 * SECOND).await;
        cluster.clear_requests();
        sleep(100 * SECOND).await;
        assert!(
            cluster.request_count(Api::Fetch) <= 21
                && cluster.request_count(Api::ListOffsets) <= 21
        );
    }
}

#[deadline::test(start_paused = true)]
async fn a_partition_that_has_caught_up_leaves_the_second_connection() {
    let (cluster, client) = setup(1, 2).await;
    let [mut seeking, _idle] = open_partitions(client.reader("t", Start::Earliest)).await;
    run_until_idle().await;
    seeking.seek(Start::Latest);
    sleep(6 * SECOND).await;
    cluster.clear_requests();
    sleep(50 * SECOND).await;
    assert!(cluster.request_count(Api::Fetch) <= 11);
}
