//! `tidegate transactions`.

mod abort;
mod producers;
mod view;

use anyhow::Result;
use clap::Subcommand;
use tidegate::Client;

use super::action::Run;
use super::report::{Failures, OutputFormat};
use super::select::PartitionFilter;

pub(super) const EXAMPLES: &str = "\
Examples:
  tidegate transactions list --open -b localhost:9092
  tidegate transactions describe billing-0
  tidegate transactions abort billing-0 --execute";

#[derive(Debug, Subcommand)]
pub(crate) enum Action {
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

impl Run for Action {
    async fn run(self, client: &Client, format: OutputFormat, _quiet: bool) -> Result<()> {
        let admin = &client.admin();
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
