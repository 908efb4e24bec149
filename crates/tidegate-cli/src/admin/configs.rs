//! `tidegate configs`.

use std::fmt;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::json;
use tidegate::Client;
use tidegate::admin::{Admin, ConfigChange, ConfigResource, ConfigSource};

use super::action::Run;
use super::report::OutputFormat;
use super::select::live_brokers;
use super::table::{Row, escaped, or_dash};
use crate::{exit, output};

pub(super) const EXAMPLES: &str = "\
Examples:
  tidegate configs describe --broker 1 -b localhost:9092
  tidegate configs alter --topic orders -c retention.ms=86400000";

#[derive(Debug, Subcommand)]
pub(crate) enum Action {
    /// Show the configs that differ from Kafka's defaults
    #[command(after_help = "Examples:\n  tidegate configs describe --topic orders --all")]
    #[command(override_usage = "tidegate configs describe [OPTIONS] <RESOURCE>")]
    Describe {
        /// Include the defaults
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        resource: Resource,
    },
    /// Set and unset configs, and leave the others as they are
    #[command(
        after_help = "Examples:\n  tidegate configs alter --all-brokers -c log.cleaner.threads=2"
    )]
    #[command(override_usage = "tidegate configs alter [OPTIONS] <RESOURCE>")]
    Alter {
        /// Set a config
        #[arg(short, long = "config", value_name = "KEY=VALUE", required_unless_present = "unset")]
        configs: Vec<Setting>,
        /// Return a config to its default
        #[arg(long, value_name = "KEY")]
        unset: Vec<String>,
        #[command(flatten)]
        resource: Resource,
    },
}

#[derive(Debug, Args)]
#[group(required = true, multiple = false)]
#[command(next_help_heading = "Resource")]
pub(crate) struct Resource {
    /// A topic
    #[arg(short, long)]
    topic: Option<String>,
    /// One broker
    #[arg(long, value_name = "ID")]
    broker: Option<i32>,
    /// The defaults that all brokers share
    #[arg(long)]
    all_brokers: bool,
    /// A group
    #[arg(long)]
    group: Option<String>,
}

/// The value of a `-c`. It may hold a password, so it is not parsed where an error would quote it.
#[derive(Clone)]
pub(crate) struct Setting(String);

impl From<String> for Setting {
    fn from(pair: String) -> Self {
        Self(pair)
    }
}

impl fmt::Debug for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Setting").finish_non_exhaustive()
    }
}

impl Run for Action {
    async fn run(self, client: &Client, format: OutputFormat, quiet: bool) -> Result<()> {
        let admin = &client.admin();
        match self {
            Self::Describe { all, resource } => {
                let (_, resource, _) = resource.find(admin).await?;
                let configs = admin.describe_configs([resource]).await.single()?;
                let shown =
                    configs.iter().filter(|(_, it)| all || it.source() != ConfigSource::DEFAULT);
                format.print_rows(&Vec::from_iter(shown.map(|(name, entry)| Config {
                    name,
                    value: entry.value(),
                    source: entry.source().to_string(),
                    read_only: entry.is_read_only(),
                    sensitive: entry.is_sensitive(),
                })))
            }
            Self::Alter { configs, unset, resource } => {
                let (kind, resource, own) = resource.find(admin).await?;
                let mut change =
                    unset.iter().fold(ConfigChange::new(resource.clone()), ConfigChange::unset);
                for Setting(pair) in &configs {
                    let pair = pair.split_once('=');
                    let (name, value) = pair.ok_or_else(|| exit::usage("-c takes KEY=VALUE"))?;
                    change = change.set(name, value);
                }
                if !quiet {
                    note_unset_defaults(admin, &resource, own, &unset).await;
                }
                admin.alter_configs([change]).await.single()?;
                let name = Some(resource.name()).filter(|name| !name.is_empty());
                let altered = json!([{ "type": kind, "name": name }]);
                format.print(&altered, |_| format!("altered {}", escaped(&resource)))
            }
        }
    }
}

/// Brokers accept any name to unset, a misspelt one too. `own` is the source of what is set on the
/// resource itself.
pub(super) async fn note_unset_defaults(
    admin: &Admin,
    resource: &ConfigResource,
    own: ConfigSource,
    names: &[String],
) {
    if names.is_empty() {
        return;
    }
    // Whatever is wrong, the change itself will say.
    let Ok(configs) = admin.describe_configs([resource.clone()]).await.single() else { return };
    for name in names {
        let reason = match configs.get(name) {
            Some(entry) if entry.source() == own => continue,
            Some(_) => "it has the default already",
            None => "the broker lists no such config; check the spelling",
        };
        // Whatever follows `=` may be a password.
        let name = name.split_once('=').map_or(name.clone(), |(key, _)| format!("{key}=..."));
        output::note(format_args!("note: unsetting `{name}` changes nothing: {reason}"));
    }
}

impl Resource {
    /// The name of its type, the resource, and the source of the configs that are set on it.
    async fn find(self, admin: &Admin) -> Result<(&'static str, ConfigResource, ConfigSource)> {
        Ok(match self {
            Self { topic: Some(topic), .. } => {
                ("topic", ConfigResource::topic(topic), ConfigSource::TOPIC)
            }
            Self { group: Some(group), .. } => {
                ("group", ConfigResource::group(group), ConfigSource::GROUP)
            }
            Self { broker: Some(id), .. } => {
                live_brokers(admin, &[id]).await?;
                ("broker", ConfigResource::broker(id), ConfigSource::BROKER)
            }
            _ => ("broker", ConfigResource::broker_defaults(), ConfigSource::BROKER_DEFAULTS),
        })
    }
}

#[derive(Serialize)]
struct Config<'a> {
    name: &'a str,
    value: Option<&'a str>,
    source: String,
    read_only: bool,
    sensitive: bool,
}

impl Row<3> for Config<'_> {
    const TITLES: [&'static str; 3] = ["CONFIG", "SOURCE", "VALUE"];

    fn cells(&self) -> [String; 3] {
        let value = if self.sensitive { "(secret)".into() } else { or_dash(self.value) };
        [self.name.into(), self.source.clone(), value]
    }
}
