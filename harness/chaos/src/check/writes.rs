//! The logs hold what writers were told they hold: once, in order, and transactions whole.

use std::collections::BTreeMap;
use std::ops::Range;

use super::index::Index;
use super::{Anomaly, Findings};
use crate::history::{Entry, Event, Id, Location, Log, Outcome, RecordRun, Writer};

pub(super) fn check(history: &[Entry], index: &Index, findings: &mut Findings) {
    check_logs(index, findings);
    check_transactions(index, findings);
    for entry in history {
        if let Event::Sent { ref ids, outcome: Outcome::Ok, at } = entry.event
            && !index.deletable.overlaps(ids)
        {
            check_receipt(ids, at, index, findings);
        }
    }
}

fn check_logs(index: &Index, findings: &mut Findings) {
    let mut latest = BTreeMap::new();
    for (locations, ids) in index.stored.all() {
        let (location, id) = (locations.start, ids.start);
        let elsewhere =
            |(run, at): &(Range<Id>, Range<Location>)| at.start != location + (run.start - id);
        if let Some((run, at)) = index.located.over(ids.clone()).find(elsewhere) {
            findings
                .add(Anomaly::Duplicate, format_args!("{run:?} in {locations:?} and at {at:?}"));
        } else if let Some(later) = latest.insert(Writer::of(id), id).filter(|&last| last > id) {
            findings.add(Anomaly::Reordered, format_args!("{ids:?} at {location} follow {later}"));
        }
        let misplaced = index.sent.overlapping(&ids).any(|(_, (to, _))| *to != Log::of(location));
        if misplaced || index.sent.gaps(&ids).next().is_some() {
            findings.add(Anomaly::Phantom, format_args!("{ids:?} at {location}"));
        }
    }
}

fn check_transactions(index: &Index, findings: &mut Findings) {
    let mut sizes: BTreeMap<Writer, (u64, u64)> = BTreeMap::new();
    for (ids, &(_, transaction)) in index.sent.iter() {
        let Some(transaction) = transaction else { continue };
        let (sent, stored) = sizes.entry(transaction).or_default();
        *sent += ids.end - ids.start;
        *stored += index.located.count(ids.clone());
    }
    for (transaction, (sent, stored)) in sizes {
        let anomaly = match stored {
            0 if index.commit_outcome(transaction) == Outcome::Ok => Anomaly::LostWrite,
            1.. if stored < sent => Anomaly::TornTransaction,
            _ => continue,
        };
        findings.add(anomaly, format_args!("{stored} of the {sent} records of {transaction:?}"));
    }
}

fn check_receipt(ids: &Range<Id>, at: Option<Location>, index: &Index, findings: &mut Findings) {
    let transactional = matches!(index.sent.get(&ids.start), Some((_, Some(_))));
    if !transactional && !index.located.covers(ids.clone()) {
        findings.add(Anomaly::LostWrite, format_args!("{ids:?}, confirmed at {at:?}"));
    }
    let run = at.map(|location| RecordRun { location, id: ids.start, count: ids.end - ids.start });
    if let Some((location, id)) = run.and_then(|run| index.contradiction(run)) {
        let case = format_args!("{location} holds {id}, but {ids:?} were confirmed at {at:?}");
        findings.add(Anomaly::TwoValues, case);
    }
}
