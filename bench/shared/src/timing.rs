use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::Report;

/// How long paced work sleeps between bursts.
pub const TICK: Duration = Duration::from_millis(1);

/// How long a transaction takes input before it commits.
pub const TRANSACTION_TIME: Duration = Duration::from_millis(100);

/// How long a client has for connecting before it is measured at rest.
pub const CONNECT_TIME: Duration = Duration::from_secs(3);

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Hands out records at a fixed rate.
#[derive(Debug)]
pub struct RateLimiter {
    started: Instant,
    rate: u64,
    granted: u64,
}

impl RateLimiter {
    pub fn new(rate: u64) -> Self {
        Self { started: Instant::now(), rate, granted: 0 }
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// The records that have fallen due since the last call.
    pub fn due(&mut self) -> usize {
        let total = (self.elapsed().as_secs_f64() * self.rate as f64) as u64;
        (total - std::mem::replace(&mut self.granted, total)) as usize
    }

    /// As [`due`](Self::due), for an application that works at its top speed and so cannot make up for lost time.
    pub fn due_without_catching_up(&mut self) -> usize {
        // A tick's sleep can last three ticks on a timer of that resolution.
        self.due().min((TICK.as_secs_f64() * 3.0 * self.rate as f64) as usize)
    }
}

/// The delays of one run.
#[derive(Debug, Default)]
pub struct Latencies(Vec<Duration>);

impl Latencies {
    /// A copy of `value` that starts with the time, for [`record_stamp`](Self::record_stamp) in this process.
    pub fn stamp(value: &[u8]) -> Vec<u8> {
        let now = (ORIGIN.elapsed().as_nanos() as u64).to_be_bytes();
        [&now, value.get(now.len()..).unwrap_or_default()].concat()
    }

    /// Records the time since `value` was stamped.
    pub fn record_stamp(&mut self, value: Option<&[u8]>) -> Result<()> {
        let stamp =
            value.and_then(<[u8]>::first_chunk).context("a record came back without its time")?;
        self.0.push(
            ORIGIN.elapsed().saturating_sub(Duration::from_nanos(u64::from_be_bytes(*stamp))),
        );
        Ok(())
    }

    pub fn count(&self) -> u64 {
        self.0.len() as u64
    }

    /// The percentiles of all but the first quarter, in which the client and the broker settle.
    pub fn report(&self) -> Report {
        let mut settled = self.0[self.0.len() / 4..].to_vec();
        settled.sort_unstable();
        let micros = |percent: usize| {
            settled.get(settled.len() * percent / 100).map_or(0.0, |d| d.as_secs_f64() * 1e6)
        };
        Report { p50_us: micros(50), p99_us: micros(99), ..Report::sent(self.count()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_leave_out_the_first_quarter_but_the_count_does_not() {
        let connecting = [Duration::from_secs(9); 100];
        let settled = (0..300).rev().map(Duration::from_millis);
        let report = Latencies(connecting.into_iter().chain(settled).collect()).report();
        assert_eq!(
            (report.records, report.p50_us.round(), report.p99_us.round()),
            (400, 150_000.0, 297_000.0)
        );
    }
}
