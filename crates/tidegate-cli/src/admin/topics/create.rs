//! `tidegate topics create`.

use anyhow::{Context, Result};
use clap::{Args, value_parser};
use tidegate::admin::{Admin, ConfigResource, ConfigSource, NewTopic};

use super::reassign::{BrokerList, THROTTLED_REPLICAS};
use crate::admin::report::OutputFormat;
use crate::parse;

const EXAMPLES: &str = "\
Examples:
  tidegate topics create orders -p 12 -r 3 -c cleanup.policy=compact
  tidegate topics create orders.retry --like orders
  tidegate topics create pinned --replicas 1,2 --replicas 2,3";

/// Create topics
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Create {
    /// The topics
    #[arg(required = true)]
    topics: Vec<String>,
    /// Partitions [default: the cluster's]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// Replicas [default: the cluster's]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(i16).range(1..))]
    replication_factor: Option<i16>,
    /// One partition's brokers, leader first; repeat it for each
    #[arg(long, value_name = "ID,...", conflicts_with_all = ["partitions", "replication_factor"])]
    replicas: Vec<BrokerList>,
    /// Set a topic config
    #[arg(short, long = "config", value_name = "KEY=VALUE", value_parser = parse::key_value)]
    configs: Vec<(String, String)>,
    /// Take whatever is not given from this topic
    #[arg(long, value_name = "TOPIC")]
    like: Option<String>,
}

impl Create {
    pub(super) async fn run(mut self, admin: &Admin, format: OutputFormat) -> Result<()> {
        if let Some(model) = self.like.take() {
            self.complete_from(admin, &model).await?;
        }
        let topics = self.topics.iter().map(|name| self.topic(name));
        format.print_changes("created", "name", admin.create_topics(topics).await)
    }

    async fn complete_from(&mut self, admin: &Admin, model: &str) -> Result<()> {
        let described = admin.describe_topics([model]).await.single()?;
        let partitions = described.partitions();
        if self.replicas.is_empty() {
            // A partition that is being moved has both its old and its new replicas.
            let factor = partitions.iter().map(|partition| partition.replicas().len()).min();
            self.partitions = self.partitions.or(partitions.len().try_into().ok());
            self.replication_factor =
                self.replication_factor.or(factor.and_then(|n| n.try_into().ok()));
        }
        let configs = admin.describe_configs([ConfigResource::topic(model)]).await.single()?;
        for (name, entry) in configs {
            let is_given = self.configs.iter().any(|(given, _)| *given == name);
            if entry.source() != ConfigSource::TOPIC
                || is_given
                || THROTTLED_REPLICAS.contains(&&*name)
            {
                continue;
            }
            let value = entry.value().with_context(|| {
                format!("the broker does not reveal `{name}` of topic `{model}`; set it with -c")
            })?;
            self.configs.push((name, value.to_owned()));
        }
        Ok(())
    }

    fn topic(&self, name: &str) -> NewTopic {
        let mut topic =
            NewTopic::new(name).replicas(self.replicas.iter().map(|list| list.0.clone()));
        if let Some(partitions) = self.partitions {
            topic = topic.partitions(partitions);
        }
        if let Some(factor) = self.replication_factor {
            topic = topic.replication_factor(factor);
        }
        for (name, value) in &self.configs {
            topic = topic.config(name, value);
        }
        topic
    }
}
