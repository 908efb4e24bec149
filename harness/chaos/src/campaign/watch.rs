//! Tells a group that is stuck from one that faults keep busy.
//!
//! A kill or a rebalance would cure most hangs, and so hide them. So once a symptom has lasted a
//! while, the group is spared new faults until it recovers by itself, or is reported.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use crate::history::{Event, Location, Log};
use crate::plan::Stage;
use crate::work::HANG_TIMEOUT;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Symptom {
    /// The group is stable, and no member has this partition.
    Unowned(Log),
    /// The committed offset is here, and there are records beyond it.
    Stalled(Location),
    /// No member has this client id.
    Absent(String),
}

/// How long each symptom has lasted, by its stage's input.
#[derive(Default)]
pub(super) struct Watch(RefCell<BTreeMap<usize, BTreeMap<Symptom, Duration>>>);

impl Symptom {
    /// When the faults begin to hold off.
    fn suspect_after(&self) -> Duration {
        match self {
            // It is usual only between the two rounds of a cooperative rebalance.
            Self::Unowned(_) => Duration::ZERO,
            // A fault of the longest kind, and a session timeout.
            Self::Stalled(_) | Self::Absent(_) => Duration::from_secs(18),
        }
    }

    fn report_after(&self) -> Duration {
        self.suspect_after() + HANG_TIMEOUT
    }

    fn event(&self, stage: Stage) -> Event {
        match self {
            Self::Unowned(log) => Event::Unowned(*log),
            Self::Stalled(at) => Event::Hang(format!("{} stays at {at}", stage.group())),
            Self::Absent(member) => Event::Hang(format!("{member} stays out of its group")),
        }
    }
}

impl Watch {
    /// Takes all that is amiss with a stage, at least `step` after the last look. Returns what has
    /// just come to last too long.
    pub(super) fn update(&self, stage: Stage, seen: Vec<Symptom>, step: Duration) -> Vec<Event> {
        let mut stages = self.0.borrow_mut();
        let ages = stages.entry(stage.input).or_default();
        let earlier = std::mem::take(ages);
        let mut events = Vec::new();
        for symptom in seen {
            let age = earlier.get(&symptom).map_or(Duration::ZERO, |age| *age + step);
            if (symptom.report_after()..symptom.report_after() + step).contains(&age) {
                events.push(symptom.event(stage));
            }
            ages.insert(symptom, age);
        }
        events
    }

    pub(super) fn is_suspect(&self, stage: Stage) -> bool {
        let is_suspect = |(symptom, age): (&Symptom, &Duration)| {
            (symptom.suspect_after()..symptom.report_after()).contains(age)
        };
        self.0.borrow().get(&stage.input).is_some_and(|ages| ages.iter().any(is_suspect))
    }

    /// Whether every symptom has gone or has been reported.
    pub(super) fn is_settled(&self) -> bool {
        self.0.borrow().values().flatten().all(|(symptom, age)| *age >= symptom.report_after())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STAGE: Stage = Stage { input: 0, exactly_once: false, classic: None, is_static: false };
    const STEP: Duration = Duration::from_secs(3);

    #[test]
    fn a_lasting_symptom_holds_faults_off_for_a_minute_and_is_reported_once() {
        let (watch, absent) = (Watch::default(), Symptom::Absent("member".into()));
        let (mut suspect, mut reported) = (Vec::new(), Vec::new());
        for look in 0..40 {
            reported.extend(watch.update(STAGE, vec![absent.clone()], STEP).iter().map(|_| look));
            suspect.extend(watch.is_suspect(STAGE).then_some(look));
        }
        assert_eq!(suspect, Vec::from_iter(6..26));
        assert_eq!(reported, [26]);
        assert!(watch.is_settled());
    }

    #[test]
    fn a_backlog_whose_offset_moves_is_never_suspect() {
        let watch = Watch::default();
        for look in 0..40 {
            assert_eq!(watch.update(STAGE, vec![Symptom::Stalled(look / 5)], STEP), []);
            assert!(!watch.is_suspect(STAGE) && !watch.is_settled());
        }
    }
}
