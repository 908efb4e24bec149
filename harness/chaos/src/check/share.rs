//! A share group processes or dead-letters every record, and none comes again once its accept is confirmed.

use std::collections::{BTreeMap, BTreeSet};

use super::index::Index;
use super::{Anomaly, Findings};
use crate::history::{Entry, Event, Location, Log};

/// A worker that was frozen may give out a record that it had acquired before another member did. That has no higher
/// delivery count than the other's, and comes within this time, which is longer than any fault.
const LONGEST_FREEZE_MILLIS: u64 = 30_000;

pub(super) fn check(history: &[Entry], index: &Index, findings: &mut Findings) {
    let (mut finished, mut accepted) = (BTreeSet::<&Location>::new(), BTreeMap::new());
    for Entry { millis, event, .. } in history {
        match event {
            Event::Processed(locations) => finished.extend(locations),
            Event::DeadLettered(at) => finished.extend([at]),
            Event::Accepted(records) => {
                for &(at, count) in records {
                    let first = accepted.entry(at).or_insert((*millis, count));
                    *first = (*millis, count).min(*first);
                }
            }
            _ => {}
        }
    }
    for Entry { millis, process, event } in history {
        if let Event::Delivered { at, count } = *event
            && let Some(&(confirmed_at, confirmed_count)) = accepted.get(&at)
            && *millis > confirmed_at
            && (count > confirmed_count || *millis > confirmed_at + LONGEST_FREEZE_MILLIS)
        {
            let case = format_args!(
                "#{process} got {at} as delivery {count}, after {confirmed_count} was accepted"
            );
            findings.add(Anomaly::Redelivered, case);
        }
    }
    let shared = history.iter().find_map(|entry| match entry.event {
        Event::Shared(topic) => Some(topic),
        _ => None,
    });
    let stored = index.stored.all().flat_map(|(locations, _)| locations);
    for at in stored.filter(|&at| Some(Log::of(at).topic) == shared && !finished.contains(&at)) {
        findings.add(Anomaly::Unprocessed, format_args!("{at}"));
    }
}
