//! A spell without records, long enough for the cluster to forget offsets and producers.

use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use super::observer::Observer;
use super::workers::Workers;
use crate::environment::Environment;
use crate::history::Journal;
use crate::plan::Role;

/// How long the cluster keeps offsets, producers and transactional ids in such a run. No request
/// is delayed for this long, since a broker that has forgotten a producer stores its retry again.
pub(crate) const RETENTION: Duration = Duration::from_secs(30);

/// Some stages then go on with the producers that they have. The others are restarted, which leaves
/// their groups empty for a moment.
pub(super) async fn run<E: Environment>(
    workers: &Workers<'_, E>,
    observer: &Observer<'_>,
    journal: &Journal,
) -> Result<()> {
    let (plan, pause) = (workers.plan, workers.plan.tick * 3);
    let is_source = |role| matches!(role, Role::Source { .. } | Role::Echo);
    sleep(pause).await;
    workers.stop(is_source).await;
    observer.await_drained().await;
    journal.note("the quiet spell begins".into());
    sleep(RETENTION + pause).await;

    let is_restarted =
        |role: Role| role.stage().is_some_and(|stage| plan.rng(1 + stage.input as u64).bool());
    workers.stop(is_restarted).await;
    sleep(pause).await;
    journal.note("the quiet spell ends".into());
    for worker in &workers.handles {
        if is_source(worker.role) || is_restarted(worker.role) {
            workers.start_process(worker)?;
        }
    }
    // Every offset is fresh again before a fault can empty a group without warning.
    sleep(pause).await;
    Ok(())
}
