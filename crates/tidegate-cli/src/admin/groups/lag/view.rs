//! A group's lag as it is printed, with whatever makes the figure misleading.

use std::fmt;
use std::time::Duration;

use serde::Serialize;
use tidegate::TopicPartition;
use tidegate::admin::{GroupLag, GroupState, PartitionLag};

use super::causes::Finding;
use super::oldest::Place;
use super::rates::{Offsets, Rates};
use crate::admin::report::{Failures, partition_fields};
use crate::admin::table::{Table, escaped, or_dash};
use crate::admin::units;
use crate::open_transactions::offsets_between;
use crate::output::counted;

/// Three times the interval at which most clients commit.
pub(super) const STALL: Duration = Duration::from_secs(15);

#[derive(Serialize)]
pub(in crate::admin) struct Group {
    pub(in crate::admin) group: String,
    #[serde(serialize_with = "as_text")]
    pub(super) state: GroupState,
    pub(in crate::admin) members: Option<usize>,
    /// Unknown if any partition could not be measured or is past its end, or if none has a figure.
    pub(in crate::admin) lag: Option<u64>,
    /// Whether every partition is known to have nothing left to read.
    pub(super) caught_up: bool,
    pub(super) oldest_unread_seconds: Option<u64>,
    #[serde(flatten)]
    pub(in crate::admin) rates: Option<Rates>,
    pub(super) causes: Vec<Finding>,
    pub(super) partitions: Vec<Partition>,
    /// Whether every partition has a row.
    #[serde(skip)]
    pub(super) is_whole: bool,
}

#[derive(Serialize)]
pub(super) struct Partition {
    #[serde(flatten, with = "partition_fields")]
    pub(super) name: TopicPartition,
    pub(super) committed_offset: Option<i64>,
    pub(super) start_offset: i64,
    pub(super) end_offset: i64,
    high_watermark: i64,
    pub(super) lag: Option<u64>,
    pub(super) behind_transaction: u64,
    pub(super) problem: Option<Problem>,
    client_id: Option<String>,
    pub(super) oldest_unread_seconds: Option<u64>,
    pub(super) written_per_second: Option<f64>,
    pub(super) committed_per_second: Option<f64>,
    /// The round that the rates are counted from, and how long ago that was.
    #[serde(skip)]
    pub(super) earlier: Option<(Duration, Offsets)>,
}

fn as_text<S: serde::Serializer>(state: &GroupState, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(state)
}

/// Why a group has no place in a partition's log.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Problem {
    /// The log holds records, and where the group starts is up to its members.
    Uncommitted,
    BeforeStart,
    PastEnd,
}

impl Group {
    /// The group in these `topics`, unless it reads none of them. An empty list stands for all.
    pub(super) fn new(lag: &GroupLag, topics: &[String], failures: &mut Failures) -> Option<Self> {
        let is_chosen =
            |name: &TopicPartition| topics.is_empty() || topics.iter().any(|it| it == name.topic());
        let chosen = lag.partitions().iter().filter(|(name, _)| is_chosen(name));
        let count = chosen.clone().count();
        if count == 0 && !topics.is_empty() {
            return None;
        }
        let measured = failures.successes(chosen.map(|(name, lag)| (name, lag.clone())));
        let rows = Vec::from_iter(measured.map(|(name, lag)| Partition::new(name, &lag)));
        let is_whole = rows.len() == count;
        let description = lag.group();
        let mut group = Self::unknown(description.id().to_owned());
        group.state = description.state();
        group.members = Some(description.members().len());
        group.set_partitions(rows, is_whole);
        Some(group)
    }

    /// A group of which nothing could be learnt.
    pub(super) fn unknown(group: String) -> Self {
        Self {
            group,
            state: GroupState::Unknown,
            members: None,
            lag: None,
            caught_up: false,
            oldest_unread_seconds: None,
            rates: None,
            causes: Vec::new(),
            partitions: Vec::new(),
            is_whole: false,
        }
    }

    fn set_partitions(&mut self, rows: Vec<Partition>, is_whole: bool) {
        self.caught_up = is_whole && !rows.is_empty() && rows.iter().all(Partition::is_caught_up);
        let has_figure = is_whole
            && (self.caught_up || rows.iter().any(|row| row.lag.is_some()))
            && rows.iter().all(|row| row.problem != Some(Problem::PastEnd));
        let total = rows.iter().filter_map(|row| row.lag).fold(0, u64::saturating_add);
        self.lag = has_figure.then_some(total);
        self.partitions = rows;
        self.is_whole = is_whole;
    }

