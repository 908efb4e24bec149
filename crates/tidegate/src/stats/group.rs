use std::fmt;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{HealthCheck, Stats, StatsSource};

/// One consumer's membership of its group. Its partitions are in [`Stats::inputs`].
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct GroupStats {
    pub(crate) group: String,
    pub(crate) classic: bool,
    pub(crate) member_id: String,
    pub(crate) epoch: Option<i32>,
    pub(crate) partitions: usize,
    pub(crate) rebalances: u64,
    pub(crate) losses: u64,
    pub(crate) hand_overs: u64,
    #[cfg_attr(
        feature = "serde",
        serde(rename = "hand_over_time_us", serialize_with = "super::serialize::micros")
    )]
    pub(crate) hand_over_time: Duration,
    #[cfg_attr(
        feature = "serde",
        serde(rename = "longest_hand_over_us", serialize_with = "super::serialize::micros")
    )]
    pub(crate) longest_hand_over: Duration,
    pub(crate) commits: u64,
    pub(crate) failed_commits: u64,
    pub(crate) last_error: Option<String>,
    #[cfg_attr(
        feature = "serde",
        serde(rename = "heartbeat_age_us", serialize_with = "super::serialize::optional_micros")
    )]
    pub(crate) heartbeat_age: Option<Duration>,
    /// A snapshot is judged by these when it is taken, since the member's task may not be running.
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(crate) session_deadline: Option<Instant>,
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(crate) renewed_at: Option<Instant>,
}

impl GroupStats {
    pub(crate) fn new(group: &str) -> Self {
        Self { group: group.to_owned(), ..Self::default() }
    }

    pub(crate) fn handed_over(&mut self, time: Duration) {
        self.hand_overs += 1;
        self.hand_over_time += time;
        self.longest_hand_over = self.longest_hand_over.max(time);
    }

    fn as_of(&self, now: Instant) -> Self {
        Self {
            heartbeat_age: self.renewed_at.map(|at| now.saturating_duration_since(at)),
            epoch: self.epoch.filter(|_| self.session_deadline.is_some_and(|at| at > now)),
            ..self.clone()
        }
    }

    /// The group's id.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// Whether the member uses the classic protocol rather than that of KIP-848.
    pub fn is_classic(&self) -> bool {
        self.classic
    }

    /// The id under which Kafka's tools list this member. It may be empty before it has joined.
    pub fn member_id(&self) -> &str {
        &self.member_id
    }

    /// The member's epoch or generation, or `None` while it is outside the group: before it has joined,
    /// once it is fenced or leaving, and when no heartbeat has succeeded for a session timeout.
    #[doc(alias = "generation", alias = "generationId")]
    pub fn epoch(&self) -> Option<i32> {
        self.epoch
    }

    /// The time since the coordinator last accepted a heartbeat or a join, if it ever has. It passes
    /// the heartbeat interval as soon as the coordinator is out of reach.
    #[doc(alias = "last-heartbeat-seconds-ago")]
    pub fn heartbeat_age(&self) -> Option<Duration> {
        self.heartbeat_age
    }

    /// How many partitions it owns, counting those that it is handing over.
    #[doc(alias = "assigned-partitions")]
    pub fn partitions(&self) -> usize {
        self.partitions
    }

    /// How many epochs or generations it has entered, the first included.
    #[doc(alias = "rebalance-total", alias = "rebalance_cnt")]
    pub fn rebalances(&self) -> u64 {
        self.rebalances
    }

    /// How often its partitions were taken from it without a last commit.
    pub fn losses(&self) -> u64 {
        self.losses
    }

    /// How often it has handed over partitions in good order.
    pub fn hand_overs(&self) -> u64 {
        self.hand_overs
    }

    /// The total time from being told to give up partitions to releasing the last of them.
    pub fn hand_over_time(&self) -> Duration {
        self.hand_over_time
    }

    /// The longest of those times.
    pub fn longest_hand_over(&self) -> Duration {
        self.longest_hand_over
    }

    /// Commit requests that have ended, well or not.
    #[doc(alias = "commit-total")]
    pub fn commits(&self) -> u64 {
        self.commits
    }

    /// Commit requests that failed for at least one partition. Most are then sent again.
    pub fn failed_commits(&self) -> u64 {
        self.failed_commits
    }

    /// The latest failure of a request to the coordinator, even if it has passed.
    pub fn last_error(&self) -> Option<&str> {
        self.last_error.as_deref()
    }
}

impl StatsSource for Mutex<GroupStats> {
    fn report(&self, stats: &mut Stats, now: Instant) {
        stats.groups.push(self.lock().as_of(now));
    }

    fn check_health(&self, health: &mut HealthCheck, now: Instant) {
        let GroupStats { group, epoch, last_error, .. } = self.lock().as_of(now);
        if epoch.is_none() {
            let cause = last_error.map(|error| format!(": {error}")).unwrap_or_default();
            health.not_ready(format!("the consumer is not a member of group `{group}`{cause}"));
        }
    }
}

impl fmt::Display for GroupStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { group, partitions, rebalances, losses, commits, failed_commits, .. } = self;
        write!(f, "group `{group}` ({}): ", if self.classic { "classic" } else { "KIP-848" })?;
        match self.epoch {
            Some(epoch) => write!(f, "epoch {epoch}, partitions {partitions}")?,
            None => f.write_str("not a member")?,
        }
        write!(f, ", rebalances {rebalances}, losses {losses}, hand-overs {}", self.hand_overs)?;
        write!(f, " (longest {:.1?}), ", self.longest_hand_over)?;
        write!(f, "commits {commits} ({failed_commits} failed)")?;
        match self.heartbeat_age {
            Some(age) => writeln!(f, ", last heartbeat {age:.1?} ago")?,
            None => writeln!(f)?,
        }
        if let Some(error) = &self.last_error {
            writeln!(f, "  last error: {error}")?;
        }
        Ok(())
    }
}
