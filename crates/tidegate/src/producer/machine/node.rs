//! One broker, as the producer sees it.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::queue::QueueId;
use super::round_trips::RoundTrips;
use super::waits::Stopwatch;
use crate::error::Error;

/// How long a batch waits for more records on a busy link, unless a linger is set. It adds little to the time that
/// replication takes.
pub(super) const DEFAULT_LINGER: Duration = Duration::from_millis(5);

/// A link is quiet while its requests are this far apart, on average, for each broker written to so far. So however
/// many there are, the batches that skip their linger make at most two thousand requests a second in all.
const QUIET_PER_BROKER: Duration = Duration::from_micros(500);

/// How many requests in a row a link that was idle may carry and still be quiet. Without this, the second of two
/// records that come together would wait for a timer, which takes tokio up to 2 ms.
const BURST: u32 = 3;

/// A broker that keeps the producer waiting for longer than this is taken not to drain. Round trips to other
/// continents and to brokers that write to object storage stay below it.
pub(in crate::producer) const STALL_TIMEOUT: Duration = Duration::from_secs(1);

/// A queue that has a batch for its leader. The one that has been due longest sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ReadyEntry {
    pub(super) due: Instant,
    pub(super) serial: u64,
    pub(super) queue: QueueId,
    /// Whether waiting would add nothing to the batch.
    pub(super) is_closed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum ConnectionState {
    #[default]
    Disconnected,
    Connecting,
    Connected,
}

#[derive(Debug, Default)]
pub(super) struct Node {
    /// How errors name it.
    pub(super) name: Option<String>,
    pub(super) connection: ConnectionState,
    /// The queues that have a batch for it.
    pub(super) ready: BTreeSet<ReadyEntry>,
    /// How many of those batches are closed.
    pub(super) closed: usize,
    /// Whether somebody awaits one of those batches.
    pub(super) awaited: bool,
    /// Batches with a lower serial no longer linger.
    pub(super) linger_from: u64,
    /// The requests that are being sealed. They may leave in any order, since a queue is in only one of them.
    pub(super) sealing: usize,
    pub(super) in_flight: usize,
    pub(super) round_trips: RoundTrips,
    last_sent_at: Option<Instant>,
    /// When its requests so far would have been over, had they been spaced as on a quiet link.
    idle_at: Option<Instant>,
    /// Since when a connection or a reply has been owed, with nothing heard.
    pub(super) silent_since: Option<Instant>,
    pub(super) answered_at: Option<Instant>,
    /// Whether it is being asked something only to see if it answers.
    pub(super) is_probing: bool,
    pub(super) throttled_until: Option<Instant>,
    /// The last failure of its connection, unless it has answered since.
    pub(super) last_error: Option<Error>,
    pub(super) waits: Stopwatch,
}

impl Node {
    /// When its next request should leave, if nothing but linger held it back. `spacing` is the time to leave after
    /// a request that is in flight, if that may be less than the linger.
    pub(super) fn due(
        &self,
        linger: Option<Duration>,
        spacing: Option<Duration>,
        brokers: usize,
        now: Instant,
    ) -> Option<Instant> {
        let first = self.ready.first()?;
        if linger.is_some() || self.sealing > 0 {
            return Some(first.due);
        }
        let quiet_at = self.idle_at.and_then(|at| at.checked_sub(quiet_gap(brokers) * BURST));
        let mut earliest = quiet_at.filter(|_| !self.awaited).unwrap_or(now);
        if self.in_flight > 0 {
            let last = self.last_sent_at.zip(spacing);
            earliest = last.map_or(first.due, |(sent_at, spacing)| earliest.max(sent_at + spacing));
        }
        Some(first.due.min(earliest))
    }

    /// Whether a flush or a short buffer has ended the linger of a batch that is ready.
    pub(super) fn is_linger_over(&self, linger_from: u64) -> bool {
        self.ready.first().is_some_and(|first| first.serial < self.linger_from.max(linger_from))
    }

    pub(super) fn on_send(&mut self, brokers: usize, now: Instant) {
        let gap = quiet_gap(brokers);
        self.idle_at = Some(self.idle_at.map_or(now, |at| at.clamp(now, now + gap * BURST)) + gap);
        self.last_sent_at = Some(now);
        self.in_flight += 1;
        self.silent_since.get_or_insert(now);
    }

    /// Whether it is failing to take batches. One that failed is tried again when nothing is left for it.
    pub(super) fn is_stalled(&self, held: usize, now: Instant) -> bool {
        (self.last_error.is_some() && held > 0) || self.stalls_at().is_some_and(|at| at <= now)
    }

    pub(super) fn stalls_at(&self) -> Option<Instant> {
        self.silent_since.map(|since| since + STALL_TIMEOUT)
    }

    /// A broker that hung together with one that is now found stalled has not.
    pub(super) fn has_answered_lately(&self, now: Instant) -> bool {
        self.answered_at.is_some_and(|at| now < at + STALL_TIMEOUT)
    }
}

fn quiet_gap(brokers: usize) -> Duration {
    QUIET_PER_BROKER * u32::try_from(brokers).unwrap_or(u32::MAX)
}
