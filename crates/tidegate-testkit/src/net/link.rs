//! The bandwidth to one broker, which all its connections share.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// A reply crosses in pieces, so that other connections get their turns meanwhile.
const PIECE_BYTES: usize = 64 << 10;

/// Tokio's timers wake up to this much late. The link makes up for that, or it would lose rate.
const TIMER_TICK: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub(crate) struct Link {
    pub(super) inbound: Direction,
    pub(super) outbound: Direction,
}

/// `None` has no limit.
#[derive(Debug, Default)]
pub(super) struct Direction(Mutex<Option<Limit>>);

#[derive(Clone, Copy, Debug)]
struct Limit {
    bytes_per_second: u64,
    /// When all that it has been given will have crossed.
    free_at: Instant,
}

impl Link {
    pub(crate) fn new(bytes_per_second: Option<u64>) -> Self {
        let link = Self { inbound: Direction::default(), outbound: Direction::default() };
        link.set_bandwidth(bytes_per_second);
        link
    }

    pub(crate) fn set_bandwidth(&self, bytes_per_second: Option<u64>) {
        let limit = bytes_per_second
            .map(|rate| Limit { bytes_per_second: rate.max(1), free_at: Instant::now() });
        *self.inbound.0.lock() = limit;
        *self.outbound.0.lock() = limit;
    }
}

impl Direction {
    pub(super) fn piece_bytes(&self) -> usize {
        if self.0.lock().is_some() { PIECE_BYTES } else { usize::MAX }
    }

    /// Waits until `bytes` have crossed, after those that were given before.
    pub(super) async fn carry(&self, bytes: usize) {
        if let Some(crossed) = self.reserve(bytes) {
            sleep_until(crossed).await;
        }
    }

    /// When `bytes` will have crossed, unless that is now.
    fn reserve(&self, bytes: usize) -> Option<Instant> {
        let mut limit = self.0.lock();
        let limit = limit.as_mut()?;
        let now = Instant::now();
        let start = limit.free_at.max(now.checked_sub(TIMER_TICK).unwrap_or(now));
        limit.free_at =
            start + Duration::from_secs_f64(bytes as f64 / limit.bytes_per_second as f64);
        (limit.free_at > now).then_some(limit.free_at)
    }
}
