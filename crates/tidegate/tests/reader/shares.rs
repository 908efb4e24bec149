//! A partition's rate beside others that are stalled, slow or idle.

use std::time::Duration;

use tidegate::Start;
use tidegate::reader::Partition;
use tidegate_testkit::{Api, Record};
use tokio::time::{Instant, sleep};

use crate::support::*;

const ROUND_TRIP: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
enum Others {
    Unread,
    StalledInABatch,
    Slow,
}

/// The time that partition 0 takes for the second half of its log.
async fn time_beside(count: i32, others: Others) -> Duration {
    let builder = cluster_builder(1, count + 1).latency(ROUND_TRIP);
    let (cluster, client) = setup_with(builder, |config| config).await;
    append_batches(&cluster, 0, 2000, 4 * KIB);
    for partition in 1..=count {
        for _ in 0..3 {
            cluster.append("t", partition, (0..4).map(|_| Record::new(vec![0; KIB])));
        }
    }
    let mut reader = client.reader("t", Start::Earliest).budget(1024 * KIB).build().await.unwrap();
    let mut live = reader.next().await.unwrap().unwrap().resume();
    for _ in 0..count {
        tokio::spawn(read_as(reader.next().await.unwrap().unwrap().resume(), others));
    }
    sleep(3 * SECOND).await;
    assert_next(&mut live, 0..1000).await;
    let started = Instant::now();
    assert_next(&mut live, 1000..2000).await;
    started.elapsed()
}

async fn read_as(mut partition: Partition, others: Others) {
    match others {
        Others::Unread => {}
        Others::StalledInABatch => drop(partition.recv().await),
        Others::Slow => {
            while let Ok(Some(_)) = partition.recv().await {
                sleep(SECOND).await;
            }
        }
    }
    std::future::pending::<()>().await;
}

#[deadline::test(start_paused = true)]
async fn a_partition_keeps_its_rate_however_many_others_are_stalled_or_slow() {
    let alone = time_beside(0, Others::Unread).await;
    for (count, others) in [
        (10, Others::Unread),
        (1000, Others::Unread),
        (10, Others::StalledInABatch),
        (1000, Others::StalledInABatch),
        (100, Others::Slow),
    ] {
        let time = time_beside(count, others).await;
        assert!(time.mul_f64(0.9) <= alone, "{time:?} beside {count} {others:?}, {alone:?} alone");
    }
}

#[deadline::test(start_paused = true)]
async fn thousands_of_partitions_that_catch_up_behind_a_long_poll_are_not_listed_over_and_over() {
    const PARTITIONS: i32 = 3000;
    let (cluster, client) = setup(1, PARTITIONS).await;
    let mut reader = client.reader("t", Start::Earliest).build().await.unwrap();
    let mut partitions = vec![reader.next().await.unwrap().unwrap().resume()];
    run_until_idle().await;
    cluster.clear_requests();

    for _ in 1..PARTITIONS {
        partitions.push(reader.next().await.unwrap().unwrap().resume());
    }
    sleep(3 * SECOND).await;
    let fetches = cluster.requests_of(Api::Fetch);
    let listed: usize = fetches.iter().map(|fetch| fetch.partitions().len()).sum();
    assert!(listed < 4 * PARTITIONS as usize, "{listed}");

    let started = Instant::now();
    for (index, partition) in partitions.iter_mut().enumerate().step_by(1000) {
        append(&cluster, index as i32, 1);
        assert_next(partition, 0..1).await;
    }
    assert!(started.elapsed() < Duration::from_millis(100), "{:?}", started.elapsed());
}