    /// A reader that chooses its own partitions commits without being a member.
    pub(super) fn is_abandoned(&self) -> bool {
        self.members == Some(0) && !self.partitions.iter().any(Partition::is_advancing)
    }

    pub(in crate::admin) fn reads(&self, topic: &str) -> bool {
        self.partitions.iter().any(|row| row.name.topic() == topic)
    }

    /// The causes of its lag, in a few words.
    pub(in crate::admin) fn summary(&self) -> String {
        if !self.is_whole {
            return "not measured".into();
        }
        Vec::from_iter(self.causes.iter().map(|finding| finding.cause.label())).join(", ")
    }

    fn write_headline(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lag = self.lag.map_or("unknown".to_owned(), |lag| lag.to_string());
        write!(f, "group {}: {}, lag {lag}", escaped(&self.group), self.state)?;
        if let Some(seconds) = self.oldest_unread_seconds {
            write!(f, " (the oldest is {} old)", units::duration(seconds))?;
        }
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
            name: name.clone(),
            committed_offset: committed,
            start_offset: start,
            end_offset: end,
            high_watermark,
            lag: lag.lag(),
            behind_transaction: offsets_between(committed.unwrap_or(end).max(end), high_watermark),
            problem,
            client_id: lag.member().map(|member| member.client_id().to_owned()),
            oldest_unread_seconds: None,
            written_per_second: None,
            committed_per_second: None,
            earlier: None,
        }
    }

    fn is_caught_up(&self) -> bool {
        self.lag.unwrap_or(0) == 0 && self.behind_transaction == 0 && self.problem.is_none()
    }

    pub(super) fn first_unread(&self) -> Option<Place> {
        let offset = self.committed_offset?.max(self.start_offset);
        (self.lag? > 0 && offset < self.end_offset).then(|| (self.name.clone(), offset))
    }

    /// Many clients never commit past a transaction's marker, so a lag of one may be no record.
    pub(super) fn has_unread(&self) -> bool {
        self.oldest_unread_seconds.is_some() || self.lag > Some(1)
    }

    pub(super) fn is_advancing(&self) -> bool {
        self.committed_per_second > Some(0.0)
    }

    /// Whether its commit has been seen to stand still in front of records.
    pub(super) fn is_stalled(&self) -> bool {
        self.earlier.is_some_and(|(time, earlier)| {
            time >= STALL
                && earlier.committed == self.committed_offset
                && earlier.committed.is_some_and(|it| offsets_between(it, earlier.end) > 1)
        })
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
        for finding in &self.causes {
            writeln!(f, "  likely cause: {}", escaped(&finding.explanation))?;
        }
        let mut table = Table::new([
            "TOPIC",
            ">PARTITION",
            ">COMMITTED",
            ">END",
            ">LAG",
            ">OLDEST",
            ">IN/S",
            ">OUT/S",
            "CLIENT",
            "",
        ]);
        for row in &self.partitions {
            table.row([
                &row.name.topic(),
                &row.name.partition(),
                &or_dash(row.committed_offset),
                &row.end_offset,
                &or_dash(row.lag),
                &or_dash(row.oldest_unread_seconds.map(units::duration)),
                &units::short(row.written_per_second),
                &units::short(row.committed_per_second),
                &or_dash(row.client_id.as_ref()),
                &row.note(),
            ]);
        }
        if self.partitions.iter().all(|row| row.earlier.is_none()) {
            table.hide("OUT/S");
        }
        write!(f, "\n{table}")
    }
}

#[cfg(test)]
impl Group {
    /// A stable group, given by each partition's committed and end offsets in two rounds.
    pub(super) fn example(earlier: &[(i64, i64)], current: &[(i64, i64)], seconds: u64) -> Self {
        let round = |offsets: &[(i64, i64)]| {
            let rows = (0..).zip(offsets).map(|(index, &(committed, end))| Partition {
                name: TopicPartition::new("t", index),
                committed_offset: Some(committed),
                start_offset: 0,
                end_offset: end,
                high_watermark: end,
                lag: Some(offsets_between(committed, end)),
                behind_transaction: 0,
                problem: None,
                client_id: None,
                oldest_unread_seconds: None,
                written_per_second: None,
                committed_per_second: None,
                earlier: None,
            });
            let mut group =
                Self { state: GroupState::Stable, members: Some(1), ..Self::unknown("g".into()) };
            group.set_partitions(rows.collect(), true);
            group
        };
        let start = std::time::Instant::now();
        let mut history = super::rates::History::default();
        history.add(&mut round(earlier), start);
        let mut group = round(current);
        history.add(&mut group, start + Duration::from_secs(seconds));
        group
    }
}
