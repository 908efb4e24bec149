//! The cluster that clients run against, and the printing of results.

mod proxy;
mod test_cluster;
mod tls;
mod topic;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use bench_shared::Job;
use harness::{Kafka, PrivateKafka};
use serde_json::Value;
use tempfile::TempDir;
use tokio::runtime::Runtime;

pub(crate) use self::proxy::ProxiedCluster;
pub(crate) use self::test_cluster::ClusterLayout;
pub(crate) use self::topic::Topic;
use crate::client::Client;
use crate::options::Options;
use crate::process::{Process, Sample};

pub(crate) struct Testbed {
    pub(crate) options: Options,
    kafka: Kafka,
    private: Option<PrivateKafka>,
    /// The CA certificate of the TLS listener, if there is one.
    authority: Option<PathBuf>,
    /// Carries the proxies' traffic while this thread waits for a client.
    runtime: Runtime,
    files: TempDir,
    built: RefCell<BTreeMap<Client, Result<(), String>>>,
    /// The Java peer between jobs, and how many cores it has.
    jvm: RefCell<Option<(Process, usize)>>,
    section: RefCell<String>,
    failed: Cell<bool>,
}

impl Testbed {
    pub(crate) fn start(options: Options, brokers: u8, tls: bool) -> Result<Self> {
        let runtime = Runtime::new()?;
        let files = TempDir::new()?;
        let mut authority = None;
        let (kafka, private) = if options.shared {
            (Kafka::shared()?, None)
        } else {
            eprintln!("Starting Kafka");
            // The system's socket buffers grow well past Kafka's default of 100 KiB.
            let mut cluster = Kafka::builder()
                .brokers(brokers)
                .benchmark()
                .property("socket.send.buffer.bytes", -1)
                .property("socket.receive.buffer.bytes", -1);
            if tls {
                let trust;
                (cluster, trust) = tls::add_listener(cluster, files.path())?;
                authority = Some(trust);
            }
            let private = runtime.block_on(cluster.start_out_of_turn())?;
            (Kafka::clone(&private), Some(private))
        };
        let running = kafka.brokers().len();
        ensure!(
            running >= brokers.into(),
            "these scenarios need {brokers} brokers, and the cluster has {running}"
        );
        Ok(Self {
            options,
            kafka,
            private,
            authority,
            runtime,
            files,
            built: RefCell::default(),
            jvm: RefCell::default(),
            section: RefCell::default(),
            failed: Cell::new(false),
        })
    }

    /// A directory that lasts as long as the testbed.
    pub(crate) fn files(&self) -> &Path {
        self.files.path()
    }

    /// Builds a client, the first time that it is needed.
    pub(crate) fn build(&self, client: Client) -> Result<()> {
        let mut built = self.built.borrow_mut();
        let outcome = built.entry(client).or_insert_with(|| {
            eprintln!("Building {}", client.name());
            client.build().map_err(|error| format!("{error:#}"))
        });
        outcome.clone().map_err(|error| anyhow!(error))
    }

    /// Measures one job. Each has a process of its own, except that Java's is kept so that its code stays compiled.
    pub(crate) fn run(&self, client: Client, job: &Job) -> Result<Sample> {
        if client != Client::Java || job.batch_records.is_some() {
            return Process::prepare(client.command()?, job)?.measure();
        }
        let mut jvm = match self.jvm.take().filter(|&(_, cores)| cores == job.threads) {
            Some((jvm, _)) => jvm.prepare_again(job)?,
            None => Process::prepare(client.command()?, job)?,
        };
        let sample = jvm.measure()?;
        // It replies once it has closed its connections.
        jvm.request_line()?;
        self.jvm.replace(Some((jvm, job.threads)));
        Ok(sample)
    }

    /// Gives each client its runs, taking turns, so that a noisy minute falls on all alike. A client that fails or
    /// cannot be built is reported and left with no results.
    pub(crate) fn interleave<T>(
        &self,
        clients: &[Client],
        mut run: impl FnMut(Client) -> Result<T>,
    ) -> Vec<(Client, Vec<T>)> {
        let mut results: Vec<_> = clients.iter().map(|&client| (client, Vec::new())).collect();
        // Before anything is measured. A failure comes up again in that client's first turn.
        for &client in clients {
            let _ = self.build(client);
        }
        for round in 0..self.options.runs {
            for (client, runs) in results.iter_mut().filter(|(_, runs)| runs.len() == round) {
                match self.build(*client).and_then(|()| run(*client)) {
                    Ok(result) => runs.push(result),
                    Err(error) => {
                        runs.clear();
                        self.report_failure(*client, &format!("{error:#}"));
                    }
                }
            }
        }
        results
    }

    fn report_failure(&self, client: Client, error: &str) {
        self.failed.update(|failed| failed || client.is_ours());
        self.print(format!("No figures for {}. {error}\n", client.name()));
        self.row(client, serde_json::json!({ "error": error }));
    }

    /// Whether Tidegate has failed, or a section could not be set up.
    pub(crate) fn failed(&self) -> bool {
        self.failed.get()
    }

    /// Runs a cell or scenario under its heading. If that fails, the others still run.
    pub(crate) fn section(&self, name: &str, run: impl FnOnce() -> Result<()>) {
        let started = Instant::now();
        self.section.replace(name.into());
        self.print(format!("### {name}\n"));
        if let Err(error) = run() {
            self.failed.set(true);
            self.print(format!("It could not be set up: {error:#}\n"));
        }
        eprintln!("{name} took {:.0?}\n", started.elapsed());
    }

    /// Prints for people.
    pub(crate) fn print(&self, text: impl Display) {
        if self.options.json { eprintln!("{text}") } else { println!("{text}") }
    }

    /// Prints an object for programs, if they asked.
    pub(crate) fn row(&self, client: Client, mut row: Value) {
        if self.options.json {
            row["name"] = self.section.borrow().as_str().into();
            row["client"] = client.name().into();
            println!("{row}");
        }
    }
}
