//! One run: start the workers, inject faults, let them finish, and read what they left.

mod faults;
mod observer;
mod quiet;
mod schedule;
mod watch;
mod worker_faults;
mod workers;

use anyhow::Result;

use self::observer::Observer;
pub(crate) use self::quiet::RETENTION;
pub(crate) use self::schedule::FaultSchedule;
pub(crate) use self::worker_faults::WorkerFault;
use self::workers::Workers;
use crate::environment::Environment;
use crate::history::{Event, Journal};
use crate::plan::{Plan, Role};

pub(crate) async fn run(
    environment: &impl Environment,
    plan: &Plan,
    journal: &Journal,
) -> Result<()> {
    let observer = Observer::connect(environment.config(), plan, journal).await?;
    let workers = Workers::start(environment, plan, journal)?;
    if plan.has_quiet_spell {
        quiet::run(&workers, &observer, journal).await?;
    }
    let work = async {
        faults::run(&workers, &observer.watch, journal).await?;
        journal.note("the faults are over".into());
        workers.stop(|role| matches!(role, Role::Source { .. })).await;
        observer.await_drained().await;
        anyhow::Ok(())
    };
    tokio::select! {
        biased;
        outcome = work => outcome?,
        never = observer.follow(|| environment.may_be_stale()) => match never {},
    }
    observer.await_settled().await?;
    workers.stop(|_| true).await;

    let (stored, read) = tokio::try_join!(environment.read_logs(plan), observer.finish())?;
    let count: u64 = stored.iter().map(|run| run.count).sum();
    for run in stored {
        journal.record(Event::Stored(run));
    }
    if read != count {
        journal
            .record(Event::Error(format!("a reading to the end gave {read} of {count} records")));
    }
    Ok(())
}
