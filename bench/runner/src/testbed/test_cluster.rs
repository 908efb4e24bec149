use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Result, ensure};
use bench_shared::{Codec, Job};

use super::Testbed;
use crate::client::Client;
use crate::payload::Payload;
use crate::process::{Process, Sample};

const PACKAGE: &str = "test-cluster";

/// The shape of some testkit clusters, each with one topic.
#[derive(Clone, Copy)]
pub(crate) struct ClusterLayout {
    pub(crate) clusters: usize,
    pub(crate) brokers: i32,
    /// The name that brokers give out for loopback.
    pub(crate) host: &'static str,
    pub(crate) partitions: i32,
}

/// Testkit clusters in a process of their own, which ends when this is dropped.
pub(crate) struct TestCluster<'a> {
    testbed: &'a Testbed,
    process: Process,
    /// A job with records of 100 B, for the caller to complete.
    pub(crate) job: Job,
}

impl Testbed {
    pub(crate) fn test_cluster(&self, layout: ClusterLayout) -> Result<TestCluster<'_>> {
        static BUILT: OnceLock<bool> = OnceLock::new();
        let mut build = harness::cargo(&format!(
            "build --release --quiet --manifest-path bench/Cargo.toml -p {PACKAGE}"
        ));
        ensure!(
            *BUILT.get_or_init(|| build.status().is_ok_and(|status| status.success())),
            "cannot build {PACKAGE}"
        );

        let payload = Payload::Events(100);
        let job = Job {
            topic: "bench".into(),
            group: "bench".into(),
            partitions: layout.partitions,
            corpus: self.corpus(payload, Codec::None)?,
            value_size: payload.size(),
            threads: 2,
            senders: 1,
            timeout: Some(Duration::from_secs(30)),
            ..Job::default()
        };
        let mut command = Command::new(std::env::current_exe()?.with_file_name(PACKAGE));
        command.args([layout.clusters.to_string(), layout.brokers.to_string(), layout.host.into()]);
        let mut process = Process::spawn(command, &job)?;
        Ok(TestCluster { testbed: self, job: Job { bootstrap: process.line()?, ..job }, process })
    }
}

impl TestCluster<'_> {
    /// Runs a job, and checks that the clusters then hold as many records as it speaks of.
    pub(crate) fn run(&mut self, client: Client, job: &Job) -> Result<Sample> {
        let sample = self.testbed.run(client, job)?;
        let handled = sample.report.records;
        let stored = self.process.request_line()?.parse::<u64>()?;
        ensure!(handled == job.records, "it reported {handled} records of {}", job.records);
        let sent = job.warm_up + job.records;
        // A peer that repeats records still has a cost worth knowing.
        if stored > sent && !client.is_ours() {
            eprintln!("{} stored {} records twice", client.name(), stored - sent);
        } else {
            ensure!(stored == sent, "the topic holds {stored} records, not {sent}");
        }
        Ok(sample)
    }
}
