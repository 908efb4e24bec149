//! What a seed decides: a cluster, its data, the client's settings and the application.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(crate) const KIB: usize = 1 << 10;
pub(crate) const MIB: usize = 1 << 20;
pub(crate) const MAX_DATA: usize = 256 * MIB;
pub(crate) const MAX_RECORD: usize = 1_000_000;
/// About what a record takes in a batch, beside its value.
pub(crate) const RECORD_OVERHEAD: usize = 10;

/// Sizes are in bytes. A field that does not apply has its [plain](Shape::PLAIN) value.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shape {
    /// For what the other fields leave open, such as which partitions stall.
    pub seed: u64,
    pub way: Way,
    pub partitions: usize,
    pub topics: usize,
    pub senders: usize,
    /// Partitions that are opened and not read. In a group's merge, their Acks never finish.
    pub stalled: usize,
    /// Partitions that are read slowly, or for a producer, brokers behind a narrow link.
    pub slow: usize,
    pub brokers: usize,
    pub hung: usize,
    /// A reader's budget, or a producer's buffer.
    pub budget: usize,
    /// The most that a run sends or reads.
    pub data: usize,
    /// Unpacked.
    pub batch: usize,
    pub record: usize,
    pub codec: Codec,
    /// How far the values could be compressed.
    pub ratio: usize,
    pub round_trip_ms: usize,
    /// Bytes a second, for each broker.
    pub bandwidth: usize,
    pub order: Order,
    /// Whether the first senders, or the first stream, run in the runtime's main future.
    pub in_main: bool,
    /// Whether brokers hang once the work is under way, and not before it.
    pub late: bool,

    pub routing: Routing,
    pub occasional: Occasional,
    /// Senders that begin to wait, and are never polled again.
    pub absent: usize,
    /// The delivery timeout. With 0, no record expires.
    pub timeout_s: usize,

    pub group: Group,
    pub receive: Receive,
    /// The records that a stalled partition gives first.
    pub stall_after: usize,
    /// How long a slow partition takes over a batch.
    pub slow_ms: usize,
    /// Whether each batch is followed by one of a single small record.
    pub uneven: bool,
    /// Messages that the application keeps to the end.
    pub held: usize,
    /// The limit of `for_each_keyed`, and of a share consumer's work in progress.
    pub handlers: usize,
    /// How many records in a hundred have the same key.
    pub hot_percent: usize,
    /// How long a handler takes in the run that is stopped.
    pub handler_ms: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Way {
    Send,
    SendAll,
    TrySend,
    /// Each delivery is awaited before the next send.
    SendAndWait,
    /// `next`, and a stream for each partition.
    Streams,
    ForEachPartition,
    /// That of each partition.
    ForEachKeyed,
    /// That of the whole consumer.
    ConsumerKeyed,
    Merged,
    MergedByTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Codec {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

/// How the application's tasks are polled.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Order {
    Woken,
    /// Each lets a random number of the others go first.
    Shuffled,
    /// Every third always lets the others go first.
    SomeLast,
    /// They are futures of one task.
    OneTask,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Routing {
    /// Each sender names one partition.
    Named,
    /// Each sender goes round the topics, with a new key for each record.
    Keyed,
    Keyless,
}

/// Where one more sender, which awaits each delivery, writes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Occasional {
    None,
    OwnTopic,
    BusyPartition,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Group {
    None,
    Consumer,
    Classic,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Receive {
    Record,
    Batch,
    BatchWithWait,
    /// Only a consumer's merge has these.
    Chunk,
}

impl Way {
    pub(crate) fn sends(self) -> bool {
        matches!(self, Self::Send | Self::SendAll | Self::TrySend | Self::SendAndWait)
    }

    /// Whether a sender has a record waiting for room at all times.
    pub(crate) fn sends_eagerly(self) -> bool {
        matches!(self, Self::Send | Self::SendAll)
    }

    pub(crate) fn merges(self) -> bool {
        matches!(self, Self::Merged | Self::MergedByTime | Self::ConsumerKeyed)
    }

    pub(crate) fn is_keyed(self) -> bool {
        matches!(self, Self::ForEachKeyed | Self::ConsumerKeyed)
    }
}

impl Shape {
    /// What shrinking moves towards.
    pub(crate) const PLAIN: Self = Self {
        seed: 0,
        way: Way::Send,
        partitions: 1,
        topics: 1,
        senders: 1,
        stalled: 0,
        slow: 0,
        brokers: 1,
        hung: 0,
        budget: MIB,
        data: MAX_DATA,
        batch: 16_000,
        record: 1000,
        codec: Codec::None,
        ratio: 1,
        round_trip_ms: 10,
        bandwidth: 100_000_000,
        order: Order::Woken,
        in_main: false,
        late: false,
        routing: Routing::Named,
        occasional: Occasional::None,
        absent: 0,
        timeout_s: 0,
        group: Group::None,
        receive: Receive::Record,
        stall_after: 0,
        slow_ms: 1000,
        uneven: false,
        held: 0,
        handlers: 8,
        hot_percent: 0,
        handler_ms: 20,
    };

    /// The nearest shape whose fields agree with each other.
    pub(crate) fn consistent(mut self) -> Self {
        self.partitions = self.partitions.max(1);
        self.topics = self.topics.clamp(1, self.partitions);
        self.brokers = self.brokers.max(1);
        self.hung = self.hung.min(self.brokers - 1);
        self.budget = self.budget.max(16 * KIB);
        self.record = self.record.clamp(10, MAX_RECORD);
        self.batch = self.batch.clamp(self.record, 64 * MIB);
        self.ratio = if self.codec == Codec::None { 1 } else { self.ratio.max(1) };
        self.bandwidth = self.bandwidth.max(100_000);
        if self.way.sends() { self.consistent_for_sending() } else { self.consistent_for_reading() }
    }

    fn consistent_for_sending(mut self) -> Self {
        self.senders = self.senders.max(1);
        self.record = self.record.min(self.budget / 2);
        self.batch = self.batch.min(MAX_RECORD);
        self.slow = if self.hung > 0 { 0 } else { self.slow.min(self.brokers - 1) };
        if self.hung + self.slow > 0 {
            // A sender that goes round the partitions rightly waits for the worst of them.
            self.routing = Routing::Named;
        }
        if self.hung == 0 {
            self.timeout_s = 0;
        }
        let Self { group, receive, stalled, stall_after, slow_ms, uneven, held, .. } = Self::PLAIN;
        let Self { handlers, hot_percent, handler_ms, .. } = Self::PLAIN;
        let shape = Self { group, receive, stalled, stall_after, slow_ms, uneven, held, ..self };
        Self { handlers, hot_percent, handler_ms, ..shape }
    }

    fn consistent_for_reading(mut self) -> Self {
        match self.way {
            Way::MergedByTime => {
                // It rightly waits for every partition.
                self.hung = 0;
                self.stalled = 0;
                self.receive = Receive::Record;
            }
            Way::ForEachKeyed | Way::ConsumerKeyed => {
                self.receive = Receive::Record;
                if self.group == Group::None {
                    self.group = Group::Consumer;
                }
            }
            _ => {}
        }
        // Handlers that never end rightly use up a limit that all partitions share.
        if (self.way.merges() && self.group == Group::None) || self.way == Way::ConsumerKeyed {
            self.stalled = 0;
        }
        if self.receive == Receive::Chunk && (self.way != Way::Merged || self.group == Group::None)
        {
            self.receive = Receive::BatchWithWait;
        }
        if self.receive != Receive::Record {
            self.held = 0;
        }
        self.stalled = self.stalled.min(self.partitions - 1);
        self.slow = self.slow.min(self.partitions - self.stalled);
        self.handlers = self.handlers.max(1);
        self.hot_percent = self.hot_percent.min(100);
        self.handler_ms = self.handler_ms.max(1);
        let Self { senders, routing, occasional, absent, timeout_s, .. } = Self::PLAIN;
        Self { senders, routing, occasional, absent, timeout_s, ..self }
    }

    /// A producer compresses on other threads, whose timing no seed decides.
    pub(crate) fn replays_exactly(&self) -> bool {
        cfg!(tokio_unstable) && (!self.way.sends() || self.codec == Codec::None)
    }

    pub(crate) fn round_trip(&self) -> Duration {
        Duration::from_millis(self.round_trip_ms as u64)
    }

    pub(crate) fn records_per_batch(&self) -> usize {
        (self.batch / (self.record + RECORD_OVERHEAD)).max(1)
    }

    /// Sets a field from text such as `partitions=300` or `codec=zstd`.
    pub(crate) fn with_setting(self, setting: &str) -> Result<Self> {
        let (name, text) = setting.split_once('=').context("write it as FIELD=VALUE")?;
        self.with(name, serde_json::from_str(text).unwrap_or_else(|_| text.into()))
    }

    pub(crate) fn with(self, name: &str, value: Value) -> Result<Self> {
        let mut fields = self.fields();
        let is_known = fields.insert(name.into(), value).is_some();
        ensure!(
            is_known,
            "a shape has no `{name}`; it has {:?}",
            Self::PLAIN.fields().keys().collect::<Vec<_>>()
        );
        serde_json::from_value(fields.into()).with_context(|| format!("cannot set `{name}`"))
    }

    pub(crate) fn fields(&self) -> Map<String, Value> {
        match serde_json::to_value(self) {
            Ok(Value::Object(fields)) => fields,
            _ => unreachable!("a struct of plain fields is a JSON object"),
        }
    }
}

/// The way and the fields that are not plain, as settings.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (fields, plain) = (self.fields(), Self::PLAIN.fields());
        let text = |value: &Value| value.to_string().replace('"', "");
        write!(f, "way={}", text(&fields["way"]))?;
        for (name, value) in &fields {
            if name != "seed" && name != "way" && *value != plain[name] {
                write!(f, " {name}={}", text(value))?;
            }
        }
        Ok(())
    }
}
