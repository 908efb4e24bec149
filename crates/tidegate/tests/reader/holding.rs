//! Partitions that are held on purpose, and those that are not.

use tidegate::Start;
use tokio::time::{Instant, sleep};

use crate::support::*;

#[deadline::test(start_paused = true)]
async fn a_partition_is_live_while_it_is_held_and_not_when_it_is_forgotten() {
    let (cluster, client) = setup(1, 1).await;
    append(&cluster, 0, 2);
    let [mut partition] = open_partitions(client.reader("t", Start::Earliest)).await;
    assert!(partition.hold_until(Instant::now() + 600 * SECOND).await);
    assert!(client.health().is_ready());
    sleep(61 * SECOND).await;
    assert!(!client.health().is_live());

    let start = Instant::now();
    let stop = async {
        sleep(SECOND).await;
        client.stop(SECOND);
    };
    let (is_due, ()) = tokio::join!(partition.hold_until(start + 600 * SECOND), stop);
    assert_eq!((is_due, start.elapsed()), (false, SECOND));
}

#[deadline::test(start_paused = true)]
async fn a_hold_in_a_merge_ends_at_its_time_or_when_it_is_replaced() {
    let (cluster, client) = setup(1, 1).await;
    append(&cluster, 0, 10);
    let mut merged = client.reader("t", Start::Earliest).build().await.unwrap().merged();
    merged.recv().await.unwrap();
    let start = Instant::now();
    merged.hold_until(&t(0), start + 100 * SECOND).unwrap();
    assert_eq!(merged.recv().await.unwrap().unwrap().offset(), 1);
    merged.hold_until(&t(0), start + 500 * SECOND).unwrap();
    merged.hold_until(&t(0), start).unwrap();
    assert_eq!(merged.recv().await.unwrap().unwrap().offset(), 2);
    assert_eq!(start.elapsed(), 100 * SECOND);
}

#[deadline::test(start_paused = true)]
async fn a_merge_by_time_is_live_while_it_waits_for_an_idle_partition_and_not_once_it_is_forgotten()
{
    let (cluster, client) = setup(1, 2).await;
    append(&cluster, 0, 10);
    let mut merged = client.reader("t", Start::Earliest).build().await.unwrap().merged_by_time();
    assert!(tokio::time::timeout(200 * SECOND, merged.recv()).await.is_err());
    assert!(client.health().is_ready());
    let mut merged = merged.skip_idle(SECOND);
    merged.recv().await.unwrap();
    sleep(100 * SECOND).await;
    assert!(!client.health().is_live());
}
