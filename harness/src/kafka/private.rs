//! A cluster that belongs to one process, which may stop its brokers.

use std::fs::{self, File};
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use tempfile::TempDir;

use super::builder::PLAINTEXT;
use super::node::{self, Lifetime, Node};
use super::{Builder, Kafka};
use crate::BrokerId;
use crate::support::{run_blocking, wait_for};

/// A cluster that ends when this is dropped, or else with this process, so tests can share one in a
/// static. If a panic drops it, its files and logs are kept.
#[derive(Debug)]
pub struct PrivateKafka {
    // Dropped in this order: the processes, then their files, then the lock.
    kafka: Kafka,
    nodes: Arc<[Node]>,
    directory: TempDir,
    _queue_lock: Option<File>,
}

impl PrivateKafka {
    pub(super) fn start(cluster: &Builder, queue_lock: Option<File>) -> Result<Self> {
        let directory = TempDir::with_prefix("tidegate-kafka-")?;
        let nodes = node::start_cluster(cluster, directory.path(), Lifetime::EndsWithParent)?;
        let kafka = Kafka::attach(node::bootstrap(&nodes, PLAINTEXT))?;
        Ok(Self { kafka, nodes: nodes.into(), directory, _queue_lock: queue_lock })
    }

    /// The bootstrap address of a listener added with [`Builder::listener`].
    pub fn listener(&self, name: &str) -> Result<String> {
        let bootstrap = node::bootstrap(&self.nodes, name);
        ensure!(!bootstrap.is_empty(), "the cluster has no listener named {name}");
        Ok(bootstrap)
    }

    /// A directory that is deleted with the cluster, even if that is never dropped.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// Kills a broker without warning. Its partitions get new leaders some four seconds later.
    pub async fn kill(&self, broker: BrokerId) -> Result<()> {
        self.end(broker, &[Signal::KILL]).await
    }

    /// Shuts a broker down gracefully: it hands its partitions over first.
    pub async fn stop(&self, broker: BrokerId) -> Result<()> {
        self.end(broker, &[Signal::CONT, Signal::TERM]).await
    }

    /// Starts a killed or stopped broker on its old ports and data, and waits until it serves.
    pub async fn restart(&self, broker: BrokerId) -> Result<()> {
        self.with_node(broker, move |node| {
            ensure!(!node.is_running(), "broker {broker} is running; kill or stop it first");
            node.respawn()?;
            wait_for("the broker to restart", || node.check_running().map(|()| node.sees(broker)))
        })
        .await
    }

    /// Suspends a broker's process. Its sockets stay open, and nothing answers on them.
    pub fn freeze(&self, broker: BrokerId) -> Result<()> {
        find(&self.nodes, broker)?.signal(Signal::STOP)
    }

    /// Lets a frozen broker go on.
    pub fn thaw(&self, broker: BrokerId) -> Result<()> {
        find(&self.nodes, broker)?.signal(Signal::CONT)
    }

    /// Everything that a broker has logged.
    pub fn log(&self, broker: BrokerId) -> Result<String> {
        Ok(fs::read_to_string(find(&self.nodes, broker)?.log())?)
    }

    async fn end(&self, broker: BrokerId, signals: &'static [Signal]) -> Result<()> {
        self.with_node(broker, move |node| {
            signals.iter().try_for_each(|&signal| node.signal(signal))?;
            wait_for("the broker to exit", || Ok(!node.is_running()))
        })
        .await
    }

    pub(super) async fn with_node(
        &self,
        broker: BrokerId,
        work: impl FnOnce(&Node) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let nodes = Arc::clone(&self.nodes);
        run_blocking(move || work(find(&nodes, broker)?)).await
    }
}

fn find(nodes: &[Node], id: BrokerId) -> Result<&Node> {
    nodes.iter().find(|node| node.id == id).with_context(|| format!("there is no broker {id}"))
}

impl Deref for PrivateKafka {
    type Target = Kafka;

    fn deref(&self) -> &Kafka {
        &self.kafka
    }
}

impl Drop for PrivateKafka {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.directory.disable_cleanup(true);
            eprintln!("Kafka's logs are in {}", self.directory.path().display());
        }
    }
}
