//! An instance that begins no transaction leaves its successor alone.

use super::{Anomaly, Findings};
use crate::history::{Entry, Event};

/// A successor whose commit was waiting hears of it within this.
const NOTICED_WITHIN_MILLIS: u64 = 10_000;

pub(super) fn check(history: &[Entry], findings: &mut Findings) {
    let marks = history.iter().filter(|entry| matches!(entry.event, Event::Idle | Event::Fenced));
    let marks = Vec::from_iter(marks);
    for entry in history {
        let Event::EpochRequested { by, successor } = entry.event else { continue };
        let was_idle =
            |it: &&Entry| it.process == by && it.event == Event::Idle && it.millis < entry.millis;
        let soon = entry.millis..entry.millis + NOTICED_WITHIN_MILLIS;
        let was_fenced = |it: &&Entry| {
            it.process == successor && it.event == Event::Fenced && soon.contains(&it.millis)
        };
        if marks.iter().any(was_idle) && marks.iter().any(was_fenced) {
            findings.add(Anomaly::SuccessorFenced, format_args!("#{successor} by the idle #{by}"));
        }
    }
}
