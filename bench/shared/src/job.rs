use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

/// One run of one client. It is flat so that every language can read it with little code.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Job {
    pub work: Work,
    pub bootstrap: String,
    /// For TLS, a PEM file of the CA that signed the brokers' certificates.
    pub trust: Option<PathBuf>,
    pub topic: String,
    /// The topic's partition count.
    pub partitions: i32,
    /// Where [`Work::Pipeline`] writes.
    pub output: String,
    /// A group id that no earlier run has used.
    pub group: String,
    pub records: u64,
    /// Records that a producer sends and flushes before the measurement starts, so that it is connected and has touched
    /// its buffers. [`Work::EndToEnd`] also reads them back.
    pub warm_up: u64,
    /// The file that [`Corpus::load`](crate::Corpus::load) reads.
    pub corpus: PathBuf,
    pub value_size: usize,
    pub codec: Codec,
    pub route: Route,
    /// Use the client's API for many records at once.
    pub batch_api: bool,
    /// Use the client's `Stream`, and not its method.
    pub stream_api: bool,
    /// Have a task await each record's delivery.
    pub awaited: bool,
    /// The cores that the process may use, and so the size of its async runtime.
    pub threads: usize,
    /// Tasks or threads that share the producer. It divides `records`.
    pub senders: u64,
    /// Records a second, for work that is paced.
    pub rate: u64,
    /// The length of work that is timed rather than counted.
    pub seconds: u64,
    /// Partitions that the application never reads, or whose broker hangs.
    pub stalled: Vec<i32>,
    /// The most records that the application lets one partition have outstanding, in a peer that has no such limit.
    pub partition_limit: Option<u64>,
    /// The most records that a member of a share group takes at once.
    pub share_limit: usize,
    pub max_in_flight: Option<usize>,
    pub batch_bytes: Option<usize>,
    pub batch_records: Option<usize>,
    pub compression_level: Option<i32>,
    pub compression_threads: Option<usize>,
    pub linger_ms: Option<u64>,
    /// The client's memory budget, in bytes.
    pub budget: Option<usize>,
    /// How long the runner waits for each of the client's replies, if not the usual time.
    #[serde(skip)]
    pub timeout: Option<Duration>,
}

/// What a client is asked to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    /// Send `records` as fast as possible, and wait until all are acknowledged.
    #[default]
    Produce,
    /// Read `records` from the beginning, without a group.
    Consume,
    /// Read `records` in a group, marking each as done, and commit.
    Group,
    /// Read `records` in a group, each in a handler of its own that does nothing, in order for each key, and commit.
    Keyed,
    /// Copy `records` to `output` in a group, committing only what the output has stored.
    Pipeline,
    /// The same exactly once, in transactions that each take input for [`TRANSACTION_TIME`](crate::TRANSACTION_TIME).
    Transactions,
    /// Send `records` at `rate` and read them back, timing each from send to receipt.
    EndToEnd,
    /// Send `records` one at a time with a pause between, timing each from send to acknowledgement.
    Lone,
    /// Have each of `senders` tasks send a record and await its delivery, again and again, for `seconds`.
    AwaitingSenders,
    /// Send without end for `seconds`, waiting for room.
    Flood,
    /// Offer `rate` for `seconds`, shedding each record that would have to wait, and count the acknowledgements. Unless
    /// records are keyless, the offer goes to the partitions that are not `stalled`, while those are flooded.
    Offer,
    /// Read at no more than `rate`, which may be zero, for `seconds`.
    #[serde(rename = "sip")]
    SlowRead,
    /// Read `records` with a stream for each partition, leaving the `stalled` ones unread.
    Streams,
    /// Read `records` in the order of their timestamps.
    MergeByTime,
    /// Send `records` at `rate`, and wait until all are acknowledged.
    Paced,
    /// Wait for `seconds` on a topic that stays empty, having connected to its brokers beforehand.
    Idle,
    /// Send `records` with a client for each of several clusters, whose addresses in `bootstrap` are separated by `;`.
    ManyClusters,
    /// Send without end from a task for each partition, and count what each gets in during `seconds`.
    ManySenders,
    /// Read the first partition, which holds over `records`, for `seconds`. Each other's handler takes one record and
    /// never finishes it.
    OneLive,
    /// Handle at most `rate` in a task for each partition, and count what each finishes during `seconds`.
    SlowTasks,
    /// Take `records` in a share group, accept each, and wait until that is confirmed.
    Share,
    /// In a share group, be each of `senders` members in turn. Each does 40 jobs of 50 ms, one at a time, and closes.
    ShareJobs,
    /// Accept all that a share group has left.
    ShareRest,
}

/// How a record finds its partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    /// By the hash of its key.
    #[default]
    Keyed,
    /// As the client likes: it has no key.
    Keyless,
    /// Round robin, each stamped a millisecond after the record before.
    InTurn,
    /// With the partitions and timestamps of `InTurn`, but a whole partition at a time, so that batches fill at once.
    OneByOne,
}

/// A compression codec, at each client's default level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Codec {
    #[default]
    None,
    Lz4,
    Zstd,
}

impl Job {
    /// The job in this process's last argument.
    pub fn from_args() -> Result<Self> {
        let json = std::env::args().next_back().unwrap_or_default();
        serde_json::from_str(&json)
            .context("the last argument is not a job; start clients with `cargo xtask bench`")
    }

    /// This job for each of the clusters in `bootstrap`.
    pub fn per_cluster(&self) -> impl Iterator<Item = Self> {
        self.bootstrap
            .split(';')
            .map(|bootstrap| Self { bootstrap: bootstrap.into(), ..self.clone() })
    }

    /// The timestamp that [`Route::InTurn`] starts from. Brokers refuse the future, so the series ends now.
    pub fn first_timestamp(&self) -> i64 {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        now.as_millis() as i64 - self.records as i64
    }

    /// The partition of a record under [`Route::OneByOne`], and the milliseconds since the first timestamp.
    pub fn one_by_one(&self, index: i64) -> (i32, i64) {
        let partitions = i64::from(self.partitions);
        let each = self.records.cast_signed() / partitions;
        let partition = index / each;
        (partition as i32, index % each * partitions + partition)
    }

    pub fn time_per_record(&self) -> Duration {
        Duration::from_secs(1) / self.rate as u32
    }

    pub fn in_group(&self) -> bool {
        matches!(self.work, Work::Group | Work::Keyed | Work::Pipeline | Work::Transactions)
    }

    pub fn duration(&self) -> Duration {
        Duration::from_secs(self.seconds)
    }

    /// The partitions that are not stalled.
    pub fn healthy_partitions(&self) -> Vec<i32> {
        (0..self.partitions).filter(|partition| !self.stalled.contains(partition)).collect()
    }
}

impl Codec {
    /// The value of Kafka's `compression.type`.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        }
    }
}
