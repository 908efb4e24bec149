//! One broker or controller: its directory, its ports and its process.

use std::collections::BTreeMap;
use std::env;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};

use super::builder::PLAINTEXT;
use super::{Builder, properties};
use crate::support::{tail, wait_for};
use crate::{BrokerId, ReservedPort, java, probe};

pub(super) const HOST: &str = "127.0.0.1";
pub(super) const CONTROLLER: BrokerId = 1000;

/// Whether a node ends with the process that started it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Lifetime {
    EndsWithParent,
    Detached,
}

/// Dropping a node kills its process, unless that was [released](Self::release).
#[derive(Debug)]
pub(super) struct Node {
    pub(super) id: BrokerId,
    /// By listener name.
    pub(super) ports: BTreeMap<String, ReservedPort>,
    directory: PathBuf,
    cluster: Builder,
    lifetime: Lifetime,
    process: Mutex<Option<Child>>,
}

/// Starts a controller and brokers under `root`, and waits until all the brokers know each other.
pub(super) fn start_cluster(
    cluster: &Builder,
    root: &Path,
    lifetime: Lifetime,
) -> Result<Vec<Node>> {
    ensure!(cluster.brokers > 0, "a cluster needs at least one broker");
    let controller_port = ReservedPort::new()?;
    let format = if cluster.has_zookeeper() { Vec::new() } else { format_arguments(cluster) };
    let mut nodes = Vec::new();
    for id in [CONTROLLER].into_iter().chain(1..=cluster.brokers.into()) {
        let ports = if id == CONTROLLER {
            [("CONTROLLER".into(), controller_port.clone())].into()
        } else {
            let names = cluster.listeners.keys();
            names.map(|name| Ok((name.clone(), ReservedPort::new()?))).collect::<Result<_>>()?
        };
        let directory = root.join(format!("node-{id}"));
        fs::create_dir_all(&directory)?;
        let process = Mutex::default();
        let node = Node { id, ports, directory, cluster: cluster.clone(), lifetime, process };
        fs::write(node.properties(), properties::render(cluster, &node, controller_port.number()))?;
        nodes.push(node);
    }
    // In one process, the controller's runs the brokers too.
    let nodes_per_process = if cluster.is_one_process() { nodes.len() } else { 1 };
    for together in nodes.chunks(nodes_per_process) {
        together[0].spawn(&together[1..], &format)?;
    }
    wait_for("the brokers to start", || {
        nodes.iter().step_by(nodes_per_process).try_for_each(Node::check_running)?;
        let brokers = || nodes.iter().filter(|node| node.id != CONTROLLER);
        Ok(brokers().all(|node| brokers().all(|other| node.sees(other.id))))
    })?;
    Ok(nodes)
}

/// The addresses of a listener on every broker, separated by commas.
pub(super) fn bootstrap(nodes: &[Node], listener: &str) -> String {
    nodes.iter().filter_map(|node| node.address(listener)).collect::<Vec<_>>().join(",")
}

fn format_arguments(cluster: &Builder) -> Vec<String> {
    // Sixteen bytes in base64, whose last character holds only two bits.
    let id: String = (0..21).map(|_| fastrand::alphanumeric()).chain(['A']).collect();
    let fixed = ["format", "--cluster-id", &id].map(String::from);
    let features = cluster.features.iter().map(|(name, level)| format!("--feature={name}={level}"));
    let users = cluster.scram_users.iter().map(|(name, password)| {
        format!("--add-scram=SCRAM-SHA-256=[name={name},password={password}]")
    });
    fixed.into_iter().chain(features).chain(users).collect()
}

impl Node {
    /// Starts a process for this node and the `others`. It first runs the storage tool, if that is
    /// given arguments.
    fn spawn(&self, others: &[Node], format: &[String]) -> Result<()> {
        let log = File::options().create(true).append(true).open(self.log())?;
        let ends_with_parent = self.lifetime == Lifetime::EndsWithParent;
        let mut java = java::command(&self.cluster.version, self.cluster.tuning)?;
        if ends_with_parent && let Some(root) = self.directory.parent() {
            java.arg(format!("-DdeleteWhenParentEnds={}", root.display()));
        }
        if !others.is_empty() {
            java.args(["-Xms1g", "-Xmx2g"]);
        }
        java.args(
            self.cluster.system_properties.iter().map(|(name, value)| format!("-D{name}={value}")),
        );
        let child = java
            .arg(format!("-Dzookeeper={}", self.cluster.has_zookeeper() && self.id == CONTROLLER))
            .arg("-Dzookeeper.jmx.log4j.disable=true")
            .arg("-Dorg.slf4j.simpleLogger.showDateTime=true")
            .arg("-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS")
            .arg("Node")
            .arg(env::join_paths([self].into_iter().chain(others).map(Node::properties))?)
            .args(format)
            .current_dir(&self.directory)
            .stdin(if ends_with_parent { Stdio::piped() } else { Stdio::null() })
            .stdout(log.try_clone()?)
            .stderr(log)
            // A group of its own escapes the terminal's signals, and is thawed when orphaned.
            .process_group(0)
            .spawn()
            .context("cannot run `java`; Kafka needs Java 17 or later")?;
        *self.process.lock() = Some(child);
        Ok(())
    }

    /// Starts the process again, on its old data.
    pub(super) fn respawn(&self) -> Result<()> {
        // A broker exits if ZooKeeper still holds the session of its last run.
        if self.cluster.has_zookeeper() {
            std::thread::sleep(properties::ZOOKEEPER_SESSION);
        }
        self.spawn(&[], &[])
    }

    pub(super) fn signal(&self, signal: Signal) -> Result<()> {
        let process = self.process.lock();
        let child =
            process.as_ref().with_context(|| format!("node {} has no running process", self.id))?;
        Ok(kill_process(Pid::from_child(child), signal)?)
    }

    pub(super) fn is_running(&self) -> bool {
        let mut process = self.process.lock();
        process.take_if(|child| !matches!(child.try_wait(), Ok(None)));
        process.is_some()
    }

    /// Fails with the end of the log if the process has ended.
    pub(super) fn check_running(&self) -> Result<()> {
        if self.is_running() {
            return Ok(());
        }
        let log = fs::read_to_string(self.log())?;
        bail!("Kafka's node {} exited. Its log ends:\n{}", self.id, tail(&log))
    }

    /// Whether this broker answers, and counts `broker` as alive.
    pub(super) fn sees(&self, broker: BrokerId) -> bool {
        let live = self.address(PLAINTEXT).and_then(|address| probe::live_brokers(&address).ok());
        live.is_some_and(|live| live.contains_key(&broker))
    }

    pub(super) fn pid(&self) -> Option<u32> {
        self.process.lock().as_ref().map(Child::id)
    }

    /// Lets the process outlive this value.
    pub(super) fn release(self) {
        self.process.lock().take();
    }

    /// The properties file. Its path is on the process's command line, and so identifies it.
    pub(super) fn properties(&self) -> PathBuf {
        self.directory.join("server.properties")
    }

    pub(super) fn data(&self) -> PathBuf {
        self.directory.join("data")
    }

    pub(super) fn log(&self) -> PathBuf {
        self.directory.join("server.log")
    }

    fn address(&self, listener: &str) -> Option<String> {
        self.ports.get(listener).map(|port| format!("{HOST}:{port}"))
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if let Some(mut child) = self.process.get_mut().take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
