//! What a cluster looks like when it starts.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use crate::state::{Expiration, MAX_PARTITIONS, Shared, State, Task, TopicConfig};
use crate::{Api, Cluster, net};

const LONGEST_ON_THE_WIRE: Duration = Duration::from_millis(i32::MAX as u64);

/// Describes a [`Cluster`]. By default: one broker, on a free loopback port, with no topics.
#[derive(Clone, Debug)]
#[must_use]
pub struct ClusterBuilder {
    settings: Settings,
    topics: Vec<Topic>,
}

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub brokers: i32,
    pub racks: Vec<String>,
    pub in_memory: bool,
    pub host: String,
    pub first_port: Option<u16>,
    pub round_trip: Duration,
    pub bandwidth: Option<u64>,
    pub wrap_task: Option<fn(Task) -> Task>,
    pub release: Release,
    pub max_versions: BTreeMap<Api, i16>,
    pub auto_create: Option<i32>,
    pub topic_defaults: BTreeMap<String, String>,
    pub fetch_sessions: usize,
    pub heartbeat_interval: Duration,
    pub session_timeout: Duration,
    pub initial_rebalance_delay: Duration,
    pub expiration: Expiration,
    pub transaction_version: i16,
    pub first_producer_epoch: i16,
    pub request_log_capacity: usize,
    pub seed: u64,
}

/// The Kafka release whose API versions a cluster offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Release {
    /// No topic ids, flexible versions, follower fetching, static members or server-side
    /// assignment. A producer that a partition does not know must start at sequence 0.
    Kafka2_1,
    /// Both group protocols and both transaction protocols.
    Kafka4_1,
    /// Share groups too. The other APIs stay at the versions of Kafka 4.1.
    Kafka4_2,
}

impl ClusterBuilder {
    pub(crate) fn new() -> Self {
        let settings = Settings {
            brokers: 1,
            racks: Vec::new(),
            in_memory: false,
            host: "127.0.0.1".into(),
            first_port: None,
            round_trip: Duration::ZERO,
            bandwidth: None,
            wrap_task: None,
            release: Release::Kafka4_2,
            max_versions: BTreeMap::new(),
            auto_create: Some(1),
            topic_defaults: BTreeMap::new(),
            fetch_sessions: 1000,
            heartbeat_interval: Duration::from_millis(500),
            session_timeout: Duration::from_secs(45),
            initial_rebalance_delay: Duration::ZERO,
            expiration: Expiration::default(),
            transaction_version: 2,
            first_producer_epoch: 0,
            request_log_capacity: 10_000,
            seed: 0,
        };
        Self { settings, topics: Vec::new() }
    }

    /// The number of brokers. Their ids run from 1 to `count`.
    #[doc(alias("NumBrokers", "test.mock.num.brokers"))]
    pub fn brokers(mut self, count: i32) -> Self {
        self.settings.brokers = count;
        self
    }

    /// Deals these racks to the brokers in turn. A fetch that names a rack is then sent on to a
    /// replica in it.
    #[doc(alias("broker.rack", "broker_rack"))]
    pub fn racks(mut self, racks: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.racks = racks.into_iter().map(Into::into).collect();
        self
    }

    /// Adds a topic with default settings.
    #[doc(alias = "SeedTopics")]
    pub fn topic(self, name: &str, partitions: i32) -> Self {
        self.topic_with(Topic::new(name, partitions))
    }

    /// Adds a topic with settings of its own.
    pub fn topic_with(mut self, topic: Topic) -> Self {
        self.topics.push(topic);
        self
    }

    /// Sets a [topic setting](Topic::config) for every topic that does not set it itself.
    pub fn topic_default(mut self, key: &str, value: impl ToString) -> Self {
        self.settings.topic_defaults.insert(key.into(), value.to_string());
        self
    }

    /// The partition count of a topic that a client's metadata request creates, or `None` to
    /// create none. Default: `Some(1)`.
    #[doc(alias("auto.create.topics.enable", "num.partitions", "AllowAutoTopicCreation"))]
    pub fn auto_create(mut self, partitions: Option<i32>) -> Self {
        self.settings.auto_create = partitions;
        self
    }

    /// Opens no sockets, so that tokio's clock can be paused. Clients must connect through
    /// [`Cluster::dialer`].
    pub fn in_memory(mut self) -> Self {
        self.settings.in_memory = true;
        self.advertise("testkit.invalid")
    }

    /// The host name that brokers give out, such as `localhost`. They listen on 127.0.0.1 only.
    #[doc(hidden)]
    pub fn advertise(mut self, host: &str) -> Self {
        self.settings.host = host.into();
        self
    }

    /// Puts broker 1 on this port and the others on those that follow, instead of on free ones.
    /// Zero means free ones.
    #[doc(alias = "Ports")]
    pub fn first_port(mut self, port: u16) -> Self {
        self.settings.first_port = Some(port).filter(|&port| port != 0);
        self
    }

