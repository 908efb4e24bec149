//! A stream of the recreated topic never passes from one of its logs to the next without saying so.
//!
//! Only the last of those logs is left to compare with. But they hold no markers and no fillers, so a
//! stream's offsets have no gaps, and it misses nothing that a writer was told is stored.

use std::collections::BTreeMap;

use rangemap::RangeSet;

use super::{Anomaly, Findings};
use crate::history::{Entry, Event, Id, Location, Log, Outcome, RECREATED, RecordRun, Writer};

pub(super) fn check(history: &[Entry], findings: &mut Findings) {
    let confirmed = |entry: &Entry| match entry.event {
        Event::Sent { ref ids, outcome: Outcome::Ok, .. } => Some(ids.clone()),
        _ => None,
    };
    let confirmed = RangeSet::from_iter(history.iter().filter_map(confirmed));
    let mut streams = BTreeMap::new();
    for &Entry { process, ref event, .. } in history {
        match *event {
            Event::Restart { log, .. } if log.topic == RECREATED => {
                streams.remove(&(process, log));
            }
            Event::Read(run) if Log::of(run.location).topic == RECREATED => {
                let last = streams.insert((process, Log::of(run.location)), run);
                if let Some(anomaly) = step(last, run, &confirmed) {
                    findings.add(anomaly, format_args!("#{process} read {run:?} after {last:?}"));
                }
            }
            _ => {}
        }
    }
}

fn step(last: Option<RecordRun>, run: RecordRun, confirmed: &RangeSet<Id>) -> Option<Anomaly> {
    let start: Location = Log::of(run.location).location(0);
    let position = last.map_or(start, |last| last.locations().end);
    if run.location != position {
        let is_back = run.location < position;
        return Some(if is_back { Anomaly::RepeatedRead } else { Anomaly::SkippedRead });
    }
    let next = last.filter(|last| Writer::of(last.id) == Writer::of(run.id))?.ids().end;
    if run.id < next {
        return Some(Anomaly::Reordered);
    }
    (run.id > next && confirmed.overlaps(&(next..run.id))).then_some(Anomaly::SkippedRead)
}
