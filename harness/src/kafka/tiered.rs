//! Tiered storage over a directory, as slow as a test wants it.

use std::fs;
use std::time::Duration;

use anyhow::Result;

use super::builder::PLAINTEXT;
use super::{Builder, PrivateKafka};
use crate::BrokerId;
use crate::support::wait_for;

/// Beside the nodes' own directories, in which they run.
const STORE: &str = "remote";

impl Builder {
    /// Lets topics with `remote.storage.enable` move their segments to a directory that the brokers
    /// share. It needs Kafka 3.6.
    pub fn tiered_storage(self) -> Self {
        self.property("remote.log.storage.system.enable", true)
            .property("remote.log.storage.manager.class.name", "DirectoryStorage")
            .property("rsm.config.directory", format!("../{STORE}"))
            .property("remote.log.manager.task.interval.ms", 500)
            .property("remote.log.metadata.manager.listener.name", PLAINTEXT)
            .property("rlmm.config.remote.log.metadata.topic.num.partitions", 1)
            .property("rlmm.config.remote.log.metadata.topic.replication.factor", 1)
            .property("rlmm.config.remote.log.metadata.topic.min.isr", 1)
    }
}

impl PrivateKafka {
    /// Gives each later read of a topic from [tiered storage](Builder::tiered_storage) this time to
    /// its first byte, and this bandwidth.
    pub fn set_storage_speed(
        &self,
        topic: &str,
        latency: Duration,
        bytes_per_second: u64,
    ) -> Result<()> {
        let store = self.directory().join(STORE);
        fs::create_dir_all(&store)?;
        let speed = format!("{} {bytes_per_second}", latency.as_millis());
        Ok(fs::write(store.join(format!("{topic}.speed")), speed)?)
    }

    /// Waits until a broker has deleted its own copy of a partition's records before `offset`.
    pub async fn await_local_start(
        &self,
        broker: BrokerId,
        (topic, partition): (&str, i32),
        offset: i64,
    ) -> Result<()> {
        let name = format!("{topic}-{partition}");
        self.with_node(broker, move |node| {
            wait_for("segments to move to tiered storage", || {
                node.check_running()?;
                let mut base_offsets = Vec::new();
                for entry in fs::read_dir(node.data().join(&name))? {
                    if let Some(base) = entry?.file_name().to_string_lossy().strip_suffix(".log") {
                        base_offsets.push(base.parse::<i64>()?);
                    }
                }
                Ok(base_offsets.into_iter().min().is_some_and(|start| start >= offset))
            })
        })
        .await
    }
}
