use fastrand::Rng;
use tokio::time::Instant;

use crate::time::{Backoff, after};

/// When the next attempt at one thing may start: one at a time, and after a back-off if the last one failed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Pacer {
    in_flight: bool,
    not_before: Option<Instant>,
    failures: u32,
}

impl Pacer {
    /// Starts an attempt if one is due.
    pub(crate) fn try_start(&mut self, now: Instant) -> bool {
        let is_due = self.is_due(now);
        self.in_flight |= is_due;
        is_due
    }

    pub(crate) fn is_due(&self, now: Instant) -> bool {
        !self.in_flight && self.not_before.is_none_or(|at| at <= now)
    }

    /// The next attempt may start at `next`.
    pub(crate) fn on_success(&mut self, next: Instant) {
        *self = Self { not_before: Some(next), ..Self::default() };
    }

    /// Gives the time at which the next attempt may start.
    pub(crate) fn on_failure(&mut self, now: Instant, backoff: Backoff, rng: &mut Rng) -> Instant {
        let failures = self.failures.saturating_add(1);
        let retry_at = after(now, backoff.delay(failures, rng));
        *self = Self { in_flight: false, not_before: Some(retry_at), failures };
        retry_at
    }

    /// Brings the next attempt forward to now, unless it is backing off.
    pub(crate) fn skip_interval(&mut self) {
        if self.failures == 0 {
            self.not_before = None;
        }
    }

    /// Ends a back-off whose cause has gone.
    pub(crate) fn reset_backoff(&mut self) {
        *self = Self { in_flight: self.in_flight, ..Self::default() };
    }

    pub(crate) fn is_in_flight(&self) -> bool {
        self.in_flight
    }

    /// Failures in a row.
    pub(crate) fn failures(&self) -> u32 {
        self.failures
    }

    /// When the next attempt may start, if only time stands in its way.
    pub(crate) fn deadline(&self, now: Instant) -> Option<Instant> {
        self.not_before.filter(|&at| at > now && !self.in_flight)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const BACKOFF: Backoff =
        Backoff { min: Duration::from_millis(100), max: Duration::from_secs(1) };

    #[test]
    fn one_attempt_is_in_flight_at_a_time() {
        let (mut pacer, now) = (Pacer::default(), Instant::now());
        assert!(pacer.try_start(now));
        assert!(!pacer.try_start(now));
        pacer.reset_backoff();
        assert!(!pacer.try_start(now));
        pacer.on_success(now);
        assert!(pacer.try_start(now));
    }

    #[test]
    fn an_interval_can_be_skipped_and_a_back_off_cannot() {
        let (mut pacer, now) = (Pacer::default(), Instant::now());
        pacer.on_success(now + Duration::from_secs(3));
        pacer.skip_interval();
        assert!(pacer.try_start(now));

        let retry_at = pacer.on_failure(now, BACKOFF, &mut Rng::with_seed(1));
        pacer.skip_interval();
        assert_eq!(pacer.deadline(now), Some(retry_at));
        assert!(!pacer.is_due(now));
        assert!(pacer.is_due(retry_at));
    }
}
