//! The logs hold what writers were told they hold: once, in order, and transactions whole.

use std::collections::BTreeMap;
use std::ops::Range;

use super::facts::Facts;
use super::{Anomaly, Findings};
use crate::history::{Entry, Event, Id, Log, Outcome, Place, Span, Writer};

pub(super) fn check(history: &[Entry], facts: &Facts, findings: &mut Findings) {
    check_logs(facts, findings);
    check_transactions(facts, findings);
    for entry in history {
        if let Event::Sent { ref ids, outcome: Outcome::Ok, at } = entry.event {
            check_receipt(ids, at, facts, findings);
        }
    }
}

fn check_logs(facts: &Facts, findings: &mut Findings) {
    let mut latest = BTreeMap::new();
    for (places, ids) in facts.stored.all() {
        let (place, id) = (places.start, ids.start);
        let elsewhere =
            |(run, at): &(Range<Id>, Range<Place>)| at.start != place + (run.start - id);
        if let Some((run, at)) = facts.located.over(ids.clone()).find(elsewhere) {
            findings.add(Anomaly::Duplicate, format_args!("{run:?} in {places:?} and at {at:?}"));
        } else if let Some(later) = latest.insert(Writer::of(id), id).filter(|&last| last > id) {
            findings.add(Anomaly::Reordered, format_args!("{ids:?} at {place} follow {later}"));
        }
        let astray = facts.sent.overlapping(&ids).any(|(_, (to, _))| *to != Log::of(place));
        if astray || facts.sent.gaps(&ids).next().is_some() {
            findings.add(Anomaly::Phantom, format_args!("{ids:?} at {place}"));
        }
    }
}

fn check_transactions(facts: &Facts, findings: &mut Findings) {
    let mut sizes: BTreeMap<Writer, (u64, u64)> = BTreeMap::new();
    for (ids, &(_, transaction)) in facts.sent.iter() {
        let Some(transaction) = transaction else { continue };
        let (sent, stored) = sizes.entry(transaction).or_default();
        *sent += ids.end - ids.start;
        *stored += facts.located.count(ids.clone());
    }
    for (transaction, (sent, stored)) in sizes {
        let anomaly = match stored {
            0 if facts.verdict(transaction) == Outcome::Ok => Anomaly::LostWrite,
            1.. if stored < sent => Anomaly::TornTransaction,
            _ => continue,
        };
        findings.add(anomaly, format_args!("{stored} of the {sent} records of {transaction:?}"));
    }
}

fn check_receipt(ids: &Range<Id>, at: Option<Place>, facts: &Facts, findings: &mut Findings) {
    let transactional = matches!(facts.sent.get(&ids.start), Some((_, Some(_))));
    if !transactional && !facts.located.covers(ids.clone()) {
        findings.add(Anomaly::LostWrite, format_args!("{ids:?}, confirmed at {at:?}"));
    }
    let span = at.map(|place| Span { place, id: ids.start, count: ids.end - ids.start });
    if let Some((place, id)) = span.and_then(|span| facts.contradiction(span)) {
        let case = format_args!("{place} holds {id}, but {ids:?} were confirmed at {at:?}");
        findings.add(Anomaly::TwoValues, case);
    }
}
