//! How fast a group's lag changes.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::time::{Duration, Instant};

use jiff::SignedDuration;
use serde::Serialize;
use tidegate::TopicPartition;

use super::view::Group;
use crate::open_transactions::offsets_between;

/// Groups commit every few seconds, so rates over a shorter time would swing between zero and double.
pub(super) const WINDOW: Duration = Duration::from_secs(30);

/// A partition in one round.
#[derive(Clone, Copy)]
pub(super) struct Offsets {
    pub(super) committed: Option<i64>,
    pub(super) end: i64,
}

/// One group's offsets in recent rounds, oldest first.
#[derive(Default)]
pub(super) struct History(VecDeque<(Instant, BTreeMap<TopicPartition, Offsets>)>);

impl History {
    /// Records a round, and gives the group and its partitions their rates. There are none in the first.
    pub(super) fn add(&mut self, group: &mut Group, now: Instant) {
        while self.0.len() > 1 && now - self.0[0].0 > WINDOW {
            self.0.pop_front();
        }
        if let Some((then, earlier)) = self.0.front() {
            let time = now - *then;
            let rate = |then, now| offsets_between(then, now) as f64 / time.as_secs_f64();
            for row in &mut group.partitions {
                let Some(&earlier) = earlier.get(&row.name) else { continue };
                row.earlier = Some((time, earlier));
                row.written_per_second = Some(rate(earlier.end, row.end_offset));
                // Only a commit in both rounds counts, so that a first one is no burst.
                let commits = earlier.committed.zip(row.committed_offset);
                row.committed_per_second = commits.map(|(then, now)| rate(then, now));
            }
            group.rates = group.is_whole.then(|| Rates::of(group));
        }
        let offsets = group.partitions.iter().map(|row| {
            (row.name.clone(), Offsets { committed: row.committed_offset, end: row.end_offset })
        });
        self.0.push_back((now, offsets.collect()));
    }
}

#[derive(Serialize)]
pub(in crate::admin) struct Rates {
    pub(super) written_per_second: f64,
    pub(in crate::admin) committed_per_second: f64,
    /// Unknown unless the group is gaining.
    seconds_to_catch_up: Option<f64>,
}

impl Rates {
    /// Those of the partitions with a commit.
    fn of(group: &Group) -> Self {
        let mut committed = 0.0;
        let mut written = 0.0;
        for row in &group.partitions {
            if let Some(rates) = row.committed_per_second.zip(row.written_per_second) {
                committed += rates.0;
                written += rates.1;
            }
        }
        // A lag of zero leaves out whatever else keeps the group from being caught up.
        let lag = group.lag.filter(|lag| *lag > 0 || group.caught_up);
        let seconds_to_catch_up = lag.and_then(|lag| match lag {
            0 => Some(0.0),
            _ => (committed > written).then(|| lag as f64 / (committed - written)),
        });
        Self { written_per_second: written, committed_per_second: committed, seconds_to_catch_up }
    }
}

impl fmt::Display for Rates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:.0}/s written, {:.0}/s committed, ",
            self.written_per_second, self.committed_per_second
        )?;
        match self.seconds_to_catch_up {
            Some(0.0) => f.write_str("caught up"),
            Some(seconds) => {
                write!(f, "catches up in {:#}", SignedDuration::from_secs(seconds.ceil() as i64))
            }
            None => f.write_str("not catching up"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rates(earlier: &[(i64, i64)], current: &[(i64, i64)]) -> (f64, f64, Option<f64>) {
        let rates = Group::example(earlier, current, 10).rates.unwrap();
        (rates.committed_per_second, rates.written_per_second, rates.seconds_to_catch_up)
    }

    #[test]
    fn the_time_to_catch_up_is_the_lag_over_the_gain() {
        assert_eq!(rates(&[(0, 1000)], &[(300, 1100)]), (30.0, 10.0, Some(40.0)));
        assert_eq!(rates(&[(0, 1000)], &[(100, 1100)]), (10.0, 10.0, None));
        assert_eq!(rates(&[(5, 5)], &[(5, 5)]), (0.0, 0.0, Some(0.0)));
    }

    #[test]
    fn a_reset_or_a_new_partition_is_no_rate() {
        assert_eq!(rates(&[(900, 1000)], &[(0, 1000), (500, 500)]), (0.0, 0.0, None));
    }
}
