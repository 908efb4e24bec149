//! How fast a group's lag changes.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::time::{Duration, Instant};

use jiff::SignedDuration;
use serde::Serialize;

/// Groups commit every few seconds, so rates over a shorter time would swing between zero and double.
const WINDOW: Duration = Duration::from_secs(30);

/// The committed and end offsets of each topic and partition.
pub(super) type Offsets = BTreeMap<(String, i32), (i64, i64)>;

/// One group's offsets in recent rounds, oldest first.
#[derive(Default)]
pub(super) struct History(VecDeque<(Instant, Offsets)>);

impl History {
    /// There are no rates in the first round.
    pub(super) fn add(
        &mut self,
        offsets: Offsets,
        lag: Option<u64>,
        now: Instant,
    ) -> Option<Rates> {
        while self.0.len() > 1 && now - self.0[0].0 > WINDOW {
            self.0.pop_front();
        }
        let rates = self
            .0
            .front()
            .map(|(then, earlier)| Rates::between(earlier, &offsets, now - *then, lag));
        self.0.push_back((now, offsets));
        rates
    }
}

#[derive(Serialize)]
pub(super) struct Rates {
    written_per_second: f64,
    committed_per_second: f64,
    /// Unknown unless the group is gaining.
    seconds_to_catch_up: Option<f64>,
}

impl Rates {
    /// Only partitions in both rounds count, so that a first commit is no burst.
    fn between(earlier: &Offsets, current: &Offsets, time: Duration, lag: Option<u64>) -> Self {
        let pairs = current.iter().filter_map(|(key, now)| Some((earlier.get(key)?, now)));
        let rate =
            |then: i64, now: i64| now.saturating_sub(then).max(0) as f64 / time.as_secs_f64();
        let mut committed = 0.0;
        let mut written = 0.0;
        for (then, now) in pairs {
            committed += rate(then.0, now.0);
            written += rate(then.1, now.1);
        }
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

    fn rates(earlier: &[(i64, i64)], current: &[(i64, i64)], lag: u64) -> (f64, f64, Option<f64>) {
        let offsets = |rows: &[(i64, i64)]| {
            (0..).map(|index| (String::new(), index)).zip(rows.to_vec()).collect()
        };
        let rates = Rates::between(
            &offsets(earlier),
            &offsets(current),
            Duration::from_secs(10),
            Some(lag),
        );
        (rates.committed_per_second, rates.written_per_second, rates.seconds_to_catch_up)
    }

    #[test]
    fn the_time_to_catch_up_is_the_lag_over_the_gain() {
        assert_eq!(rates(&[(0, 1000)], &[(300, 1100)], 800), (30.0, 10.0, Some(40.0)));
        assert_eq!(rates(&[(0, 1000)], &[(100, 1100)], 1000), (10.0, 10.0, None));
        assert_eq!(rates(&[(5, 5)], &[(5, 5)], 0), (0.0, 0.0, Some(0.0)));
    }

    #[test]
    fn a_reset_or_a_new_partition_is_no_rate() {
        assert_eq!(rates(&[(900, 1000)], &[(0, 1000), (500, 500)], 1000), (0.0, 0.0, None));
    }
}
