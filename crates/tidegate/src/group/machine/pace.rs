use tokio::time::Instant;

use crate::time::{Backoff, after};

/// When the next request of one kind may be sent. Only one is in flight at a time.
#[derive(Debug, Default)]
pub(super) struct Pace {
    in_flight: bool,
    not_before: Option<Instant>,
    failures: u32,
}

impl Pace {
    /// Takes the turn if it has come.
    pub(super) fn begin(&mut self, now: Instant) -> bool {
        let due = !self.in_flight && self.not_before.is_none_or(|at| at <= now);
        self.in_flight |= due;
        due
    }

    pub(super) fn succeeded(&mut self, next: Instant) {
        *self = Self { not_before: Some(next), ..Self::default() };
    }

    pub(super) fn failed(&mut self, now: Instant, backoff: Backoff) {
        let failures = self.failures.saturating_add(1);
        let not_before = Some(after(now, backoff.delay(failures, &mut fastrand::Rng::new())));
        *self = Self { in_flight: false, not_before, failures };
    }

    /// Brings the next turn forward to now, unless it is being held back after a failure.
    pub(super) fn hasten(&mut self) {
        if self.failures == 0 {
            self.not_before = None;
        }
    }

    /// Ends a back-off whose cause has gone.
    pub(super) fn forgive(&mut self) {
        *self = Self { in_flight: self.in_flight, ..Self::default() };
    }

    pub(super) fn is_in_flight(&self) -> bool {
        self.in_flight
    }

    pub(super) fn failures(&self) -> u32 {
        self.failures
    }

    /// The next turn, if only time stands in its way.
    pub(super) fn deadline(&self, now: Instant) -> Option<Instant> {
        self.not_before.filter(|&at| at > now && !self.in_flight)
    }
}
