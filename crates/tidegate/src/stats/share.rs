use std::fmt;
use std::time::Duration;

use super::or_dash;
use crate::topic::TopicPartition;

/// One member of a share group.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct ShareStats {
    pub(crate) group: String,
    pub(crate) member_id: String,
    pub(crate) epoch: Option<i32>,
    pub(crate) max_in_progress: usize,
    pub(crate) in_progress: usize,
    pub(crate) buffered: usize,
    pub(crate) budget: usize,
    pub(crate) budget_used: usize,
    pub(crate) acquired: u64,
    pub(crate) redelivered: u64,
    pub(crate) accepted: u64,
    pub(crate) released: u64,
    pub(crate) rejected: u64,
    pub(crate) renewed: u64,
    pub(crate) failed_acks: u64,
    pub(crate) failed_last_attempts: u64,
    pub(crate) wasted_attempts: u64,
    pub(crate) last_error: Option<String>,
    pub(crate) partitions: Vec<SharePartitionStats>,
}

impl ShareStats {
    /// The group's id.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// The id under which Kafka's tools list this member.
    pub fn member_id(&self) -> &str {
        &self.member_id
    }

    /// The member's epoch, or `None` while it is outside the group.
    pub fn epoch(&self) -> Option<i32> {
        self.epoch
    }

    /// The limit on records that are acquired and not finished.
    pub fn max_in_progress(&self) -> usize {
        self.max_in_progress
    }

    /// Records whose Acks the application holds.
    pub fn in_progress(&self) -> usize {
        self.in_progress
    }

    /// Records that are acquired and wait to be received.
    pub fn buffered(&self) -> usize {
        self.buffered
    }

    /// The memory that fetched records may take.
    pub fn budget(&self) -> usize {
        self.budget
    }

    /// The memory that those in the buffer take, still packed.
    pub fn budget_used(&self) -> usize {
        self.budget_used
    }

    /// Records that it has acquired, each time that it did.
    pub fn acquired(&self) -> u64 {
        self.acquired
    }

    /// Those of them that had been delivered before.
    pub fn redelivered(&self) -> u64 {
        self.redelivered
    }

    /// Records whose acceptance a broker has confirmed.
    pub fn accepted(&self) -> u64 {
        self.accepted
    }

    /// Records whose release a broker has confirmed.
    pub fn released(&self) -> u64 {
        self.released
    }

    /// Records whose rejection a broker has confirmed.
    pub fn rejected(&self) -> u64 {
        self.rejected
    }

    /// Renewals of a record's lock that a broker has confirmed.
    pub fn renewed(&self) -> u64 {
        self.renewed
    }

    /// Acknowledgements that failed, or whose outcome is unknown. Their records may be delivered again.
    pub fn failed_acks(&self) -> u64 {
        self.failed_acks
    }

    /// Records that were released on their last attempt, which the broker then discards or dead-letters.
    pub fn failed_last_attempts(&self) -> u64 {
        self.failed_last_attempts
    }

    /// Delivery attempts that were used up on records that the application never received.
    pub fn wasted_attempts(&self) -> u64 {
        self.wasted_attempts
    }

    /// The latest failure of any request, even if it has passed.
    pub fn last_error(&self) -> Option<&str> {
        self.last_error.as_deref()
    }

    /// Each partition that it is assigned, or has an unfinished record of.
    pub fn partitions(&self) -> &[SharePartitionStats] {
        &self.partitions
    }
}

/// One partition, as one member of a share group sees it.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct SharePartitionStats {
    #[cfg_attr(feature = "serde", serde(rename = "topic_partition"))]
    pub(crate) partition: TopicPartition,
    pub(crate) locked: usize,
    #[cfg_attr(feature = "serde", serde(serialize_with = "super::serialize::unfinished"))]
    pub(crate) oldest_unfinished: Option<(i64, Duration)>,
    pub(crate) offsets_from_oldest_unfinished: u64,
    pub(crate) last_error: Option<String>,
}

impl SharePartitionStats {
    /// Which partition it is.
    pub fn topic_partition(&self) -> &TopicPartition {
        &self.partition
    }

    /// Unfinished records whose locks this member holds.
    pub fn locked(&self) -> usize {
        self.locked
    }

    /// The lowest offset among them, and how long ago it was acquired.
    pub fn oldest_unfinished(&self) -> Option<(i64, Duration)> {
        self.oldest_unfinished
    }

    /// The offsets from that one to the highest that this member has acquired.
    ///
    /// No member gets a record further than `share.partition.max.record.locks`, 2,000 by default,
    /// past an unfinished one. So a count near that shows one slow record holding up the whole group.
    pub fn offsets_from_oldest_unfinished(&self) -> u64 {
        self.offsets_from_oldest_unfinished
    }

    /// Why it cannot be read, while it cannot.
    pub fn last_error(&self) -> Option<&str> {
        self.last_error.as_deref()
    }
}

impl fmt::Display for ShareStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { group, in_progress, max_in_progress, buffered, .. } = self;
        write!(f, "share group `{group}`: epoch {}, ", or_dash(self.epoch))?;
        writeln!(f, "in progress {in_progress} of {max_in_progress}, buffered {buffered}")?;
        let Self { accepted, released, rejected, failed_acks, failed_last_attempts, .. } = self;
        write!(f, "  accepted {accepted}, released {released}, rejected {rejected}, ")?;
        writeln!(f, "failed acks {failed_acks}, failed last attempts {failed_last_attempts}")?;
        for stats in &self.partitions {
            let SharePartitionStats { partition, locked, last_error, .. } = stats;
            if let Some((offset, age)) = stats.oldest_unfinished {
                write!(f, "  {partition}: locked {locked}, offset {offset} for {age:.1?}, ")?;
                writeln!(f, "{} offsets from there", stats.offsets_from_oldest_unfinished)?;
            }
            if let Some(error) = last_error {
                writeln!(f, "  {partition}: {error}")?;
            }
        }
        match &self.last_error {
            Some(error) => writeln!(f, "  last error: {error}"),
            None => Ok(()),
        }
    }
}
