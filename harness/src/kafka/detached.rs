//! The shared cluster, which outlives the command that starts it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

use super::builder::PLAINTEXT;
use super::node::{self, Lifetime, Node};
use super::{Builder, Kafka};
use crate::java::cache;
use crate::support::{output_of, run_blocking, wait_for, workspace};

/// What `up` leaves for `down` and for tests.
#[derive(Serialize, Deserialize)]
struct State {
    bootstrap: String,
    processes: Vec<Process>,
}

#[derive(Serialize, Deserialize)]
struct Process {
    pid: u32,
    properties: PathBuf,
}

pub(super) fn up(cluster: &Builder) -> Result<Kafka> {
    let _lock = cache::lock("shared-cluster")?;
    if let Some(state) = State::load() {
        ensure!(
            !state.processes.iter().any(Process::is_running),
            "Kafka is already up at {}; run `cargo xtask kafka down` first",
            state.bootstrap
        );
    }
    clear()?;
    // Until the state is saved the nodes are owned here, so a failure stops them.
    let nodes = node::start_cluster(cluster, &nodes_directory(), Lifetime::Detached)?;
    let state = State {
        bootstrap: node::bootstrap(&nodes, PLAINTEXT),
        processes: nodes.iter().filter_map(Process::of).collect(),
    };
    let kafka = Kafka::attach(state.bootstrap.clone())?;
    fs::write(state_file(), serde_json::to_string_pretty(&state)?)?;
    for node in nodes {
        node.release();
    }
    Ok(kafka)
}

/// Ends the processes that [`Builder::up`] started and deletes their data. Says whether any ran.
pub async fn down() -> Result<bool> {
    run_blocking(|| {
        let _lock = cache::lock("shared-cluster")?;
        let mut processes = State::load().map(|state| state.processes).unwrap_or_default();
        processes.retain(Process::is_running);
        processes.iter().try_for_each(Process::kill)?;
        wait_for("Kafka to exit", || Ok(!processes.iter().any(Process::is_running)))?;
        clear()?;
        Ok(!processes.is_empty())
    })
    .await
}

pub(super) fn bootstrap() -> Option<String> {
    State::load().map(|state| state.bootstrap)
}

/// Deletes only what `up` made, as the directory may be one that the user chose.
fn clear() -> Result<()> {
    if nodes_directory().exists() {
        fs::remove_dir_all(nodes_directory())?;
    }
    Ok(())
}

fn state_file() -> PathBuf {
    nodes_directory().join("state.json")
}

fn nodes_directory() -> PathBuf {
    let chosen = env::var_os("TIDEGATE_KAFKA_DIR").and_then(|path| std::path::absolute(path).ok());
    chosen.unwrap_or_else(|| workspace().join("target/kafka")).join("tidegate-nodes")
}

impl State {
    fn load() -> Option<Self> {
        serde_json::from_slice(&fs::read(state_file()).ok()?).ok()
    }
}

impl Process {
    fn of(node: &Node) -> Option<Self> {
        Some(Self { pid: node.pid()?, properties: node.properties() })
    }

    /// Process ids are reused, so the id alone does not show that a process is ours.
    fn is_running(&self) -> bool {
        let pid = self.pid.to_string();
        let command_line = if cfg!(target_os = "linux") {
            fs::read_to_string(Path::new("/proc").join(pid).join("cmdline")).ok()
        } else {
            output_of(Command::new("ps").args(["-ww", "-o", "args=", "-p", &pid])).ok()
        };
        let ours = format!(" Node {}", self.properties.display());
        command_line.is_some_and(|line| line.replace('\0', " ").contains(&ours))
    }

    fn kill(&self) -> Result<()> {
        let pid = Pid::from_raw(self.pid.try_into()?).context("a process id cannot be zero")?;
        kill_process(pid, Signal::KILL).with_context(|| format!("cannot end process {}", self.pid))
    }
}
