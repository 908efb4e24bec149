//! Faults of a worker as a whole. The last three time several steps, which chance would seldom do.

use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use futures_util::future::try_join_all;
use harness::{Api, Fault, Injected};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

use super::FaultSchedule;
use super::watch::Watch;
use super::workers::{WorkerHandle, Workers};
use crate::environment::{Environment, Process, USER};
use crate::history::Event;
use crate::plan::{ClassicAssignor, Role};
use crate::work::{HEARTBEAT_INTERVAL, REQUEST_TIMEOUT, SESSION_TIMEOUT};

/// The longest that a worker stays down, or a replaced one goes on.
const LONGEST_GAP: Duration = Duration::from_secs(4);

/// How long a successor may take to reach its first commit, on a busy machine.
const LONGEST_START: Duration = Duration::from_secs(20);

/// Well within the operation timeout, after which a client may take refusals for final.
const LONGEST_REFUSAL: Duration = Duration::from_secs(3);

/// Long enough for a login to succeed in between, or two spells of refusals would count as one.
const BETWEEN_REFUSALS: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ValueEnum)]
pub(crate) enum WorkerFault {
    /// It is frozen, and thawed
    Freeze,
    /// It is frozen, a successor starts, and it is thawed
    Replace,
    /// It is asked to end, and started again
    Stop,
    /// It is killed, and started again
    Kill,
    /// Its connections are cut, and its logins refused for a moment
    RefuseLogins,
    /// It is killed between the two rounds of a cooperative rebalance, and is back at once
    RestartInHandOver,
    /// It retries EndTxn, idles while cut off, and returns during its successor's transaction
    ReturnIdle,
    /// A commit of its offsets arrives after later transactions, and it is killed
    LateCommit,
}

struct Strike<'a, 'b, E: Environment> {
    workers: &'a Workers<'a, E>,
    worker: &'a WorkerHandle<E::Process>,
    schedule: &'a mut FaultSchedule<'b>,
}

/// Says whether anything was struck.
pub(super) async fn inject<E: Environment>(
    workers: &Workers<'_, E>,
    watch: &Watch,
    schedule: &mut FaultSchedule<'_>,
) -> Result<bool> {
    use WorkerFault::{
        Freeze, Kill, LateCommit, RefuseLogins, Replace, RestartInHandOver, ReturnIdle, Stop,
    };

    let (mut choices, time_left) = (Vec::new(), schedule.time_left());
    let timed = [RefuseLogins, RestartInHandOver, ReturnIdle, LateCommit];
    for fault in [Freeze, Freeze, Replace, Stop, Kill, Kill, Kill].into_iter().chain(timed) {
        let is_target = |worker: &&WorkerHandle<_>| {
            fault.suits(workers, worker, time_left)
                && fault.occupies(workers, worker).all(|other| !other.is_struck.get())
                && !worker.role.stage().is_some_and(|stage| watch.is_suspect(stage))
        };
        let targets = Vec::from_iter(workers.handles.iter().filter(is_target));
        if !targets.is_empty() && workers.plan.worker_fault.is_none_or(|only| only == fault) {
            choices.push((fault, schedule.pick(&targets)));
        }
    }
    let Some((fault, worker)) = schedule.rng.choice(choices) else { return Ok(false) };
    fault.occupies(workers, worker).for_each(|other| other.is_struck.set(true));
    let strike = Strike { workers, worker, schedule };
    let struck = match fault {
        Freeze => strike.freeze().await.map(|()| true),
        Replace => strike.replace().await.map(|()| true),
        Stop => strike.stop().await.map(|()| true),
        Kill => strike.kill().await.map(|()| true),
        RefuseLogins => Ok(strike.refuse_logins().await),
        RestartInHandOver => strike.restart_in_hand_over().await,
        ReturnIdle => strike.return_idle().await,
        LateCommit => strike.late_commit().await,
    };
    fault.occupies(workers, worker).for_each(|other| other.is_struck.set(false));
    struck
}

impl WorkerFault {
    fn suits<E: Environment>(
        self,
        workers: &Workers<'_, E>,
        worker: &WorkerHandle<E::Process>,
        time_left: Duration,
    ) -> bool {
        let (may_end, stage) = (!worker.role.is_long_lived(), worker.role.stage());
        let cooperative = Some(ClassicAssignor::CooperativeSticky);
        match self {
            Self::Freeze => true,
            Self::Replace | Self::Stop | Self::Kill => may_end,
            Self::RefuseLogins => {
                workers.plan.logs_in(worker.role)
                    && worker.refused_at.get().is_none_or(|at| at.elapsed() > BETWEEN_REFUSALS)
            }
            Self::RestartInHandOver => {
                let is_at_risk = stage.is_some_and(|it| it.is_static && it.classic == cooperative);
                may_end && is_at_risk && time_left > SESSION_TIMEOUT * 2
            }
            Self::ReturnIdle | Self::LateCommit => {
                may_end && stage.is_some_and(|it| it.exactly_once) && time_left > LONGEST_GAP * 2
            }
        }
    }

    /// The workers that no other such fault may strike meanwhile.
    fn occupies<'a, E: Environment>(
        self,
        workers: &'a Workers<'_, E>,
        worker: &WorkerHandle<E::Process>,
    ) -> impl Iterator<Item = &'a WorkerHandle<E::Process>> {
        let role = worker.role;
        workers.handles.iter().filter(move |other| match self {
            Self::RestartInHandOver => other.role.stage() == role.stage(),
            _ => other.role == role,
        })
    }
}

impl<E: Environment> Strike<'_, '_, E> {
    async fn freeze(self) -> Result<()> {
        self.schedule.begin_fault("worker frozen", self.worker.role);
        self.worker.with_process(Process::freeze)?;
        self.schedule.wait_out_fault().await;
        self.worker.with_process(Process::thaw)
    }

