//! Why a group is likely to lag. These are rules of thumb, and need no more than a round has learnt.

use serde::Serialize;
use tidegate::TopicPartition;
use tidegate::admin::GroupState;

use super::retention::{Retention, Retentions};
use super::view::{Group, Partition, Problem, STALL};
use crate::admin::report::partition_fields;
use crate::admin::units;
use crate::open_transactions::offsets_between;
use crate::output::counted;

/// A healthy group is a few seconds behind, since it commits only now and then.
const LATE_SECONDS: f64 = 30.0;
/// A partition is hot if it gets this many times the records of a typical one.
const HOT: f64 = 3.0;
/// Retention is near in the last fifth of a record's time, or the oldest tenth of a full log.
const NEAR_BY_TIME: u64 = 5;
const NEAR_BY_SIZE: u64 = 10;
/// How many partitions an explanation names.
const NAMED: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Cause {
    Retention,
    NoMembers,
    Rebalance,
    OpenTransaction,
    StuckPartition,
    Skew,
    SlowMembers,
}

impl Cause {
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Retention => "retention",
            Self::NoMembers => "no members",
            Self::Rebalance => "rebalance",
            Self::OpenTransaction => "open transaction",
            Self::StuckPartition => "stuck partition",
            Self::Skew => "skew",
            Self::SlowMembers => "slow members",
        }
    }
}

#[derive(Serialize)]
pub(super) struct Finding {
    pub(super) cause: Cause,
    /// Empty if it is true of the whole group.
    partitions: Vec<Name>,
    pub(super) explanation: String,
}

