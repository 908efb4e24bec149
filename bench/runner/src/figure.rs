//! Figures from repeated runs, and the targets that they are held to.

use std::fmt;

/// The median, least and greatest of several runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Spread {
    pub(crate) median: f64,
    pub(crate) least: f64,
    pub(crate) greatest: f64,
}

/// A limit must hold in every run. A rate or a delay, which noise moves either way, is judged by its median.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Target {
    /// The figure is there to explain another.
    None,
    AlwaysUnder(f64),
    Always(f64),
    AtLeast(f64),
    AtMost(f64),
    NoMoreThanPeer,
    /// Under half of rdkafka's figure, and under that of every other peer.
    FarBelowPeers,
    HalfOfPeers,
    AThirdOfPeers,
}

impl Spread {
    pub(crate) fn of(runs: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut runs: Vec<f64> = runs.into_iter().collect();
        runs.sort_by(f64::total_cmp);
        let &least = runs.first()?;
        let &greatest = runs.last()?;
        Some(Self {
            median: runs[(runs.len() - 1) / 2].midpoint(runs[runs.len() / 2]),
            least,
            greatest,
        })
    }
}

impl Target {
    /// Whether the target is met, unless there is none or it needs a peer that did not run.
    pub(crate) fn is_met(
        self,
        ours: Spread,
        rdkafka: Option<Spread>,
        others: &[Spread],
    ) -> Option<bool> {
        Some(match self {
            Self::None => return None,
            Self::AlwaysUnder(limit) => ours.greatest < limit,
            Self::Always(value) => ours.least == value && ours.greatest == value,
            Self::AtLeast(limit) => ours.median >= limit,
            Self::AtMost(limit) => ours.median <= limit,
            Self::NoMoreThanPeer => ours.median <= rdkafka?.median,
            Self::HalfOfPeers | Self::AThirdOfPeers if others.is_empty() => return None,
            Self::HalfOfPeers => others.iter().all(|peer| ours.median <= peer.median / 2.0),
            Self::AThirdOfPeers => others.iter().all(|peer| ours.median <= peer.median / 3.0),
            Self::FarBelowPeers => {
                ours.median < rdkafka?.median / 2.0
                    && others.iter().all(|peer| ours.median < peer.median)
            }
        })
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [median, least, greatest] = [self.median, self.least, self.greatest].map(number);
        if least == greatest {
            write!(f, "{median}")
        } else {
            write!(f, "{median} ({least}-{greatest})")
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => Ok(()),
            Self::AlwaysUnder(limit) => write!(f, "under {limit}"),
            Self::Always(value) => write!(f, "{value}"),
            Self::AtLeast(limit) => write!(f, "at least {limit}"),
            Self::AtMost(limit) => write!(f, "at most {limit}"),
            Self::NoMoreThanPeer => write!(f, "at most rdkafka's"),
            Self::HalfOfPeers => f.write_str("half of the least of the peers"),
            Self::AThirdOfPeers => write!(f, "at most a third of the peer's"),
            Self::FarBelowPeers => write!(f, "the least, and under half of rdkafka's"),
        }
    }
}

/// Three significant digits, or all those before the point.
pub(crate) fn number(value: f64) -> String {
    let decimals = match value.abs() {
        size if size >= 100.0 || size.fract() == 0.0 => 0,
        size if size >= 10.0 => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_is_the_middle_run_or_halfway_between_two() {
        assert_eq!(Spread::of([900.0, 1.5, 20.25]).unwrap().to_string(), "20.2 (1.50-900)");
        assert_eq!(Spread::of([4.0, 1.0, 2.0, 9.0]).unwrap().median, 3.0);
        assert_eq!(Spread::of([]), None);
    }

    #[test]
    fn one_bad_run_breaks_a_limit_but_not_a_rate() {
        let runs = Spread::of([5.0, 5.0, 70.0]).unwrap();
        assert_eq!(Target::AlwaysUnder(64.0).is_met(runs, None, &[]), Some(false));
        assert_eq!(Target::Always(5.0).is_met(runs, None, &[]), Some(false));
        assert_eq!(Target::AtMost(64.0).is_met(runs, None, &[]), Some(true));
        assert_eq!(Target::AtLeast(6.0).is_met(runs, None, &[]), Some(false));
    }

    #[test]
    fn a_comparison_has_no_outcome_without_the_peer() {
        let runs = Spread::of([5.0]).unwrap();
        assert_eq!(Target::NoMoreThanPeer.is_met(runs, None, &[]), None);
        assert_eq!(Target::NoMoreThanPeer.is_met(runs, Spread::of([4.0]), &[]), Some(false));
    }
}
