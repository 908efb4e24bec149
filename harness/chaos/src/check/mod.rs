//! Finds the anomalies in a history.
//!
//! The last reading of the logs is taken for what they hold. Everything that any process was told
//! before must agree with it, which puts that reading to the test as well.

mod fencing;
mod index;
mod mapping;
mod reads;
mod recreated;
mod share;
mod stages;
#[cfg(test)]
mod tests;
mod writes;

use std::collections::BTreeMap;
use std::fmt;

use self::index::Index;
use crate::history::{Entry, Event};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Anomaly {
    /// A record that was confirmed, committed or read is not in the log.
    LostWrite,
    /// One send is in the log twice.
    Duplicate,
    /// A partition holds records in another order than they were sent or copied in.
    Reordered,
    /// A read or a receipt puts another record at an offset than the log holds.
    TwoValues,
    /// The log holds a record that nobody sent to it.
    Phantom,
    /// A record was read although its send had failed for certain.
    FailedRead,
    /// A record was read although its transaction was aborted.
    AbortedRead,
    /// A stream passed over a record.
    SkippedRead,
    /// A stream went back without being asked to.
    RepeatedRead,
    /// Only part of a transaction took effect.
    TornTransaction,
    /// An exactly-once stage copied an input twice.
    Reprocessed,
    /// An offset was committed before its record's copy was written, or without one.
    EarlyCommit,
    /// A share group neither processed a record nor dead-lettered it.
    Unprocessed,
    /// A share group delivered a record after its accept was confirmed.
    Redelivered,
    /// A stable group left a partition without an owner.
    Unowned,
    /// An instance that began no transaction fenced its successor.
    SuccessorFenced,
    Hang,
    /// An error that no fault accounts for, or a panic.
    Error,
    /// No stage copied anything, so the run shows nothing.
    NoWork,
}

/// How often each anomaly was found, with its first few cases.
#[derive(Debug, Default)]
pub(crate) struct Findings(BTreeMap<Anomaly, (usize, Vec<String>)>);

pub(crate) fn check(history: &[Entry]) -> Findings {
    let mut findings = Findings::default();
    let index = Index::build(history);
    writes::check(history, &index, &mut findings);
    reads::check(history, &index, &mut findings);
    stages::check(history, &index, &mut findings);
    share::check(history, &index, &mut findings);
    recreated::check(history, &mut findings);
    fencing::check(history, &mut findings);
    for Entry { process, event, .. } in history {
        match event {
            Event::Unowned(log) => findings.add(Anomaly::Unowned, format_args!("{log:?}")),
            Event::Hang(what) => findings.add(Anomaly::Hang, format_args!("#{process}: {what}")),
            Event::Error(what) => findings.add(Anomaly::Error, format_args!("#{process}: {what}")),
            _ => {}
        }
    }
    findings
}

impl Findings {
    const CASES: usize = 3;

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn add(&mut self, anomaly: Anomaly, case: fmt::Arguments<'_>) {
        let (count, cases) = self.0.entry(anomaly).or_default();
        *count += 1;
        if cases.len() < Self::CASES {
            cases.push(case.to_string());
        }
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("No anomalies");
        }
        f.write_str("Anomalies")?;
        for (anomaly, (count, cases)) in &self.0 {
            write!(f, "\n  {anomaly:?} ({count})")?;
            cases.iter().try_for_each(|case| write!(f, "\n    {case}"))?;
        }
        Ok(())
    }
}
