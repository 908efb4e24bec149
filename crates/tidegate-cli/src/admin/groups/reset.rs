//! `tidegate groups reset`.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::Serialize;
use tidegate::admin::{Admin, CommittedOffset};
use tidegate::{ErrorCode, Position, Start, TopicPartition};

use crate::admin::report::{Failures, OutputFormat};
use crate::admin::table::{Table, or_dash};
use crate::parse;

const EXAMPLES: &str = "\
Examples:
  tidegate groups reset billing --to beginning
  tidegate groups reset billing -t orders --to 2h --execute
  tidegate groups reset billing -t orders -p 3 --to 1042 --execute";

/// Move a group's committed offsets; without --execute, only show the plan
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Reset {
    /// The group, which must have no members
    group: String,
    /// beginning, end, OFFSET, +N (past the committed offset), -N (before the end), s@MS, an RFC
    /// 3339 time, or a duration ago
    #[arg(long, value_name = "WHERE", allow_hyphen_values = true, value_parser = parse_target)]
    to: Target,
    /// Only this topic [default: wherever the group has committed]
    #[arg(short, long = "topic", value_name = "TOPIC")]
    topics: Vec<String>,
    /// Only this partition
    #[arg(short, long = "partition", value_name = "N", requires = "topics")]
    partitions: Vec<i32>,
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
        let committed = admin.committed_offsets(&self.group).await?;
        let partitions = match self.topics.as_slice() {
            [] => committed.keys().cloned().collect(),
            _ => self.named_partitions(admin).await?,
        };
        ensure!(
            !partitions.is_empty(),
            "group `{}` has committed nothing; name a topic with -t",
            self.group
        );
        let mut changes = self.plan(admin, partitions, &committed).await?;

        let mut failures = Failures::default();
        if self.execute {
            self.require_no_members(admin).await?;
            let done = BTreeMap::from_iter(
                failures.successes(admin.commit_offsets(&self.group, changes.clone()).await),
            );
            changes.retain(|partition, _| done.contains_key(partition));
        }
        let changes = changes.iter().map(|(name, to)| OffsetChange {
            topic: name.topic(),
            partition: name.partition(),
            from: committed.get(name).map(|from| from.position().offset()),
            to: to.offset(),
        });
        let printed = format.print(
            &Plan { group: &self.group, executed: self.execute, partitions: changes.collect() },
            Plan::to_string,
        );
        failures.into_result().and(printed)
    }

    async fn named_partitions(&self, admin: &Admin) -> Result<Vec<TopicPartition>> {
        let mut partitions = Vec::new();
        for (name, topic) in admin.describe_topics(&self.topics).await.all()? {
            let all = topic.partitions();
            if self.partitions.is_empty() {
                partitions.extend(all.iter().map(|partition| partition.topic_partition().clone()));
            }
            for &wanted in &self.partitions {
                let found = all.iter().find(|partition| partition.partition() == wanted);
                let found =
                    found.with_context(|| format!("topic `{name}` has no partition {wanted}"))?;
                partitions.push(found.topic_partition().clone());
            }
        }
        Ok(partitions)
    }

    /// An offset outside the log is refused: it would fail the members, or have them reset again.
    async fn plan(
        &self,
        admin: &Admin,
        partitions: Vec<TopicPartition>,
        committed: &BTreeMap<TopicPartition, CommittedOffset>,
    ) -> Result<BTreeMap<TopicPartition, Position>> {
        let mut starts = Vec::new();
        for name in partitions {
            let start = match self.to {
                Target::Start(start) => start,
                Target::Forward(count) => {
                    let from = committed.get(&name).with_context(|| {
                        format!("group `{}` has no offset in {name} to move on from", self.group)
                    })?;
                    Position::new(from.position().offset().saturating_add(count)).into()
                }
            };
            starts.push((name, start));
        }
        Ok(admin.list_offsets(starts).await.all()?.into_iter().collect())
    }

    /// The coordinator would refuse too, but only by calling this an unknown member.
    async fn require_no_members(&self, admin: &Admin) -> Result<()> {
        let members = match admin.describe_groups([&self.group]).await.single() {
            Err(error) if error.code() == Some(ErrorCode::GROUP_ID_NOT_FOUND) => 0,
            group => group?.members().len(),
        };
        ensure!(members == 0, "group `{}` has members; stop them first", self.group);
        Ok(())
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
            "Nothing was changed; add --execute."
        };
        write!(f, "{table}\n\n{footer}")
    }
}
