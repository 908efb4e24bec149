use std::fmt;
use std::time::Duration;

/// Longer samples count as this long, which bounds a histogram's size.
const MAX_SAMPLE: Duration = Duration::from_secs(60 * 60);

/// A summary of many durations. Each figure is within about 6% of the true one, and zero without samples.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Latency {
    count: u64,
    mean_us: u64,
    p50_us: u64,
    p90_us: u64,
    p99_us: u64,
    max_us: u64,
}

impl Latency {
    /// How many samples there are.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The mean.
    pub fn mean(&self) -> Duration {
        Duration::from_micros(self.mean_us)
    }

    /// The median.
    pub fn p50(&self) -> Duration {
        Duration::from_micros(self.p50_us)
    }

    /// The 90th percentile.
    pub fn p90(&self) -> Duration {
        Duration::from_micros(self.p90_us)
    }

    /// The 99th percentile.
    pub fn p99(&self) -> Duration {
        Duration::from_micros(self.p99_us)
    }

    /// The longest.
    pub fn max(&self) -> Duration {
        Duration::from_micros(self.max_us)
    }
}

impl fmt::Display for Latency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("p50 {:.1?}, p99 {:.1?}", self.p50(), self.p99()))
    }
}

/// Collects durations, in a few kilobytes at most and in none until the first.
#[derive(Debug, Default)]
pub(crate) struct Histogram(Option<hdrhistogram::Histogram<u64>>);

impl Histogram {
    pub(crate) fn record(&mut self, sample: Duration) {
        if self.0.is_none() {
            self.0 = hdrhistogram::Histogram::new(1).ok();
        }
        if let Some(micros) = &mut self.0 {
            // It grows to fit, so this cannot fail.
            let _ = micros.record(sample.min(MAX_SAMPLE).as_micros() as u64);
        }
    }

    pub(crate) fn summary(&self) -> Latency {
        self.0.as_ref().map_or_else(Latency::default, |micros| Latency {
            count: micros.len(),
            mean_us: micros.mean() as u64,
            p50_us: micros.value_at_quantile(0.5),
            p90_us: micros.value_at_quantile(0.9),
            p99_us: micros.value_at_quantile(0.99),
            max_us: micros.max(),
        })
    }
}
