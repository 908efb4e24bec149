//! One run: start the workers, inject faults, let them finish, and read what they left.

mod faults;
mod observer;
mod schedule;
mod workers;

use anyhow::Result;

use self::observer::Observer;
pub(crate) use self::schedule::FaultSchedule;
use self::workers::Workers;
use crate::environment::Environment;
use crate::history::Journal;
use crate::plan::{Plan, Role};

pub(crate) async fn run(
    environment: &impl Environment,
    plan: &Plan,
    journal: &Journal,
) -> Result<()> {
    let observer = Observer::connect(environment.config(), plan, journal).await?;
    let workers = Workers::start(environment, plan, journal)?;
    tokio::select! {
        biased;
        outcome = faults::run(environment, &workers, plan, journal) => outcome?,
        never = observer.record_progress(|| environment.may_be_stale()) => match never {},
    }

    journal.note("the faults are over".into());
    // A commit that arrives late moves its offset back, and only a later commit puts that right.
    tokio::time::sleep(faults::LONGEST_DELAY + plan.tick * 2).await;
    workers.stop(|role| matches!(role, Role::Source { .. })).await;
    observer.await_drained().await;
    workers.stop(|_| true).await;
    observer.record_final_state().await
}
