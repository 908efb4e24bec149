//! The cells: the same work done by every client, for cost and speed.

mod trial;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::Result;
use bench_shared::{Codec, Job, Work};
use serde_json::json;

use self::trial::Trial;
use crate::client::Client;
use crate::figure::Spread;
use crate::payload::Payload;
use crate::process::Sample;
use crate::table::{Table, or_dash, or_failed};
use crate::testbed::Testbed;

const PARTITIONS: i32 = 12;
const MAX_SENDERS: u64 = 64;

/// Long enough for a broker's pauses to fall on every run, and not on one in a few.
const END_TO_END_SECONDS: u64 = 4;

pub(crate) struct Cell {
    pub(crate) name: String,
    /// The heading under which a report shows it, beside others.
    pub(crate) family: String,
    /// What tells it from the others of its family.
    pub(crate) label: String,
    pub(crate) tls: bool,
    /// The job, but for its topic and corpus. For [`Work::Produce`], `records` is the least that a run sends.
    pub(crate) job: Job,
}

/// A heading, and how a run gives its value.
pub(crate) type Measure = (&'static str, fn(&Sample) -> f64);

pub(crate) const CPU: Measure = ("CPU ns/record", Sample::cpu_ns_per_record);
pub(crate) const RATE: Measure = ("Thousand records/s", |sample| sample.rate() / 1e3);
pub(crate) const MEMORY: Measure = ("Peak MiB", |sample| sample.peak_mib);
pub(crate) const P50: Measure = ("p50 us", |sample| sample.report.p50_us);
pub(crate) const P99: Measure = ("p99 us", |sample| sample.report.p99_us);
pub(crate) const COMPILING: Measure = ("Compiling, %", Sample::percent_compiling);

pub(crate) fn all() -> Vec<Cell> {
    let mut cells = Vec::new();
    for threads in [1, 2] {
        let small = Job { value_size: 100, threads, senders: 1, ..Job::default() };
        let large = Job { value_size: 1000, ..small.clone() };
        let job = |work, records, size: &Job| Job { work, records, ..size.clone() };
        let basics = [
            ("produce", job(Work::Produce, 100_000, &small)),
            ("produce", job(Work::Produce, 30_000, &large)),
            ("consume", job(Work::Consume, 1_000_000, &small)),
            ("consume", job(Work::Consume, 250_000, &large)),
        ];
        for (name, job) in &basics {
            cells.push(Cell::new(name, "Uncompressed", job.clone()));
        }
        if threads == 1 {
            for codec in [Codec::Lz4, Codec::Zstd] {
                for (name, job) in &basics {
                    let job = Job { codec, records: job.records * 2 / 3, ..job.clone() };
                    cells.push(Cell::new(name, codec.name(), job));
                }
            }
            for (codec, count) in
                [Codec::None, Codec::Lz4].into_iter().flat_map(|codec| [(codec, 1), (codec, 5)])
            {
                let job = Job {
                    codec,
                    batch_records: Some(count),
                    ..job(Work::Consume, 300_000, &small)
                };
                let cell = Cell::new(&format!("batches-of-{count}"), "Small batches", job);
                cells.push(Cell { label: format!("Batches of {count}, {}", codec.name()), ..cell });
            }
            for (name, job) in basics {
                let cell = Cell::new(name, "TLS", Job { records: job.records * 2 / 3, ..job });
                cells.push(Cell { name: format!("tls-{}", cell.name), tls: true, ..cell });
            }
        }
        let others = [
            ("64-senders", Job { senders: MAX_SENDERS, ..job(Work::Produce, 100_000, &small) }),
            ("group", job(Work::Group, 1_000_000, &small)),
            ("keyed", job(Work::Keyed, 1_000_000, &small)),
            ("pipeline", job(Work::Pipeline, 300_000, &small)),
            ("transactions", job(Work::Transactions, 1_000_000, &small)),
        ];
        cells.extend(others.map(|(name, job)| Cell::new(name, "Senders and groups", job)));
        if threads == 1 {
            for (rate, size) in [(500_000, &small), (150_000, &large)] {
                let steady = Job { rate, ..job(Work::Paced, rate, size) };
                cells.push(Cell::new("steady", "Producing at one rate", steady));
            }
            for rate in [1000, 20_000, 200_000] {
                let paced = Job { rate, ..job(Work::EndToEnd, rate * END_TO_END_SECONDS, &small) };
                let cell = Cell::new(&format!("end-to-end/{rate}"), "End to end", paced);
                cells.push(Cell { label: format!("{rate} records/s"), ..cell });
            }
        }
    }
    cells
}

pub(crate) fn run(testbed: &Testbed, cells: &[Cell]) -> Result<()> {
    if !cells.is_empty() && !testbed.options.shared {
        warm_broker(testbed, cells.iter().any(|cell| cell.tls))?;
    }
    let mut is_warm_for_latency = testbed.options.shared;
    for cell in cells {
        if cell.job.work == Work::EndToEnd && !is_warm_for_latency {
            warm_broker_for_latency(testbed)?;
            is_warm_for_latency = true;
        }
        testbed.section(&cell.name, || cell.run(testbed));
    }
    Ok(())
}

/// Without this, whichever client ran first would meet a broker that is still interpreting its code.
fn warm_broker(testbed: &Testbed, tls: bool) -> Result<()> {
    let topic = testbed.topic(PARTITIONS, Payload::Events(100), Codec::None)?;
    let job = Job { records: 2_000_000, ..topic.job() };
    let job = if tls { testbed.over_tls(job)? } else { job };
    topic.fill(Job { batch_bytes: Some(16 << 10), ..job.clone() })?;
    topic.read(Client::Rdkafka, Job { work: Work::Consume, ..job }).map(drop)
}

/// Small requests and waiting fetches run other code than bulk does, and the broker compiles it only after many.
fn warm_broker_for_latency(testbed: &Testbed) -> Result<()> {
    let topic = testbed.topic(PARTITIONS, Payload::Events(100), Codec::None)?;
    let job = Job { work: Work::EndToEnd, rate: 5000, records: 100_000, ..topic.job() };
    topic.write(Client::Rdkafka, job).map(drop)
}

impl Cell {
    fn new(work: &str, family: &str, job: Job) -> Self {
        let size = if job.value_size == 100 { "100 B" } else { "1 KB" };
        let threads = if job.threads == 1 { "one thread" } else { "two threads" };
        let codec = job.codec.name();
        let short_size = size.replace(' ', "");
        Self {
            name: format!("{work}/{short_size}/{codec}/{}t", job.threads),
            family: format!("{family}, {threads}"),
            label: format!("{}{}, {size}", work[..1].to_uppercase(), work[1..].replace('-', " ")),
            tls: false,
            job,
        }
    }

    pub(crate) fn is_quick(&self) -> bool {
        self.job.threads == 1
            && matches!(self.job.work, Work::Produce | Work::Consume)
            && self.job.senders == 1
            && self.job.batch_records.is_none()
            && !self.tls
    }

    pub(crate) fn measures(&self) -> &'static [Measure] {
        if self.job.work == Work::EndToEnd {
            &[CPU, P50, P99, MEMORY]
        } else {
            &[CPU, RATE, MEMORY]
        }
    }

    fn run(&self, testbed: &Testbed) -> Result<()> {
        if self.tls && testbed.options.shared {
            testbed.print("Skipped: the shared cluster has no TLS listener.\n");
            return Ok(());
        }
        let trial = Trial::new(testbed, self)?;
        let mut clients = testbed.options.clients.clone();
        clients.retain(|client| client.supports(&self.job, self.tls));
        let mut plans = BTreeMap::new();
        let samples = testbed.interleave(&clients, |client| {
            let plan = match plans.entry(client) {
                Entry::Occupied(plan) => *plan.get(),
                Entry::Vacant(entry) => *entry.insert(trial.calibrate(client)?),
            };
            let sample = trial.run(client, plan)?;
            let mut row = json!(sample);
            row["set_up"] = json!(plan.set_up);
            testbed.row(client, row);
            Ok(sample)
        });
        testbed.print(self.table(&samples));
        Ok(())
    }

    fn table(&self, samples: &[(Client, Vec<Sample>)]) -> Table {
        let spread = |runs: &[Sample], measure: &Measure| Spread::of(runs.iter().map(measure.1));
        let cpu_of =
            |wanted| spread(&samples.iter().find(|(client, _)| *client == wanted)?.1, &CPU);
        let headings = self.measures().iter().map(|measure| measure.0);
        let mut table = Table::new(
            ["Client"].into_iter().chain(headings).chain(["CPU/rdkafka's", "CPU/floor"]),
        );
        for (client, runs) in samples {
            let figures = self.measures().iter().map(|measure| or_failed(spread(runs, measure)));
            let ratio =
                |base| Some(format!("{:.2}", cpu_of(*client)?.median / cpu_of(base)?.median));
            let ratios = [Client::Rdkafka, Client::Floor].map(|base| or_dash(ratio(base)));
            table.push([client.name().to_owned()].into_iter().chain(figures).chain(ratios));
        }
        table
    }
}
