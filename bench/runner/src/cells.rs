//! The cells: the same work done by every client, for cost and speed.

use anyhow::{Result, ensure};
use bench_shared::{Codec, Job, Work};
use serde_json::json;

use crate::client::Client;
use crate::figure::Spread;
use crate::payload::Payload;
use crate::process::{Process, Sample};
use crate::stage::{Stage, Topic};
use crate::table::{Table, or_dash};

const PARTITIONS: i32 = 12;
const MOST_SENDERS: u64 = 64;

pub(crate) struct Cell {
    pub(crate) name: String,
    /// The job, but for its topic and corpus.
    pub(crate) job: Job,
}

type Column = (&'static str, fn(&Sample) -> f64);

const CPU: Column = ("CPU ns/record", Sample::cpu_ns_per_record);
const MEMORY: Column = ("Peak MiB", |sample| sample.peak_mib);
const SPEED: &[Column] = &[CPU, ("Thousand records/s", |sample| sample.rate() / 1e3), MEMORY];
const DELAY: &[Column] =
    &[CPU, ("p50 us", |s| s.report.p50_us), ("p99 us", |s| s.report.p99_us), MEMORY];

pub(crate) fn all() -> Vec<Cell> {
    let mut cells = Vec::new();
    for threads in [1, 2] {
        let small =
            Job { records: 3_000_000, value_size: 100, threads, senders: 1, ..Job::default() };
        let large = Job { records: 500_000, value_size: 1000, ..small.clone() };
        let mut add = |name: &str, job: Job| {
            let size = if job.value_size == 100 { "100B" } else { "1KB" };
            cells
                .push(Cell { name: format!("{name}/{size}/{}/{threads}t", job.codec.name()), job });
        };
        for (name, work) in [("produce", Work::Produce), ("consume", Work::Consume)] {
            for job in [&small, &large] {
                for codec in [Codec::None, Codec::Lz4, Codec::Zstd] {
                    add(name, Job { work, codec, ..job.clone() });
                }
            }
        }
        add("64-senders", Job { senders: MOST_SENDERS, ..small.clone() });
        add("group", Job { work: Work::Group, ..small.clone() });
        add("pipeline", Job { work: Work::Pipeline, ..small.clone() });
        add("end-to-end", Job { work: Work::EndToEnd, records: 10_000, rate: 2000, ..small });
    }
    cells
}

pub(crate) fn run(stage: &Stage, cells: &[Cell]) -> Result<()> {
    if !cells.is_empty() && !stage.options.shared {
        warm_broker(stage)?;
    }
    cells.iter().try_for_each(|cell| cell.run(stage))
}

/// Without this, whichever client ran first would meet a broker that is still interpreting its code.
fn warm_broker(stage: &Stage) -> Result<()> {
    let topic = stage.topic(PARTITIONS, Payload::Events(100), Codec::None)?;
    topic.fill(Job { records: 2_000_000, batch_bytes: Some(16 << 10), ..topic.job() })?;
    topic
        .read(Client::Rdkafka, Job { work: Work::Consume, records: 2_000_000, ..topic.job() })
        .map(drop)
}

impl Cell {
    pub(crate) fn is_quick(&self) -> bool {
        self.job.threads == 1
            && matches!(self.job.work, Work::Produce | Work::Consume)
            && self.job.senders == 1
    }

    fn run(&self, stage: &Stage) -> Result<()> {
        stage.begin(&self.name);
        // Paced work keeps its length, or it would be over before the clients had connected.
        let scale = if self.job.rate == 0 { stage.options.scale } else { 1.0 };
        let records = ((self.job.records as f64 * scale) as u64).next_multiple_of(MOST_SENDERS);
        let input = match self.job.work {
            Work::Consume | Work::Group | Work::Pipeline => {
                let topic = self.topic(stage)?;
                topic.fill(Job { records, ..topic.job() })?;
                Some(topic)
            }
            _ => None,
        };
        let clients: Vec<_> =
            stage.options.clients.iter().copied().filter(|client| client.does(&self.job)).collect();
        clients.iter().try_for_each(|&client| stage.build(client))?;
        let samples = stage.interleave(&clients, |client| {
            let sample = self.run_once(stage, client, records, input.as_ref())?;
            stage.row(client, json!(sample));
            Ok(sample)
        });
        stage.print(self.table(&samples));
        Ok(())
    }

    fn topic<'a>(&self, stage: &'a Stage) -> Result<Topic<'a>> {
        stage.topic(PARTITIONS, Payload::Events(self.job.value_size), self.job.codec)
    }

    fn run_once(
        &self,
        stage: &Stage,
        client: Client,
        records: u64,
        input: Option<&Topic>,
    ) -> Result<Sample> {
        let Job { work, threads, senders, rate, .. } = self.job;
        let warm_up = match (client, work) {
            (Client::Java, _) => records,
            (_, Work::Produce) => 100,
            _ => 0,
        };
        let batch_api = client == Client::TidegateBatch;
        let job = |topic: &Topic| Job {
            work,
            threads,
            senders,
            rate,
            records,
            warm_up,
            batch_api,
            ..topic.job()
        };
        match input {
            Some(input) if client == Client::Floor => floor(job(input)),
            Some(input) if work == Work::Pipeline => {
                let output = self.topic(stage)?;
                let sample =
                    input.read(client, Job { output: output.job().topic, ..job(input) })?;
                output.expect_stored(records).map(|()| sample)
            }
            Some(input) => input.read(client, job(input)),
            None => {
                let output = self.topic(stage)?;
                if client == Client::Floor {
                    floor(job(&output))
                } else {
                    output.write(client, job(&output))
                }
            }
        }
    }

    fn table(&self, samples: &[(Client, Vec<Sample>)]) -> Table {
        let columns = if self.job.work == Work::EndToEnd { DELAY } else { SPEED };
        let spread = |runs: &[Sample], column: &Column| Spread::of(runs.iter().map(column.1));
        let cpu_of =
            |wanted| spread(&samples.iter().find(|(client, _)| *client == wanted)?.1, &CPU);
        let headings = columns.iter().map(|column| column.0);
        let mut table = Table::new(
            ["Client"].into_iter().chain(headings).chain(["CPU/rdkafka's", "CPU/floor"]),
        );
        for (client, runs) in samples {
            let figures = columns.iter().map(|column| or_dash(spread(runs, column)));
            let ratio =
                |base| Some(format!("{:.2}", cpu_of(*client)?.median / cpu_of(base)?.median));
            let ratios = [Client::Rdkafka, Client::Floor].map(|base| or_dash(ratio(base)));
            table.push([client.name().to_owned()].into_iter().chain(figures).chain(ratios));
        }
        table
    }
}

fn floor(job: Job) -> Result<Sample> {
    let mut command = std::process::Command::new(Client::Floor.command()?.get_program());
    command.arg("serve");
    let mut server = Process::spawn(command, &job)?;
    let job = Job { bootstrap: server.line()?, ..job };
    let sample = Process::prepare(Client::Floor.command()?, &job)?.measure()?;
    ensure!(
        sample.report.records == job.records,
        "moved {} records of {}",
        sample.report.records,
        job.records
    );
    Ok(sample)
}
