//! The reader and its streams as handles: offering, merging, dropping and stopping.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use tidegate::reader::{Assigned, ByTime, Merged, Partition, Reader, ReaderBuilder, Selection};
use tidegate::{Batch, End, ErrorKind, Limit, Message, Position, Start};
use tidegate_testkit::Api;

use crate::support::*;

#[test]
fn handles_can_move_between_threads() {
    fn check<T: Send + Sync + Unpin + 'static>() {}
    check::<(ReaderBuilder, Reader, Assigned, Partition, Merged, ByTime, Message, Batch)>();
}

#[deadline::test(start_paused = true)]
async fn bad_selections_and_settings_fail_the_build_and_create_nothing() {
    let (cluster, client) = setup(1, 2).await;
    let reader = |what: Selection| client.reader(what, Start::Earliest);
    let valid = || reader("t".into());
    for (builder, kind, words) in [
        (reader("missing".into()), ErrorKind::UnknownTopic, "`missing` does not exist"),
        (reader(t(2).into()), ErrorKind::UnknownTopic, "has 2 partitions"),
        (reader(t(-1).into()), ErrorKind::UnknownTopic, "t[-1] does not exist"),
        (reader(Selection::default()), ErrorKind::InvalidInput, "needs a topic"),
        (valid().starts([(t(5), Start::Latest)]), ErrorKind::InvalidInput, "t[5]"),
        (valid().budget(10), ErrorKind::Config, "budget"),
        (valid().watermarks(2, 1), ErrorKind::Config, "watermarks"),
        (valid().max_wait(Duration::ZERO), ErrorKind::Config, "max_wait"),
    ] {
        let error = builder.build().await.unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert!(error.to_string().contains(words), "{error}");
    }
    assert_eq!(cluster.partition_count("missing"), None);
}

#[deadline::test(start_paused = true)]
async fn the_largest_settings_overflow_nothing() {
    let (cluster, client) = setup(1, 1).await;
    append(&cluster, 0, 1);
    let reader = client.reader("t", Start::Earliest).budget(usize::MAX);
    let reader = reader.watermarks(usize::MAX, usize::MAX).max_unpacked_bytes(usize::MAX);
    let reader = reader.max_wait(Duration::MAX).lag_interval(Duration::MAX);
    let mut by_time = reader.stall_timeout(Duration::MAX).build().await.unwrap().merged_by_time();
    assert_next(&mut by_time, 0..1).await;
    assert_no_message(&mut by_time.skip_idle(Duration::MAX)).await;
}

#[deadline::test(start_paused = true)]
async fn nothing_is_fetched_until_a_partition_is_started() {
    let (cluster, client) = setup(1, 2).await;
    append(&cluster, 1, 5);
    let reader = client.reader([t(1), t(0), t(1)], Start::Earliest).until(End::Latest);
    let mut reader = reader.build().await.unwrap();
    let first = reader.next().await.unwrap().unwrap();
    let second = reader.next().await.unwrap().unwrap();
    assert_eq!([first.topic_partition(), second.topic_partition()], [&t(0), &t(1)]);
    assert!(reader.next().await.unwrap().is_none());
    run_until_idle().await;
    assert_eq!(cluster.request_count(Api::Fetch), 0);

    drop(reader);
    assert_eq!(offsets_to_end(&mut second.start(Position::new(3))).await, [3, 4]);
}

#[deadline::test(start_paused = true)]
async fn a_merge_gives_each_partition_its_turn_of_one_batch_or_16_kib_of_small_ones() {
    for (size, turn) in [(10_000, 1), (5000, 3), (1900, 8)] {
        let (cluster, client) = setup(1, 3).await;
        for partition in 0..3 {
            append_batches(&cluster, partition, 16, size);
        }
        let reader = client.reader("t", Start::Earliest).until(End::Latest);
        let mut merged = reader.build().await.unwrap().merged();
        run_until_idle().await;
        let mut expected: Vec<_> = (0..3).flat_map(|p| (0..16).map(move |n| (p, n))).collect();
        expected.sort_by_key(|&(_, offset)| offset / turn);
        assert_eq!(read_to_end(&mut merged).await, expected);
        let ended = merged.seek(&t(0), Start::Earliest).unwrap_err();
        assert_eq!(ended.kind(), ErrorKind::InvalidInput);
    }
}

#[deadline::test(start_paused = true)]
async fn a_merge_of_thousands_of_partitions_reads_them_all_in_a_small_budget() {
    let (cluster, client) = setup(1, 3000).await;
    for partition in 0..3000 {
        append_batches(&cluster, partition, 2, 100);
    }
    let reader = client.reader("t", Start::Earliest).until(End::Latest).budget(1 << 20);
    let mut read = read_to_end(&mut reader.build().await.unwrap().merged()).await;
    read.sort_by_key(|&(partition, _)| partition);
    assert!(read.into_iter().eq((0..3000).flat_map(|p| [(p, 0), (p, 1)])));
}

#[deadline::test(start_paused = true)]
async fn one_partitions_error_leaves_the_rest_of_a_merge_going() {
    let (cluster, client) = setup(1, 2).await;
    append(&cluster, 0, 1);
    append(&cluster, 1, 1);
    let reader = client.reader("t", Start::Earliest).starts([(t(0), Position::new(9))]);
    let mut merged = reader.build().await.unwrap().merged();
    run_until_idle().await;
    assert_eq!(next_error(&mut merged).await.partition(), Some(&t(0)));
    assert_eq!(next_message(&mut merged).await.partition(), 1);
    assert_eq!(next_error(&mut merged).await.partition(), Some(&t(0)));

    merged.seek(&t(0), Start::Earliest).unwrap();
    assert_eq!(next_message(&mut merged).await.partition(), 0);
    assert_eq!(merged.position(&t(0)).unwrap().offset(), 1);
}

