//! Each stream gives what the log holds: all of it, once, and nothing that failed.

use std::collections::BTreeMap;

use rangemap::RangeMap;

use super::facts::Facts;
use super::{Anomaly, Findings};
use crate::history::{Entry, Event, Id, Log, Outcome, Place, Span};

pub(super) fn check(history: &[Entry], facts: &Facts, findings: &mut Findings) {
    let forbidden = forbidden(history, facts);
    let mut positions = BTreeMap::new();
    for &Entry { process, ref event, .. } in history {
        match *event {
            Event::Restart { log, at } => _ = positions.insert((process, log), at),
            Event::Read(span) | Event::Stored(span) => {
                let last =
                    positions.insert((process, Log::of(span.place)), Some(span.places().end));
                let step = last.flatten().and_then(|position| step(position, span, facts));
                let content = match forbidden.overlapping(span.ids()).next() {
                    Some((_, &anomaly)) => Some(anomaly),
                    None => content(span, facts),
                };
                for anomaly in step.into_iter().chain(content) {
                    findings.add(anomaly, format_args!("#{process} read {span:?} after {last:?}"));
                }
            }
            _ => {}
        }
    }
}

/// The records that nobody may read, and what reading them would be.
fn forbidden(history: &[Entry], facts: &Facts) -> RangeMap<Id, Anomaly> {
    let ban = |entry: &Entry| match entry.event {
        Event::Sent { ref ids, outcome: Outcome::Failed, .. } => {
            Some((ids.clone(), Anomaly::FailedRead))
        }
        Event::Send { ref ids, transaction: Some(name), .. } => {
            (facts.verdict(name) == Outcome::Failed).then(|| (ids.clone(), Anomaly::AbortedRead))
        }
        _ => None,
    };
    history.iter().filter_map(ban).collect()
}

/// Offsets may be passed over only if they hold markers or aborted records.
fn step(position: Place, span: Span, facts: &Facts) -> Option<Anomaly> {
    if span.place < position {
        return Some(Anomaly::RepeatedRead);
    }
    let skipped = span.place > position && facts.stored.count(position..span.place) > 0;
    skipped.then_some(Anomaly::SkippedRead)
}

fn content(span: Span, facts: &Facts) -> Option<Anomaly> {
    if facts.contradiction(span).is_some() {
        return Some(Anomaly::TwoValues);
    }
    (!facts.stored.covers(span.places())).then_some(Anomaly::LostWrite)
}