#[derive(Serialize)]
struct Name(#[serde(with = "partition_fields")] TopicPartition);

impl Finding {
    fn of_group(cause: Cause, explanation: &str) -> Self {
        Self { cause, partitions: Vec::new(), explanation: explanation.into() }
    }

    /// `explain` is given the partitions' names, if there are any.
    fn of(
        cause: Cause,
        rows: &[&Partition],
        explain: impl FnOnce(String) -> String,
    ) -> Option<Self> {
        let mut names =
            Vec::from_iter(rows.iter().take(NAMED).map(|row| row.name.to_string())).join(", ");
        if rows.len() > NAMED {
            names += &format!(" and {} more", rows.len() - NAMED);
        }
        let partitions = rows.iter().map(|row| Name(row.name.clone())).collect();
        (!rows.is_empty()).then(|| Self { cause, partitions, explanation: explain(names) })
    }
}

/// The causes, most urgent first.
pub(super) fn find(group: &Group, retentions: &Retentions) -> Vec<Finding> {
    use GroupState::{Assigning, CompletingRebalance, PreparingRebalance, Reconciling};

    let rows = &group.partitions;
    let mut findings = Vec::from_iter(retention(rows, retentions));
    let has_work =
        rows.iter().any(|row| row.has_unread() || row.problem == Some(Problem::Uncommitted));
    if has_work && group.is_abandoned() {
        findings.push(Finding::of_group(Cause::NoMembers, "the group has no members"));
    } else if has_work
        && matches!(group.state, PreparingRebalance | CompletingRebalance | Assigning | Reconciling)
    {
        findings.push(Finding::of_group(
            Cause::Rebalance,
            "a rebalance; if it lasts, a member is slow to join or let go",
        ));
    } else {
        findings.extend(of_members(group));
    }
    findings.extend(open_transaction(rows));
    findings
}

fn retention(rows: &[Partition], retentions: &Retentions) -> Option<Finding> {
    let seconds_left = |row: &Partition| {
        let limit = retentions.get(row.name.topic())?.seconds?;
        Some(limit.saturating_sub(row.oldest_unread_seconds?))
            .filter(|left| *left <= limit / NEAR_BY_TIME)
    };
    let is_near_by_size = |row: &Partition| {
        let kept = offsets_between(row.start_offset, row.end_offset);
        let read = offsets_between(row.start_offset, row.committed_offset.unwrap_or(i64::MAX));
        // A log that has never been trimmed may be far from its limit.
        matches!(retentions.get(row.name.topic()), Some(Retention { is_limited_by_size: true, .. }))
            && row.start_offset > 0
            && row.has_unread()
            && read <= kept / NEAR_BY_SIZE
    };
    let at_risk = Vec::from_iter(
        rows.iter().filter(|row| seconds_left(row).is_some() || is_near_by_size(row)),
    );
    Finding::of(Cause::Retention, &at_risk, |names| {
        let when = match at_risk.iter().filter_map(|row| seconds_left(row)).min() {
            Some(0) => "at any moment".to_owned(),
            Some(seconds) => format!("in {}", units::duration(seconds)),
            None => "as the log grows".to_owned(),
        };
        format!("retention may delete unread records of {names} {when}")
    })
}

/// A transactional producer nearly always has a transaction open. It counts if it holds back more
/// than is otherwise unread, and has not been seen to end.
fn open_transaction(rows: &[Partition]) -> Option<Finding> {
    let held = Vec::from_iter(rows.iter().filter(|row| {
        row.behind_transaction > row.lag.unwrap_or(0)
            && row.earlier.is_none_or(|(_, earlier)| earlier.end == row.end_offset)
    }));
    let count = held.iter().map(|row| row.behind_transaction).fold(0, u64::saturating_add);
    Finding::of(Cause::OpenTransaction, &held, |names| {
        let count = counted(count, "offset");
        format!("an open transaction holds back {count} of {names}; see `tidegate transactions`")
    })
}

/// What is wrong with how a group's members read, judged by each topic's other partitions.
fn of_members(group: &Group) -> Vec<Finding> {
    let mut stuck = Vec::new();
    let mut hot = Vec::new();
    let mut slow = Vec::new();
    for topic in group.partitions.chunk_by(|a, b| a.name.topic() == b.name.topic()) {
        let (late, timely): (Vec<_>, Vec<_>) = topic.iter().partition(|row| is_late(row));
        let is_live = topic.iter().any(|row| row.written_per_second > Some(0.0));
        let volume = |row: &Partition| match row.written_per_second {
            rate if is_live => rate.unwrap_or(0.0),
            _ => offsets_between(row.start_offset, row.end_offset) as f64,
        };
        let typical =
            timely.iter().map(|row| volume(row)).sum::<f64>() / timely.len().max(1) as f64;
        let are_few = late.len() <= timely.len();
        let are_others_read = are_few || topic.iter().any(Partition::is_advancing);
        for row in late {
            if row.is_stalled() && (are_others_read || topic.len() == 1) {
                stuck.push(row);
            } else if are_few && volume(row) > HOT * typical {
                hot.push(row);
            } else if are_few && !row.is_advancing() {
                stuck.push(row);
            } else if row.committed_per_second <= row.written_per_second {
                slow.push(row);
            }
        }
    }
    let findings = [
        Finding::of(Cause::StuckPartition, &stuck, |names| {
            format!("stuck in {names}; see the record at the commit")
        }),
        Finding::of(Cause::Skew, &hot, |names| {
            let skew = format!("skew; most records go to {names}");
            if hot.iter().all(|row| row.is_advancing()) {
                skew
            } else {
                skew + ", which may also be stuck"
            }
        }),
        Finding::of(Cause::SlowMembers, &slow, |names| {
            if slow.iter().all(|row| row.is_stalled()) {
                format!("the members have committed nothing in {names} for over {STALL:?}")
            } else if slow.iter().any(|row| row.is_advancing()) {
                format!("the members read {names} no faster than it is written")
            } else {
                format!("the members are slow or have stopped in {names}; --watch tells which")
            }
        }),
    ];
    findings.into_iter().flatten().collect()
}

fn is_late(row: &Partition) -> bool {
    let by_rate = || Some(row.lag? as f64 / row.written_per_second.filter(|rate| *rate > 0.0)?);
    let seconds = row.oldest_unread_seconds.map(|seconds| seconds as f64).or_else(by_rate);
    row.is_stalled() || (row.has_unread() && seconds >= Some(LATE_SECONDS))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The causes and their partitions, from committed and end offsets that are 20 s apart.
    fn causes(earlier: &[(i64, i64)], current: &[(i64, i64)]) -> Vec<(Cause, Vec<i32>)> {
        found(&Group::example(earlier, current, 20), &Retentions::new())
    }

    fn found(group: &Group, retentions: &Retentions) -> Vec<(Cause, Vec<i32>)> {
        let numbers =
            |finding: &Finding| finding.partitions.iter().map(|it| it.0.partition()).collect();
        find(group, retentions).iter().map(|finding| (finding.cause, numbers(finding))).collect()
    }

    #[test]
    fn a_group_that_keeps_up_or_is_gaining_has_no_cause() {
        assert_eq!(causes(&[(90, 100), (0, 0)], &[(190, 200), (0, 0)]), []);
        assert_eq!(causes(&[(0, 9000), (0, 9000)], &[(900, 9100), (900, 9100)]), []);
        // A transaction's marker.
        assert_eq!(causes(&[(9, 10), (5, 5)], &[(9, 10), (5, 5)]), []);
    }

    #[test]
    fn a_partition_that_stands_still_is_stuck_even_if_it_is_hot() {
        let causes = causes(&[(0, 500), (10, 10), (10, 10)], &[(0, 1500), (20, 20), (20, 20)]);
        assert_eq!(causes, [(Cause::StuckPartition, vec![0])]);
    }

    #[test]
    fn a_hot_partition_that_is_read_is_skew() {
        let causes = causes(&[(10, 10), (0, 5000), (10, 10)], &[(20, 20), (300, 6000), (20, 20)]);
        assert_eq!(causes, [(Cause::Skew, vec![1])]);
    }

    #[test]
    fn members_that_fall_behind_everywhere_are_slow() {
        for committed in [0, 50] {
            let causes = causes(&[(0, 1000); 2], &[(committed, 1100); 2]);
            assert_eq!(causes, [(Cause::SlowMembers, vec![0, 1])]);
        }
    }

    #[test]
    fn a_group_that_commits_without_members_is_not_abandoned() {
        for (committed, expected) in [(0, vec![(Cause::NoMembers, vec![])]), (95, vec![])] {
            let mut group = Group::example(&[(0, 50)], &[(committed, 100)], 20);
            group.members = Some(0);
            assert_eq!(found(&group, &Retentions::new()), expected);
        }
    }

    #[test]
    fn transactions_that_keep_ending_are_no_cause() {
        for (end, expected) in [(50, vec![(Cause::OpenTransaction, vec![0])]), (60, vec![])] {
            let mut group = Group::example(&[(50, 50)], &[(end, end)], 20);
            group.partitions[0].behind_transaction = 5;
            assert_eq!(found(&group, &Retentions::new()), expected);
        }
    }

    #[test]
    fn retention_by_size_is_near_only_at_the_start_of_a_trimmed_log() {
        let retentions =
            [("t".into(), Retention { seconds: None, is_limited_by_size: true })].into();
        for (start, committed, is_near) in [(1000, 1050, true), (1000, 1500, false), (0, 50, false)]
        {
            let mut group = Group::example(&[(0, 2000)], &[(committed, 2000)], 20);
            group.partitions[0].start_offset = start;
            assert_eq!(found(&group, &retentions) == [(Cause::Retention, vec![0])], is_near);
        }
    }
}
