//! How much a run did, and what its long-lived processes held.

use std::collections::BTreeMap;
use std::fmt;

use crate::history::{Entry, Event, Log, Outcome, TOPICS, Usage};

/// Counts by heading and name.
#[derive(Default)]
pub(crate) struct Counts(BTreeMap<&'static str, BTreeMap<String, u64>>);

impl Counts {
    pub(crate) fn of(history: &[Entry]) -> Self {
        let mut counts = Self::default();
        counts.add(history);
        counts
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
                Event::Read(run) => self.count("Records read", "by Tidegate", run.count),
                Event::Taken(run) => self.count("Records read", "by the Java member", run.count),
                Event::Stored(run) => {
                    self.count("Records stored", TOPICS[Log::of(run.location).topic], run.count);
                }
                Event::Delivered { count: 1, .. } => {
                    self.count("Share group", "first deliveries", 1)
                }
                Event::Delivered { .. } => self.count("Share group", "later deliveries", 1),
                Event::Accepted(records) => {
                    self.count("Share group", "confirmed accepts", records.len() as u64)
                }
                Event::DeadLettered(_) => self.count("Share group", "dead letters", 1),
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

impl fmt::Display for Counts {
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
    let mut long_lived = BTreeMap::new();
    for entry in history {
        match entry.event {
            Event::Started(role) if role.is_long_lived() => {
                long_lived.insert(entry.process, (role, Vec::new()));
            }
            Event::Usage(usage) => {
                long_lived.entry(entry.process).and_modify(|(_, samples)| samples.push(usage));
            }
            _ => {}
        }
    }
    long_lived.retain(|_, (_, samples)| !samples.is_empty());
    if long_lived.is_empty() {
        return String::new();
    }
    let row = |[name, memory, tasks, descriptors]: [&str; 4]| {
        format!("{name:24} {memory:>32} {tasks:>20} {descriptors:>20}\n")
    };
    let mut table = "Medians of the first, a middle and the last tenth, and the peak\n".to_owned();
    table += &row(["Process", "Resident KiB", "Tasks", "Descriptors"]);
    for (role, samples) in long_lived.values() {
        let memory = trend(samples, |usage| usage.resident_kib);
        let tasks = trend(samples, |usage| usage.tasks);
        let descriptors = trend(samples, |usage| usage.descriptors);
        table += &row([&role.to_string(), &memory, &tasks, &descriptors]);
    }
    table
}

fn trend(samples: &[Usage], measure: impl Fn(&Usage) -> usize) -> String {
    let values: Vec<_> = samples.iter().map(measure).collect();
    let tenth = values.len().div_ceil(10);
    let last = values.len() - tenth;
    let [start, middle, end] = [0, last / 2, last]
        .map(|from| *values[from..from + tenth].to_vec().select_nth_unstable(tenth / 2).1);
    format!("{start} {middle} {end} ({})", values.iter().max().unwrap_or(&0))
}
