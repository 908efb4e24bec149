use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{process, thread};

use anyhow::{Result, ensure};

use crate::{Job, Report, start};

/// How long endless work has for connecting and filling its buffers before it is measured.
const SETTLE_TIME: Duration = Duration::from_secs(4);

/// The records that each of several endless tasks has handled.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    counts: &'static [AtomicU64],
    settle_time: Duration,
}

impl Progress {
    pub fn new(tasks: usize) -> Self {
        let counts = (0..tasks).map(|_| AtomicU64::new(0)).collect::<Vec<_>>().leak();
        Self { counts, settle_time: SETTLE_TIME }
    }

    /// For work that has no buffers to fill.
    pub fn settling_for(self, settle_time: Duration) -> Self {
        Self { settle_time, ..self }
    }

    pub fn count(self, task: usize) {
        self.counts[task].fetch_add(1, Relaxed);
    }

    /// Lets the tasks settle, and reports what they handle in the job's `seconds`. It blocks this thread meanwhile.
    pub fn measure(self, job: &Job) -> Result<()> {
        thread::sleep(self.settle_time);
        start()?;
        let before = self.counts();
        thread::sleep(job.duration());
        let after = self.counts();
        ensure!(
            job.records == 0 || after.iter().all(|&count| count < job.records),
            "a task ran out of records"
        );
        let handled = after.iter().zip(&before).map(|(after, before)| after - before);
        let least_served = handled.clone().min().unwrap_or(0);
        Report { least_served, ..Report::sent(handled.sum()) }.finish()
    }

    fn counts(self) -> Vec<u64> {
        self.counts.iter().map(|count| count.load(Relaxed)).collect()
    }
}

/// Fails the run, for a task that nothing joins.
pub fn exit_on_error(outcome: Result<()>) {
    if let Err(error) = outcome {
        eprintln!("{error:#}");
        process::exit(1);
    }
}
