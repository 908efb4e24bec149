//! Deadlines, back-off and timers. Time is tokio's everywhere, so that tests can pause it.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use fastrand::Rng;
use tokio::time::{Instant, Sleep, sleep_until};

/// Stands in for "never", and leaves room to add to it.
const FOREVER: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);

/// `now + wait`, for a wait that may be as long as `Duration::MAX`.
pub(crate) fn after(now: Instant, wait: Duration) -> Instant {
    now + wait.min(FOREVER)
}

/// A duration as the protocol carries it.
pub(crate) fn to_millis(duration: Duration) -> i32 {
    i32::try_from(duration.as_millis()).unwrap_or(i32::MAX)
}

/// A duration from the protocol, where a negative one means none.
pub(crate) fn from_millis(millis: impl Into<i64>) -> Duration {
    Duration::from_millis(u64::try_from(millis.into()).unwrap_or(0))
}

/// Waits that double from `min` to `max`, with jitter so that clients do not retry in step.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Backoff {
    pub(crate) min: Duration,
    pub(crate) max: Duration,
}

impl Backoff {
    /// The wait after `failures` failures in a row: none after none.
    pub(crate) fn delay(self, failures: u32, rng: &mut Rng) -> Duration {
        let Some(doublings) = failures.checked_sub(1) else { return Duration::ZERO };
        let nominal =
            self.min.saturating_mul(2u32.saturating_pow(doublings)).min(self.max).min(FOREVER);
        nominal.mul_f64(0.75 + rng.f64() / 4.0)
    }
}

/// A timer for a deadline that changes far more often than it passes.
///
/// Arming a tokio timer takes a lock and may wake another thread. This one is armed again only to go off sooner;
/// when it goes off too early it quietly arms itself for the rest.
///
/// It belongs to the runtime that first polls it, not to the one that made it. A tokio timer never fires while its
/// runtime is blocked, and panics once that has ended.
#[derive(Debug)]
pub(crate) struct Timer(Option<Pin<Box<Sleep>>>);

impl Timer {
    pub(crate) fn new() -> Self {
        Self(None)
    }

    pub(crate) fn poll_until(&mut self, deadline: Instant, cx: &mut Context<'_>) -> Poll<()> {
        let sleep = self.0.get_or_insert_with(|| Box::pin(sleep_until(deadline)));
        if deadline < sleep.deadline() {
            sleep.as_mut().reset(deadline);
        }
        loop {
            ready!(sleep.as_mut().poll(cx));
            if deadline <= sleep.deadline() {
                return Poll::Ready(());
            }
            sleep.as_mut().reset(deadline);
        }
    }

    /// Resolves at `deadline`, or never without one.
    pub(crate) async fn until(&mut self, deadline: Option<Instant>) {
        std::future::poll_fn(|cx| deadline.map_or(Poll::Pending, |at| self.poll_until(at, cx)))
            .await;
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn back_off_doubles_up_to_its_limit_with_jitter() {
        let backoff = Backoff { min: Duration::from_millis(100), max: Duration::from_secs(1) };
        let mut rng = Rng::with_seed(1);
        assert_eq!(backoff.delay(0, &mut rng), Duration::ZERO);
        for (failures, nominal) in [(1, 100), (2, 200), (4, 800), (5, 1000), (u32::MAX, 1000)] {
            let delay = backoff.delay(failures, &mut rng).as_millis();
            assert!(
                (nominal * 3 / 4..=nominal).contains(&delay),
                "{delay} ms after {failures} failures"
            );
        }
        assert!((0..20).any(|_| backoff.delay(3, &mut rng) != backoff.delay(3, &mut rng)));
    }

    #[deadline::test(start_paused = true)]
    async fn a_timer_follows_a_deadline_that_moves_later() {
        let start = Instant::now();
        let mut timer = Timer::new();
        assert!(timer.until(Some(start + Duration::from_secs(1))).now_or_never().is_none());
        timer.until(Some(start + Duration::from_secs(5))).await;
        assert_eq!(start.elapsed(), Duration::from_secs(5));
    }
}
