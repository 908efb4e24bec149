//! `tidegate dev-cluster`.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, value_parser};
use tidegate_testkit::{Cluster, SchemaRegistry};

use crate::interrupt::Signals;
use crate::output;

/// Kafka's default. Some clients assign only once, and rely on it when a consumer starts just before
/// the producer that creates its topic.
const INITIAL_REBALANCE_DELAY: Duration = Duration::from_secs(3);

const EXAMPLES: &str = "\
Examples:
  tidegate dev-cluster
  tidegate dev-cluster --brokers 3 --port 19092 --topic orders:12
  tidegate dev-cluster --registry";

/// Serve a cluster on loopback for development; its data is in memory only
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct DevCluster {
    /// How many brokers
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(i32).range(1..=1000))]
    brokers: i32,
    /// The first broker's port, which the others follow; 0 picks free ones
    #[arg(long, value_name = "P", default_value_t = 9092)]
    port: u16,
    /// Create a topic
    #[arg(long = "topic", value_name = "NAME:PARTITIONS", value_parser = topic)]
    topics: Vec<(String, i32)>,
    /// Also serve a schema registry, on port 8081 or as given
    #[arg(long, value_name = "P", num_args = 0..=1, default_missing_value = "8081")]
    registry: Option<u16>,
}

impl DevCluster {
    pub(super) async fn run(self) -> Result<()> {
        let mut signals = Signals::new()?;
        let mut builder = Cluster::builder()
            .brokers(self.brokers)
            .first_port(self.port)
            .initial_rebalance_delay(INITIAL_REBALANCE_DELAY)
            .request_log(0);
        for (name, partitions) in &self.topics {
            builder = builder.topic(name, *partitions);
        }
        let cluster = builder.start().await.context("cannot start the cluster")?;
        let mut registry = None;
        if let Some(port) = self.registry {
            let started = SchemaRegistry::start(port).await;
            registry =
                Some(started.with_context(|| format!("cannot start the registry on port {port}"))?);
            output::note(
                "The registry takes any schema: it checks no compatibility, and asks for no login.",
            );
        }

        output::note("Data is in memory only, and is lost when this ends. Press Ctrl-C to stop.");
        output::line(cluster.bootstrap())?;
        if let Some(registry) = &registry {
            output::line(registry.url())?;
        }
        signals.next().await;
        Ok(())
    }
}

fn topic(text: &str) -> Result<(String, i32)> {
    let (name, partitions) = text.split_once(':').unwrap_or((text, "1"));
    let partitions = partitions.parse().ok().filter(|count| (1..=100_000).contains(count));
    Ok((
        name.to_owned(),
        partitions.context("expected NAME:PARTITIONS, with 1 to 100000 partitions")?,
    ))
}
