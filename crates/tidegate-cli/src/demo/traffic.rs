//! The demo's traffic: a writer and a checking reader for each partition.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tidegate::reader::Partition;
use tidegate::{Producer, Record};

use crate::rate_limiter::RateLimiter;

pub(super) const PER_SECOND: u32 = 2_000;
pub(super) const RECORD_BYTES: usize = 500;

/// What a slow reader spends on each record.
const SLOW_WORK: Duration = Duration::from_millis(10);

/// How much of one partition has been read, and the switch that slows its reader.
#[derive(Debug, Default)]
pub(super) struct Traffic {
    pub(super) read: Cell<u64>,
    pub(super) slow: Cell<bool>,
}

impl Traffic {
    pub(super) async fn write(
        &self,
        producer: &Producer,
        (topic, partition): (&str, i32),
        total: u64,
    ) -> Result<()> {
        let limiter = RateLimiter::new(PER_SECOND);
        for index in 0..total {
            limiter.wait_until_due(index).await;
            let value = value(partition, index);
            producer.send(Record::to(topic).partition(partition).value(value)).await?;
        }
        Ok(producer.flush().await?)
    }

    /// Fails unless exactly the records that `write` sends arrive, in its order.
    pub(super) async fn check(&self, mut partition: Partition, total: u64) -> Result<()> {
        let number = partition.topic_partition().partition();
        for index in 0..total {
            let message = partition.recv().await?.context("interrupted")?;
            ensure!(
                message.value() == Some(&value(number, index)),
                "offset {} of partition {number} is not record {index}",
                message.offset()
            );
            if self.slow.get() {
                tokio::time::sleep(SLOW_WORK).await;
            }
            self.read.set(index + 1);
        }
        let extra = partition.recv_backlog().await?;
        ensure!(extra.is_none(), "partition {number} holds more records than were sent");
        Ok(())
    }
}

fn value(partition: i32, index: u64) -> [u8; RECORD_BYTES] {
    let mut value = [index as u8; RECORD_BYTES];
    value[..4].copy_from_slice(&partition.to_be_bytes());
    value[4..12].copy_from_slice(&index.to_be_bytes());
    value
}
