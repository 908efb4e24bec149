//! The bounded log of requests that brokers have received.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::Api;

/// Bounds the log's memory when each request names thousands of topics or partitions.
const MAX_LOGGED_NAMES: usize = 250_000;

/// A request that a broker has received.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct Request {
    pub(crate) api: Api,
    pub(crate) version: i16,
    pub(crate) broker: i32,
    pub(crate) connection: u64,
    pub(crate) client_id: String,
    pub(crate) at: Instant,
    pub(crate) bytes: usize,
    pub(crate) in_flight: usize,
    pub(crate) summary: RequestSummary,
}

/// What the log keeps of a request's body.
#[derive(Clone, Debug, Default)]
pub(crate) struct RequestSummary {
    pub topics: Vec<Arc<str>>,
    pub partitions: Vec<RequestedPartition>,
    pub forgotten: Vec<RequestedPartition>,
    pub session: Option<(i32, i32)>,
    pub max_wait: Option<Duration>,
}

impl RequestSummary {
    pub(crate) fn of_topics(topics: impl Iterator<Item = impl Into<Arc<str>>>) -> Self {
        Self { topics: topics.map(Into::into).collect(), ..Self::default() }
    }

    pub(crate) fn of(partitions: impl Iterator<Item = RequestedPartition>) -> Self {
        Self { partitions: partitions.collect(), ..Self::default() }
    }

    fn name_count(&self) -> usize {
        self.topics.len() + self.partitions.len() + self.forgotten.len()
    }
}

impl Request {
    /// Its API.
    pub fn api(&self) -> Api {
        self.api
    }

    /// Its version of that API.
    pub fn version(&self) -> i16 {
        self.version
    }

    /// The broker that it went to.
    pub fn broker(&self) -> i32 {
        self.broker
    }

    /// Its connection's number, unique in the cluster.
    pub fn connection(&self) -> u64 {
        self.connection
    }

    /// The client id in its header.
    pub fn client_id(&self) -> &str {
        &self.client_id
    }

    /// When the broker started on it.
    pub fn at(&self) -> Instant {
        self.at
    }

    /// Its size, without the length prefix.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// How many requests its connection had unanswered when it was sent, itself included. This
    /// exceeds 1 only with [latency](crate::Cluster::set_latency): without, requests stay in the
    /// socket until their turn.
    pub fn in_flight(&self) -> usize {
        self.in_flight
    }

    /// The topics that it names without partitions, as Metadata does.
    pub fn topics(&self) -> impl Iterator<Item = &str> {
        self.summary.topics.iter().map(|topic| &**topic)
    }

    /// The partitions that it names, in order.
    pub fn partitions(&self) -> &[RequestedPartition] {
        &self.summary.partitions
    }

    /// Whether it names this partition.
    pub fn names(&self, topic: &str, partition: i32) -> bool {
        self.partitions().iter().any(|p| p.topic() == topic && p.partition == partition)
    }

    /// The partitions that a Fetch takes out of its session.
    pub fn forgotten(&self) -> &[RequestedPartition] {
        &self.summary.forgotten
    }

    /// A Fetch's session id and epoch.
    pub fn session(&self) -> Option<(i32, i32)> {
        self.summary.session
    }

    /// How long a Fetch may wait.
    pub fn max_wait(&self) -> Option<Duration> {
        self.summary.max_wait
    }
}

/// A partition that a [`Request`] names.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct RequestedPartition {
    pub(crate) topic: Arc<str>,
    pub(crate) partition: i32,
    pub(crate) offset: Option<i64>,
    pub(crate) bytes: usize,
    pub(crate) records: usize,
    pub(crate) sequence: Option<(i64, i16, i32)>,
}

impl RequestedPartition {
    pub(crate) fn new(topic: impl Into<Arc<str>>, partition: i32) -> Self {
        Self { topic: topic.into(), partition, offset: None, bytes: 0, records: 0, sequence: None }
    }

    pub(crate) fn at(self, offset: i64) -> Self {
        Self { offset: Some(offset), ..self }
    }

    /// The topic's name; empty if the request gave an id that no topic ever had.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The partition's number.
    pub fn partition(&self) -> i32 {
        self.partition
    }

    /// The offset fetched or committed, or the timestamp that ListOffsets looks up.
    pub fn offset(&self) -> Option<i64> {
        self.offset
    }

    /// The size of a Produce's batch, or a Fetch's limit for this partition.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The number of records in a Produce's batch.
    pub fn records(&self) -> usize {
        self.records
    }

    /// The producer id, epoch and first sequence number of an idempotent Produce's batch.
    pub fn sequence(&self) -> Option<(i64, i16, i32)> {
        self.sequence
    }
}

#[derive(Debug, Default)]
pub(crate) struct RequestLog {
    pub latest: VecDeque<Request>,
    pub counts: BTreeMap<Api, usize>,
    pub reply_bytes: BTreeMap<Api, usize>,
    name_count: usize,
}

impl RequestLog {
    pub(crate) fn record(&mut self, request: Request, capacity: usize) {
        *self.counts.entry(request.api).or_default() += 1;
        self.name_count += request.summary.name_count();
        self.latest.push_back(request);
        while self.latest.len() > capacity || self.name_count > MAX_LOGGED_NAMES {
            self.name_count -= self.latest.pop_front().map_or(0, |old| old.summary.name_count());
        }
    }
}
