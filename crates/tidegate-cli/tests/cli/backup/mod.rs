//! `topics backup` and `topics restore`.

mod interrupted;
mod on_kafka;
mod refusals;
mod whole;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;
use tidegate_testkit::{Cluster, Record};
use tokio::time::{sleep, timeout};

use crate::support::{Exited, Running, TIMEOUT, Tidegate, tidegate};

/// Brokers, and a directory for a backup.
struct Site {
    brokers: String,
    scratch: TempDir,
}

impl Site {
    fn new(brokers: &str) -> Self {
        Self { brokers: brokers.to_owned(), scratch: tempfile::tempdir().unwrap() }
    }

    fn directory(&self) -> PathBuf {
        self.scratch.path().join("DIR")
    }

    /// `tidegate topics`, where `DIR` is the backup's directory.
    fn command(&self, arguments: &str) -> Tidegate {
        let mut command = tidegate(&self.brokers, &format!("topics {arguments}"));
        command.0.current_dir(&self.scratch);
        command
    }

    async fn run(&self, arguments: &str) -> Exited {
        self.command(arguments).run().await
    }

    async fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --json")).await.text()).unwrap()
    }

    /// Waits until the manifest counts more than `least` records, and gives how many.
    async fn saved_more_than(&self, least: u64) -> u64 {
        let look = async {
            loop {
                match saved(&self.directory()) {
                    Some(records) if records > least => return records,
                    _ => sleep(Duration::from_millis(10)).await,
                }
            }
        };
        timeout(TIMEOUT, look).await.expect("nothing more was saved")
    }
}

fn saved(directory: &Path) -> Option<u64> {
    let text = fs::read_to_string(directory.join("manifest.json")).ok()?;
    let manifest: Value = serde_json::from_str(text.split_once('\n')?.1).ok()?;
    manifest["partitions"].as_array()?.iter().map(|partition| partition["records"].as_u64()).sum()
}

async fn kill(running: Running) {
    running.signal(Signal::KILL);
    let exited = running.wait().await;
    assert_eq!(exited.code, None, "it ended before the kill: {}", exited.stderr);
}

fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

fn numbered(range: std::ops::Range<i64>) -> impl Iterator<Item = Record> {
    let now = now();
    range.map(move |n| {
        Record::new(format!("{n:0200}")).with_key(n.to_string()).with_timestamp(now - n)
    })
}

/// All but their offsets.
fn contents(records: &[Record]) -> Vec<String> {
    let show = |it: &Record| {
        format!("{:?}", (it.key(), it.value(), it.timestamp(), Vec::from_iter(it.headers())))
    };
    records.iter().map(show).collect()
}

#[track_caller]
fn assert_is_copy(cluster: &Cluster, original: &str, copy: &str) {
    assert_eq!(cluster.partition_count(copy), cluster.partition_count(original));
    for partition in 0..cluster.partition_count(original).unwrap() {
        let expected = contents(&cluster.committed_records(original, partition));
        assert_eq!(cluster.end_offset(copy, partition), expected.len() as i64);
        assert!(
            contents(&cluster.records(copy, partition)) == expected,
            "partition {partition} differs"
        );
    }
}
