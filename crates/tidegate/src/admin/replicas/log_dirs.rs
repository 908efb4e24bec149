//! A broker's log directories, and the replicas in them.

use tidegate_wire::protocol::messages::describe_log_dirs::{
    DescribeLogDirsRequest, DescribeLogDirsResult,
};

use crate::admin::dispatch::{BrokerConnection, Item, ItemResults, Route, by_partition};
use crate::cluster::Target;
use crate::error::{ErrorCode, Result};
use crate::topic::TopicPartition;

/// Before this version of DescribeLogDirs, a broker refuses a login by listing no directory.
const FIRST_VERSION_WITH_ERROR: i16 = 3;

/// One of a broker's `log.dirs`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "LogDirDescription")]
pub struct LogDir {
    path: String,
    offline: bool,
    cordoned: bool,
    total_bytes: Option<u64>,
    usable_bytes: Option<u64>,
    replicas: Vec<Replica>,
}

impl LogDir {
    /// Its absolute path on the broker.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Whether the broker cannot read it. It then lists no replicas.
    pub fn is_offline(&self) -> bool {
        self.offline
    }

    /// Whether it is closed to new replicas, by the broker's `cordoned.log.dirs`.
    pub fn is_cordoned(&self) -> bool {
        self.cordoned
    }

    /// The size of its volume, which brokers have given since Kafka 3.3.
    pub fn total_bytes(&self) -> Option<u64> {
        self.total_bytes
    }

    /// The free space on its volume, which brokers have given since Kafka 3.3.
    pub fn usable_bytes(&self) -> Option<u64> {
        self.usable_bytes
    }

    /// The replicas in it, in order of partition.
    pub fn replicas(&self) -> &[Replica] {
        &self.replicas
    }

    fn new(dir: DescribeLogDirsResult) -> Self {
        let topics = dir.topics.into_iter().map(|topic| (topic.name, topic.partitions));
        let entries: Vec<_> = by_partition(topics, |entry| (entry.partition_index, entry));
        let replicas = entries.into_iter().map(|(partition, entry)| Replica {
            partition,
            bytes: entry.partition_size.try_into().unwrap_or(0),
            offset_lag: entry.offset_lag.try_into().unwrap_or(0),
            future: entry.is_future_key,
        });
        let mut replicas = Vec::from_iter(replicas);
        replicas.sort_by(|a, b| a.partition.cmp(&b.partition));
        Self {
            path: dir.log_dir,
            offline: dir.error_code != 0,
            cordoned: dir.is_cordoned,
            total_bytes: dir.total_bytes.try_into().ok(),
            usable_bytes: dir.usable_bytes.try_into().ok(),
            replicas,
        }
    }
}

/// One broker's copy of a partition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "ReplicaInfo")]
pub struct Replica {
    partition: TopicPartition,
    bytes: u64,
    offset_lag: u64,
    future: bool,
}

impl Replica {
    /// The partition's topic and number.
    pub fn topic_partition(&self) -> &TopicPartition {
        &self.partition
    }

    /// The size of its log segments, without their indexes or what is in tiered storage alone.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// For a future replica, how many offsets it has yet to copy.
    pub fn offset_lag(&self) -> u64 {
        self.offset_lag
    }

    /// Whether it is a copy that will replace the broker's replica in another directory.
    pub fn is_future(&self) -> bool {
        self.future
    }
}

#[derive(PartialEq)]
pub(super) struct DescribeLogDirs(pub(super) i32);

impl Item for DescribeLogDirs {
    type Key = i32;
    type Value = Vec<LogDir>;
    const WRITES: bool = false;

    fn key(&self) -> i32 {
        self.0
    }

    fn action(&self) -> String {
        format!("describe the log directories of broker {}", self.0)
    }

    fn route(&self) -> Route<'_> {
        Route::To(Target::Broker(self.0))
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let reply = broker.send(DescribeLogDirsRequest { topics: None }).await?;
        broker.check(reply.error_code, None)?;
        if reply.results.is_empty()
            && broker.version::<DescribeLogDirsRequest>() < Some(FIRST_VERSION_WITH_ERROR)
        {
            broker.check(ErrorCode::CLUSTER_AUTHORIZATION_FAILED.get(), None)?;
        }
        let mut dirs = Vec::from_iter(reply.results.into_iter().map(LogDir::new));
        dirs.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(vec![(items[0].key(), Ok(dirs))])
    }
}
