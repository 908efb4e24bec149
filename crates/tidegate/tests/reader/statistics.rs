//! What the statistics say of each partition.

use tidegate::Start;
use tidegate::stats::{Event, InputWait};
use tidegate_testkit::{Api, Fault};
use tokio::time::sleep;

use crate::support::*;

#[deadline::test(start_paused = true)]
async fn each_wait_is_reported_when_it_is_provoked() {
    let (cluster, client) = setup(4, 4).await;
    append_batches(&cluster, 1, 1, 100 * KIB);
    append(&cluster, 2, 1);
    cluster.inject(Fault::hold().api(Api::Fetch).broker(3));
    let _partitions =
        open_partitions::<4>(client.reader("t", Start::Earliest).budget(200 * KIB)).await;
    run_until_idle().await;
    append_batches(&cluster, 3, 1, 100 * KIB);
    sleep(10 * SECOND).await;

    let expected =
        [InputWait::NoData, InputWait::Application, InputWait::Broker, InputWait::Memory];
    for (row, wait) in input_stats(&client).partitions().iter().zip(expected) {
        assert_eq!(row.waiting_on(), Some(wait), "{}", row.topic_partition());
        let (longest, time) = row.waits().max_by_key(|(_, time)| *time).unwrap();
        assert!(longest == wait && time >= 10 * SECOND, "{row:?}");
    }
    let table = input_stats(&client).to_string();
    assert!(
        table.lines().any(|line| line.starts_with("t[3]") && line.contains("memory")),
        "{table}"
    );
}

#[deadline::test(start_paused = true)]
async fn position_and_lag_follow_each_record() {
    let (cluster, client) = setup(1, 1).await;
    append(&cluster, 0, 10);
    let [mut partition] = open_partitions(client.reader("t", Start::Earliest)).await;
    for offset in 0..10 {
        assert_next(&mut partition, offset..offset + 1).await;
        let row = partition_stats(&client, 0);
        assert_eq!((row.position(), row.lag()), (Some(offset + 1), Some(9 - offset as u64)));
    }
}

#[deadline::test(start_paused = true)]
async fn an_unread_partition_is_stalled_but_a_slow_or_idle_one_is_not() {
    let (cluster, client) = setup(1, 3).await;
    append(&cluster, 0, 100);
    append(&cluster, 1, 100);
    let mut events = client.events();
    let [mut unread, mut slow, _idle] = open_partitions(client.reader("t", Start::Earliest)).await;
    for offset in 0..10 {
        assert_next(&mut slow, offset..offset + 1).await;
        sleep(20 * SECOND).await;
    }
    assert_eq!(
        [0, 1, 2].map(|partition| partition_stats(&client, partition).is_stalled()),
        [true, false, false]
    );
    assert!(
        matches!(events.recv().await, Some(Event::Stalled { partition, .. }) if partition == t(0))
    );
    assert!(tokio::time::timeout(SECOND, events.recv()).await.is_err());

    assert_next(&mut unread, 0..1).await;
    assert!(!partition_stats(&client, 0).is_stalled());
}

#[deadline::test(start_paused = true)]
async fn an_idle_partition_waits_on_the_broker_for_as_long_as_its_fetches_fail() {
    let (cluster, client) = setup(1, 1).await;
    let _partitions = open_partitions::<1>(client.reader("t", Start::Earliest)).await;
    run_until_idle().await;
    let held = cluster.inject(Fault::hold().api(Api::Fetch));
    with_timeout(held.hit(2)).await;
    assert_eq!(partition_stats(&client, 0).waiting_on(), Some(InputWait::Broker));
    held.release();
    sleep(20 * SECOND).await;
    assert_eq!(partition_stats(&client, 0).waiting_on(), Some(InputWait::NoData));
}
