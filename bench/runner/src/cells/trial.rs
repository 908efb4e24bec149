//! One cell's runs, sized so that they are short and yet starting up does not decide them.

use std::cmp::min_by;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bench_shared::{Job, TRANSACTION_TIME, Work};
use serde::Serialize;

use super::{Cell, MAX_SENDERS, PARTITIONS};
use crate::client::Client;
use crate::payload::Payload;
use crate::process::{Process, Sample};
use crate::testbed::{Testbed, Topic};

/// How long a producer's run should last. Their rates differ tenfold, so no one count suits them all.
const PRODUCING_SECONDS: f64 = 0.4;

/// A run takes about a second. A client that needs this long has failed.
const TIMEOUT: Duration = Duration::from_secs(20);

/// Java repeats its unmeasured run until it [is warm](Sample::is_warm) this many times in a row.
const WARM_RUNS: usize = 2;
const MAX_WARM_UP: Duration = Duration::from_secs(40);

/// Enough to reach every partition, and too few to cost anything.
const FEW_RECORDS: u64 = 128;

pub(super) struct Trial<'a> {
    testbed: &'a Testbed,
    cell: &'a Cell,
    records: u64,
    /// For work that reads: a topic of `records`, and one of [`FEW_RECORDS`].
    inputs: Option<[Topic<'a>; 2]>,
}

/// What a client's unmeasured runs showed.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    records: u64,
    pub(super) set_up: SetUp,
}

/// What it takes a consumer to connect, join and commit. That cannot come before the measurement, as it does for a
/// producer, because a consumer would also fetch.
#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct SetUp {
    cpu_seconds: f64,
    seconds: f64,
}

impl<'a> Trial<'a> {
    pub(super) fn new(testbed: &'a Testbed, cell: &'a Cell) -> Result<Self> {
        let records = round_to_senders(cell.job.records as f64 * testbed.options.scale);
        let mut trial = Self { testbed, cell, records, inputs: None };
        if cell.job.work == Work::Consume || cell.job.in_group() {
            trial.inputs = Some([trial.filled(records)?, trial.filled(FEW_RECORDS)?]);
        }
        Ok(trial)
    }

    /// Does the runs that are not measured.
    pub(super) fn calibrate(&self, client: Client) -> Result<Plan> {
        let mut plan = Plan { records: self.records, set_up: SetUp::default() };
        let started = Instant::now();
        let producing = self.cell.job.work == Work::Produce;
        let mut warm_runs_left =
            if client == Client::Java { WARM_RUNS } else { usize::from(producing) };
        while warm_runs_left > 0
            && started.elapsed() < MAX_WARM_UP.mul_f64(self.testbed.options.scale)
        {
            let sample = self.run(client, plan)?;
            if producing {
                let records = sample.rate() * PRODUCING_SECONDS * self.testbed.options.scale;
                plan.records = round_to_senders(records).max(self.records);
            }
            warm_runs_left = if sample.is_warm() { warm_runs_left - 1 } else { WARM_RUNS };
        }
        if let Some([_, few]) = &self.inputs {
            // The cheaper of two, since the first may also load classes or create the group's topic.
            let set_up = || self.once(client, FEW_RECORDS, Some(few));
            let Sample { cpu_seconds, seconds, .. } =
                min_by(set_up()?, set_up()?, |a, b| a.cpu_seconds.total_cmp(&b.cpu_seconds));
            plan.set_up = SetUp { cpu_seconds, seconds };
        }
        Ok(plan)
    }

    /// One run, less the CPU of setting up.
    pub(super) fn run(&self, client: Client, plan: Plan) -> Result<Sample> {
        let sample = self.once(client, plan.records, self.inputs.as_ref().map(|[all, _]| all))?;
        // The bound matters only at a tiny `--scale`, where the difference would be noise.
        let set_up = plan.set_up.cpu_seconds.min(sample.cpu_seconds / 2.0);
        Ok(Sample { cpu_seconds: sample.cpu_seconds - set_up, ..sample })
    }

    fn once(&self, client: Client, records: u64, input: Option<&Topic>) -> Result<Sample> {
        let job = |topic| self.job(client, records, topic);
        let Some(input) = input else {
            let output = self.topic()?;
            let job = job(&output)?;
            return if client == Client::Floor { floor(job) } else { output.write(client, job) };
        };
        match (client, job(input)?) {
            (Client::Floor, job) => floor(job),
            (_, job) if job.work == Work::Pipeline => {
                let output = self.topic()?;
                let sample = input.read(client, Job { output: output.job().topic, ..job })?;
                output.expect_stored(records).map(|()| sample)
            }
            (_, job) if job.work == Work::Transactions => {
                let output = self.topic()?;
                let sample = input.read(client, Job { output: output.job().topic, ..job })?;
                // Each transaction also leaves a marker in each partition.
                let transactions = (sample.seconds / TRANSACTION_TIME.as_secs_f64()) as u64 + 1;
                let expected = records..=records + transactions * PARTITIONS as u64;
                let stored = output.stored()?;
                ensure!(
                    expected.contains(&stored),
                    "the output ends at {stored}, not {expected:?}"
                );
                Ok(sample)
            }
            (_, job) => input.read(client, job),
        }
    }

    fn job(&self, client: Client, records: u64, topic: &Topic) -> Result<Job> {
        let Job { work, threads, senders, rate, .. } = self.cell.job;
        let warm_up = match work {
            Work::Produce => records / 5,
            Work::EndToEnd | Work::Paced => FEW_RECORDS,
            _ => 0,
        };
        let batch_api = client == Client::TidegateBatch;
        let timeout = Some(TIMEOUT.mul_f64(self.testbed.options.scale.max(1.0)));
        let job = Job {
            work,
            threads,
            senders,
            rate,
            records,
            warm_up,
            batch_api,
            stream_api: client == Client::TidegateStream,
            awaited: client == Client::TidegateAwaited,
            timeout,
            ..topic.job()
        };
        if self.cell.tls { self.testbed.over_tls(job) } else { Ok(job) }
    }

    fn filled(&self, records: u64) -> Result<Topic<'a>> {
        let topic = self.topic()?;
        topic
            .fill(Job { records, batch_records: self.cell.job.batch_records, ..topic.job() })
            .map(|()| topic)
    }

    fn topic(&self) -> Result<Topic<'a>> {
        self.testbed.topic(
            PARTITIONS,
            Payload::Events(self.cell.job.value_size),
            self.cell.job.codec,
        )
    }
}

/// A count that any number of senders can share evenly.
fn round_to_senders(records: f64) -> u64 {
    (records as u64).max(1).next_multiple_of(MAX_SENDERS)
}

fn floor(job: Job) -> Result<Sample> {
    let mut command = Command::new(Client::Floor.command()?.get_program());
    command.arg("serve");
    let mut server = Process::spawn(command, &job)?;
    let job = Job { bootstrap: server.line()?, ..job };
    let sample = Process::prepare(Client::Floor.command()?, &job)?.measure()?;
    let moved = sample.report.records;
    ensure!(moved == job.records, "moved {moved} records of {}", job.records);
    Ok(sample)
}
