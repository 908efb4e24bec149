//! `tidegate acls`.

mod flags;

use anyhow::Result;
use clap::{ArgGroup, Args, Subcommand};
use serde::Serialize;
use tidegate::Client;
use tidegate::admin::Acl;

use self::flags::{Filter, Operation, Resource};
use super::action::Run;
use super::plan::Plan;
use super::report::{Failures, OutputFormat};
use super::table::Row;
use crate::exit;

pub(super) const EXAMPLES: &str = "\
Examples:
  tidegate acls list --topic orders -b localhost:9092
  tidegate acls create --principal User:app --operation read --topic orders
  tidegate acls delete --principal User:app --execute";

#[derive(Debug, Subcommand)]
pub(crate) enum Action {
    /// List ACLs; for a resource, all that apply to it, by name, prefix or *
    #[command(after_help = "Examples:\n  tidegate acls list --principal User:app")]
    List(Filter),
    Create(Create),
    /// Delete ACLs; without --execute, only show the plan
    #[command(
        after_help = "Examples:\n  tidegate acls delete --topic pay. --prefixed --deny --execute"
    )]
    #[command(override_usage = "tidegate acls delete [OPTIONS] <--principal <NAME>|RESOURCE>")]
    #[command(group = ArgGroup::new("narrow").required(true).multiple(true)
        .args(["principal", "topic", "group", "transactional_id", "cluster"]))]
    Delete {
        #[command(flatten)]
        plan: Plan,
        #[command(flatten)]
        filter: Filter,
    },
}

/// Allow or deny a principal operations on a resource
#[derive(Debug, Args)]
#[command(
    override_usage = "tidegate acls create [OPTIONS] --principal <NAME>\n       --operation <OP> <RESOURCE>"
)]
#[command(
    after_help = "Examples:\n  tidegate acls create --principal User:app --operation read,write -t orders"
)]
pub(crate) struct Create {
    /// Whom, such as User:app or User:*
    #[arg(long, value_name = "NAME")]
    principal: String,
    /// What
    #[arg(long = "operation", value_name = "OP", value_delimiter = ',', required = true)]
    operations: Vec<Operation>,
    /// Only from this IP address
    #[arg(long, value_name = "IP", default_value = "*")]
    host: String,
    /// Deny, whatever other ACLs allow
    #[arg(long)]
    deny: bool,
    #[command(flatten)]
    resource: Resource,
}

impl Run for Action {
    async fn run(self, client: &Client, format: OutputFormat, _quiet: bool) -> Result<()> {
        let admin = &client.admin();
        let mut failures = Failures::default();
        let printed = match self {
            Self::List(filter) => format.print_rows(&rows(filter.covering(admin).await?)),
            Self::Create(create) => {
                let created = failures.successes(admin.create_acls(create.acls()?).await);
                format.print_rows(&rows(created.map(|(acl, ())| acl)))
            }
            Self::Delete { plan, filter } => {
                let mut acls = filter.exact(admin).await?;
                if plan.execute {
                    let deleted = failures.successes(admin.delete_acls(acls).await);
                    acls = deleted.flat_map(|(_, acls)| acls).collect();
                }
                plan.print(format, "acls", &rows(acls), "These ACLs were deleted.")
            }
        };
        failures.into_result().and(printed)
    }
}

impl Create {
    fn acls(&self) -> Result<Vec<Acl>> {
        let resource = self.resource.get().ok_or_else(|| {
            exit::usage("name a resource with --topic, --group, --transactional-id or --cluster")
        })?;
        let new = if self.deny { Acl::deny } else { Acl::allow };
        let acl = |operation: &Operation| {
            new(&self.principal, (*operation).into(), resource.clone()).with_host(&self.host)
        };
        Ok(self.operations.iter().map(acl).collect())
    }
}

#[derive(Serialize)]
struct Rule {
    resource_type: String,
    resource_name: String,
    pattern_type: String,
    permission: String,
    operation: String,
    principal: String,
    host: String,
}

fn rows(acls: impl IntoIterator<Item = Acl>) -> Vec<Rule> {
    let rule = |acl: Acl| Rule {
        resource_type: acl.resource().resource_type().to_string(),
        resource_name: acl.resource().name().into(),
        pattern_type: acl.resource().pattern_type().to_string(),
        permission: acl.permission().to_string(),
        operation: acl.operation().to_string(),
        principal: acl.principal().into(),
        host: acl.host().into(),
    };
    acls.into_iter().map(rule).collect()
}

impl Row<7> for Rule {
    const TITLES: [&'static str; 7] =
        ["RESOURCE", "NAME", "PATTERN", "PERMISSION", "OPERATION", "PRINCIPAL", "HOST"];

    fn cells(&self) -> [String; 7] {
        [
            &self.resource_type,
            &self.resource_name,
            &self.pattern_type,
            &self.permission,
            &self.operation,
            &self.principal,
            &self.host,
        ]
        .map(String::clone)
    }
}
