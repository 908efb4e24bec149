//! Positions in a partition's log: where reading is, starts and ends.

use std::fmt;
use std::time::{Duration, SystemTime};

/// The offset of the **next** record to read in a partition.
///
/// Besides the offset it remembers the leader epoch of the record before it. Resuming with that
/// epoch lets the client notice that the log was truncated and rewritten in the meantime.
/// Two positions are equal if their offsets and their leader epochs are.
///
/// With the `serde` feature it is stored as a map, as in `{"offset":42,"leader_epoch":3}`. Later
/// releases may add optional entries, and will read what this one wrote, in any format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "Offset", alias = "OffsetAndMetadata", alias = "EpochOffset")]
pub struct Position {
    offset: i64,
    leader_epoch: Option<i32>,
}

impl Position {
    /// The position at which the record with this offset is read next.
    pub const fn new(offset: i64) -> Self {
        Self { offset, leader_epoch: None }
    }

    /// Sets the leader epoch of the record before this position. A negative one means unknown.
    #[must_use]
    pub const fn with_leader_epoch(self, epoch: i32) -> Self {
        Self { leader_epoch: if epoch < 0 { None } else { Some(epoch) }, ..self }
    }

    /// The offset of the next record to read.
    pub const fn offset(self) -> i64 {
        self.offset
    }

    /// The leader epoch of the record before this position, if known.
    pub const fn leader_epoch(self) -> Option<i32> {
        self.leader_epoch
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.offset.fmt(f)
    }
}

/// Where reading a partition begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "Offset")]
#[doc(alias = "auto.offset.reset")]
#[doc(alias = "ConsumeResetOffset")]
pub enum Start {
    /// The oldest record that the log still holds.
    #[doc(alias = "Beginning", alias = "seekToBeginning")]
    Earliest,
    /// The end of the log. When reading committed records, an open transaction marks the end.
    #[doc(alias = "seekToEnd")]
    Latest,
    /// This many offsets before the end, or the oldest record if the log is shorter. Transaction
    /// markers and compacted records take up offsets too, so fewer records may follow.
    #[doc(alias = "OffsetTail")]
    BeforeEnd(u64),
    /// The first record stamped at or after this time, in milliseconds since the Unix epoch, or
    /// the end of the log if there is none.
    #[doc(alias = "offsetsForTimes")]
    Time(i64),
    /// A position saved earlier, or made from an offset.
    At(Position),
}

impl From<Position> for Start {
    fn from(position: Position) -> Self {
        Self::At(position)
    }
}

/// Where reading a partition ends. The record at the end is not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "enable.partition.eof")]
pub enum End {
    /// The end of the log when reading starts. Later records are left out.
    Latest,
    /// The first record stamped at or after this time, in milliseconds since the Unix epoch, or
    /// the end of the log if there is none when reading starts.
    Time(i64),
    /// A position, which is waited for if the log has not reached it yet.
    At(Position),
}

impl From<Position> for End {
    fn from(position: Position) -> Self {
        Self::At(position)
    }
}

/// What happens when the log no longer holds the position being read.
///
/// A policy other than [`Reset::Fail`] skips records or has lost some, so every use of it is
/// reported as an event. Under each of them a truncated log is read from the point where it
/// diverged, and a topic that was deleted and created again from its beginning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "auto.offset.reset", alias = "OffsetResetStrategy")]
pub enum Reset {
    /// Receiving fails until the application seeks.
    #[default]
    Fail,
    /// An offset that is out of range moves to the oldest record.
    Earliest,
    /// An offset that is out of range moves to the end of the log.
    Latest,
}

/// A [`Reset`], or what only a property can ask for. A variant with a field would break casts of `Reset` to a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ResetPolicy {
    Fail,
    Earliest,
    Latest,
    /// To the first record stamped at most this long ago, or to the end of the log if there is none.
    ByDuration(Duration),
}

impl From<Reset> for ResetPolicy {
    fn from(reset: Reset) -> Self {
        match reset {
            Reset::Fail => Self::Fail,
            Reset::Earliest => Self::Earliest,
            Reset::Latest => Self::Latest,
        }
    }
}

impl ResetPolicy {
    /// Where an offset that is out of range would move to now.
    pub(crate) fn start(self) -> Option<Start> {
        match self {
            Self::Fail => None,
            Self::Earliest => Some(Start::Earliest),
            Self::Latest => Some(Start::Latest),
            Self::ByDuration(age) => {
                let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(age);
                Some(Start::Time(i64::try_from(time.as_millis()).unwrap_or(i64::MAX)))
            }
        }
    }
}

/// Which records of transactional producers are read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "isolation.level", alias = "IsolationLevel")]
pub enum Isolation {
    /// Only those of committed transactions. Reading waits at the oldest open one.
    #[default]
    #[doc(alias = "read_committed")]
    ReadCommitted,
    /// All of them, even if their transaction is open or was aborted.
    #[doc(alias = "read_uncommitted")]
    ReadUncommitted,
}

/// The offsets from `position` to `end`. A stale `end` may lie before it.
pub(crate) fn lag(position: i64, end: i64) -> u64 {
    u64::try_from(end.saturating_sub(position)).unwrap_or(0)
}

/// The sum of some lags, if all are known.
pub(crate) fn total_lag(mut lags: impl Iterator<Item = Option<u64>>) -> Option<u64> {
    lags.try_fold(0, |sum: u64, lag| Some(sum.saturating_add(lag?)))
}
