//! Whether a client can work, and whether it is wedged.

use std::fmt;
use std::time::Duration;

use tokio::time::Instant;

use crate::topic::TopicPartition;

/// How long a partition may fail before that counts. A leader's election is over well within it.
pub(crate) const FAILING_TIMEOUT: Duration = Duration::from_secs(10);

/// The answers to a readiness and a liveness probe, from [`Client::health`](crate::Client::health).
///
/// `Display` gives `ok`, or the reasons, a line each.
#[derive(Clone, Debug)]
#[doc(alias("readiness", "liveness"))]
pub struct Health {
    reasons: Vec<String>,
    is_live: bool,
}

impl Health {
    /// Whether the client can do all its work now. It cannot once it is stopped, in an outage, while a consumer is
    /// outside its group, while a partition cannot be read or written, while a handler is retrying a
    /// [passing](crate::consumer::Keyed::passing) error, or if it is not live.
    ///
    /// A member that has no partitions is ready, and so is one that holds a partition on purpose.
    pub fn is_ready(&self) -> bool {
        self.reasons.is_empty()
    }

    /// False if only a restart is likely to help: a consumer has failed for good, the client's runtime has shut down,
    /// or, for a whole stall timeout, the application has kept an Ack or left records unread.
    ///
    /// An outage never makes it false, even if handlers wait it out in `send`. Nor does a stop, or a partition that is
    /// [held](crate::consumer::Partition::hold_until) on purpose.
    pub fn is_live(&self) -> bool {
        self.is_live
    }

    /// Why it is not ready, in sentences for people. There are none if it is.
    pub fn reasons(&self) -> impl ExactSizeIterator<Item = &str> {
        self.reasons.iter().map(String::as_str)
    }
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_ready() { f.write_str("ok") } else { f.write_str(&self.reasons.join("\n")) }
    }
}

/// What the parts of a client have found to be wrong.
#[derive(Debug, Default)]
pub(crate) struct HealthCheck {
    reasons: Vec<String>,
    has_failed: bool,
    has_outage: bool,
    /// The shortest stall timeout that has run out.
    stall_timeout: Option<Duration>,
}

impl HealthCheck {
    pub(crate) fn not_ready(&mut self, reason: String) {
        self.reasons.push(reason);
    }

    /// Something that a handler may be waiting for.
    pub(crate) fn outage(&mut self, reason: String) {
        self.has_outage = true;
        self.reasons.push(reason);
    }

    pub(crate) fn failed(&mut self, reason: String) {
        self.has_failed = true;
        self.reasons.push(reason);
    }

    /// The application has done nothing with these partitions for `timeout`. `what` reads "has kept an Ack of".
    pub(crate) fn stalled(&mut self, what: &str, partitions: &[TopicPartition], timeout: Duration) {
        let Some(first) = partitions.first() else { return };
        let others = and_others(partitions.len());
        self.reasons.push(format!("for over {timeout:?} the application {what} {first}{others}"));
        self.stall_timeout = Some(self.stall_timeout.map_or(timeout, |known| known.min(timeout)));
    }

    /// A stall counts only once it has outlasted the latest outage, which may have caused it, by its timeout.
    pub(crate) fn finish(self, last_outage: &mut Option<Instant>, now: Instant) -> Health {
        if self.has_outage {
            *last_outage = Some(now);
        }
        let is_wedged = self
            .stall_timeout
            .is_some_and(|timeout| last_outage.is_none_or(|at| now - at > timeout));
        Health { reasons: self.reasons, is_live: !self.has_failed && !is_wedged }
    }
}

/// Follows the name of the first of `count` partitions.
pub(crate) fn and_others(count: usize) -> String {
    if count > 1 { format!(" and {} more", count - 1) } else { String::new() }
}
