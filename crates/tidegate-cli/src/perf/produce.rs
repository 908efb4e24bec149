//! `tidegate perf produce`.

use std::cell::RefCell;
use std::fmt;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::{Args, value_parser};
use hdrhistogram::Histogram;
use serde::Serialize;
use tidegate::stats::{ProducerStats, Stats};
use tidegate::{Client, Producer, Record};
use tokio::task::JoinSet;

use super::LoadArgs;
use super::meter::{self, Count, Measurement, Throughput};
use crate::parse::Codec;
use crate::rate_limiter::RateLimiter;

/// Timing a record costs far more than sending it, so about this many are timed, evenly spread.
const SAMPLES: u64 = 10_000;
/// However long the run, each second's row needs samples of its own.
const MAX_STRIDE: u64 = 1_000;
/// Values are cut from this many random letters: more than a batch holds, so that none repeats in one.
const POOL_BYTES: usize = 2 << 20;

const USAGE: &str = "tidegate perf produce [OPTIONS] -t TOPIC --records N --record-size BYTES";
const EXAMPLES: &str = "\
Examples:
  tidegate perf produce -t load --records 1000000 --record-size 100
  tidegate perf produce -t load --records 60000 --record-size 1000 --rate 1000";

/// Send keyless records, and report throughput and latency
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES, override_usage = USAGE)]
pub(super) struct Produce {
    /// The bytes in each value, which are random letters
    #[arg(long, value_name = "BYTES", value_parser = value_parser!(u32).range(..=1 << 30))]
    record_size: u32,

    /// Records to send each second [default: as many as are taken]
    #[arg(long, value_name = "PER_S", value_parser = value_parser!(u32).range(1..))]
    rate: Option<u32>,

    /// The most requests in flight to each broker [default: 5]
    #[arg(long, value_name = "N")]
    max_in_flight: Option<usize>,

    /// Compress batches
    #[arg(short = 'z', long, value_name = "CODEC", ignore_case = true)]
    compression: Option<Codec>,

    #[command(flatten)]
    pub(super) load: LoadArgs,
}

impl Produce {
    pub(super) async fn measure(&self, client: &Client) -> Result<Summary> {
        let mut producer = Codec::producer(self.compression, client);
        if let Some(requests) = self.max_in_flight {
            producer = producer.max_in_flight(requests);
        }
        let producer = producer.build().await?;
        let size = self.record_size as usize;
        let mut rng = fastrand::Rng::new();
        let run = ProduceRun {
            command: self,
            pool: (0..POOL_BYTES + size).map(|_| rng.u8(b'A'..=b'Z')).collect(),
            recent: Histogram::new(3)?.into(),
            all: Histogram::new(3)?.into(),
        };
        let quiet = self.load.connection.quiet;
        let throughput = meter::time(client, &run, quiet, run.send(&producer)).await?;
        let stats = client.stats();
        Ok(Summary {
            throughput,
            latency_ms: Latency::of(&run.all.borrow()),
            produce_requests_in_flight_max: meter::peak_in_flight(&stats, ProduceRun::REQUEST),
            retries: stats.producers().iter().map(ProducerStats::retries).sum(),
        })
    }
}

struct ProduceRun<'a> {
    command: &'a Produce,
    pool: Vec<u8>,
    /// Microseconds from offering a record to its acknowledgement, since the last row and in all.
    recent: RefCell<Histogram<u64>>,
    all: RefCell<Histogram<u64>>,
}

impl ProduceRun<'_> {
    async fn send(&self, producer: &Producer) -> Result<()> {
        let total = self.command.load.records;
        let stride = (total / SAMPLES).clamp(1, MAX_STRIDE);
        let limiter = self.command.rate.map(RateLimiter::new);
        let topic = &self.command.load.topic;
        let pool = &self.pool;
        let mut samples = JoinSet::new();
        let mut next = 0;
        while next < total {
            let due = if let Some(limiter) = limiter {
                limiter.wait_until_due(next).await.min(total)
            } else {
                total
            };
            if next % stride == 0 {
                let offered = Instant::now();
                let delivery = producer.send(record(topic, pool, next)).await?;
                samples.spawn(async move { delivery.await.map(|_| offered.elapsed()) });
                next += 1;
            }
            let untimed = next..due.min(next.next_multiple_of(stride));
            next += producer.send_all(untimed.map(|n| record(topic, pool, n))).await? as u64;
            while let Some(sample) = samples.try_join_next() {
                self.record_latency(sample??)?;
            }
        }
        producer.flush().await?;
        while let Some(sample) = samples.join_next().await {
            self.record_latency(sample??)?;
        }
        Ok(())
    }

    fn record_latency(&self, latency: Duration) -> Result<()> {
        let micros = latency.as_micros() as u64;
        self.recent.borrow_mut().record(micros)?;
        Ok(self.all.borrow_mut().record(micros)?)
    }
}

fn record<'a>(topic: &'a str, pool: &'a [u8], index: u64) -> Record<'a> {
    let size = pool.len() - POOL_BYTES;
    let start = (index as usize).wrapping_mul(size) % POOL_BYTES;
    Record::to(topic).value(&pool[start..start + size])
}

impl Measurement for ProduceRun<'_> {
    const REQUEST: &'static str = "Produce";
    const HEADING: &'static str = "    p50 ms    p99 ms    max ms";

    fn count(&self, stats: &Stats) -> Count {
        let records = stats.producers().iter().map(ProducerStats::written).sum();
        Count { records, bytes: records * u64::from(self.command.record_size) }
    }

    fn columns(&self, _: &Stats) -> String {
        let mut recent = self.recent.borrow_mut();
        if recent.is_empty() {
            return format!("{:>10}", "-").repeat(3);
        }
        let Latency { p50, p99, max, .. } = Latency::of(&recent);
        recent.reset();
        format!("{p50:10.1}{p99:10.1}{max:10.1}")
    }
}

#[derive(Debug, Serialize)]
struct Latency {
    p50: f64,
    p90: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

impl Latency {
    fn of(micros: &Histogram<u64>) -> Self {
        let at = |quantile| micros.value_at_quantile(quantile) as f64 / 1000.0;
        Self { p50: at(0.5), p90: at(0.9), p99: at(0.99), p999: at(0.999), max: at(1.0) }
    }
}

#[derive(Debug, Serialize)]
pub(super) struct Summary {
    #[serde(flatten)]
    throughput: Throughput,
    latency_ms: Latency,
    produce_requests_in_flight_max: usize,
    retries: u64,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { throughput, latency_ms, produce_requests_in_flight_max: peak, retries } = self;
        let Latency { p50, p90, p99, p999, max } = latency_ms;
        writeln!(f, "Sent {throughput}")?;
        writeln!(
            f,
            "Latency, ms: p50 {p50:.1}, p90 {p90:.1}, p99 {p99:.1}, p99.9 {p999:.1}, max {max:.1}"
        )?;
        write!(f, "Most requests in flight to one broker: {peak}. Retries: {retries}.")
    }
}
