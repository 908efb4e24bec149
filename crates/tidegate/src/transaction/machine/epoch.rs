//! When a producer that has an epoch may ask for the next.
//!
//! A coordinator that is asked for a new epoch aborts whatever transaction is open before it looks at the old one. So
//! the request of a producer that has been replaced fences its successor. It is therefore sent only while `begin`
//! waits, and just after an EndTxn, which is checked against the epoch first, has shown that there is no successor.

use std::time::Duration;

use tokio::time::Instant;

use crate::time::after;

/// How long after it was sent a check is trusted, at first: far less than it takes to replace an instance.
const CHECK_LIFETIME: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct EpochBump {
    /// The deadline of the `begin` that is waiting.
    pub(super) wanted_until: Option<Instant>,
    check_sent_at: Option<Instant>,
    checked_until: Option<Instant>,
    /// Checks whose answers came too late. Each doubles the lifetime, so that a slow link gets its epoch too.
    late_checks: u32,
    /// The deadline of the latest request.
    requested_by: Option<Instant>,
    /// After a request that may have raised the epoch, a check cannot tell that from a successor. So the request is
    /// repeated without one, until the deadline of the `begin` that it was first sent for.
    repeat_until: Option<Instant>,
}

#[derive(Debug)]
pub(super) enum Step {
    /// Abort under the present epoch. No transaction of this producer is open, so that undoes nothing.
    Check,
    /// Send InitProducerId, unless that takes until this time.
    Request(Instant),
}

impl EpochBump {
    pub(super) fn next_step(&self, now: Instant) -> Option<Step> {
        let deadline = self.wanted_until.filter(|&at| now < at)?;
        let is_safe = self.checked_until.max(self.repeat_until).is_some_and(|at| now < at);
        Some(if is_safe { Step::Request(deadline) } else { Step::Check })
    }

    pub(super) fn on_check_sent(&mut self, now: Instant) {
        self.check_sent_at = Some(now);
    }

    pub(super) fn on_request_sent(&mut self, deadline: Instant) {
        self.requested_by = Some(deadline);
    }

    /// The coordinator has no later epoch than this producer's.
    pub(super) fn on_check_passed(&mut self, now: Instant) {
        let lifetime = CHECK_LIFETIME.saturating_mul(2_u32.saturating_pow(self.late_checks));
        self.checked_until = self.check_sent_at.take().map(|at| after(at, lifetime));
        self.late_checks += u32::from(self.checked_until.is_some_and(|at| at <= now));
        self.repeat_until = None;
    }

    pub(super) fn is_checking(&self) -> bool {
        self.check_sent_at.is_some()
    }

    pub(super) fn on_error(&mut self, may_take_effect: bool) {
        if self.check_sent_at.take().is_none() && may_take_effect {
            self.repeat_until = self.repeat_until.or(self.requested_by);
        }
        self.checked_until = None;
    }

    pub(super) fn on_new_epoch(&mut self) {
        *self = Self { wanted_until: self.wanted_until, ..Self::default() };
    }
}
