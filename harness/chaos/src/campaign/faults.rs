//! Injects faults into the cluster, the workers and their connections, all at once.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use harness::{Api, Fault};

use super::schedule::{FaultPeriod, FaultSchedule};
use super::watch::Watch;
use super::worker_faults;
use super::workers::Workers;
use crate::environment::Environment;
use crate::history::Journal;
use crate::plan::Role;

const LONGEST_DELAY: Duration = Duration::from_secs(6);

/// Returns at the end of the plan, with everything healed.
pub(super) async fn run<E: Environment>(
    workers: &Workers<'_, E>,
    watch: &Watch,
    journal: &Journal,
) -> Result<()> {
    let (environment, plan) = (workers.environment, workers.plan);
    let period = FaultPeriod::start(plan.length);
    let schedule = |series: usize| FaultSchedule::new(plan.rng(!series as u64), journal, &period);
    let cluster = repeat(schedule(0), E::LONGEST_PAUSE, async |schedule| {
        while plan.stages().into_iter().any(|stage| watch.is_suspect(stage)) {
            if !schedule.pause(plan.tick).await {
                return Ok(false);
            }
        }
        environment.inject_fault(plan, schedule).await
    });
    // Each pipeline adds a series of faults of workers, and two of connections.
    let of_workers = (0..plan.pipelines).map(|series| {
        repeat(schedule(100 + series), Duration::from_secs(6), async |schedule| {
            worker_faults::inject(workers, watch, schedule).await
        })
    });
    let of_connections = (0..plan.pipelines * 2).map(|series| {
        repeat(schedule(200 + series), Duration::from_secs(3), async |schedule| {
            Ok(inject_connection_fault(workers, watch, schedule).await)
        })
    });
    tokio::try_join!(cluster, try_join_all(of_workers), try_join_all(of_connections))?;
    Ok(())
}

/// `inject` says whether its fault struck anything.
async fn repeat(
    mut schedule: FaultSchedule<'_>,
    longest_pause: Duration,
    inject: impl AsyncFn(&mut FaultSchedule<'_>) -> Result<bool>,
) -> Result<()> {
    while schedule.pause(longest_pause).await {
        if inject(&mut schedule).await? {
            schedule.record_fault();
        }
    }
    Ok(())
}

async fn inject_connection_fault<E: Environment>(
    workers: &Workers<'_, E>,
    watch: &Watch,
    schedule: &mut FaultSchedule<'_>,
) -> bool {
    let worker = &workers.handles[schedule.rng.usize(..workers.handles.len())];
    let role = worker.role;
    let is_spared = role.stage().is_some_and(|stage| watch.is_suspect(stage));
    let Some(proxy) = worker.proxy().filter(|_| !is_spared) else { return false };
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
        fault = fault.api(schedule.pick(&requests_of(role)));
    }
    if schedule.rng.u8(..4) == 0 {
        let addresses = workers.environment.addresses(workers.plan.logs_in(role));
        fault = fault.broker(&schedule.pick(&addresses));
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
        Role::Echo => return vec![Api::PRODUCE, Api::FETCH, Api::METADATA],
        Role::ShareMember { .. } => {
            return vec![Api::SHARE_FETCH, Api::SHARE_ACKNOWLEDGE, Api::SHARE_GROUP_HEARTBEAT];
        }
        Role::JavaMember { .. } => return vec![Api::OFFSET_COMMIT, Api::HEARTBEAT],
        Role::Member { stage, .. } => stage,
    };
    let heartbeat =
        if stage.classic.is_some() { Api::HEARTBEAT } else { Api::CONSUMER_GROUP_HEARTBEAT };
    let mut requests = vec![Api::PRODUCE, Api::PRODUCE, Api::FETCH, Api::OFFSET_COMMIT, heartbeat];
    if stage.exactly_once {
        requests.extend([Api::END_TXN, Api::END_TXN, Api::TXN_OFFSET_COMMIT]);
    }
    requests
}
