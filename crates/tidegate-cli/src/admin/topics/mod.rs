//! `tidegate topics`.

mod create;
mod elect;
mod offsets;
mod reassign;
mod sizes;
mod truncate;
pub(super) mod view;

use anyhow::{Context, Result};
use clap::{ArgGroup, Args, Subcommand, value_parser};
use tidegate::Client;
use tidegate::admin::{Admin, ConfigChange, ConfigResource, ConfigSource, NewPartitions};

use super::action::Run;
use super::configs::note_unset_defaults;
use super::confirm::Confirm;
use super::report::{Failures, OutputFormat};
use crate::backup::{Backup, Restore};
use crate::parse;

pub(super) const EXAMPLES: &str = "\
Examples:
  tidegate topics list -b localhost:9092
  tidegate topics create orders -p 12 -c cleanup.policy=compact
  tidegate topics describe orders --json
  tidegate topics alter orders -c retention.ms=86400000
  tidegate topics delete orders";

#[derive(Debug, Subcommand)]
pub(crate) enum Action {
    /// List topics
    #[command(after_help = "Examples:\n  tidegate topics list --internal")]
    List {
        /// Include Kafka's own topics
        #[arg(long)]
        internal: bool,
    },
    /// Show topics' partitions, offsets and own configs
    #[command(after_help = "Examples:\n  tidegate topics describe orders payments")]
    Describe {
        /// The topics
        #[arg(required = true)]
        topics: Vec<String>,
    },
    Sizes(sizes::Sizes),
    Offsets(offsets::Offsets),
    Create(create::Create),
    Alter(Alter),
    Reassign(reassign::Reassign),
    Elect(elect::Elect),
    Truncate(truncate::Truncate),
    Backup(Backup),
    Restore(Restore),
    /// Delete topics, and their records
    #[command(after_help = "Examples:\n  tidegate topics delete orders --yes")]
    Delete {
        /// The topics
        #[arg(required = true)]
        topics: Vec<String>,
        #[command(flatten)]
        confirm: Confirm,
    },
}

/// Change a topic's configs, or add partitions
#[derive(Debug, Args)]
#[command(override_usage = "tidegate topics alter [OPTIONS] <TOPIC>")]
#[command(group = ArgGroup::new("change").required(true).multiple(true))]
#[command(after_help = "Examples:\n  tidegate topics alter orders -p 24 --unset retention.ms")]
pub(crate) struct Alter {
    /// The topic
    topic: String,
    /// Grow to this many partitions, which moves keys
    #[arg(short, long, value_name = "N", group = "change", value_parser = value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// Set a topic config
    #[arg(short, long = "config", value_name = "KEY=VALUE", group = "change", value_parser = parse::key_value)]
    configs: Vec<(String, String)>,
    /// Return a config to its default
    #[arg(long, value_name = "KEY", group = "change")]
    unset: Vec<String>,
}

impl Run for Action {
    async fn run(self, client: &Client, format: OutputFormat, quiet: bool) -> Result<()> {
        let admin = &client.admin();
        match self {
            Self::List { internal } => {
                let topics = admin.list_topics().await?;
                let shown = topics.iter().filter(|topic| internal || !topic.is_internal());
                format.print(&shown.map(view::Summary::new).collect::<Vec<_>>(), |topics| {
                    view::table(topics)
                })
            }
            Self::Describe { topics } => {
                let mut failures = Failures::default();
                let mut details = Vec::new();
                for (_, topic) in failures.successes(admin.describe_topics(topics).await) {
                    details.push(view::Details::fetch(admin, &topic, &mut failures).await);
                }
                let printed = format.print_each(details);
                failures.into_result().and(printed)
            }
            Self::Sizes(sizes) => sizes.run(admin, format).await,
            Self::Offsets(offsets) => offsets.run(admin, format).await,
            Self::Create(create) => create.run(admin, format).await,
            Self::Reassign(reassign) => reassign.run(admin, format, quiet).await,
            Self::Elect(elect) => elect.run(admin, format).await,
            Self::Truncate(truncate) => truncate.run(admin, format).await,
            Self::Backup(backup) => {
                format.print(&backup.run(client, quiet).await?, ToString::to_string)
            }
            Self::Restore(restore) => {
                format.print(&restore.run(client, quiet).await?, ToString::to_string)
            }
            Self::Alter(alter) => {
                if !quiet {
                    let topic = ConfigResource::topic(&alter.topic);
                    note_unset_defaults(admin, &topic, ConfigSource::TOPIC, &alter.unset).await;
                }
                alter.run(admin).await?;
                format.print_changes("altered", "name", [(alter.topic, Ok(()))])
            }
            Self::Delete { topics, confirm } => {
                confirm
                    .ask(format!("Delete {} and every record there?", topics.join(", ")))
                    .await?;
                format.print_changes("deleted", "name", admin.delete_topics(topics).await)
            }
        }
    }
}

impl Alter {
    /// Configs go first: if they are refused, the change that cannot be undone is not made.
    async fn run(&self, admin: &Admin) -> Result<()> {
        let alters_configs = !(self.configs.is_empty() && self.unset.is_empty());
        if alters_configs {
            let mut change = ConfigChange::new(ConfigResource::topic(&self.topic));
            for name in &self.unset {
                change = change.unset(name);
            }
            for (name, value) in &self.configs {
                change = change.set(name, value);
            }
            admin.alter_configs([change]).await.single()?;
        }
        let Some(total) = self.partitions else { return Ok(()) };
        match admin.add_partitions([NewPartitions::up_to(&self.topic, total)]).await.single() {
            grown if alters_configs => grown.context("only the configs were changed"),
            grown => Ok(grown?),
        }
    }
}