    /// The round-trip time to every broker; see [`Cluster::set_latency`].
    #[doc(alias = "test.mock.broker.rtt")]
    pub fn latency(mut self, round_trip: Duration) -> Self {
        self.settings.round_trip = round_trip;
        self
    }

    /// The bytes a second that the link to each broker carries; see [`Cluster::set_bandwidth`].
    /// Default: no limit.
    pub fn bandwidth(mut self, bytes_per_second: u64) -> Self {
        self.settings.bandwidth = Some(bytes_per_second);
        self
    }

    /// Passes each of the cluster's tasks through `wrap`, so that a test can tell their work from
    /// a client's on the same thread.
    #[doc(hidden)]
    pub fn wrap_tasks(mut self, wrap: fn(Task) -> Task) -> Self {
        self.settings.wrap_task = Some(wrap);
        self
    }

    /// Offers the API versions of this release. Default: the newest that [`Release`] has.
    #[doc(alias("apiversion", "MaxVersions"))]
    pub fn pose_as(mut self, release: Release) -> Self {
        self.settings.release = release;
        self
    }

    /// Offers `api` only up to `version`. A negative version withdraws it.
    #[doc(hidden)]
    pub fn max_version(mut self, api: Api, version: i16) -> Self {
        self.settings.max_versions.insert(api, version);
        self
    }

    /// How many fetch sessions each broker keeps. With 0 it grants none. Default: 1,000.
    #[doc(hidden)]
    pub fn fetch_sessions(mut self, slots: usize) -> Self {
        self.settings.fetch_sessions = slots;
        self
    }

    /// How often consumer-protocol members are told to heartbeat. Default: 500 ms, a tenth of
    /// Kafka's, so that hand-overs are quick on a real clock.
    #[doc(alias = "group.consumer.heartbeat.interval.ms")]
    pub fn heartbeat_interval(mut self, interval: Duration) -> Self {
        self.settings.heartbeat_interval = interval.min(LONGEST_ON_THE_WIRE);
        self
    }

    /// How long a consumer-protocol member may stay silent. Default: 45 s. Classic members choose
    /// their own.
    #[doc(alias = "group.consumer.session.timeout.ms")]
    pub fn session_timeout(mut self, timeout: Duration) -> Self {
        self.settings.session_timeout = timeout.min(LONGEST_ON_THE_WIRE);
        self
    }

    /// How long an empty classic group waits for more members before its first assignment. Each new
    /// member starts the wait again, up to the rebalance timeout. Default: zero; Kafka's is 3 s.
    #[doc(alias = "group.initial.rebalance.delay.ms")]
    pub fn initial_rebalance_delay(mut self, delay: Duration) -> Self {
        self.settings.initial_rebalance_delay = delay.min(LONGEST_ON_THE_WIRE);
        self
    }

    /// How long a committed offset is kept once no member subscribes to its topic. It counts from
    /// the offset's last commit, except in an empty classic group, where it counts from when the
    /// last member left. Default: for ever; Kafka's is 7 days.
    #[doc(alias = "offsets.retention.minutes")]
    pub fn offsets_retention(mut self, retention: Duration) -> Self {
        self.settings.expiration.offsets = Some(retention);
        self
    }

    /// How long a partition remembers a producer that has no transaction open in it. As in Kafka,
    /// this counts from the timestamp in the producer's last batch, not from its arrival, and is
    /// also applied when the leader restarts. Default: for ever; Kafka's is a day.
    #[doc(alias = "producer.id.expiration.ms")]
    pub fn producer_id_expiration(mut self, limit: Duration) -> Self {
        self.settings.expiration.producer_ids = Some(limit);
        self
    }

    /// How long a coordinator remembers a transactional id that has no transaction open. Default:
    /// for ever; Kafka's is 7 days.
    #[doc(alias = "transactional.id.expiration.ms")]
    pub fn transactional_id_expiration(mut self, limit: Duration) -> Self {
        self.settings.expiration.transactional_ids = Some(limit);
        self
    }

