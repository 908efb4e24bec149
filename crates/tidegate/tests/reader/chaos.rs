//! Seeded runs in which receives are cancelled at random, under faults and with too little memory.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use tidegate::reader::Reader;
use tidegate::{Batch, Client, End, Limit, Message, Result, Start};
use tidegate_testkit::{Api, Cluster, Fault, Record};
use tokio::time::{sleep, timeout};

use crate::support::*;

const PARTITIONS: i32 = 6;
const SEEDS: u64 = 25;

type Received = Vec<(i32, i64)>;

#[deadline::test(start_paused = true)]
async fn partitions_give_each_record_once_and_in_order() {
    check_seeds(async |mut reader, rng| {
        let mut readers = Vec::new();
        while let Some(assigned) = reader.next().await.unwrap() {
            let mut partition = assigned.resume();
            let mut rng = rng.fork();
            readers.push(async move {
                let mut received = Received::new();
                let mut has_more = true;
                while has_more {
                    has_more = match random_limit(&mut rng) {
                        Some(limit) => {
                            receive_batch(partition.recv_batch(limit), &mut received, &mut rng)
                                .await
                        }
                        None => receive_one(partition.recv(), &mut received, &mut rng).await,
                    };
                }
                received
            });
        }
        join_all(readers).await.concat()
    })
    .await;
}

#[deadline::test(start_paused = true)]
async fn a_fair_merge_gives_each_record_once_and_in_order() {
    check_seeds(async |reader, rng| {
        let mut merged = reader.merged();
        let mut received = Received::new();
        let mut has_more = true;
        while has_more {
            has_more = match random_limit(rng) {
                Some(limit) => receive_batch(merged.recv_batch(limit), &mut received, rng).await,
                None => receive_one(merged.recv(), &mut received, rng).await,
            };
        }
        received
    })
    .await;
}

#[deadline::test(start_paused = true)]
async fn a_merge_by_time_gives_each_record_once_and_in_order() {
    check_seeds(async |reader, rng| {
        let mut by_time = reader.merged_by_time();
        let mut received = Received::new();
        while receive_one(by_time.recv(), &mut received, rng).await {}
        assert!(received.is_sorted_by_key(|&(partition, offset)| (offset, partition)));
        received
    })
    .await;
}

async fn check_seeds(read: impl AsyncFn(Reader, &mut Rng) -> Received) {
    for seed in 0..SEEDS {
        let mut rng = Rng::with_seed(seed);
        let (cluster, client) = faulty_cluster(seed).await;
        let expected = write_log(&cluster, &mut rng);
        let high = 1 << rng.usize(8..17);
        let reader = client.reader("t", Start::Earliest).until(End::Latest);
        let reader = reader.budget((16 * KIB) << rng.usize(..4)).watermarks(high / 2, high);
        let reader = reader.build().await.unwrap();

        let mut leader_rng = rng.fork();
        let mut received = tokio::select! {
            received = timeout(3600 * SECOND, read(reader, &mut rng)) => {
                received.unwrap_or_else(|_| panic!("seed {seed} hangs: {}", client.stats()))
            }
            never = move_leaders(&cluster, &mut leader_rng) => never,
        };
        received.sort_by_key(|&(partition, _)| partition);
        assert_eq!(received, expected, "seed {seed}");
    }
}

async fn faulty_cluster(seed: u64) -> (Cluster, Client) {
    let builder =
        cluster_builder(3, PARTITIONS).seed(seed).latency(Duration::from_millis(seed % 4 * 5));
    let builder = builder.fetch_sessions(seed as usize % 3).racks(["a", "b", "c"]);
    let (cluster, client) =
        setup_with(builder, |config| config.rack(["b", "z"][seed as usize % 2])).await;
    for fault in [Fault::cut_reply(), Fault::throttle(SECOND), Fault::delay_reply(SECOND)] {
        cluster.inject(fault.api(Api::Fetch).probability(0.02));
    }
    (cluster, client)
}

/// Writes plain, committed and aborted batches, each record stamped with its offset.
fn write_log(cluster: &Cluster, rng: &mut Rng) -> Received {
    let mut expected = Received::new();
    for partition in 0..PARTITIONS {
        for _ in 0..rng.usize(..30) {
            let first = cluster.end_offset("t", partition);
            let size = 1 << rng.usize(..13);
            let offsets = first..first + rng.i64(1..8);
            let records = offsets.map(|offset| Record::new(vec![0; size]).with_timestamp(offset));
            if rng.bool() {
                cluster.append("t", partition, records);
            } else {
                cluster.append_transactional("t", partition, 7, records);
                let end = if rng.bool() { Cluster::append_commit } else { Cluster::append_abort };
                end(cluster, "t", partition, 7);
            }
        }
        let committed = cluster.committed_records("t", partition);
        expected.extend(committed.iter().map(|record| (partition, record.offset())));
    }
    expected
}

async fn move_leaders(cluster: &Cluster, rng: &mut Rng) -> ! {
    loop {
        sleep(Duration::from_millis(rng.u64(..1500))).await;
        cluster.move_leader("t", rng.i32(0..PARTITIONS), rng.i32(1..=3));
        cluster.evict_fetch_sessions(rng.i32(1..=3));
    }
}

fn random_limit(rng: &mut Rng) -> Option<Limit> {
    let wait = Duration::from_millis(rng.u64(..3) * 30);
    rng.bool().then(|| Limit::default().records(rng.usize(1..20)).wait(wait))
}

/// Notes what a receive gives, if it is not cancelled, and says whether to go on.
async fn receive_one(
    recv: impl Future<Output = Result<Option<Message>>>,
    received: &mut Received,
    rng: &mut Rng,
) -> bool {
    let Some(outcome) = maybe_cancel(recv, rng).await else { return true };
    let Some(message) = outcome.unwrap() else { return false };
    received.push((message.partition(), message.offset()));
    true
}

async fn receive_batch(
    recv: impl Future<Output = Result<Option<Batch>>>,
    received: &mut Received,
    rng: &mut Rng,
) -> bool {
    let Some(outcome) = maybe_cancel(recv, rng).await else { return true };
    let Some(batch) = outcome.unwrap() else { return false };
    received.extend(batch.iter().map(|message| (message.partition(), message.offset())));
    true
}

/// Drops `future` after a few polls or a short time, and now and then stays away for a while.
async fn maybe_cancel<T>(future: impl Future<Output = T>, rng: &mut Rng) -> Option<T> {
    if rng.u8(..10) == 0 {
        sleep(Duration::from_millis(rng.u64(..300))).await;
    }
    let mut future = pin!(future);
    let mut polls = rng.u8(1..4);
    let polling = poll_fn(|cx| {
        polls -= 1;
        match future.as_mut().poll(cx) {
            Poll::Pending if polls == 0 => Poll::Ready(None),
            outcome => outcome.map(Some),
        }
    });
    // Without a deadline at times, so that a lost wake-up would show.
    let cancel_after =
        if rng.bool() { Duration::from_millis(rng.u64(..50)) } else { Duration::MAX };
    timeout(cancel_after, polling).await.ok().flatten()
}
