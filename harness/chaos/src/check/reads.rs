//! Each stream gives what the log holds: all of it, once, and nothing that failed.

use std::collections::BTreeMap;

use rangemap::RangeMap;

use super::index::Index;
use super::{Anomaly, Findings};
use crate::history::{Entry, Event, Id, Location, Log, Outcome, RECREATED, RecordRun};

pub(super) fn check(history: &[Entry], index: &Index, findings: &mut Findings) {
    let forbidden = forbidden(history, index);
    let mut positions = BTreeMap::new();
    for &Entry { process, ref event, .. } in history {
        match *event {
            Event::Restart { log, at } => {
                positions.insert((Some(process), log), at);
            }
            Event::Read(run) | Event::Stored(run) => {
                let log = Log::of(run.location);
                // The last reading is a stream of its own.
                let stream = (!matches!(event, Event::Stored(_))).then_some(process);
                let last = positions.insert((stream, log), Some(run.locations().end));
                let position = last.flatten().filter(|_| log.topic != RECREATED);
                let step = position.and_then(|position| step(position, run, index));
                let content = match forbidden.overlapping(run.ids()).next() {
                    Some((_, &anomaly)) => Some(anomaly),
                    None if index.deletable.overlaps(&run.ids()) => None,
                    None => content(run, index),
                };
                for anomaly in step.into_iter().chain(content) {
                    findings.add(anomaly, format_args!("#{process} read {run:?} after {last:?}"));
                }
            }
            _ => {}
        }
    }
}

/// The records that nobody may read, and what reading them would be.
fn forbidden(history: &[Entry], index: &Index) -> RangeMap<Id, Anomaly> {
    let forbid = |entry: &Entry| match entry.event {
        Event::Sent { ref ids, outcome: Outcome::Failed, .. } => {
            Some((ids.clone(), Anomaly::FailedRead))
        }
        Event::Send { ref ids, transaction: Some(name), .. } => (index.commit_outcome(name)
            == Outcome::Failed)
            .then(|| (ids.clone(), Anomaly::AbortedRead)),
        _ => None,
    };
    history.iter().filter_map(forbid).collect()
}

/// Offsets may be passed over only if they hold markers or aborted records.
fn step(position: Location, run: RecordRun, index: &Index) -> Option<Anomaly> {
    if run.location < position {
        return Some(Anomaly::RepeatedRead);
    }
    let skipped = run.location > position && index.stored.count(position..run.location) > 0;
    skipped.then_some(Anomaly::SkippedRead)
}

fn content(run: RecordRun, index: &Index) -> Option<Anomaly> {
    if index.contradiction(run).is_some() {
        return Some(Anomaly::TwoValues);
    }
    (!index.stored.covers(run.locations())).then_some(Anomaly::LostWrite)
}
