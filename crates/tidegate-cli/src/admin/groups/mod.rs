//! `tidegate groups`.

mod committed;
mod delete_offsets;
pub(super) mod lag;
mod reset;
mod view;

use anyhow::Result;
use clap::Subcommand;
use tidegate::Client;

use super::action::Run;
use super::confirm::Confirm;
use super::report::{Failures, OutputFormat};

pub(super) const EXAMPLES: &str = "\
Examples:
  tidegate groups list -b localhost:9092
  tidegate groups lag billing --watch
  tidegate groups reset billing -t orders --to 2h --execute";

#[derive(Debug, Subcommand)]
pub(crate) enum Action {
    /// List groups
    #[command(after_help = "Examples:\n  tidegate groups list --json")]
    List,
    /// Show groups' members and their partitions
    #[command(after_help = "Examples:\n  tidegate groups describe billing")]
    Describe {
        /// The groups
        #[arg(required = true)]
        groups: Vec<String>,
    },
    Lag(lag::Lag),
    Reset(reset::Reset),
    DeleteOffsets(delete_offsets::DeleteOffsets),
    /// Remove static members that have stopped, so that their partitions move now
    #[command(
        after_help = "Examples:\n  tidegate groups remove-members billing billing-0 billing-1"
    )]
    RemoveMembers {
        /// The group
        group: String,
        /// The members' group.instance.id
        #[arg(required = true)]
        instances: Vec<String>,
    },
    /// Delete groups, and their committed offsets
    #[command(after_help = "Examples:\n  tidegate groups delete billing --yes")]
    Delete {
        /// The groups
        #[arg(required = true)]
        groups: Vec<String>,
        #[command(flatten)]
        confirm: Confirm,
    },
}

impl Run for Action {
    async fn run(self, client: &Client, format: OutputFormat, _quiet: bool) -> Result<()> {
        let admin = &client.admin();
        match self {
            Self::List => {
                let groups = admin.list_groups().await?;
                format.print(&groups.iter().map(view::Summary::new).collect::<Vec<_>>(), |groups| {
                    view::table(groups)
                })
            }
            Self::Describe { groups } => {
                let mut failures = Failures::default();
                let groups: Vec<_> =
                    failures.successes(admin.describe_groups(groups).await).collect();
                let printed = format.print_each(
                    groups.iter().map(|(_, group)| view::Details::new(group)).collect(),
                );
                failures.into_result().and(printed)
            }
            Self::Lag(lag) => lag.run(client, format).await,
            Self::Reset(reset) => reset.run(admin, format).await,
            Self::DeleteOffsets(delete) => delete.run(admin, format).await,
            Self::RemoveMembers { group, instances } => {
                let outcomes = admin.remove_members(&group, instances).await;
                format.print_changes("removed", "instance_id", outcomes)
            }
            Self::Delete { groups, confirm } => {
                confirm
                    .ask(format!("Delete {} and every committed offset there?", groups.join(", ")))
                    .await?;
                format.print_changes("deleted", "group", admin.delete_groups(groups).await)
            }
        }
    }
}
