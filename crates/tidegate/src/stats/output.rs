//! What a producer holds, has done and is waiting on.

use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{Latency, or_dash};

/// Rows in the table of partitions, which shows those that hold the most.
const TABLE_ROWS: usize = 10;

/// A snapshot of one producer.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct ProducerStats {
    pub(crate) buffer_limit: usize,
    pub(crate) buffer_used: usize,
    pub(crate) buffer_peak: usize,
    pub(crate) spare_bytes: usize,
    pub(crate) waiting_senders: usize,
    #[cfg_attr(feature = "serde", serde(flatten))]
    pub(crate) counts: OutputCounts,
    pub(crate) queue_time: Latency,
    pub(crate) wire_time: Latency,
    pub(crate) outputs: Vec<OutputStats>,
}

#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub(crate) struct OutputCounts {
    pub(crate) admitted: u64,
    pub(crate) written: u64,
    pub(crate) not_written: u64,
    pub(crate) unknown: u64,
    #[cfg_attr(feature = "serde", serde(rename = "delayed_sends"))]
    pub(crate) waits: u64,
    pub(crate) batches: u64,
    #[cfg_attr(feature = "serde", serde(rename = "uncompressed_bytes"))]
    pub(crate) raw_bytes: u64,
    pub(crate) wire_bytes: u64,
    pub(crate) retries: u64,
    pub(crate) splits: u64,
    pub(crate) sequence_restarts: u64,
    pub(crate) throttles: u64,
}

impl ProducerStats {
    /// The size of the buffer, in bytes.
    #[doc(alias = "buffer-total-bytes")]
    pub fn buffer_limit(&self) -> usize {
        self.buffer_limit
    }

    /// The bytes allocated to batches that are queued, in flight or waiting to be retried.
    #[doc(alias = "msg_size")]
    pub fn buffer_used(&self) -> usize {
        self.buffer_used
    }

    /// The most that [`buffer_used`](Self::buffer_used) has been.
    pub fn buffer_peak(&self) -> usize {
        self.buffer_peak
    }

    /// Empty buffers that are kept for the next batches. They give way as [`buffer_used`](Self::buffer_used) grows.
    pub fn spare_bytes(&self) -> usize {
        self.spare_bytes
    }

    /// The sends that are waiting for room now.
    #[doc(alias = "waiting-threads")]
    pub fn waiting_senders(&self) -> usize {
        self.waiting_senders
    }

    /// How many sends have had to wait for room.
    pub fn delayed_sends(&self) -> u64 {
        self.counts.waits
    }

    /// The records that were let into the buffer.
    pub fn admitted(&self) -> u64 {
        self.counts.admitted
    }

    /// The records that were written.
    #[doc(alias = "record-send-total")]
    pub fn written(&self) -> u64 {
        self.counts.written
    }

    /// The records that failed, and are certainly not in the log.
    pub fn not_written(&self) -> u64 {
        self.counts.not_written
    }

    /// The records that failed, and may be in the log.
    pub fn unknown(&self) -> u64 {
        self.counts.unknown
    }

    /// The batches that were sent, retries aside.
    pub fn batches(&self) -> u64 {
        self.counts.batches
    }

    /// The size of those batches on the wire, in bytes.
    pub fn wire_bytes(&self) -> u64 {
        self.counts.wire_bytes
    }

    /// The size of those batches before compression, in bytes.
    pub fn uncompressed_bytes(&self) -> u64 {
        self.counts.raw_bytes
    }

    /// The mean size of a batch before compression, in bytes.
    #[doc(alias = "batch-size-avg")]
    pub fn mean_batch_bytes(&self) -> u64 {
        self.counts.raw_bytes.checked_div(self.counts.batches).unwrap_or(0)
    }

    /// How many times smaller compression has made the batches: 1 without it.
    #[doc(alias = "compression-rate-avg")]
    pub fn compression_ratio(&self) -> f64 {
        self.counts.raw_bytes.max(1) as f64 / self.counts.wire_bytes.max(1) as f64
    }

    /// How many times a batch was sent again.
    #[doc(alias = "record-retry-total", alias = "txretries")]
    pub fn retries(&self) -> u64 {
        self.counts.retries
    }

    /// How many batches were halved because a broker found them too large.
    #[doc(alias = "batch-split-total")]
    pub fn splits(&self) -> u64 {
        self.counts.splits
    }

    /// How many times a partition started its sequence again under a new epoch, as it does after a failed batch.
    pub fn sequence_restarts(&self) -> u64 {
        self.counts.sequence_restarts
    }

    /// How many replies throttled the producer.
    pub fn throttles(&self) -> u64 {
        self.counts.throttles
    }

    /// For each batch, the time from its first record's admission until it was first sent.
    #[doc(alias = "record-queue-time-avg")]
    pub fn queue_time(&self) -> Latency {
        self.queue_time
    }

    /// For each request, the time from sending it until its reply or its failure.
    #[doc(alias = "request-latency-avg")]
    pub fn wire_time(&self) -> Latency {
        self.wire_time
    }

