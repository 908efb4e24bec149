use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tidegate::consumer::{Ack, Consumer, ConsumerBuilder, Partition, Protocol};
use tidegate::stats::GroupStats;
use tidegate::{Client, Config, ErrorCode, Start};
use tidegate_testkit::{Api, Cluster, ClusterBuilder, Fault, Record};
use tokio::time::timeout;

pub(crate) const GROUP: &str = "group";
/// A topic with one partition, and one with two. Each partition starts with ten records.
pub(crate) const ONE: &str = "one";
pub(crate) const TWO: &str = "two";
pub(crate) const OUT: &str = "out";
pub(crate) const WORK: &str = "work";

pub(crate) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) struct Rig {
    pub(crate) cluster: Cluster,
    pub(crate) client: Client,
    pub(crate) protocol: Protocol,
}

pub(crate) async fn run(
    protocol: Protocol,
    test: impl AsyncFnOnce(Rig) -> Result<()>,
) -> Result<()> {
    let rig = Rig::on(Cluster::builder(), protocol).await?;
    timeout(secs(3600), test(rig)).await.context("the test hangs")?
}

impl Rig {
    pub(crate) async fn on(cluster: ClusterBuilder, protocol: Protocol) -> Result<Self> {
        let cluster = cluster.brokers(3).topic(ONE, 1).topic(TWO, 2).topic(OUT, 2);
        let cluster = cluster.in_memory().start().await?;
        for (topic, partition) in [(ONE, 0), (TWO, 0), (TWO, 1)] {
            cluster.append(topic, partition, records(10));
        }
        Ok(Self { client: connect(&cluster, "first").await?, cluster, protocol })
    }

    /// The same cluster through another client, whose id is "second".
    pub(crate) async fn second(&self) -> Result<Self> {
        let client = connect(&self.cluster, "second").await?;
        Ok(Self { cluster: self.cluster.clone(), client, protocol: self.protocol })
    }

    pub(crate) fn builder(&self, topic: &str) -> ConsumerBuilder {
        self.client.consumer(GROUP, topic, Start::Earliest).protocol(self.protocol)
    }

    /// A consumer of the topic with one partition, and that partition.
    pub(crate) async fn single(&self) -> Result<(Consumer, Partition)> {
        single(self.builder(ONE)).await
    }

    pub(crate) fn committed(&self, topic: &str, partition: i32) -> Option<i64> {
        self.cluster.committed_offset(GROUP, topic, partition)
    }

    /// What is committed of the topic with one partition, once every commit has had time.
    pub(crate) async fn settled_commit(&self) -> Option<i64> {
        pass(secs(10)).await;
        self.committed(ONE, 0)
    }

    pub(crate) fn membership(&self) -> GroupStats {
        self.client.stats().groups().first().cloned().unwrap_or_default()
    }

    pub(crate) fn heartbeat(&self) -> Api {
        if self.protocol == Protocol::Classic {
            Api::Heartbeat
        } else {
            Api::ConsumerGroupHeartbeat
        }
    }
}

async fn connect(cluster: &Cluster, id: &str) -> Result<Client> {
    let config = Config::new(cluster.bootstrap()).dialer(cluster.dialer()).client_id(id);
    Ok(Client::connect(config).await?)
}

pub(crate) fn records(count: usize) -> impl Iterator<Item = Record> {
    (0..count).map(|number| Record::new(number.to_string()))
}

pub(crate) fn refusal(api: Api, code: ErrorCode) -> Fault {
    Fault::error(code.get()).api(api)
}

pub(crate) async fn single(builder: ConsumerBuilder) -> Result<(Consumer, Partition)> {
    let mut consumer = builder.build().await?;
    let partition = resume(&mut consumer).await?;
    Ok((consumer, partition))
}

pub(crate) async fn resume(consumer: &mut Consumer) -> Result<Partition> {
    Ok(consumer.next().await?.context("the consumer has ended")?.resume())
}

pub(crate) async fn next(partition: &mut Partition) -> Result<(i64, Ack)> {
    let (message, ack) = partition.recv().await?.context("the partition has ended")?;
    Ok((message.offset(), ack))
}

pub(crate) async fn acks<const N: usize>(partition: &mut Partition) -> Result<[Ack; N]> {
    let mut acks = Vec::new();
    for _ in 0..N {
        acks.push(next(partition).await?.1);
    }
    Ok(acks.try_into().expect("there are N"))
}

pub(crate) async fn finish<const N: usize>(partition: &mut Partition) -> Result<()> {
    acks::<N>(partition).await?.into_iter().for_each(Ack::done);
    Ok(())
}

/// Lets the paused clock run on.
pub(crate) async fn pass(time: Duration) {
    tokio::time::sleep(time).await;
}

/// Whether a future is still waiting after ten seconds.
pub(crate) async fn waits(future: impl Future) -> bool {
    timeout(secs(10), future).await.is_err()
}

/// What handlers on other tasks have seen, in order.
pub(crate) struct Seen<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone> Seen<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    /// Gives how many there are now.
    pub(crate) fn push(&self, item: T) -> usize {
        let mut items = self.0.lock();
        items.push(item);
        items.len()
    }

    pub(crate) fn all(&self) -> Vec<T> {
        self.0.lock().clone()
    }
}

impl<T> Clone for Seen<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl Rig {
    /// Makes a topic `work`, each of whose partitions has `count` records with the keys that `key_of` gives.
    pub(crate) fn work(&self, partitions: i32, count: i64, key_of: impl Fn(i32, i64) -> i64) {
        self.cluster.create_topic(WORK, partitions);
        for partition in 0..partitions {
            let record = |offset| Record::new("v").with_key(key_of(partition, offset).to_string());
            self.cluster.append(WORK, partition, (0..count).map(record));
        }
    }
}
