//! Statistics of readers and consumers.

use std::cmp::Reverse;
use std::fmt;
use std::time::Duration;

use super::or_dash;
use crate::topic::TopicPartition;

/// The partitions that `Display` lists. Those that are stalled, of unknown lag or lag the most come first.
const TABLE_ROWS: usize = 20;

/// One reader or consumer.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct InputStats {
    pub(crate) group: Option<String>,
    pub(crate) budget: usize,
    pub(crate) budget_used: usize,
    pub(crate) spare_bytes: usize,
    pub(crate) evictions: u64,
    pub(crate) partitions: Vec<InputPartitionStats>,
}

impl InputStats {
    /// A consumer's group. A reader has none.
    pub fn group(&self) -> Option<&str> {
        self.group.as_deref()
    }

    /// The most memory that fetched data may take, in bytes.
    pub fn budget(&self) -> usize {
        self.budget
    }

    /// The bytes that prefetched batches, unpacked records and arriving replies take now.
    ///
    /// The batch that was unpacked last and an oversized reply can take it past the budget.
    pub fn budget_used(&self) -> usize {
        self.budget_used
    }

    /// The bytes in empty buffers that are kept for reuse. They give way as the budget fills, and
    /// are freed once the input has been idle for a few seconds.
    pub fn spare_bytes(&self) -> usize {
        self.spare_bytes
    }

    /// How often a partition's records were dropped to make room for another's. Each time
    /// costs a second fetch, so a count that keeps rising calls for a larger budget.
    pub fn evictions(&self) -> u64 {
        self.evictions
    }

    /// The sum of the partitions' known lags. It is only a lower bound while the
    /// [lag](InputPartitionStats::lag) of any of them is `None`.
    #[doc(alias = "records-lag", alias = "consumer_lag")]
    pub fn lag(&self) -> u64 {
        self.partitions.iter().filter_map(InputPartitionStats::lag).fold(0, u64::saturating_add)
    }

    /// Each partition being read, in order. A consumer lists all that it owns, until it has let go of them.
    pub fn partitions(&self) -> &[InputPartitionStats] {
        &self.partitions
    }
}

/// One partition being read.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct InputPartitionStats {
    #[cfg_attr(feature = "serde", serde(rename = "topic_partition"))]
    pub(crate) partition: TopicPartition,
    pub(crate) position: Option<i64>,
    pub(crate) log_end: Option<i64>,
    pub(crate) buffered_bytes: usize,
    pub(crate) committed: Option<i64>,
    #[cfg_attr(feature = "serde", serde(serialize_with = "super::serialize::unfinished"))]
    pub(crate) oldest_unfinished: Option<(i64, Duration)>,
    pub(crate) stalled: bool,
    pub(crate) waiting_on: Option<InputWait>,
    #[cfg_attr(
        feature = "serde",
        serde(rename = "waited_us", serialize_with = "super::serialize::waits")
    )]
    pub(crate) waited: Vec<(InputWait, Duration)>,
    pub(crate) last_error: Option<String>,
}

impl InputPartitionStats {
    /// A consumer's partition that has no stream, and so no position.
    pub(crate) fn unread(
        partition: TopicPartition,
        waiting_on: InputWait,
        waited: Option<Duration>,
    ) -> Self {
        Self {
            partition,
            position: None,
            log_end: None,
            buffered_bytes: 0,
            committed: None,
            oldest_unfinished: None,
            stalled: false,
            waiting_on: Some(waiting_on),
            waited: Vec::from_iter(waited.map(|time| (waiting_on, time))),
            last_error: None,
        }
    }

    /// Which partition this is.
    pub fn topic_partition(&self) -> &TopicPartition {
        &self.partition
    }

    /// The offset of the next record to be handed out, once the start is known.
    pub fn position(&self) -> Option<i64> {
        self.position
    }

    /// The end of the log as last heard: the last stable offset when reading committed records.
    #[doc(alias = "high_watermark", alias = "hi_offset", alias = "ls_offset")]
    pub fn log_end(&self) -> Option<i64> {
        self.log_end
    }

    /// The offsets between the position and the end of the log.
    pub fn lag(&self) -> Option<u64> {
        Some(crate::position::lag(self.position?, self.log_end?))
    }

    /// The memory that its prefetched batches and unpacked records take, in bytes.
    #[doc(alias = "fetchq_size")]
    pub fn buffered_bytes(&self) -> usize {
        self.buffered_bytes
    }

    /// The offset that a consumer's group last committed.
    #[doc(alias = "committed_offset")]
    pub fn committed(&self) -> Option<i64> {
        self.committed
    }