#[deadline::test(start_paused = true)]
async fn a_partition_that_is_added_later_is_read_from_its_beginning() {
    let (cluster, client) = setup(1, 1).await;
    let mut merged = client.reader("t", Start::Latest).build().await.unwrap().merged();
    let mut reader = client.reader("t", Start::Latest).build().await.unwrap();
    drop(reader.next().await.unwrap());
    cluster.add_partitions("t", 1);
    append(&cluster, 1, 2);

    assert_next(&mut merged, 0..2).await;
    assert_next(&mut with_timeout(reader.next()).await.unwrap().unwrap().resume(), 0..2).await;
}

#[deadline::test(start_paused = true)]
async fn every_receive_returns_none_once_the_client_stops() {
    let (cluster, client) = setup(1, 2).await;
    append(&cluster, 0, 10);
    let reader = || client.reader("t", Start::Earliest);
    let [mut busy, mut idle] = open_partitions(reader()).await;
    let mut merged = reader().build().await.unwrap().merged();
    let mut batched = reader().build().await.unwrap().merged();
    let mut by_time = reader().build().await.unwrap().merged_by_time();
    let mut untouched = reader().build().await.unwrap();
    assert_next(&mut busy, 0..1).await;
    assert_next(&mut merged, 0..1).await;
    assert_next(&mut batched, 0..1).await;
    let waiting = tokio::spawn(async move { (idle.recv().await, by_time.recv().await) });
    run_until_idle().await;

    client.stop(SECOND);
    assert!(busy.recv().now_or_never().unwrap().unwrap().is_none());
    assert_eq!(busy.position().unwrap().offset(), 1);
    assert!(with_timeout(merged.recv()).await.unwrap().is_none());
    assert!(with_timeout(batched.recv_batch(Limit::default())).await.unwrap().is_none());
    assert!(with_timeout(untouched.next()).await.unwrap().is_none());
    assert!(matches!(with_timeout(waiting).await.unwrap(), (Ok(None), Ok(None))));
    client.close().await.unwrap();
    assert_eq!(reader().build().await.unwrap_err().kind(), ErrorKind::Closed);
}

#[deadline::test(start_paused = true)]
async fn dropping_the_last_handle_ends_the_fetching() {
    let (cluster, client) = setup(1, 1).await;
    let merged = client.reader("t", Start::Earliest).build().await.unwrap().merged();
    run_until_idle().await;
    drop(merged);
    run_until_idle().await;
    cluster.clear_requests();
    tokio::time::sleep(60 * SECOND).await;
    assert_eq!((cluster.request_count(Api::Fetch), client.stats().inputs().len()), (0, 0));
}

#[deadline::test(start_paused = true)]
async fn each_partition_gets_a_task_and_the_first_failure_ends_them_all() {
    let (cluster, client) = setup(2, 3).await;
    for partition in 0..3 {
        append(&cluster, partition, 4);
    }
    let total = Arc::new(AtomicUsize::new(0));
    let reader = client.reader("t", Start::Earliest).until(End::Latest).build().await.unwrap();
    let counting = reader.for_each_partition(|mut partition| {
        let total = Arc::clone(&total);
        async move {
            while partition.recv().await?.is_some() {
                total.fetch_add(1, Ordering::Relaxed);
            }
            Ok(())
        }
    });
    with_timeout(counting).await.unwrap();
    assert_eq!(total.load(Ordering::Relaxed), 12);

    let reader = client.reader("t", Start::Earliest).build().await.unwrap();
    let failing = reader.for_each_partition(|partition| async move {
        if partition.topic_partition() != &t(1) {
            std::future::pending::<()>().await;
        }
        Err("disk full".into())
    });
    let error = with_timeout(failing).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Handler);
    assert_eq!(error.to_string(), "the handler of t[1] failed: disk full");
}

#[deadline::test(start_paused = true)]
async fn a_loop_over_prefetched_records_lets_other_tasks_run() {
    let (cluster, client) = setup(1, 1).await;
    append(&cluster, 0, 5000);
    let [mut partition] = open_partitions(client.reader("t", Start::Earliest)).await;
    run_until_idle().await;
    let other = tokio::spawn(async {});
    while !other.is_finished() {
        assert!(partition.recv().await.unwrap().unwrap().offset() < 2000);
    }
}

#[test]
fn receiving_allocates_nothing_per_record() {
    const RECORDS: usize = 20_000;
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let (_cluster, mut merged) = runtime.block_on(async {
        let (cluster, client) = setup(1, 2).await;
        for partition in 0..2 {
            append(&cluster, partition, RECORDS / 2);
        }
        let merged = client.reader("t", Start::Earliest).build().await.unwrap().merged();
        run_until_idle().await;
        (cluster, merged)
    });
    let allocations = allocation_counter::measure(|| {
        runtime.block_on(async {
            for _ in 0..RECORDS {
                assert_eq!(merged.recv().await.unwrap().unwrap().value().unwrap(), b"value");
            }
        });
    });
    assert!(allocations.count_total < RECORDS as u64 / 100, "{allocations:?}");
}
