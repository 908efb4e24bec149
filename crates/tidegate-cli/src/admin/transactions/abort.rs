//! `tidegate transactions abort`.

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;
use tidegate::admin::{Admin, TransactionState};

use super::producers::{self, Producer};
use super::view::Details;
use crate::admin::plan::{NOT_EXECUTED, Plan};
use crate::admin::report::{Failures, OutputFormat};
use crate::admin::select::PartitionFilter;
use crate::output::{self, counted};
use crate::parse;

const EXAMPLES: &str = "\
Examples:
  tidegate transactions abort billing-0 --execute
  tidegate transactions abort --hanging orders -p 3 --execute";

/// Abort a transaction; without --execute, only show the plan
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Abort {
    /// The transactional id, whose producer will be fenced
    #[arg(required_unless_present = "topics", conflicts_with_all = ["topics", "partitions", "idle_since"])]
    id: Option<String>,
    /// Instead abort those in this topic that no coordinator will end
    #[arg(long = "hanging", value_name = "TOPIC")]
    topics: Vec<String>,
    #[command(flatten)]
    filter: PartitionFilter,
    // The default is that of `transaction.max.timeout.ms`. A transaction only seems to hang if the
    // login may not describe its id, and by then its coordinator would have ended it.
    /// With --hanging, only those that have not written for this long
    #[arg(long = "idle-for", value_name = "TIME", default_value = "15m", value_parser = parse::time)]
    idle_since: i64,
    #[command(flatten)]
    plan: Plan,
}

impl Abort {
    pub(super) async fn run(self, admin: &Admin, format: OutputFormat) -> Result<()> {
        match &self.id {
            Some(id) => self.fence(admin, format, id).await,
            None => self.abort_hanging(admin, format).await,
        }
    }

    async fn fence(&self, admin: &Admin, format: OutputFormat, id: &str) -> Result<()> {
        let transaction = admin.describe_transactions([id]).await.single()?;
        let state = transaction.state();
        ensure!(
            state == TransactionState::Ongoing,
            "`{id}` has no transaction that can be aborted: its state is {state}. If readers are \
             still held up, see `tidegate transactions hanging`"
        );
        // A partition that cannot be described is no reason to leave the transaction open.
        let details = Details::fetch(admin, &transaction, &mut Failures::default()).await;
        let footer = if self.plan.execute {
            admin.fence_producers([id]).await.single()?;
            "Its producer was fenced, and whatever it had not committed was aborted."
        } else {
            NOT_EXECUTED
        };
        let plan = json!({ "executed": self.plan.execute, "transaction": details });
        format.print(&plan, |_| format!("{details}\n\n{footer}"))
    }

    async fn abort_hanging(&self, admin: &Admin, format: OutputFormat) -> Result<()> {
        let partitions = self.filter.select(admin, &self.topics).await?.into_keys();
        let mut failures = Failures::default();
        let hanging = producers::hanging(admin, partitions, &mut failures).await?.into_iter();
        let (mut idle, recent): (Vec<_>, Vec<_>) =
            hanging.partition(|it| it.last_timestamp.is_none_or(|time| time <= self.idle_since));
        if !recent.is_empty() {
            let count = counted(recent.len() as u64, "transaction");
            output::note(format_args!(
                "note: {count} wrote too recently to be included; see --idle-for"
            ));
        }
        if self.plan.execute {
            let transactions = idle.iter().filter_map(Producer::open_transaction);
            let done = failures.succeeded(admin.abort_hanging_transactions(transactions).await);
            idle.retain(|it| it.open_transaction().is_some_and(|it| done.contains(&it)));
        }
        let printed = self.plan.print(format, "hanging", &idle, "These transactions were aborted.");
        failures.into_result().and(printed)
    }
}
