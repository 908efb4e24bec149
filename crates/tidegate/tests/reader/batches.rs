//! `recv_batch`.

use std::time::Duration;

use tidegate::reader::Partition;
use tidegate::{End, ErrorKind, Limit, Start};
use tidegate_testkit::Record;
use tokio::time::{Instant, sleep, timeout};

use crate::support::*;

async fn batch_offsets(partition: &mut Partition, limit: Limit) -> Vec<i64> {
    let batch = with_timeout(partition.recv_batch(limit)).await.unwrap().unwrap();
    let offsets: Vec<_> = batch.iter().map(|message| message.offset()).collect();
    assert_eq!((batch.len(), batch.first_offset()), (offsets.len(), offsets[0]));
    assert_eq!(Some(batch.next_position()), partition.position());
    assert!(batch.into_iter().map(|message| message.offset()).eq(offsets.iter().copied()));
    offsets
}

#[deadline::test(start_paused = true)]
async fn a_batch_keeps_to_its_limits_and_has_at_least_one_record() {
    let (cluster, client) = setup(1, 1).await;
    for _ in 0..4 {
        append(&cluster, 0, 3);
    }
    let [mut partition] =
        open_partitions(client.reader("t", Start::Earliest).until(End::Latest)).await;
    let any = Limit::default();
    assert_eq!(batch_offsets(&mut partition, any.records(4)).await, [0, 1, 2, 3]);
    assert_eq!(batch_offsets(&mut partition, any.bytes(3 * "value".len() + 1)).await, [4, 5, 6]);
    assert_eq!(batch_offsets(&mut partition, any.bytes(0).records(0)).await, [7]);
    assert_eq!(batch_offsets(&mut partition, any.wait(Duration::MAX)).await, [8, 9, 10, 11]);
    assert!(partition.recv_batch(any).await.unwrap().is_none());
}

#[deadline::test(start_paused = true)]
async fn the_wait_runs_from_the_first_record_and_ends_early_when_the_batch_is_full() {
    let (cluster, client) = setup(1, 1).await;
    let [mut partition] = open_partitions(client.reader("t", Start::Earliest)).await;
    let limit = Limit::default().records(3).wait(10 * SECOND);
    for (expected, seconds) in [(vec![0, 1], 14), (vec![2, 3, 4], 8)] {
        let started = Instant::now();
        let (received, ()) = tokio::join!(batch_offsets(&mut partition, limit), async {
            for count in [1, expected.len() - 1] {
                sleep(4 * SECOND).await;
                append(&cluster, 0, count);
            }
        });
        assert_eq!((received, started.elapsed().as_secs()), (expected, seconds));
    }
}

#[deadline::test(start_paused = true)]
async fn what_a_cancelled_batch_had_gathered_goes_to_the_next_receive() {
    let (cluster, client) = setup(1, 1).await;
    append(&cluster, 0, 2);
    let [mut partition] = open_partitions(client.reader("t", Start::Earliest)).await;
    let gathering = partition.recv_batch(Limit::default().wait(60 * SECOND));
    assert!(timeout(SECOND, gathering).await.is_err());
    assert_eq!(partition.position().unwrap().offset(), 0);
    assert_next(&mut partition, 0..2).await;
}

#[deadline::test(start_paused = true)]
async fn records_gathered_before_an_error_come_first() {
    let (cluster, client) = setup(1, 1).await;
    append(&cluster, 0, 2);
    cluster.append_verbatim("t", 0, &[0; 100], 1);
    let [mut partition] = open_partitions(client.reader("t", Start::Earliest)).await;
    let limit = Limit::default().wait(60 * SECOND);
    assert_eq!(batch_offsets(&mut partition, limit).await, [0, 1]);
    assert_eq!(partition.recv_batch(limit).await.unwrap_err().kind(), ErrorKind::Corrupt);
}

#[deadline::test(start_paused = true)]
async fn merged_batches_take_turns_even_if_they_never_end_where_a_stored_batch_does() {
    let (cluster, client) = setup(1, 2).await;
    for partition in [0, 1] {
        append(&cluster, partition, 1);
        for _ in 0..100 {
            // Too large to be unpacked together.
            cluster.append("t", partition, [(); 2].map(|()| Record::new(vec![0; 5 * KIB])));
        }
    }
    let reader = client.reader("t", Start::Earliest).until(End::Latest);
    let mut merged = reader.build().await.unwrap().merged();
    run_until_idle().await;

    let mut next = [0i64; 2];
    while let Some(batch) =
        with_timeout(merged.recv_batch(Limit::default().records(2))).await.unwrap()
    {
        let expected = &mut next[batch.topic_partition().partition() as usize];
        assert_eq!(batch.first_offset(), *expected);
        *expected = batch.next_position().offset();
        assert!(next[0].abs_diff(next[1]) < 30, "{next:?}");
    }
    assert_eq!(next, [201, 201]);
}

#[deadline::test(start_paused = true)]
async fn what_a_merge_had_gathered_goes_at_once_to_a_receive_that_does_not_wait() {
    let (cluster, client) = setup(1, 3).await;
    for partition in 0..3 {
        append(&cluster, partition, 1);
    }
    let mut merged = client.reader("t", Start::Earliest).build().await.unwrap().merged();
    let until_full = Limit::default().wait(Duration::MAX);
    assert!(timeout(SECOND, merged.recv_batch(until_full)).await.is_err());

    assert!(with_timeout(merged.recv()).await.unwrap().is_some());
    assert!(with_timeout(merged.recv_batch(Limit::default())).await.unwrap().is_some());
    assert!(with_timeout(merged.recv_backlog()).await.unwrap().is_some());
    assert!(with_timeout(merged.recv_backlog()).await.unwrap().is_none());
}

#[deadline::test(start_paused = true)]
async fn batches_that_wait_to_fill_take_no_more_than_half_the_budget() {
    let (cluster, client) = setup(1, 40).await;
    for partition in 0..40 {
        append_batches(&cluster, partition, 1, 10 * KIB);
    }
    let reader = client.reader("t", Start::Earliest).budget(256 * KIB);
    let mut merged = reader.build().await.unwrap().merged();
    let until_full = Limit::default().wait(Duration::MAX);
    let mut held = 40;
    while let Ok(batch) = timeout(SECOND, merged.recv_batch(until_full)).await {
        held -= batch.unwrap().unwrap().len();
    }
    assert_eq!(held, 11);
}
