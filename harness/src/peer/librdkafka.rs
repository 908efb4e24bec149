//! The librdkafka peer's program, and the mock cluster that it can serve.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{env, fs};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::json;

use super::call;
use crate::json_lines::JsonLinesProcess;
use crate::support::{cargo, output_of, run_blocking, workspace};

/// The cargo arguments that build the librdkafka peer.
pub const BUILD_LIBRDKAFKA_PEER: &str = "build --profile peer --manifest-path bench/Cargo.toml --target-dir bench/target -p rdkafka-peer";

/// The program that `TIDEGATE_RDKAFKA_PEER` names, or else this checkout's, built on first use.
pub(super) fn command() -> Result<Command> {
    static BUILT: Mutex<bool> = Mutex::new(false);

    if let Some(path) = env::var_os("TIDEGATE_RDKAFKA_PEER") {
        return Ok(Command::new(path));
    }
    let mut built = BUILT.lock();
    if !*built {
        output_of(&mut cargo(BUILD_LIBRDKAFKA_PEER)).context("cannot build the librdkafka peer")?;
        *built = true;
    }
    Ok(Command::new(workspace().join("bench/target/peer/rdkafka-peer")))
}

/// The sources from which the peer's librdkafka was built. Blocks to build it on first use.
pub fn librdkafka_directory() -> Result<PathBuf> {
    let builds = Path::new(command()?.get_program()).with_file_name("build");
    let outputs = fs::read_dir(&builds)?.filter_map(|entry| Some(entry.ok()?.path().join("out")));
    let sources = outputs.filter(|directory| directory.join("src/rdkafka.h").exists());
    let newest =
        sources.max_by_key(|directory| fs::metadata(directory).and_then(|it| it.modified()).ok());
    newest.with_context(|| format!("librdkafka's sources are not under {}", builds.display()))
}

/// librdkafka's mock cluster, which ends when this is dropped.
#[derive(Debug)]
pub struct MockCluster {
    bootstrap: String,
    process: Arc<Mutex<JsonLinesProcess>>,
}

impl MockCluster {
    /// Starts a mock cluster on loopback.
    pub async fn start(brokers: u8) -> Result<Self> {
        run_blocking(move || {
            let mut process =
                JsonLinesProcess::spawn(command()?.arg("mock").arg(brokers.to_string()))?;
            Ok(Self { bootstrap: process.receive()?, process: Arc::new(Mutex::new(process)) })
        })
        .await
    }

    /// The brokers' addresses, separated by commas.
    pub fn bootstrap(&self) -> &str {
        &self.bootstrap
    }

    /// Creates a topic.
    pub async fn create_topic(&self, topic: &str, partitions: usize) -> Result<()> {
        let request = json!({ "op": "create_topic", "topic": topic, "partitions": partitions });
        call(&self.process, request).await
    }
}
