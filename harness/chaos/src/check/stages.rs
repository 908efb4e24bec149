//! A stage copies all that it commits before it commits it, and an exactly-once stage no more.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rangemap::RangeSet;

use super::index::Index;
use super::mapping::Mapping;
use super::{Anomaly, Findings};
use crate::history::{Entry, Event, Location, Log};

/// Inputs whose copies are stored from `output` on.
struct Copied {
    inputs: Range<Location>,
    output: Location,
    exactly_once: bool,
}

pub(super) fn check(history: &[Entry], index: &Index, findings: &mut Findings) {
    let copies = stored_copies(history, index);
    if copies.is_empty() {
        findings.add(Anomaly::NoWork, format_args!("the logs hold no copy of any record"));
    }
    // Backwards, so that each input is left with its earliest copy.
    let mut earliest = Mapping::default();
    let mut once = BTreeSet::new();
    for Copied { inputs, output, exactly_once } in copies.into_iter().rev() {
        if exactly_once {
            once.insert(Log::of(inputs.start));
            if let Some((run, again)) = earliest.over(inputs.clone()).next() {
                let case = format_args!("{run:?} are copied near {output} and at {again:?}");
                findings.add(Anomaly::Reprocessed, case);
            }
        }
        earliest.insert(inputs, output);
    }
    check_order(&earliest, &once, findings);
    check_commits(history, index, &earliest, findings);
}

/// In the order of the outputs.
fn stored_copies(history: &[Entry], index: &Index) -> Vec<Copied> {
    let mut copies = Vec::new();
    for entry in history {
        let Event::Send { ref ids, copy_of: Some(input), transaction, .. } = entry.event else {
            continue;
        };
        copies.extend(index.located.over(ids.clone()).map(|(run, outputs)| Copied {
            inputs: input + (run.start - ids.start)..input + (run.end - ids.start),
            output: outputs.start,
            exactly_once: transaction.is_some(),
        }));
    }
    copies.sort_unstable_by_key(|copied| copied.output);
    copies
}

/// An at-least-once stage promises no order: it copies again what failed, behind what did not.
fn check_order(earliest: &Mapping, exactly_once: &BTreeSet<Log>, findings: &mut Findings) {
    let mut end = 0;
    for (inputs, outputs) in earliest.all() {
        if exactly_once.contains(&Log::of(inputs.start)) && outputs.start < end {
            let case = format_args!("{inputs:?} are copied to {outputs:?}, ahead of earlier ones");
            findings.add(Anomaly::Reordered, case);
        }
        end = outputs.end;
    }
}

fn check_commits(history: &[Entry], index: &Index, earliest: &Mapping, findings: &mut Findings) {
    let taken = |entry: &Entry| match entry.event {
        Event::Taken(run) => Some(run.locations()),
        _ => None,
    };
    let taken = RangeSet::from_iter(history.iter().filter_map(taken));
    let mut checked = BTreeMap::new();
    for entry in history {
        let Event::Progress { committed, written } = entry.event else { continue };
        let log = Log::of(committed);
        let from = checked.entry(log).or_insert(log.location(0));
        if committed <= *from {
            continue;
        }
        let to_copy = |(inputs, _)| Vec::from_iter(taken.gaps(&inputs));
        for inputs in index.stored.over(*from..committed).flat_map(to_copy) {
            if !earliest.covers(inputs.clone()) {
                let case = format_args!("{committed} is committed, but {inputs:?} lack copies");
                findings.add(Anomaly::EarlyCommit, case);
            } else if earliest.over(inputs.clone()).any(|(_, outputs)| outputs.end > written) {
                let case =
                    format_args!("{inputs:?} were committed when the output was at {written}");
                findings.add(Anomaly::EarlyCommit, case);
            }
        }
        *from = committed;
    }
}
