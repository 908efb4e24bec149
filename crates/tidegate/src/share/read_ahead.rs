//! How many records to acquire for a caller that takes one at a time.

use std::time::Duration;

use tokio::time::Instant;

/// Long enough to hide a round trip, and short enough that other members are not kept from work.
const DRAIN_TIME: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(super) struct ReadAhead {
    records: usize,
    /// When the caller last stopped waiting, unless it is waiting now.
    busy_since: Option<Instant>,
    taken: usize,
}

impl ReadAhead {
    pub(super) fn new() -> Self {
        Self { records: 1, busy_since: None, taken: 0 }
    }

    pub(super) fn on_ready(&mut self, now: impl FnOnce() -> Instant) {
        self.busy_since.get_or_insert_with(now);
    }

    #[inline]
    pub(super) fn on_taken(&mut self) {
        self.taken += 1;
    }

    /// Gives the number to ask for. It at most doubles what was taken, since a few quick records show little.
    pub(super) fn on_waiting(&mut self, now: Instant) -> usize {
        if let Some(since) = self.busy_since.take() {
            let taken = std::mem::take(&mut self.taken);
            let at_this_pace = taken as f64 * DRAIN_TIME.div_duration_f64(now - since);
            self.records = (at_this_pace as usize).clamp(1, self.records.max(2 * taken));
        }
        self.records
    }
}
