//! `tidegate quotas`.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::json;
use tidegate::Client;
use tidegate::admin::{QuotaChange, QuotaEntity};

use super::action::Run;
use super::report::OutputFormat;
use super::table::{Row, comma_separated, escaped};
use crate::exit;

pub(super) const EXAMPLES: &str = "\
Examples:
  tidegate quotas list -b localhost:9092
  tidegate quotas alter --user app -c producer_byte_rate=1000000";

#[derive(Debug, Subcommand)]
pub(crate) enum Action {
    /// List the quotas of every entity that has these parts
    #[command(after_help = "Examples:\n  tidegate quotas list --user app")]
    List(Entity),
    /// Set and remove one entity's limits
    #[command(override_usage = "tidegate quotas alter [OPTIONS] <ENTITY>")]
    #[command(
        after_help = "Examples:\n  tidegate quotas alter --default-client-id --unset consumer_byte_rate"
    )]
    Alter {
        /// Set a limit, such as producer_byte_rate, consumer_byte_rate or request_percentage
        #[arg(short = 'c', long = "config", value_name = "KEY=N", value_parser = limit)]
        #[arg(required_unless_present = "unset")]
        limits: Vec<(String, f64)>,
        /// Remove a limit
        #[arg(long, value_name = "KEY")]
        unset: Vec<String>,
        #[command(flatten)]
        entity: Entity,
    },
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Entity")]
pub(crate) struct Entity {
    /// A user, without User:
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Each user that has no quota of its own
    #[arg(long, conflicts_with = "user")]
    default_user: bool,
    /// A client id
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// Each client id that has no quota of its own
    #[arg(long, conflicts_with = "client_id")]
    default_client_id: bool,
    /// An IP address
    #[arg(long)]
    ip: Option<String>,
    /// Each IP address that has no quota of its own
    #[arg(long, conflicts_with = "ip")]
    default_ip: bool,
}

impl Run for Action {
    async fn run(self, client: &Client, format: OutputFormat, _quiet: bool) -> Result<()> {
        let admin = &client.admin();
        match self {
            Self::List(entity) => {
                let quotas = admin.list_quotas(entity.get()).await?;
                format.print_rows(&Vec::from_iter(quotas.iter().map(|quota| Quota {
                    entity: quota.entity().parts().collect(),
                    limits: quota.limits(),
                })))
            }
            Self::Alter { limits, unset, entity } => {
                let entity = entity.get();
                if entity.parts().next().is_none() {
                    return Err(exit::usage("name a --user, --client-id or --ip, or a default"));
                }
                let mut change =
                    unset.iter().fold(QuotaChange::new(entity.clone()), QuotaChange::unset);
                for (name, limit) in limits {
                    change = change.set(name, limit);
                }
                admin.alter_quotas([change]).await.single()?;
                let altered = json!([{ "entity": BTreeMap::from_iter(entity.parts()) }]);
                format.print(&altered, |_| format!("altered the quotas of {}", escaped(&entity)))
            }
        }
    }
}

impl Entity {
    fn get(self) -> QuotaEntity {
        let mut entity = QuotaEntity::new();
        if let Some(name) = self.user {
            entity = entity.user(name);
        } else if self.default_user {
            entity = entity.default_user();
        }
        if let Some(id) = self.client_id {
            entity = entity.client_id(id);
        } else if self.default_client_id {
            entity = entity.default_client_id();
        }
        if let Some(address) = self.ip {
            entity = entity.ip(address);
        } else if self.default_ip {
            entity = entity.default_ip();
        }
        entity
    }
}

fn limit(pair: &str) -> Result<(String, f64)> {
    let parse = |(name, value): (&str, &str)| Some((name.to_owned(), value.parse().ok()?));
    pair.split_once('=').and_then(parse).context("expected KEY=NUMBER")
}

#[derive(Serialize)]
struct Quota<'a> {
    /// The name of each part, which a default lacks.
    entity: BTreeMap<&'a str, Option<&'a str>>,
    limits: &'a BTreeMap<String, f64>,
}

impl Row<4> for Quota<'_> {
    const TITLES: [&'static str; 4] = ["USER", "CLIENT ID", "IP", "LIMITS"];

    fn cells(&self) -> [String; 4] {
        let part =
            |part| self.entity.get(part).map_or("-", |name| name.unwrap_or("(default)")).into();
        let limits = self.limits.iter().map(|(name, limit)| format!("{name}={limit}"));
        [part("user"), part("client-id"), part("ip"), comma_separated(limits)]
    }
}
