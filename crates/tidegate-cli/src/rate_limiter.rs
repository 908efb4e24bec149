//! Sending at a steady rate.

use std::time::Duration;

use tokio::time::Instant;

/// A schedule by which records fall due. Whoever falls behind it may catch up.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RateLimiter {
    start: Instant,
    per_second: u32,
}

impl RateLimiter {
    pub(crate) fn new(per_second: u32) -> Self {
        Self { start: Instant::now(), per_second }
    }

    /// Waits until the record with this index is due, and says how many are by then, from the first.
    pub(crate) async fn wait_until_due(self, index: u64) -> u64 {
        let wait = (Duration::from_secs(index) / self.per_second).checked_sub(self.start.elapsed());
        if let Some(wait) = wait {
            tokio::time::sleep(wait).await;
        }
        let passed = (self.start.elapsed().as_secs_f64() * f64::from(self.per_second)) as u64;
        passed.max(index) + 1
    }
}
