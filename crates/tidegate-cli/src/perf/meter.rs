//! Rates and requests in flight, as a measurement goes and at its end.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde::Serialize;
use tidegate::Client;
use tidegate::stats::{InFlight, Stats, Traffic};

use crate::interrupt::Interrupt;
use crate::output;

const TICK: Duration = Duration::from_secs(1);

/// How much has been moved.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Count {
    pub(super) records: u64,
    /// Of keys and values.
    pub(super) bytes: u64,
}

#[derive(Debug, Serialize)]
pub(super) struct Throughput {
    records: u64,
    bytes: u64,
    seconds: f64,
    records_per_second: f64,
    mib_per_second: f64,
}

impl Throughput {
    fn new(Count { records, bytes }: Count, time: Duration) -> Self {
        let seconds = time.as_secs_f64();
        let mib_per_second = bytes as f64 / f64::from(1 << 20) / seconds;
        Self {
            records,
            bytes,
            seconds,
            records_per_second: records as f64 / seconds,
            mib_per_second,
        }
    }
}

impl fmt::Display for Throughput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { records, seconds, records_per_second: rate, mib_per_second: mib, .. } = self;
        let records = output::counted(*records, "record");
        write!(f, "{records} in {seconds:.2} s: {rate:.0} records/s, {mib:.1} MiB/s")
    }
}

/// A measurement that is under way.
pub(super) trait Measurement {
    /// The API whose requests in flight are shown.
    const REQUEST: &str;
    /// The heading of the columns that [`columns`](Self::columns) gives.
    const HEADING: &str;

    fn count(&self, stats: &Stats) -> Count;

    /// The rest of a row, for the time since the last.
    fn columns(&self, stats: &Stats) -> String;
}

/// Times `work`, and prints a row each second until it is done.
pub(super) async fn time<M: Measurement>(
    client: &Client,
    measurement: &M,
    quiet: bool,
    work: impl Future<Output = Result<()>>,
) -> Result<Throughput> {
    let interrupt = Interrupt::listen(client)?;
    let start = Instant::now();
    let so_far = || Throughput::new(measurement.count(&client.stats()), start.elapsed());
    tokio::select! {
        biased;
        () = interrupt.wait() => bail!("interrupted after {}", so_far()),
        done = work => done.map(|()| so_far()),
        never = print_rows(client, measurement), if !quiet => match never {},
    }
}

async fn print_rows<M: Measurement>(client: &Client, measurement: &M) -> std::convert::Infallible {
    let mut heading = Some(format!("     records  records/s    MiB/s  in flight{}", M::HEADING));
    let mut before = Count::default();
    let mut then = Instant::now();
    loop {
        tokio::time::sleep(TICK).await;
        let stats = client.stats();
        let now = Instant::now();
        let count = measurement.count(&stats);
        let moved =
            Count { records: count.records - before.records, bytes: count.bytes - before.bytes };
        let Throughput { records_per_second: rate, mib_per_second: mib, .. } =
            Throughput::new(moved, now - then);
        let requests = in_flight(stats.traffic(), M::REQUEST).map_or(0, |count| count.now());
        if let Some(heading) = heading.take() {
            output::note(heading);
        }
        let rest = measurement.columns(&stats);
        output::note(format_args!("{:12}{rate:11.0}{mib:9.1}{requests:11}{rest}", count.records));
        before = count;
        then = now;
    }
}

/// The most requests of a kind that were ever in flight to any one broker.
pub(super) fn peak_in_flight(stats: &Stats, request: &str) -> usize {
    let counts = stats.brokers().iter().filter_map(|broker| in_flight(broker.traffic(), request));
    counts.map(|count| count.peak()).max().unwrap_or(0)
}

fn in_flight(traffic: &Traffic, request: &str) -> Option<InFlight> {
    Some(traffic.request(request)?.in_flight())
}
