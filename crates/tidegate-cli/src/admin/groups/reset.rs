//! `tidegate groups reset`.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::Serialize;
use tidegate::admin::{Admin, GroupType};
use tidegate::{Position, Start, TopicPartition};

use super::committed;
use crate::admin::plan::NOT_EXECUTED;
use crate::admin::report::{Failures, OutputFormat};
use crate::admin::select::PartitionFilter;
use crate::admin::table::{Table, or_dash};
use crate::parse;

const EXAMPLES: &str = "\
Examples:
  tidegate groups reset billing --to beginning
  tidegate groups reset billing -t orders --to 2h --execute
  tidegate groups reset billing -t orders -p 3 --to 1042 --execute
  tidegate groups reset workers --share -t jobs --to beginning --execute";

/// Move a group's committed offsets; without --execute, only show the plan
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Reset {
    /// The group, which must have no members
    group: String,
    /// beginning, end, OFFSET, +N (past the committed offset), -N (before the end), s@MS, an RFC
    /// 3339 time, or a duration ago
    #[arg(long, value_name = "WHERE", allow_hyphen_values = true, value_parser = parse_target)]
    to: Target,
    /// Only this topic [default: wherever the group has committed]
    #[arg(short, long = "topic", value_name = "TOPIC")]
    topics: Vec<String>,
    #[command(flatten)]
    filter: PartitionFilter,
    /// If the group does not exist yet, make it a share group
    #[arg(long)]
    share: bool,
    /// Carry the plan out
    #[arg(long)]
    execute: bool,
}

#[derive(Clone, Copy, Debug)]
enum Target {
    Start(Start),
    /// This many offsets past the committed one.
    Forward(i64),
}

impl Reset {
    pub(super) async fn run(self, admin: &Admin, format: OutputFormat) -> Result<()> {
        let group = committed::describe(admin, &self.group).await?;
        let is_share = group.as_ref().map_or(self.share, |it| it.group_type() == GroupType::Share);
        ensure!(is_share || !self.share, "group `{}` exists, and is no share group", self.group);
        let committed = committed::positions(admin, &self.group, is_share).await?;
        let partitions: Vec<_> = match self.topics.as_slice() {
            [] => committed.keys().cloned().collect(),
            _ => self.filter.select(admin, &self.topics).await?.into_keys().collect(),
        };
        ensure!(
            !partitions.is_empty(),
            "group `{}` has committed nothing; name a topic with -t",
            self.group
        );
        let mut changes = self.plan(admin, partitions, &committed).await?;

        let mut failures = Failures::default();
        if self.execute {
            // The coordinator would refuse too, but only by calling this an unknown member.
            let is_empty = group.is_none_or(|group| group.members().is_empty());
            ensure!(is_empty, "group `{}` has members; stop them first", self.group);
            let outcomes = match is_share {
                true => admin.alter_share_offsets(&self.group, changes.clone()).await,
                false => admin.commit_offsets(&self.group, changes.clone()).await,
            };
            let done = BTreeMap::from_iter(failures.successes(outcomes));
            changes.retain(|partition, _| done.contains_key(partition));
        }
        let changes = changes.iter().map(|(name, to)| OffsetChange {
            topic: name.topic(),
            partition: name.partition(),
            from: committed.get(name).map(|from| from.offset()),
            to: to.offset(),
        });
        let printed = format.print(
            &Plan { group: &self.group, executed: self.execute, partitions: changes.collect() },
            Plan::to_string,
        );
        failures.into_result().and(printed)
    }

    /// An offset outside the log is refused: it would fail the members, or have them reset again.
    async fn plan(
        &self,
        admin: &Admin,
        partitions: Vec<TopicPartition>,
        committed: &BTreeMap<TopicPartition, Position>,
    ) -> Result<BTreeMap<TopicPartition, Position>> {
        let mut starts = Vec::new();
        for name in partitions {
            let start = match self.to {
                Target::Start(start) => start,
                Target::Forward(count) => {
                    let from = committed.get(&name).with_context(|| {
                        format!("group `{}` has no offset in {name} to move on from", self.group)
                    })?;
                    Position::new(from.offset().saturating_add(count)).into()
                }
            };
            starts.push((name, start));
        }
        Ok(admin.list_offsets(starts).await.all()?.into_iter().collect())
    }
}

fn parse_target(text: &str) -> Result<Target> {
    let target = if text.starts_with('+') {
        parse::number_after("+", text).map(Target::Forward)
    } else {
        parse::start(text).or_else(|| parse::time(text).ok().map(Start::Time)).map(Target::Start)
    };
    target.context(
        "expected beginning, end, OFFSET, +N, -N, s@MS, a time with its zone, or a duration such as 2h",
    )
}

#[derive(Serialize)]
struct Plan<'a> {
    group: &'a str,
    executed: bool,
    partitions: Vec<OffsetChange<'a>>,
}

#[derive(Serialize)]
struct OffsetChange<'a> {
    topic: &'a str,
    partition: i32,
    from: Option<i64>,
    to: i64,
}

impl fmt::Display for Plan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new(["TOPIC", ">PARTITION", ">FROM", ">TO", "EFFECT"]);
        for row in &self.partitions {
            let effect = match row.from.map(|from| row.to.saturating_sub(from)) {
                None | Some(0) => "-".to_owned(),
                Some(ahead @ 1..) => format!("skips {ahead}"),
                Some(back) => format!("repeats {}", back.unsigned_abs()),
            };
            table.row([&row.topic, &row.partition, &or_dash(row.from), &row.to, &effect]);
        }
        let footer = if self.partitions.is_empty() {
            "No offset is known to have been committed."
        } else if self.executed {
            "These offsets were committed."
        } else {
            NOT_EXECUTED
        };
        write!(f, "{table}\n\n{footer}")
    }
}
