//! Administration on Apache Kafka, checked with Kafka's own client.

mod access;
mod groups;
mod offsets;
mod old_versions;
mod replicas;
mod testkit;
mod topics;
mod transactions;

use std::fmt::Debug;
use std::time::{Duration, Instant};

use harness::{Kafka, Result};
use tidegate::admin::Admin;
use tidegate::{Client, TopicPartition};

async fn shared() -> Result<(Kafka, Admin)> {
    let kafka = Kafka::shared()?;
    let admin = Client::connect(kafka.bootstrap()).await?.admin();
    Ok((kafka, admin))
}

/// Runs one of Kafka's tools with arguments that are separated by spaces.
async fn tool(kafka: &Kafka, class: &str, arguments: &str) -> Result<String> {
    let arguments = Vec::from_iter(arguments.split(' '));
    kafka.tool(&format!("org.apache.kafka.tools.{class}"), &arguments).await
}

/// The cells of the last row that a tool printed.
fn last_row(printed: &str) -> Vec<&str> {
    printed.trim_end().lines().last().unwrap_or_default().split_whitespace().collect()
}

fn partition(topic: &str, partition: i32) -> TopicPartition {
    TopicPartition::new(topic, partition)
}

/// Looks until the value is the expected one, for what reaches brokers a moment after it is confirmed.
async fn eventually<T: PartialEq + Debug>(
    expected: T,
    look: impl AsyncFn() -> Result<T>,
) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        let seen = look().await?;
        if seen == expected || Instant::now() > deadline {
            assert_eq!(seen, expected);
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
