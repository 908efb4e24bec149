//! A group's lag as it is printed, with whatever makes the figure misleading.

use std::fmt;

use serde::Serialize;
use tidegate::TopicPartition;
use tidegate::admin::{GroupLag, GroupState, PartitionLag};

use super::rates::{Offsets, Rates};
use crate::admin::report::Failures;
use crate::admin::table::{Table, escaped, or_dash};
use crate::open_transactions::offsets_between;
use crate::output::counted;

#[derive(Serialize)]
pub(super) struct Group {
    pub(super) group: String,
    state: String,
    /// Unknown if any partition could not be measured or is past its end, or if none has a figure.
    pub(super) lag: Option<u64>,
    /// Whether every partition is known to have nothing left to read.
    pub(super) caught_up: bool,
    #[serde(flatten)]
    pub(super) rates: Option<Rates>,
    partitions: Vec<Partition>,
    /// Whether every partition has a row.
    #[serde(skip)]
    is_whole: bool,
}

#[derive(Serialize)]
struct Partition {
    topic: String,
    partition: i32,
    committed_offset: Option<i64>,
    start_offset: i64,
    end_offset: i64,
    high_watermark: i64,
    lag: Option<u64>,
    behind_transaction: u64,
    problem: Option<Problem>,
    client_id: Option<String>,
}

/// Why a group has no place in a partition's log.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Problem {
    /// The log holds records, and where the group starts is up to its members.
    Uncommitted,
    BeforeStart,
    PastEnd,
}

impl Group {
    pub(super) fn new(lag: &GroupLag, failures: &mut Failures) -> Self {
        let partitions =
            lag.partitions().iter().map(|(name, lag)| (name, lag.as_ref().map_err(Clone::clone)));
        let rows = Vec::from_iter(
            failures.successes(partitions).map(|(name, lag)| Partition::new(name, lag)),
        );
        let is_whole = rows.len() == lag.partitions().len();
        let caught_up = lag.is_caught_up();
        let has_figure = (caught_up || rows.iter().any(|row| row.lag.is_some()))
            && rows.iter().all(|row| row.problem != Some(Problem::PastEnd));
        Self {
            group: lag.group().id().to_owned(),
            state: lag.group().state().to_string(),
            lag: lag.total().ok().filter(|_| has_figure),
            caught_up,
            rates: None,
            partitions: rows,
            is_whole,
        }
    }

    /// A group of which nothing could be learnt.
    pub(super) fn unknown(group: String) -> Self {
        Self {
            group,
            state: GroupState::Unknown.to_string(),
            lag: None,
            caught_up: false,
            rates: None,
            partitions: Vec::new(),
            is_whole: false,
        }
    }

    /// Those of the partitions with a commit, unless some could not be measured.
    pub(super) fn offsets(&self) -> Option<Offsets> {
        let offsets = |row: &Partition| {
            Some(((row.topic.clone(), row.partition), (row.committed_offset?, row.end_offset)))
        };
        self.is_whole.then(|| self.partitions.iter().filter_map(offsets).collect())
    }

    fn write_headline(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lag = self.lag.map_or("unknown".to_owned(), |lag| lag.to_string());
        write!(f, "group {}: {}, lag {lag}", escaped(&self.group), self.state)?;
        let behind = self.partitions.iter().map(|row| row.behind_transaction);
        let behind = behind.fold(0, u64::saturating_add);
        if behind > 0 {
            write!(f, ", and {behind} more behind an open transaction")?;
        }
        for (problem, what) in [
            (Problem::Uncommitted, "with records and no commit"),
            (Problem::BeforeStart, "committed before the start of the log"),
            (Problem::PastEnd, "committed past the end of the log"),
        ] {
            let count = self.partitions.iter().filter(|row| row.problem == Some(problem)).count();
            if count > 0 {
                write!(f, "\n  {} {what}", counted(count as u64, "partition"))?;
            }
        }
        writeln!(f)
    }
}

impl Partition {
    fn new(name: &TopicPartition, lag: &PartitionLag) -> Self {
        let committed = lag.committed().map(|committed| committed.offset());
        let start = lag.start().offset();
        let end = lag.end().offset();
        let high_watermark = lag.high_watermark().offset();
        let problem = match committed {
            None => (start < high_watermark).then_some(Problem::Uncommitted),
            Some(offset) if offset < start => Some(Problem::BeforeStart),
            Some(offset) => (offset > high_watermark).then_some(Problem::PastEnd),
        };
        Self {
            topic: name.topic().to_owned(),
            partition: name.partition(),
            committed_offset: committed,
            start_offset: start,
            end_offset: end,
            high_watermark,
            lag: lag.lag(),
            behind_transaction: offsets_between(committed.unwrap_or(end).max(end), high_watermark),
            problem,
            client_id: lag.member().map(|member| member.client_id().to_owned()),
        }
    }

    fn note(&self) -> String {
        let problem = self.problem.map(|problem| match problem {
            Problem::Uncommitted => {
                format!(
                    "no commit; the log holds {}",
                    offsets_between(self.start_offset, self.end_offset)
                )
            }
            Problem::BeforeStart => {
                let committed = self.committed_offset.unwrap_or(self.start_offset);
                format!("{} deleted unread", offsets_between(committed, self.start_offset))
            }
            Problem::PastEnd => "past the end".to_owned(),
        });
        let behind = (self.behind_transaction > 0)
            .then(|| format!("{} behind an open transaction", self.behind_transaction));
        Vec::from_iter(problem.into_iter().chain(behind)).join("; ")
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_headline(f)?;
        if let Some(rates) = &self.rates {
            writeln!(f, "  {rates}")?;
        }
        let mut table =
            Table::new(["TOPIC", ">PARTITION", ">COMMITTED", ">END", ">LAG", "CLIENT", ""]);
        for row in &self.partitions {
            table.row([
                &row.topic,
                &row.partition,
                &or_dash(row.committed_offset),
                &row.end_offset,
                &or_dash(row.lag),
                &or_dash(row.client_id.as_ref()),
                &row.note(),
            ]);
        }
        write!(f, "\n{table}")
    }
}
