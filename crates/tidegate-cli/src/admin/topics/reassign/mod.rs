//! `tidegate topics reassign`.

mod placement;
mod progress;
mod targets;
mod throttle;

use std::collections::BTreeSet;
use std::str::FromStr;

use anyhow::{Context, Error, Result, anyhow, ensure};
use clap::{ArgGroup, Args};
use tidegate::admin::Admin;

use self::progress::Ongoing;
use self::targets::{Move, Targets};
pub(super) use self::throttle::THROTTLED_REPLICAS;
use self::throttle::Throttle;
use crate::admin::plan::Plan;
use crate::admin::report::{Failures, OutputFormat};
use crate::admin::select::PartitionFilter;
use crate::admin::units;
use crate::interrupt::Signals;
use crate::output::{self, counted};

const EXAMPLES: &str = "\
Examples:
  tidegate topics reassign orders --onto 1,2,3,4
  tidegate topics reassign orders -p 3 --to 4,1,2 --throttle 20MB --execute
  tidegate topics reassign --status
  tidegate topics reassign orders --cancel --execute";

/// Move partitions between brokers; without --execute, only show the plan
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES, override_usage = "tidegate topics reassign [OPTIONS] [TOPICS]...")]
#[command(group = ArgGroup::new("action").required(true)
    .args(["to", "onto", "file", "status", "wait", "cancel"]))]
pub(crate) struct Reassign {
    /// The topics [default, for moves in progress: all]
    topics: Vec<String>,
    #[command(flatten)]
    filter: PartitionFilter,
    #[command(flatten)]
    targets: Targets,
    /// Copy at most this much a second to and from each broker, such as 20MB
    #[arg(long, value_name = "BYTES", value_parser = units::parse_bytes)]
    #[arg(conflicts_with_all = ["status", "cancel"])]
    throttle: Option<i64>,
    /// Start the moves, and do not wait for them
    #[arg(long, conflicts_with_all = ["status", "wait", "cancel"])]
    no_wait: bool,
    /// Show the moves in progress
    #[arg(long, conflicts_with = "execute")]
    status: bool,
    /// Wait for the moves in progress, then remove their throttle
    #[arg(long)]
    wait: bool,
    /// Cancel the moves in progress, and remove their throttle
    #[arg(long)]
    cancel: bool,
    #[command(flatten)]
    plan: Plan,
}

/// Brokers' ids, each once.
#[derive(Clone, Debug)]
pub(super) struct BrokerList(pub(super) Vec<i32>);

impl FromStr for BrokerList {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let ids = text.split(',').map(|id| id.trim().parse().ok()).collect::<Option<Vec<_>>>();
        let ids = ids.context("expected brokers' ids, such as 1,2,3")?;
        ensure!(BTreeSet::from_iter(&ids).len() == ids.len(), "a broker is named twice");
        Ok(Self(ids))
    }
}

impl Reassign {
    pub(super) async fn run(self, admin: &Admin, format: OutputFormat, quiet: bool) -> Result<()> {
        if !(self.status || self.wait || self.cancel) {
            return self.start(admin, format, quiet).await;
        }
        self.follow(admin, format, quiet).await?;
        if self.topics.is_empty()
            && (self.wait || self.plan.execute)
            && let Err(error) = throttle::warn_of_leftovers(admin).await
        {
            output::note(format_args!("warning: cannot look for other throttles: {error:#}"));
        }
        Ok(())
    }

    /// Shows, awaits or cancels the moves in progress.
    async fn follow(&self, admin: &Admin, format: OutputFormat, quiet: bool) -> Result<()> {
        let mut reassignments = admin.list_reassignments().await?;
        if !self.topics.is_empty() {
            let selected = self.filter.select(admin, &self.topics).await?;
            reassignments.retain(|name, _| selected.contains_key(name));
        }
        let mut ongoing = Ongoing::measure(admin, reassignments).await;
        if self.status {
            return format.print_rows(&ongoing);
        }
        let moves = Vec::from_iter(ongoing.iter().map(Ongoing::to_move));
        let mut throttle = Throttle::of(&self.topics, &moves);
        if self.wait {
            if let Some(rate) = self.throttle {
                throttle.apply(admin, &moves, rate).await?;
            }
            let signals = Signals::new()?;
            let printed = format.print_rows(&ongoing);
            return finish(admin, &moves, &throttle, signals, quiet).await.and(printed);
        }

        let mut failures = Failures::default();
        let mut removed = Ok(());
        if self.plan.execute {
            let outcomes = admin.cancel_reassignments(moves.iter().map(|it| it.name.clone()));
            let cancelled = failures.succeeded(outcomes.await);
            ongoing.retain(|it| cancelled.contains(&it.name));
            removed = throttle.remove(admin).await;
        }
        let printed =
            self.plan.print(format, "partitions", &ongoing, "These moves were cancelled.");
        failures.into_result().and(removed).and(printed)
    }

    async fn start(&self, admin: &Admin, format: OutputFormat, quiet: bool) -> Result<()> {
        let mut moves = self.targets.moves(admin, &self.topics, &self.filter).await?;
        let print = |moves: &[Move]| {
            self.plan.print(format, "partitions", moves, "These moves were started.")
        };
        if !self.plan.execute || moves.is_empty() {
            return print(&moves);
        }
        let mut throttle = Throttle::default();
        if let Some(rate) = self.throttle {
            throttle = Throttle::of(&[], &moves);
            throttle.apply(admin, &moves, rate).await?;
        }
        let signals = Signals::new()?;
        let mut failures = Failures::default();
        let targets = moves.iter().map(|it| (it.name.clone(), it.replicas.clone()));
        let started = failures.succeeded(admin.reassign_partitions(targets).await);
        moves.retain(|it| started.contains(&it.name));
        let printed = print(&moves);

        let finished = if self.no_wait && !moves.is_empty() {
            if !quiet && self.throttle.is_some() {
                output::note(format_args!("note: the moves stay throttled; {}", advice(&moves)));
            }
            Ok(())
        } else {
            finish(admin, &moves, &throttle, signals, quiet).await
        };
        match (failures.into_result(), finished) {
            (Err(refused), Err(unfinished)) => Err(anyhow!("{refused:#}\n{unfinished:#}")),
            (started, finished) => started.and(finished).and(printed),
        }
    }
}

/// Waits for the moves, for as long as they take, and removes their throttle.
async fn finish(
    admin: &Admin,
    moves: &[Move],
    throttle: &Throttle,
    mut signals: Signals,
    quiet: bool,
) -> Result<()> {
    let waited = tokio::select! {
        waited = progress::wait(admin, moves, quiet) => waited,
        () = signals.next() => Err(anyhow!("interrupted")),
    };
    waited.map_err(|error| anyhow!("{error:#}\nThe moves go on; {}", advice(moves)))?;
    throttle.remove(admin).await?;
    let unelected = progress::verify(admin, moves).await?;
    if !quiet {
        output::note(format_args!("moved {}", counted(moves.len() as u64, "partition")));
        if unelected > 0 {
            output::note(format_args!(
                "note: the first replica does not lead {unelected} of them yet; see `tidegate topics elect`"
            ));
        }
    }
    Ok(())
}

fn advice(moves: &[Move]) -> String {
    let topics = BTreeSet::from_iter(moves.iter().map(|it| it.name.topic()));
    let topics = Vec::from_iter(topics).join(" ");
    format!(
        "to wait for them and remove any throttle, run `tidegate topics reassign {topics} --wait`"
    )
}