    /// The offset of the oldest record whose `Ack` has not settled, and how long it has been out.
    pub fn oldest_unfinished(&self) -> Option<(i64, Duration)> {
        self.oldest_unfinished
    }

    /// Whether it has had data, or a full window of Acks, and no progress for the stall timeout. A
    /// consumer's partition is also stalled if it has been on offer for that long.
    pub fn is_stalled(&self) -> bool {
        self.stalled
    }

    /// What it is waiting on now.
    pub fn waiting_on(&self) -> Option<InputWait> {
        self.waiting_on
    }

    /// How long it has waited on each thing in all, the present wait included.
    pub fn waits(&self) -> impl Iterator<Item = (InputWait, Duration)> {
        self.waited.iter().copied()
    }

    /// How long it has waited on one thing in all.
    pub fn waited(&self, reason: InputWait) -> Duration {
        self.waits().filter(|&(waited_on, _)| waited_on == reason).map(|(_, time)| time).sum()
    }

    /// Why its last request failed, unless one has succeeded since. For a consumer that includes
    /// commits, and the error that its receive fails with.
    pub fn last_error(&self) -> Option<&str> {
        self.last_error.as_deref()
    }
}

/// What keeps a partition's next record from the application.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum InputWait {
    /// It is at the end of its log.
    NoData,
    /// The broker has records that have not arrived yet, or cannot be reached.
    Broker,
    /// The application is busy, or has not asked.
    Application,
    /// Too many of its Acks are unfinished.
    AckWindow,
    /// Its Acks are waiting for records that were sent on.
    Output,
    /// The budget has no room for its data.
    Memory,
    /// It is being handed over.
    Rebalance,
    /// The application holds it on purpose, with `hold_until`.
    Held,
}

impl fmt::Display for InputWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::NoData => "no data",
            Self::Broker => "broker",
            Self::Application => "application",
            Self::AckWindow => "ack window",
            Self::Output => "output",
            Self::Memory => "memory",
            Self::Rebalance => "rebalance",
            Self::Held => "held",
        })
    }
}

impl fmt::Display for InputStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.group {
            Some(group) => write!(f, "consumer in `{group}`")?,
            None => f.write_str("reader")?,
        }
        let used = self.budget_used >> 10;
        let budget = self.budget >> 10;
        let unknown = self.partitions.iter().filter(|row| row.lag().is_none()).count();
        let lag = match unknown {
            _ if unknown == self.partitions.len() => "unknown".to_owned(),
            0 => self.lag().to_string(),
            _ => format!("{} and unknown in {unknown} partitions", self.lag()),
        };
        writeln!(f, ": lag {lag}, {used} of {budget} KiB used, {} evictions", self.evictions)?;

        let mut rows: Vec<_> = self.partitions.iter().collect();
        rows.sort_by_key(|row| Reverse((row.stalled, row.lag().is_none(), row.lag())));
        let hidden = rows.split_off(rows.len().min(TABLE_ROWS)).len();
        rows.sort_by_key(|row| &row.partition);

        let names: Vec<_> = rows.iter().map(|row| row.partition.to_string()).collect();
        let width = names.iter().map(String::len).max().unwrap_or(0).max("partition".len());
        let titles = ["position", "lag", "committed", "KiB", "waiting on", "mostly"];
        write_row(f, "partition", width, titles.map(str::to_owned))?;
        for (name, row) in names.iter().zip(rows) {
            write_row(f, name, width, row.cells())?;
        }
        if hidden > 0 {
            writeln!(f, "and {hidden} more")?;
        }
        Ok(())
    }
}

fn write_row(
    f: &mut fmt::Formatter<'_>,
    name: &str,
    width: usize,
    cells: [String; 6],
) -> fmt::Result {
    let [position, lag, committed, buffered, now, mostly] = cells;
    writeln!(
        f,
        "{name:width$} {position:>12} {lag:>10} {committed:>12} {buffered:>7}  {now:12} {mostly}"
    )
}

impl InputPartitionStats {
    fn cells(&self) -> [String; 6] {
        let total: Duration = self.waited.iter().map(|(_, time)| *time).sum();
        let longest = self.waited.iter().max_by_key(|(_, time)| *time).filter(|_| !total.is_zero());
        let mostly = longest
            .map(|(reason, time)| format!("{reason} {:.0}%", 100.0 * time.div_duration_f64(total)));
        [
            or_dash(self.position),
            or_dash(self.lag()),
            or_dash(self.committed),
            (self.buffered_bytes >> 10).to_string(),
            or_dash(self.waiting_on),
            or_dash(mostly) + if self.stalled { ", STALLED" } else { "" },
        ]
    }
}
