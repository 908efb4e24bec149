//! `tidegate transactions`.

mod abort;
mod producers;
mod view;

use anyhow::Result;
use clap::{Args, Subcommand};
use tidegate::admin::Admin;

use super::report::{Failures, OutputFormat};
use super::select::PartitionFilter;
use crate::connection::ConnectionArgs;

const EXAMPLES: &str = "\
Examples:
  tidegate transactions list --open -b localhost:9092
  tidegate transactions describe billing-0
  tidegate transactions abort billing-0 --execute";

/// Find the transaction that holds readers up, and abort it
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Transactions {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    format: OutputFormat,
    #[command(flatten)]
    connection: ConnectionArgs,
}

impl Transactions {
    pub(super) async fn run(self) -> Result<()> {
        self.connection
            .run(async |client| self.action.run(&client.admin(), self.format).await)
            .await
    }
}

#[derive(Debug, Subcommand)]
enum Action {
    /// List transactional ids
    #[command(after_help = "Examples:\n  tidegate transactions list --open")]
    List {
        /// Only those with a transaction that has not ended
        #[arg(long)]
        open: bool,
    },
    /// Show transactions' partitions, and what they hold back there
    #[command(after_help = "Examples:\n  tidegate transactions describe billing-0")]
    Describe {
        /// The transactional ids
        #[arg(required = true)]
        ids: Vec<String>,
    },
    /// Show the producers that partitions remember, and their open transactions
    #[command(after_help = "Examples:\n  tidegate transactions producers orders -p 3")]
    Producers {
        /// The topics
        #[arg(required = true)]
        topics: Vec<String>,
        #[command(flatten)]
        filter: PartitionFilter,
    },
    /// Find open transactions that no coordinator will end
    #[command(after_help = "Examples:\n  tidegate transactions hanging orders")]
    Hanging {
        /// The topics [default: all]
        topics: Vec<String>,
        #[command(flatten)]
        filter: PartitionFilter,
    },
    Abort(abort::Abort),
}

impl Action {
    async fn run(self, admin: &Admin, format: OutputFormat) -> Result<()> {
        let mut failures = Failures::default();
        let printed = match self {
            Self::List { open } => format.print_rows(&view::list(admin, open).await?),
            Self::Describe { ids } => {
                let mut details = Vec::new();
                for (_, found) in failures.successes(admin.describe_transactions(ids).await) {
                    details.push(view::Details::fetch(admin, &found, &mut failures).await);
                }
                format.print_each(details)
            }
            Self::Producers { topics, filter } => {
                let partitions = filter.select(admin, &topics).await?.into_keys();
                format.print_rows(&producers::named(admin, partitions, &mut failures).await)
            }
            Self::Hanging { topics, filter } => {
                let partitions = filter.select(admin, &topics).await?.into_keys();
                format.print_rows(&producers::hanging(admin, partitions, &mut failures).await?)
            }
            Self::Abort(abort) => abort.run(admin, format).await,
        };
        failures.into_result().and(printed)
    }
}
