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

type Seen = Vec<(i32, i64)>;

#[tokio::test(start_paused = true)]
async fn partitions_give_each_record_once_and_in_order() {
    check(async |mut reader, rng| {
        let mut readers = Vec::new();
        while let Some(assigned) = reader.next().await.unwrap() {
            let (mut partition, mut rng) = (assigned.resume(), rng.fork());
            readers.push(async move {
                let mut seen = Seen::new();
                while match limit(&mut rng) {
                    Some(limit) => batch(partition.recv_batch(limit), &mut seen, &mut rng).await,
                    None => single(partition.recv(), &mut seen, &mut rng).await,
                } {}
                seen
            });
        }
        join_all(readers).await.concat()
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_fair_merge_gives_each_record_once_and_in_order() {
    check(async |reader, rng| {
        let (mut merged, mut seen) = (reader.merged(), Seen::new());
        while match limit(rng) {
            Some(limit) => batch(merged.recv_batch(limit), &mut seen, rng).await,
            None => single(merged.recv(), &mut seen, rng).await,
        } {}
        seen
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_merge_by_time_gives_each_record_once_and_in_order() {
    check(async |reader, rng| {
        let (mut by_time, mut seen) = (reader.merged_by_time(), Seen::new());
        while single(by_time.recv(), &mut seen, rng).await {}
        assert!(seen.is_sorted_by_key(|&(partition, offset)| (offset, partition)));
        seen
    })
    .await;
}

async fn check(read: impl AsyncFn(Reader, &mut Rng) -> Seen) {
    for seed in 0..SEEDS {
        let mut rng = Rng::with_seed(seed);
        let (cluster, client) = troubled_cluster(seed).await;
        let expected = write(&cluster, &mut rng);
        let high = 1 << rng.usize(8..17);
        let reader = client.reader("t", Start::Earliest).until(End::Latest);
        let reader = reader.budget((16 * KIB) << rng.usize(..4)).watermarks(high / 2, high);
        let reader = reader.build().await.unwrap();

        let mut mover = rng.fork();
        let mut seen = tokio::select! {
            seen = timeout(3600 * SECOND, read(reader, &mut rng)) => {
                seen.unwrap_or_else(|_| panic!("seed {seed} hangs: {}", client.stats()))
            }
            never = move_leaders(&cluster, &mut mover) => never,
        };
        seen.sort_by_key(|&(partition, _)| partition);
        assert_eq!(seen, expected, "seed {seed}");
    }
}

async fn troubled_cluster(seed: u64) -> (Cluster, Client) {
    let layout = layout(3, PARTITIONS).seed(seed).latency(Duration::from_millis(seed % 4 * 5));
    let layout = layout.fetch_sessions(seed as usize % 3).racks(["a", "b", "c"]);
    let (cluster, client) =
        start(layout, |config| config.rack(["b", "z"][seed as usize % 2])).await;
    for fault in [Fault::cut_reply(), Fault::throttle(SECOND), Fault::delay_reply(SECOND)] {
        cluster.inject(fault.api(Api::Fetch).probability(0.02));
    }
    (cluster, client)
}

/// Writes plain, committed and aborted batches, each record stamped with its offset.
fn write(cluster: &Cluster, rng: &mut Rng) -> Seen {
    let mut expected = Seen::new();
    for partition in 0..PARTITIONS {
        for _ in 0..rng.usize(..30) {
            let (first, size) = (cluster.end_offset("t", partition), 1 << rng.usize(..13));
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

fn limit(rng: &mut Rng) -> Option<Limit> {
    let wait = Duration::from_millis(rng.u64(..3) * 30);
    rng.bool().then(|| Limit::default().records(rng.usize(1..20)).wait(wait))
}

/// Notes what a receive gives, if it is not cancelled, and says whether to go on.
async fn single(
    recv: impl Future<Output = Result<Option<Message>>>,
    seen: &mut Seen,
    rng: &mut Rng,
) -> bool {
    let Some(received) = maybe_cancel(recv, rng).await else { return true };
    received.unwrap().map(|message| seen.push((message.partition(), message.offset()))).is_some()
}

async fn batch(
    recv: impl Future<Output = Result<Option<Batch>>>,
    seen: &mut Seen,
    rng: &mut Rng,
) -> bool {
    let Some(received) = maybe_cancel(recv, rng).await else { return true };
    let Some(batch) = received.unwrap() else { return false };
    seen.extend(batch.iter().map(|message| (message.partition(), message.offset())));
    true
}

/// Drops `future` after a few polls or a short time, and now and then stays away for a while.
async fn maybe_cancel<T>(future: impl Future<Output = T>, rng: &mut Rng) -> Option<T> {
    if rng.u8(..10) == 0 {
        sleep(Duration::from_millis(rng.u64(..300))).await;
    }
    let (mut future, mut polls) = (pin!(future), rng.u8(1..4));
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
