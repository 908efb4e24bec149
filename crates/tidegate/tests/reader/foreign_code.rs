//! The application's wakers, loggers and runtimes, none of which can stop a reader.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Context;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use tidegate::reader::Partition;
use tidegate::{Client, Config, ErrorCode, Limit, Position, Reset, Start};
use tidegate_testkit::{Api, Cluster};
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

use crate::callbacks::{assert_logged, calling_waker, capture_logs, on_log, without_deadlock};
use crate::support::*;

/// A callback that takes the fetcher's lock in two ways, and the count of its calls.
fn reentrant_callback(
    client: &Client,
    sibling: Partition,
) -> (impl Fn() + Clone + Send + Sync + use<>, Arc<AtomicUsize>) {
    let client = client.clone();
    let sibling = Arc::new(sibling);
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&calls);
    let callback = move || {
        sibling.lag();
        client.stats();
        counter.fetch_add(1, Ordering::Relaxed);
    };
    (callback, calls)
}

/// Has `partition`, which must be t[0], seek, retry, reset and follow a new leader.
async fn provoke_decisions(cluster: &Cluster, partition: &mut Partition) {
    append(cluster, 0, 1);
    let error = error_fault(ErrorCode::KAFKA_STORAGE_ERROR).api(Api::Fetch).partition("t", 0);
    cluster.inject(error.times(1));
    partition.seek(Position::new(99));
    assert_next(partition, 0..1).await;
    cluster.move_leader("t", 0, 2);
    append(cluster, 0, 1);
    assert_next(partition, 1..2).await;
}

#[test]
fn a_waker_may_call_back_into_the_reader_when_it_is_woken_or_dropped() {
    without_deadlock(|| async {
        let (cluster, client) = setup(1, 2).await;
        let [mut partition, sibling] = open_partitions(client.reader("t", Start::Earliest)).await;
        run_until_idle().await;
        let (callback, calls) = reentrant_callback(&client, sibling);
        let take_calls = || calls.swap(0, Ordering::Relaxed);
        let register = |partition: &mut Partition| {
            let waker = calling_waker(callback.clone());
            assert!(partition.poll_next_unpin(&mut Context::from_waker(&waker)).is_pending());
        };

        register(&mut partition);
        register(&mut partition);
        assert!(take_calls() > 0, "the replaced waker was not dropped");

        append(&cluster, 0, 1);
        run_until_idle().await;
        assert!(take_calls() > 0, "data woke nobody");
        assert_next(&mut partition, 0..1).await;

        register(&mut partition);
        partition.seek(Start::Latest);
        assert!(take_calls() > 0, "the seek woke nobody");

        register(&mut partition);
        client.close().await.unwrap();
        assert!(take_calls() > 0, "closing woke nobody");
    });
}

#[test]
fn a_logger_may_call_back_into_the_reader() {
    without_deadlock(|| async {
        let (cluster, client) = setup(2, 2).await;
        let reader = client.reader("t", Start::Earliest).reset(Reset::Earliest);
        let [mut partition, sibling] = open_partitions(reader).await;
        let (callback, calls) = reentrant_callback(&client, sibling);
        on_log(move |_| callback());

        provoke_decisions(&cluster, &mut partition).await;
        client.close().await.unwrap();
        assert!(calls.load(Ordering::Relaxed) > 0);
    });
}

#[test]
fn a_logger_is_told_of_each_seek_retry_reset_and_change_of_leader() {
    without_deadlock(|| async {
        let (cluster, client) = setup(2, 1).await;
        let reader = client.reader("t", Start::Earliest).reset(Reset::Earliest);
        let [mut partition] = open_partitions(reader).await;
        let lines = capture_logs();

        provoke_decisions(&cluster, &mut partition).await;
        assert_logged(
            &lines.borrow(),
            &[
                &["tidegate::fetch", "seeking", "partition=0", "99"],
                &["tidegate::fetch", "retrying a partition", "KAFKA_STORAGE_ERROR"],
                &["tidegate::fetch", "resetting the position", "from=99"],
                &["tidegate::fetch", "the leader changed", "previous=1", "leader=2"],
            ],
        );
    });
}

#[test]
fn on_the_clients_own_threads_a_reader_outlives_the_runtime_that_built_and_polled_it() {
    let servers = Runtime::new().unwrap();
    let cluster = servers.block_on(Cluster::builder().topic("t", 1).start()).unwrap();
    append(&cluster, 0, 1);
    let caller = Builder::new_current_thread().enable_all().build().unwrap();
    let (_client, mut partition) = caller.block_on(async {
        let client = Client::connect(Config::new(cluster.bootstrap()).io_threads(1)).await.unwrap();
        let [mut partition] = open_partitions(client.reader("t", Start::Earliest)).await;
        let fetched = async {
            while partition_stats(&client, 0).buffered_bytes() == 0 {
                tokio::task::yield_now().await;
            }
        };
        timeout(20 * SECOND, fetched).await.unwrap();
        // A batch that waits to fill leaves a timer on this runtime.
        assert!(partition.recv_batch(Limit::default().wait(60 * SECOND)).now_or_never().is_none());
        (client, partition)
    });
    drop(caller);

    servers.block_on(async {
        let limit = Limit::default().wait(Duration::from_millis(20));
        let batch = timeout(20 * SECOND, partition.recv_batch(limit)).await.unwrap();
        assert_eq!(batch.unwrap().unwrap().len(), 1);

        // The retry needs the driver's timer.
        let error = error_fault(ErrorCode::KAFKA_STORAGE_ERROR).api(Api::ListOffsets);
        cluster.inject(error.partition("t", 0).times(1));
        partition.seek(Start::Earliest);
        timeout(20 * SECOND, assert_next(&mut partition, 0..1)).await.unwrap();
    });
}