    async fn replace(self) -> Result<()> {
        self.schedule.begin_fault("worker replaced while frozen", self.worker.role);
        let mut zombie = self.worker.process.take();
        zombie.iter_mut().try_for_each(Process::freeze)?;
        self.workers.start_process(self.worker)?;
        self.schedule.wait_out_fault().await;
        zombie.iter_mut().try_for_each(Process::thaw)?;
        self.schedule.pause(LONGEST_GAP).await;
        Ok(())
    }

    async fn stop(self) -> Result<()> {
        self.schedule.begin_fault("worker stopped", self.worker.role);
        self.workers.stop(|other| other == self.worker.role).await;
        self.schedule.pause(LONGEST_GAP).await;
        self.workers.start_process(self.worker)
    }

    async fn kill(self) -> Result<()> {
        self.schedule.begin_fault("worker killed", self.worker.role);
        drop(self.worker.process.take());
        self.schedule.pause(LONGEST_GAP).await;
        self.workers.start_process(self.worker)
    }

    /// The broker itself refuses, since the user's name is spoilt on the way.
    async fn refuse_logins(self) -> bool {
        let Some(proxy) = self.worker.proxy() else { return false };
        self.schedule.begin_fault("logins refused", self.worker.role);
        self.worker.refused_at.set(Some(Instant::now()));
        let fault = proxy.inject(Fault::garble_request(USER).api(Api::SASL_AUTHENTICATE));
        proxy.cut_all();
        self.schedule.pause(LONGEST_REFUSAL).await;
        fault.release();
        fault.hits() > 0
    }

    /// The long-lived member is frozen until the others have its partitions. When it is back they
    /// give some up, and each is restarted as it asks for the round that would hand them over.
    async fn restart_in_hand_over(self) -> Result<bool> {
        let Self { workers, worker, schedule } = self;
        schedule.begin_fault("members restarted in a hand-over", worker.role);
        let (absent, others): (Vec<_>, Vec<_>) = WorkerFault::RestartInHandOver
            .occupies(workers, worker)
            .filter(|member| matches!(member.role, Role::Member { .. }))
            .partition(|member| member.role.is_long_lived());
        absent.iter().try_for_each(|member| member.with_process(Process::freeze))?;
        sleep(SESSION_TIMEOUT + HEARTBEAT_INTERVAL * 3 / 2).await;
        absent.iter().try_for_each(|member| member.with_process(Process::thaw))?;
        let limit = (SESSION_TIMEOUT * 2).min(schedule.time_left());
        let restart = async |member: &WorkerHandle<E::Process>| {
            let Some(proxy) = member.proxy() else { return Ok(false) };
            let second_round = proxy.inject(Fault::cut_request().api(Api::JOIN_GROUP).skip(1));
            if !is_hit(&second_round, limit).await {
                return Ok(false);
            }
            drop(member.process.take());
            workers.start_process(member).map(|()| true)
        };
        Ok(try_join_all(others.into_iter().map(restart)).await?.contains(&true))
    }

    /// Under version 1 of transactions, a producer needs a new epoch after a retried EndTxn. To ask
    /// for one aborts whatever transaction is open under its id.
    async fn return_idle(self) -> Result<bool> {
        let Self { workers, worker, schedule } = self;
        let Some(proxy) = worker.proxy() else { return Ok(false) };
        schedule.begin_fault("worker replaced while idle", worker.role);
        let unanswered = proxy.inject(Fault::cut_reply().api(Api::END_TXN));
        if !is_hit(&unanswered, LONGEST_GAP).await {
            return Ok(false);
        }
        worker.with_process(Process::go_idle)?;
        let cut_off = proxy.inject(Fault::cut_request().api(Api::INIT_PRODUCER_ID));
        unanswered.release();
        sleep(Duration::from_secs(1)).await;

        let (old, _alive) = (worker.number.get(), worker.process.take());
        workers.start_process(worker)?;
        let Some(successor) = worker.proxy() else { return Ok(true) };
        let open = successor.inject(Fault::hold_request().api(Api::END_TXN));
        if is_hit(&open, LONGEST_START.min(schedule.time_left())).await {
            cut_off.release();
            let asked =
                proxy.inject(Fault::delay_request(Duration::ZERO).api(Api::INIT_PRODUCER_ID));
            if is_hit(&asked, REQUEST_TIMEOUT / 2).await {
                let successor = worker.number.get();
                schedule.journal.record(Event::EpochRequested { by: old, successor });
                sleep(REQUEST_TIMEOUT / 4).await;
            }
        }
        open.release();
        Ok(true)
    }

    async fn late_commit(self) -> Result<bool> {
        let Self { workers, worker, schedule } = self;
        let Some(proxy) = worker.proxy() else { return Ok(false) };
        schedule.begin_fault("worker killed as a late commit arrives", worker.role);
        let held = proxy.inject(Fault::hold_request().api(Api::OFFSET_COMMIT).times(1));
        if !is_hit(&held, LONGEST_GAP).await {
            return Ok(false);
        }
        sleep(REQUEST_TIMEOUT + LONGEST_GAP.mul_f64(schedule.rng.f64())).await;
        worker.with_process(Process::freeze)?;
        held.release();
        sleep(Duration::from_millis(200)).await;
        drop(worker.process.take());
        workers.start_process(worker).map(|()| true)
    }
}

/// Releases a fault that strikes nothing within `limit`.
async fn is_hit(fault: &Injected, limit: Duration) -> bool {
    let is_hit = timeout(limit, fault.hit(1)).await.is_ok();
    if !is_hit {
        fault.release();
    }
    is_hit
}
