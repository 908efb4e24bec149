//! Administration that does not rely on the client under test.

mod leaders;
mod topic;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use self::topic::Topic;
use crate::java::version::{KFAKE, chosen};
use crate::json_lines::JsonLinesProcess;
use crate::support::{run_blocking, wait_until_some};
use crate::{BrokerId, java, probe};

/// Under ZooKeeper, a deleted topic keeps its name for a while after brokers have ceased to list it.
const DELETION_TIMEOUT: Duration = Duration::from_secs(60);

/// Administers a cluster through one JVM, which starts on first use and serves one call at a time.
///
/// Changes to topics and leaders return once every broker that answers knows of them.
#[derive(Clone, Debug)]
pub struct Admin {
    brokers: Arc<BTreeMap<BrokerId, String>>,
    helper: Arc<Mutex<Option<JsonLinesProcess>>>,
}

/// Something that has configs.
#[derive(Clone, Copy, Debug)]
pub enum Resource<'a> {
    /// A topic.
    Topic(&'a str),
    /// A group, with configs such as `consumer.session.timeout.ms`.
    Group(&'a str),
    /// One broker.
    Broker(BrokerId),
    /// The default for every broker.
    Cluster,
}

impl Admin {
    pub(crate) fn new(brokers: Arc<BTreeMap<BrokerId, String>>) -> Self {
        Self { brokers, helper: Arc::default() }
    }

    /// Creates a topic, waits until its leaders serve, and returns its name.
    pub async fn create_topic(&self, topic: Topic) -> Result<String> {
        // Before Kafka 2.4 a request cannot leave this to the cluster.
        let replication = topic.replication.or(Some(self.brokers.len().min(3).try_into()?));
        let topic = Topic { replication, ..topic };
        let deadline = Instant::now() + DELETION_TIMEOUT;
        while let Err(error) = self.call::<()>("create_topic", json!(topic)).await {
            let text = format!("{error:#}");
            // kfake creates the topic, but the Java client cannot read the configs in its reply.
            if chosen() == KFAKE && text.contains("ExecutionException: java.lang.") {
                break;
            }
            let is_being_deleted = text.contains("TopicExistsException")
                && self.await_topic(&topic.name, "to settle", |_| true).await?.is_empty();
            if !is_being_deleted || Instant::now() > deadline {
                return Err(error);
            }
        }
        self.await_partitions(&topic.name, topic.partitions).await?;
        Ok(topic.name)
    }

    /// Grows a topic to `total` partitions, and waits until their leaders serve.
    pub async fn add_partitions(&self, topic: &str, total: usize) -> Result<()> {
        self.call::<()>("add_partitions", json!({ "topic": topic, "total": total })).await?;
        self.await_partitions(topic, total).await
    }

    /// Deletes a topic.
    pub async fn delete_topic(&self, topic: &str) -> Result<()> {
        self.call::<()>("delete_topic", json!({ "topic": topic })).await?;
        self.await_topic(topic, "to be deleted", <[_]>::is_empty).await.map(drop)
    }

    /// Sets a config. Brokers apply it a moment later.
    pub async fn set_config(&self, of: Resource<'_>, name: &str, to: impl Display) -> Result<()> {
        let (kind, resource) = match of {
            Resource::Topic(topic) => ("TOPIC", topic.into()),
            Resource::Group(group) => ("GROUP", group.into()),
            Resource::Broker(broker) => ("BROKER", broker.to_string()),
            Resource::Cluster => ("BROKER", String::new()),
        };
        let value = to.to_string();
        let request = json!({ "type": kind, "resource": resource, "name": name, "value": value });
        self.call("set_config", request).await
    }

    /// Sets or removes a client id's quota, such as `producer_byte_rate` or `consumer_byte_rate`.
    /// Brokers apply it a moment later.
    pub async fn set_quota(&self, client_id: &str, name: &str, value: Option<f64>) -> Result<()> {
        self.call("set_quota", json!({ "client": client_id, "name": name, "value": value })).await
    }

    /// Each partition's log start offset.
    pub async fn start_offsets(&self, topic: &str) -> Result<Vec<i64>> {
        self.offsets(topic, true, "READ_UNCOMMITTED").await
    }

    /// Each partition's high watermark.
    pub async fn end_offsets(&self, topic: &str) -> Result<Vec<i64>> {
        self.offsets(topic, false, "READ_UNCOMMITTED").await
    }

    /// Each partition's last stable offset.
    pub async fn stable_offsets(&self, topic: &str) -> Result<Vec<i64>> {
        self.offsets(topic, false, "READ_COMMITTED").await
    }

    /// Deletes a partition's records before `offset`.
    pub async fn delete_records(&self, topic: &str, partition: i32, offset: i64) -> Result<()> {
        let request = json!({ "topic": topic, "partition": partition, "offset": offset });
        self.call("delete_records", request).await
    }

    /// A group's committed offsets on a topic, for the partitions that have one.
    pub async fn committed(&self, group: &str, topic: &str) -> Result<BTreeMap<i32, i64>> {
        let (what, group) = (format!("the offsets of {group}"), group.to_owned());
        let (brokers, topic) = (Arc::clone(&self.brokers), topic.to_owned());
        // Only the coordinator answers without an error.
        let query = move |at: &String| probe::committed(at, &group, &topic).ok().flatten();
        run_blocking(move || wait_until_some(&what, || Ok(brokers.values().find_map(&query)))).await
    }

    /// Commits an offset for a group that has no members.
    pub async fn commit(
        &self,
        group: &str,
        topic: &str,
        partition: i32,
        offset: i64,
    ) -> Result<()> {
        let at =
            json!({ "group": group, "topic": topic, "partition": partition, "offset": offset });
        self.call("commit", at).await
    }

    async fn await_partitions(&self, topic: &str, count: usize) -> Result<()> {
        self.await_topic(topic, "to get its partitions", move |all| all.len() == count).await?;
        // A broker names itself as leader a little before it serves.
        self.end_offsets(topic).await.map(drop)
    }

    async fn offsets(&self, topic: &str, start: bool, isolation: &str) -> Result<Vec<i64>> {
        let partitions = self.partitions(topic).await?.len();
        let request = json!({
            "topic": topic, "partitions": partitions, "start": start, "isolation": isolation,
        });
        self.call("offsets", request).await
    }

    async fn call<T>(&self, op: &str, mut request: Value) -> Result<T>
    where
        T: DeserializeOwned + Send + 'static,
    {
        request["op"] = op.into();
        let this = self.clone();
        run_blocking(move || {
            let mut helper = this.helper.lock();
            let helper = match &mut *helper {
                Some(running) => running,
                absent => absent.insert(this.start_helper()?),
            };
            helper.call(&request)
        })
        .await
    }

    fn start_helper(&self) -> Result<JsonLinesProcess> {
        let addresses: Vec<_> = self.brokers.values().map(String::as_str).collect();
        JsonLinesProcess::spawn(java::client("Administrator")?.arg(addresses.join(",")))
    }
}
