//! The producer against the in-process cluster, on tokio's paused clock unless a test says otherwise.

mod admission;
mod batching;
#[path = "../common/blocking_pool.rs"]
mod blocking_pool;
#[path = "../common/callbacks.rs"]
mod callbacks;
mod cost;
mod error_codes;
mod fairness;
mod in_flight;
mod isolation;
mod keyless;
mod lifecycle;
mod logs;
mod outcomes;
mod recovery;
mod reentrancy;
mod routing;
mod senders;
mod stats;

use std::ops::Range;
use std::time::Duration;

use futures_util::future::join_all;
use tidegate::stats::ProducerStats;
use tidegate::{
    Client, Config, Delivery, DeliveryError, ErrorCode, Producer, ProducerBuilder, Record,
};
use tidegate_testkit::{Api, Cluster, ClusterBuilder, Fault};

/// A cluster with a topic `t`, whose partition `p` is led by broker `p % brokers + 1`.
fn cluster(brokers: i32, partitions: i32) -> ClusterBuilder {
    Cluster::builder().brokers(brokers).topic("t", partitions).in_memory()
}

struct Rig {
    cluster: Cluster,
    client: Client,
    producer: Producer,
}

impl Rig {
    async fn cold(
        cluster: ClusterBuilder,
        settings: impl FnOnce(ProducerBuilder) -> ProducerBuilder,
    ) -> Self {
        let cluster = cluster.start().await.unwrap();
        let client = Client::connect(Config::new(cluster.bootstrap()).dialer(cluster.dialer()))
            .await
            .unwrap();
        let producer = settings(client.producer()).build().await.unwrap();
        Self { cluster, client, producer }
    }

    /// Each partition of `t` has acknowledged one record, which [`stored`](Self::stored) leaves out.
    async fn warm(
        cluster: ClusterBuilder,
        settings: impl FnOnce(ProducerBuilder) -> ProducerBuilder,
    ) -> Self {
        let rig = Self::cold(cluster, settings).await;
        for partition in 0..rig.cluster.partition_count("t").unwrap() {
            rig.producer.send(Record::to("t").partition(partition).value("warm")).await.unwrap();
        }
        rig.producer.flush().await.unwrap();
        tokio::time::sleep(ms(100)).await;
        rig.cluster.clear_requests();
        rig
    }

    async fn send(&self, partition: i32, numbers: Range<u32>) -> Vec<Delivery> {
        let mut deliveries = Vec::new();
        for number in numbers {
            deliveries.push(self.producer.send(numbered(partition, number)).await.unwrap());
        }
        deliveries
    }

    /// Admits kilobyte records until there is no room, and returns how many.
    fn fill(&self, partition: i32) -> usize {
        let record = Record::to("t").partition(partition).value(KILOBYTE);
        std::iter::from_fn(|| self.producer.try_send(&record).ok()).count()
    }

    /// The numbered records in a partition of `t`, in the order of the log.
    fn stored(&self, partition: i32) -> Vec<u32> {
        self.cluster
            .records("t", partition)
            .iter()
            .filter_map(|record| record.text().trim().parse().ok())
            .collect()
    }

    fn stats(&self) -> ProducerStats {
        self.client.stats().producers()[0].clone()
    }
}

const KILOBYTE: [u8; 1000] = [b'x'; 1000];

fn numbered(partition: i32, number: u32) -> Record<'static> {
    Record::to("t").partition(partition).value(number.to_string())
}

/// A numbered record of a kilobyte.
fn padded(partition: i32, number: u32) -> Record<'static> {
    Record::to("t").partition(partition).value(format!("{number:1000}"))
}

async fn offsets(deliveries: Vec<Delivery>) -> Vec<i64> {
    join_all(deliveries)
        .await
        .into_iter()
        .map(|receipt| receipt.unwrap().offset().unwrap())
        .collect()
}

async fn failure(mut deliveries: Vec<Delivery>) -> DeliveryError {
    deliveries.remove(0).await.unwrap_err()
}

fn refuse(code: ErrorCode) -> Fault {
    Fault::error(code.get()).api(Api::Produce)
}

fn upto(end: u32) -> Vec<u32> {
    (0..end).collect()
}

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn defaults(builder: ProducerBuilder) -> ProducerBuilder {
    builder
}

/// Each record is a batch of its own.
fn unbatched(builder: ProducerBuilder) -> ProducerBuilder {
    builder.batch_bytes(1)
}

fn small_buffer(builder: ProducerBuilder) -> ProducerBuilder {
    builder.buffer_bytes(SMALL_BUFFER)
}

fn megabyte_buffer(builder: ProducerBuilder) -> ProducerBuilder {
    builder.buffer_bytes(1 << 20).batch_bytes(32 << 10)
}

const SMALL_BUFFER: usize = 128 << 10;
