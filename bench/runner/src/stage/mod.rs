//! The cluster that clients run against, and the place where results go.

mod link;
mod test_cluster;
mod topic;

use std::cell::{Cell, RefCell};
use std::fmt::Display;

use anyhow::{Result, ensure};
use harness::{Kafka, PrivateKafka};
use serde_json::Value;
use tempfile::TempDir;
use tokio::runtime::Runtime;

pub(crate) use self::test_cluster::Layout;
pub(crate) use self::topic::Topic;
use crate::client::Client;
use crate::options::Options;

pub(crate) struct Stage {
    pub(crate) options: Options,
    kafka: Kafka,
    _private: Option<PrivateKafka>,
    /// Carries the proxies' traffic while this thread waits for a client.
    runtime: Runtime,
    corpora: TempDir,
    built: RefCell<Vec<Client>>,
    section: RefCell<String>,
    tidegate_failed: Cell<bool>,
}

impl Stage {
    pub(crate) fn start(options: Options, brokers: u8) -> Result<Self> {
        let runtime = Runtime::new()?;
        let (kafka, private) = if options.shared {
            (Kafka::shared()?, None)
        } else {
            eprintln!("Starting Kafka");
            let private = runtime
                .block_on(Kafka::builder().brokers(brokers).benchmark().start_out_of_turn())?;
            (Kafka::clone(&private), Some(private))
        };
        let running = kafka.brokers().len();
        ensure!(
            running >= brokers.into(),
            "these scenarios need {brokers} brokers, and the cluster has {running}"
        );
        let (built, section, tidegate_failed) = Default::default();
        Ok(Self {
            options,
            kafka,
            _private: private,
            runtime,
            corpora: TempDir::new()?,
            built,
            section,
            tidegate_failed,
        })
    }

    /// Builds a client, the first time that it is needed.
    pub(crate) fn build(&self, client: Client) -> Result<()> {
        if !self.built.borrow().contains(&client) {
            eprintln!("Building {}", client.name());
            client.build()?;
            self.built.borrow_mut().push(client);
        }
        Ok(())
    }

    /// Gives each client its runs, taking turns, so that a noisy minute falls on all alike. A client that fails is
    /// reported and left with no results.
    pub(crate) fn interleave<T>(
        &self,
        clients: &[Client],
        mut run: impl FnMut(Client) -> Result<T>,
    ) -> Vec<(Client, Vec<T>)> {
        let mut results: Vec<_> = clients.iter().map(|&client| (client, Vec::new())).collect();
        for round in 0..self.options.runs {
            for (client, runs) in results.iter_mut().filter(|(_, runs)| runs.len() == round) {
                match run(*client) {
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
        self.tidegate_failed.update(|failed| failed || client.is_ours());
        self.print(format!("No figures for {}. {error}\n", client.name()));
        self.row(client, serde_json::json!({ "error": error }));
    }

    pub(crate) fn tidegate_failed(&self) -> bool {
        self.tidegate_failed.get()
    }

    /// Starts the output of a cell or scenario.
    pub(crate) fn begin(&self, name: &str) {
        self.section.replace(name.into());
        self.print(format!("### {name}\n"));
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
