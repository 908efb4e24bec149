//! How much a run did, and what its lasting processes held.

use std::collections::BTreeMap;
use std::fmt;

use crate::history::{Entry, Event, Log, Outcome, TOPICS, Usage};

/// Counts by heading and name.
#[derive(Default)]
pub(crate) struct Tally(BTreeMap<&'static str, BTreeMap<String, u64>>);

impl Tally {
    pub(crate) fn of(history: &[Entry]) -> Self {
        let mut tally = Self::default();
        tally.add(history);
        tally
    }

    pub(crate) fn add(&mut self, history: &[Entry]) {
        for entry in history {
            match &entry.event {
                Event::Send { ids, copy_of, .. } => {
                    let by = if copy_of.is_some() { "by stages" } else { "by sources" };
                    self.count("Records sent", by, ids.end - ids.start);
                }
                Event::Sent { ids, outcome, .. } => {
                    self.count("Deliveries awaited", name(*outcome), ids.end - ids.start);
                }
                Event::Committed(_, outcome) => self.count("Commits", name(*outcome), 1),
                Event::Read(span) => self.count("Records read", "by workers", span.count),
                Event::Stored(span) => {
                    self.count("Records stored", TOPICS[Log::of(span.place).topic], span.count);
                }
                Event::Fault(kind) => self.count("Faults", kind, 1),
                _ => {}
            }
        }
    }

    fn count(&mut self, heading: &'static str, name: &str, more: u64) {
        *self.0.entry(heading).or_default().entry(name.into()).or_default() += more;
    }
}

fn name(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Ok => "ok",
        Outcome::Failed => "failed",
        Outcome::Unknown => "unknown",
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (heading, counts) in &self.0 {
            writeln!(f, "{:>12} {heading}", counts.values().sum::<u64>())?;
            counts.iter().try_for_each(|(name, count)| writeln!(f, "{count:>12}   {name}"))?;
        }
        Ok(())
    }
}

/// A table with a row for each process that was never killed.
pub(crate) fn usage(history: &[Entry]) -> String {
    let mut lasting = BTreeMap::new();
    for entry in history {
        match entry.event {
            Event::Started(role) if role.is_lasting() => {
                lasting.insert(entry.process, (role, Vec::new()));
            }
            Event::Usage(usage) => {
                lasting.entry(entry.process).and_modify(|(_, samples)| samples.push(usage));
            }
            _ => {}
        }
    }
    lasting.retain(|_, (_, samples)| !samples.is_empty());
    if lasting.is_empty() {
        return String::new();
    }
    let row = |[name, memory, tasks, descriptors]: [&str; 4]| {
        format!("{name:24} {memory:>32} {tasks:>20} {descriptors:>20}\n")
    };
    let mut table = "Medians of the first, a middle and the last tenth, and the peak\n".to_owned();
    table += &row(["Process", "Resident KiB", "Tasks", "Descriptors"]);
    for (role, samples) in lasting.values() {
        let memory = course(samples, |usage| usage.resident_kib);
        let tasks = course(samples, |usage| usage.tasks);
        let descriptors = course(samples, |usage| usage.descriptors);
        table += &row([&role.to_string(), &memory, &tasks, &descriptors]);
    }
    table
}

fn course(samples: &[Usage], measure: impl Fn(&Usage) -> usize) -> String {
    let values: Vec<_> = samples.iter().map(measure).collect();
    let tenth = values.len().div_ceil(10);
    let last = values.len() - tenth;
    let [start, middle, end] = [0, last / 2, last]
        .map(|from| *values[from..from + tenth].to_vec().select_nth_unstable(tenth / 2).1);
    format!("{start} {middle} {end} ({})", values.iter().max().unwrap_or(&0))
}
