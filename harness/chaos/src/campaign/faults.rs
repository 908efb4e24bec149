//! Injects faults into the cluster, the workers and their connections, all at once.

use std::time::Duration;

use anyhow::Result;
use harness::{Api, Fault};
use tokio::time::Instant;

use super::FaultSchedule;
use super::workers::{WorkerHandle, Workers};
use crate::environment::{Environment, Process};
use crate::history::Journal;
use crate::plan::{Plan, Role};

pub(super) const LONGEST_DELAY: Duration = Duration::from_secs(6);

/// Returns at the end of the plan, with everything healed.
pub(super) async fn run<E: Environment>(
    environment: &E,
    workers: &Workers<'_, E>,
    plan: &Plan,
    journal: &Journal,
) -> Result<()> {
    let end = Instant::now() + plan.length;
    let schedule = |series: u64| FaultSchedule::new(plan.rng(!series), journal, end);
    let seconds = Duration::from_secs;
    let connections = async |schedule: &mut FaultSchedule| {
        Ok(inject_connection_fault(environment, workers, schedule).await)
    };
    tokio::try_join!(
        repeat(schedule(0), E::LONGEST_PAUSE, async |schedule| environment
            .inject_fault(plan, schedule)
            .await),
        repeat(schedule(1), seconds(10), async |schedule| inject_worker_fault(workers, schedule)
            .await
            .map(|()| true)),
        repeat(schedule(2), seconds(4), connections),
        repeat(schedule(3), seconds(4), connections),
    )?;
    Ok(())
}

/// `inject` says whether its fault struck anything.
async fn repeat(
    mut schedule: FaultSchedule,
    longest_pause: Duration,
    inject: impl AsyncFn(&mut FaultSchedule) -> Result<bool>,
) -> Result<()> {
    while schedule.pause(longest_pause).await {
        if inject(&mut schedule).await? {
            schedule.record_fault();
        }
    }
    Ok(())
}

async fn inject_worker_fault<E: Environment>(
    workers: &Workers<'_, E>,
    schedule: &mut FaultSchedule,
) -> Result<()> {
    let worker @ WorkerHandle { role, process } =
        &workers.handles[schedule.rng.usize(..workers.handles.len())];
    let choice = if role.is_long_lived() { 0 } else { schedule.rng.u8(..6) };
    match choice {
        0 => {
            schedule.begin_fault("worker frozen", role);
            process.borrow_mut().iter_mut().try_for_each(Process::freeze)?;
            schedule.wait_out_fault().await;
            process.borrow_mut().iter_mut().try_for_each(Process::thaw)
        }
        1 => {
            schedule.begin_fault("worker replaced while frozen", role);
            let mut zombie = process.take();
            zombie.iter_mut().try_for_each(Process::freeze)?;
            workers.start_process(worker)?;
            schedule.wait_out_fault().await;
            zombie.iter_mut().try_for_each(Process::thaw)?;
            schedule.pause(Duration::from_secs(4)).await;
            Ok(())
        }
        2 => {
            schedule.begin_fault("worker stopped", role);
            workers.stop(|other| other == *role).await;
            schedule.pause(Duration::from_secs(4)).await;
            workers.start_process(worker)
        }
        _ => {
            schedule.begin_fault("worker killed", role);
            drop(process.take());
            schedule.pause(Duration::from_secs(4)).await;
            workers.start_process(worker)
        }
    }
}

async fn inject_connection_fault<E: Environment>(
    environment: &E,
    workers: &Workers<'_, E>,
    schedule: &mut FaultSchedule,
) -> bool {
    let WorkerHandle { role, process } =
        &workers.handles[schedule.rng.usize(..workers.handles.len())];
    let Some(proxy) = process.borrow().as_ref().map(|process| process.proxy().clone()) else {
        return false;
    };
    let delay = LONGEST_DELAY.mul_f64(schedule.rng.f64());
    let (kind, mut fault) = schedule.pick(&[
        ("requests cut", Fault::cut_request()),
        ("replies cut", Fault::cut_reply()),
        ("requests delayed", Fault::delay_request(delay)),
        ("replies delayed", Fault::delay_reply(delay)),
        ("requests held", Fault::hold_request()),
        ("replies held", Fault::hold_reply()),
    ]);
    if schedule.rng.u8(..4) > 0 {
        fault = fault.api(schedule.pick(&requests_of(*role)));
    }
    if schedule.rng.u8(..4) == 0 {
        fault = fault.broker(&schedule.pick(&environment.addresses()));
    }
    // A lone request that is held arrives after its retry, and after much that came later.
    if schedule.rng.bool() {
        fault = fault.times(schedule.rng.u64(1..3));
    }
    schedule.begin_fault(kind, format_args!("{role}, {fault:?}"));
    let fault = proxy.inject(fault);
    schedule.wait_out_fault().await;
    fault.release();
    fault.hits() > 0
}

fn requests_of(role: Role) -> Vec<Api> {
    let stage = match role {
        Role::Source { .. } => return vec![Api::PRODUCE],
        Role::Reader { .. } => return vec![Api::FETCH],
        Role::Member { stage, .. } => stage,
    };
    let heartbeat = if stage.classic { Api::HEARTBEAT } else { Api::CONSUMER_GROUP_HEARTBEAT };
    let mut requests = vec![Api::PRODUCE, Api::PRODUCE, Api::FETCH, Api::OFFSET_COMMIT, heartbeat];
    if stage.exactly_once {
        requests.extend([Api::END_TXN, Api::END_TXN, Api::TXN_OFFSET_COMMIT]);
    }
    requests
}
