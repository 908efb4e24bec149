//! How far a fair merge prefetches.

use std::time::Duration;

use tidegate::Start;
use tokio::time::{Instant, sleep};

use crate::support::*;

const MIB: usize = 1024 * KIB;

#[deadline::test(start_paused = true)]
async fn a_merge_that_is_slower_than_its_broker_leaves_most_of_its_budget_untouched() {
    let (cluster, client) = setup(1, 4).await;
    for partition in 0..4 {
        append_batches(&cluster, partition, 80, 100 * KIB);
    }
    let mut merged = client.reader("t", Start::Earliest).build().await.unwrap().merged();
    for _ in 0..320 {
        next_message(&mut merged).await;
        sleep(Duration::from_millis(10)).await;
        assert!(input_stats(&client).budget_used() < 10 * MIB);
    }
}

#[deadline::test(start_paused = true)]
async fn a_merge_that_waits_for_a_distant_broker_soon_asks_for_more() {
    let (cluster, client) = setup(1, 4).await;
    for partition in 0..4 {
        append_batches(&cluster, partition, 160, 100 * KIB);
    }
    cluster.set_latency(1, SECOND);
    let mut merged = client.reader("t", Start::Earliest).build().await.unwrap().merged();
    next_message(&mut merged).await;
    let started = Instant::now();
    for _ in 1..640 {
        next_message(&mut merged).await;
    }
    // At its first depth it would take 15.
    assert!(started.elapsed() <= 10 * SECOND, "{:?}", started.elapsed());
}
