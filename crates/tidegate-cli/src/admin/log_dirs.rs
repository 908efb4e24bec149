//! `tidegate log-dirs`.

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use serde::Serialize;
use tidegate::admin::{Admin, Broker, LogDir, Replica};
use tidegate::{Client, TopicPartition};

use super::action::Run;
use super::plan::Plan;
use super::report::{Failures, OutputFormat, partition_fields};
use super::select::{PartitionFilter, live_brokers};
use super::table::{Row, or_dash};
use super::units;

pub(super) const EXAMPLES: &str = "\
Examples:
  tidegate log-dirs list -b localhost:9092
  tidegate log-dirs move orders -p 3 --broker 1 --to /data/b --execute";

#[derive(Debug, Subcommand)]
pub(crate) enum Action {
    /// List log directories, with their use and free space
    #[command(after_help = "Examples:\n  tidegate log-dirs list --broker 1")]
    List {
        /// Only this broker's
        #[arg(long = "broker", value_name = "ID")]
        ids: Vec<i32>,
    },
    Move(Move),
}

/// Move replicas within a broker; without --execute, only show the plan
#[derive(Debug, Args)]
#[command(
    after_help = "Examples:\n  tidegate log-dirs move orders --broker 1 --to /data/b --execute"
)]
pub(crate) struct Move {
    /// The topics
    #[arg(required = true)]
    topics: Vec<String>,
    #[command(flatten)]
    filter: PartitionFilter,
    /// The broker
    #[arg(long, value_name = "ID")]
    broker: i32,
    /// One of its log directories
    #[arg(long, value_name = "PATH")]
    to: String,
    #[command(flatten)]
    plan: Plan,
}

impl Run for Action {
    async fn run(self, client: &Client, format: OutputFormat, _quiet: bool) -> Result<()> {
        let admin = &client.admin();
        let ids = match self {
            Self::List { ids } => ids,
            Self::Move(command) => return command.run(admin, format).await,
        };
        let mut failures = Failures::default();
        let dirs = describe(admin, &ids, &mut failures).await?;
        let rows = dirs.iter().map(|(broker, dir)| {
            // A broker cannot tell what an offline directory holds.
            let replicas = (!dir.is_offline()).then(|| dir.replicas());
            Directory {
                broker: *broker,
                path: dir.path(),
                offline: dir.is_offline(),
                cordoned: dir.is_cordoned(),
                replicas: replicas.map(<[_]>::len),
                incoming_replicas: dir.replicas().iter().filter(|it| it.is_future()).count(),
                bytes: replicas
                    .map(|all| all.iter().map(Replica::bytes).fold(0, u64::saturating_add)),
                usable_bytes: dir.usable_bytes(),
                total_bytes: dir.total_bytes(),
            }
        });
        let printed = format.print_rows(&Vec::from_iter(rows));
        failures.into_result().and(printed)
    }
}

/// Each directory of these brokers, or of all that are live, after its broker's id.
pub(super) async fn describe(
    admin: &Admin,
    brokers: &[i32],
    failures: &mut Failures,
) -> Result<Vec<(i32, LogDir)>> {
    let brokers = live_brokers(admin, brokers).await?;
    let described =
        failures.successes(admin.describe_log_dirs(brokers.iter().map(Broker::id)).await);
    Ok(described.flat_map(|(id, dirs)| dirs.into_iter().map(move |dir| (id, dir))).collect())
}

impl Move {
    async fn run(self, admin: &Admin, format: OutputFormat) -> Result<()> {
        let Self { broker, to, .. } = &self;
        let selected = self.filter.select(admin, &self.topics).await?;
        live_brokers(admin, &[*broker]).await?;
        let dirs = admin.describe_log_dirs([*broker]).await.single()?;
        dirs.iter().find(|dir| dir.path() == to).with_context(|| {
            let paths = Vec::from_iter(dirs.iter().map(LogDir::path)).join(", ");
            format!("broker {broker} has no log directory `{to}`; it has {paths}")
        })?;
        let is_held = selected.values().any(|partition| partition.replicas().contains(broker));
        ensure!(is_held, "broker {broker} holds none of these partitions");

        let mut moves = Vec::new();
        for dir in dirs.iter().filter(|dir| dir.path() != to) {
            // A future replica elsewhere counts too: naming the present directory ends that move.
            let replicas = dir.replicas().iter();
            for replica in replicas.filter(|it| selected.contains_key(it.topic_partition())) {
                moves.push(ReplicaMove {
                    name: replica.topic_partition(),
                    from: dir.path(),
                    to,
                    bytes: replica.bytes(),
                });
            }
        }
        let mut failures = Failures::default();
        if self.plan.execute {
            let outcomes =
                admin.move_to_log_dirs(*broker, moves.iter().map(|it| (it.name.clone(), to)));
            let started = failures.succeeded(outcomes.await);
            moves.retain(|it| started.contains(it.name));
        }
        let done = "These moves were started; `tidegate log-dirs list` shows those in progress.";
        let printed = self.plan.print(format, "partitions", &moves, done);
        failures.into_result().and(printed)
    }
}

#[derive(Serialize)]
struct Directory<'a> {
    broker: i32,
    path: &'a str,
    offline: bool,
    cordoned: bool,
    replicas: Option<usize>,
    incoming_replicas: usize,
    bytes: Option<u64>,
    usable_bytes: Option<u64>,
    total_bytes: Option<u64>,
}

impl Row<7> for Directory<'_> {
    const TITLES: [&'static str; 7] =
        [">BROKER", ">REPLICAS", ">SIZE", ">FREE", ">VOLUME", "PATH", ""];

    fn cells(&self) -> [String; 7] {
        let notes = [
            self.offline.then(|| "offline".to_owned()),
            self.cordoned.then(|| "cordoned".to_owned()),
            (self.incoming_replicas > 0).then(|| format!("{} moving in", self.incoming_replicas)),
        ];
        [
            self.broker.to_string(),
            or_dash(self.replicas),
            units::bytes(self.bytes),
            units::bytes(self.usable_bytes),
            units::bytes(self.total_bytes),
            self.path.into(),
            Vec::from_iter(notes.into_iter().flatten()).join("; "),
        ]
    }
}

#[derive(Serialize)]
struct ReplicaMove<'a> {
    #[serde(flatten, with = "partition_fields")]
    name: &'a TopicPartition,
    from: &'a str,
    to: &'a str,
    bytes: u64,
}

impl Row<5> for ReplicaMove<'_> {
    const TITLES: [&'static str; 5] = ["TOPIC", ">PARTITION", ">SIZE", "FROM", "TO"];

    fn cells(&self) -> [String; 5] {
        let size = units::bytes(Some(self.bytes));
        [
            self.name.topic().into(),
            self.name.partition().to_string(),
            size,
            self.from.into(),
            self.to.into(),
        ]
    }
}