    /// Each partition that has held records, in order.
    pub fn outputs(&self) -> &[OutputStats] {
        &self.outputs
    }
}

/// One partition of a producer, or the records of one topic that have no partition yet.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct OutputStats {
    pub(crate) topic: Arc<str>,
    pub(crate) partition: Option<i32>,
    pub(crate) leader: Option<i32>,
    #[cfg_attr(feature = "serde", serde(rename = "buffered_bytes"))]
    pub(crate) buffered: usize,
    pub(crate) batches_in_flight: usize,
    pub(crate) waiting_on: Option<OutputWait>,
    #[cfg_attr(feature = "serde", serde(serialize_with = "super::serialize::waits_in_micros"))]
    pub(crate) waited_us: Vec<(OutputWait, u64)>,
}

impl OutputStats {
    /// The topic.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The partition, or `None` for records that were admitted before the topic's metadata came.
    pub fn partition(&self) -> Option<i32> {
        self.partition
    }

    /// The broker that leads the partition.
    pub fn leader(&self) -> Option<i32> {
        self.leader
    }

    /// Its part of the producer's buffer, in bytes.
    pub fn buffered_bytes(&self) -> usize {
        self.buffered
    }

    /// Its batches that have been sent and not answered.
    pub fn batches_in_flight(&self) -> usize {
        self.batches_in_flight
    }

    /// What its next batch is waiting on, or `None` if it holds nothing.
    pub fn waiting_on(&self) -> Option<OutputWait> {
        self.waiting_on
    }

    /// How long it has waited on each thing in all, the present wait included.
    pub fn waits(&self) -> impl Iterator<Item = (OutputWait, Duration)> {
        self.waited_us.iter().map(|&(reason, micros)| (reason, Duration::from_micros(micros)))
    }

    /// How long it has waited on one thing in all.
    pub fn waited(&self, reason: OutputWait) -> Duration {
        self.waits().filter(|&(waited_on, _)| waited_on == reason).map(|(_, time)| time).sum()
    }
}

/// Why a partition's records have not been written yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum OutputWait {
    /// The topic or the partition's leader is not known.
    Metadata,
    /// The connection to the leader is not open.
    Connection,
    /// The cluster has not given the producer an id.
    ProducerId,
    /// A batch is lingering, or being compressed.
    Batching,
    /// The leader or the partition has as much in flight as it may.
    InFlightLimit,
    /// The leader is throttling the client, because of a quota.
    Throttle,
    /// A batch failed, and is being sent again.
    Retry,
    /// Everything has been sent, and the leader has yet to answer.
    Broker,
}

impl OutputWait {
    pub(crate) const ALL: [Self; 8] = [
        Self::Metadata,
        Self::Connection,
        Self::ProducerId,
        Self::Batching,
        Self::InFlightLimit,
        Self::Throttle,
        Self::Retry,
        Self::Broker,
    ];
}

impl fmt::Display for OutputWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Metadata => "metadata",
            Self::Connection => "connection",
            Self::ProducerId => "producer id",
            Self::Batching => "batching",
            Self::InFlightLimit => "in-flight limit",
            Self::Throttle => "throttle",
            Self::Retry => "retry",
            Self::Broker => "broker",
        })
    }
}

impl fmt::Display for ProducerStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let OutputCounts { written, not_written, unknown, retries, .. } = self.counts;
        let used = self.buffer_used >> 10;
        let limit = self.buffer_limit >> 10;
        let waiting = self.waiting_senders;
        writeln!(f, "producer: {used} of {limit} KiB used, {waiting} senders waiting")?;
        writeln!(
            f,
            "  {written} written, {not_written} not written, {unknown} unknown, {retries} retries"
        )?;
        writeln!(f, "  in the queue: {}; on the wire: {}", self.queue_time, self.wire_time)?;
        writeln!(
            f,
            "  batches of {} bytes, compressed {:.1} to 1",
            self.mean_batch_bytes(),
            self.compression_ratio()
        )?;

        let mut outputs: Vec<_> = self.outputs.iter().collect();
        outputs.sort_by_key(|output| Reverse(output.buffered));
        writeln!(f, "  leader      KiB  waiting on       longest wait               partition")?;
        for output in outputs.iter().take(TABLE_ROWS) {
            write_row(f, output)?;
        }
        match outputs.len().saturating_sub(TABLE_ROWS) {
            0 => Ok(()),
            more => writeln!(f, "  and {more} more that hold less"),
        }
    }
}

fn write_row(f: &mut fmt::Formatter<'_>, output: &OutputStats) -> fmt::Result {
    let longest = output
        .waits()
        .max_by_key(|&(_, time)| time)
        .map(|(reason, time)| format!("{reason} {time:.1?}"));
    let longest = or_dash(longest);
    let leader = or_dash(output.leader);
    let waiting_on = or_dash(output.waiting_on);
    let held = output.buffered >> 10;
    let topic = &output.topic;
    let partition = or_dash(output.partition);
    writeln!(f, "  {leader:>6}  {held:>7}  {waiting_on:<15}  {longest:<25}  {topic}[{partition}]")
}
