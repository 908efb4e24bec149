//! Chooses and times one series of faults, and records each in the history.

use std::cell::Cell;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::{Instant, sleep};

use crate::history::{Event, Journal};
use crate::plan::Length;

/// Longer than any of the workers' timeouts.
const LONGEST_FAULT: Duration = Duration::from_secs(12);

/// The part of a run that has faults. Every series shares it.
pub(super) struct FaultPeriod {
    start: Instant,
    length: Length,
    faults: Cell<u64>,
}

pub(crate) struct FaultSchedule<'a> {
    pub(crate) rng: Rng,
    pub(crate) journal: &'a Journal,
    period: &'a FaultPeriod,
    kind: &'static str,
}

impl FaultPeriod {
    pub(super) fn start(length: Length) -> Self {
        Self { start: Instant::now(), length, faults: 0.into() }
    }
}

impl<'a> FaultSchedule<'a> {
    pub(super) fn new(rng: Rng, journal: &'a Journal, period: &'a FaultPeriod) -> Self {
        Self { rng, journal, period, kind: "" }
    }

    /// Waits for up to `longest`, and says whether there is time for another fault.
    pub(crate) async fn pause(&mut self, longest: Duration) -> bool {
        sleep(longest.mul_f64(self.rng.f64()).min(self.time_left())).await;
        !self.time_left().is_zero()
    }

    pub(super) fn time_left(&self) -> Duration {
        match self.period.length {
            Length::Time(length) => length.saturating_sub(self.period.start.elapsed()),
            Length::Faults(wanted) if self.period.faults.get() < wanted => Duration::MAX,
            Length::Faults(_) => Duration::ZERO,
        }
    }

    pub(crate) fn is_past_half(&self) -> bool {
        match self.period.length {
            Length::Time(length) => self.period.start.elapsed() >= length / 2,
            Length::Faults(wanted) => self.period.faults.get() >= wanted / 2,
        }
    }

    /// Counts the fault that last began.
    pub(super) fn record_fault(&self) {
        self.period.faults.update(|faults| faults + 1);
        self.journal.record(Event::Fault(self.kind.into()));
    }

    pub(crate) fn begin_fault(&mut self, kind: &'static str, target: impl std::fmt::Display) {
        self.kind = kind;
        self.journal.note(format!("FAULT {kind}: {target}"));
    }

    /// Waits for as long as a fault is to last.
    pub(crate) async fn wait_out_fault(&mut self) {
        self.pause(LONGEST_FAULT).await;
    }

    pub(crate) fn pick<T: Clone>(&mut self, among: &[T]) -> T {
        among[self.rng.usize(..among.len())].clone()
    }
}
