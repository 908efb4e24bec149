//! Chooses and times one series of faults, and records each in the history.

use std::time::Duration;

use fastrand::Rng;
use tokio::time::{Instant, sleep_until};

use crate::history::{Event, Journal};

/// Longer than any of the workers' timeouts.
const LONGEST_FAULT: Duration = Duration::from_secs(12);

pub(crate) struct FaultSchedule {
    pub(crate) rng: Rng,
    journal: Journal,
    end: Instant,
    kind: &'static str,
}

impl FaultSchedule {
    pub(super) fn new(rng: Rng, journal: &Journal, end: Instant) -> Self {
        Self { rng, journal: journal.clone(), end, kind: "" }
    }

    /// Waits for up to `longest`, and says whether there is time for another fault.
    pub(super) async fn pause(&mut self, longest: Duration) -> bool {
        sleep_until(self.end.min(Instant::now() + longest.mul_f64(self.rng.f64()))).await;
        Instant::now() < self.end
    }

    /// Counts the fault that last began.
    pub(super) fn record_fault(&self) {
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