    /// How often expired offsets, producers and transactional ids are removed. Until then they
    /// still count. Default: 10 minutes. Less than a millisecond counts as one.
    #[doc(alias(
        "offsets.retention.check.interval.ms",
        "producer.id.expiration.check.interval.ms",
        "transaction.remove.expired.transaction.cleanup.interval.ms"
    ))]
    pub fn expiration_check_interval(mut self, interval: Duration) -> Self {
        self.settings.expiration.check_interval = interval.max(Duration::from_millis(1));
        self
    }

    /// The level of the `transaction.version` feature, from which clients choose a transaction
    /// protocol: version 2 at level 2, the default, and version 1 below.
    #[doc(hidden)]
    pub fn transaction_version(mut self, level: i16) -> Self {
        self.settings.transaction_version = level;
        self
    }

    /// The epoch that new producers start at, to test what happens when epochs run out. Default: 0.
    #[doc(hidden)]
    pub fn first_producer_epoch(mut self, epoch: i16) -> Self {
        self.settings.first_producer_epoch = epoch;
        self
    }

    /// How many of the latest requests [`Cluster::requests`] keeps. Default: 10,000.
    #[doc(hidden)]
    pub fn request_log(mut self, capacity: usize) -> Self {
        self.settings.request_log_capacity = capacity;
        self
    }

    /// Seeds [`Fault::probability`](crate::Fault::probability). Default: 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.settings.seed = seed;
        self
    }

    /// Starts the brokers as tasks of the current tokio runtime.
    ///
    /// # Errors
    /// If there is no broker, a topic or a setting for topics is invalid, or a port cannot be had.
    ///
    /// # Panics
    /// Outside a tokio runtime that has time enabled, and I/O too unless the cluster is in memory.
    ///
    /// # Cancel safety
    /// Brokers that had already started are stopped.
    pub async fn start(mut self) -> io::Result<Cluster> {
        let invalid = |why: String| io::Error::new(io::ErrorKind::InvalidInput, why);
        let Settings { brokers, first_port, .. } = self.settings;
        if !(1..=10_000).contains(&brokers) {
            return Err(invalid(format!("a cluster has 1 to 10,000 brokers, not {brokers}")));
        }
        if let Some(count) = self.settings.auto_create.filter(|n| !(1..=MAX_PARTITIONS).contains(n))
        {
            return Err(invalid(format!(
                "`auto_create` takes 1 to {MAX_PARTITIONS} partitions, not {count}"
            )));
        }
        TopicConfig::new(BTreeMap::new(), &self.settings.topic_defaults)
            .map_err(|failure| invalid(failure.to_string()))?;
        if self.settings.release == Release::Kafka2_1 {
            self.settings.transaction_version = 0;
        }
        let shared = Shared::new(State::new(self.settings));
        let cluster = Cluster::new(shared.clone());
        for id in 1..=brokers {
            let port = first_port.map_or(0, |first| i32::from(first) + id - 1);
            let port = u16::try_from(port)
                .map_err(|_| invalid(format!("broker {id} would need port {port}; start lower")))?;
            net::listen(&shared, id, port).await?;
        }
        for topic in &self.topics {
            shared.lock().create_topic(topic).map_err(|failure| invalid(failure.to_string()))?;
        }
        Ok(cluster)
    }
}

/// A topic to create. Partition `p` starts out led by broker `p % brokers + 1`, with its other
/// replicas on the brokers that follow.
#[doc(alias = "NewTopic")]
#[derive(Clone, Debug)]
#[must_use]
pub struct Topic {
    pub(crate) name: String,
    pub(crate) partitions: i32,
    pub(crate) replicas: Option<i16>,
    pub(crate) assignment: Option<Vec<Vec<i32>>>,
    pub(crate) configs: BTreeMap<String, String>,
}

impl Topic {
    /// A topic with three replicas, or one on each broker if there are fewer.
    pub fn new(name: &str, partitions: i32) -> Self {
        Self {
            name: name.into(),
            partitions,
            replicas: None,
            assignment: None,
            configs: BTreeMap::new(),
        }
    }

    /// The replication factor.
    #[doc(alias("replication_factor", "replication.factor"))]
    pub fn replicas(mut self, factor: i16) -> Self {
        self.replicas = Some(factor);
        self
    }

    /// Each partition's brokers, in place of the number of partitions and the replication factor.
    /// The first that is running leads.
    #[doc(alias("replica-assignment", "replicasAssignments"))]
    pub fn assignment(
        mut self,
        partitions: impl IntoIterator<Item: IntoIterator<Item = i32>>,
    ) -> Self {
        let assignment = Vec::from_iter(partitions.into_iter().map(Vec::from_iter));
        self.partitions = assignment.len().try_into().unwrap_or(i32::MAX);
        self.assignment = Some(assignment);
        self
    }

    /// A setting, by its Kafka name. These take effect, and any other is only stored, though
    /// a later version may give it the effect that it has in Kafka:
    ///
    /// | Key | Effect |
    /// |---|---|
    /// | `max.message.bytes` | A larger batch is refused |
    /// | `message.timestamp.type` | `LogAppendTime` has the broker stamp each batch |
    /// | `retention.bytes` | Each append drops a partition's oldest batches beyond this size |
    /// | `min.insync.replicas` | `acks=all` is refused with fewer replicas running |
    /// | `cleanup.policy` | `compact` refuses records without a key |
    pub fn config(mut self, key: &str, value: impl ToString) -> Self {
        self.configs.insert(key.into(), value.to_string());
        self
    }
}
