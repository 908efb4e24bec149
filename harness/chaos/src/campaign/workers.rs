//! The processes that take the plan's roles.

use std::cell::{Cell, RefCell};

use anyhow::Result;
use futures_util::future::join_all;

use crate::environment::{Environment, Process};
use crate::history::{Event, Journal};
use crate::plan::{Plan, Role};
use crate::timeout::stepped_timeout;
use crate::work::{HANG_TIMEOUT, Job};

pub(super) struct Workers<'a, E: Environment> {
    environment: &'a E,
    plan: &'a Plan,
    journal: &'a Journal,
    started: Cell<u32>,
    pub(super) handles: Vec<WorkerHandle<E::Process>>,
}

pub(super) struct WorkerHandle<P> {
    pub(super) role: Role,
    pub(super) process: RefCell<Option<P>>,
}

impl<'a, E: Environment> Workers<'a, E> {
    pub(super) fn start(environment: &'a E, plan: &'a Plan, journal: &'a Journal) -> Result<Self> {
        let handles =
            plan.roles().into_iter().map(|role| WorkerHandle { role, process: None.into() });
        let workers =
            Self { environment, plan, journal, started: 0.into(), handles: handles.collect() };
        workers.handles.iter().try_for_each(|worker| workers.start_process(worker))?;
        Ok(workers)
    }

    /// Starts a new process in the role of `worker`.
    pub(super) fn start_process(&self, worker: &WorkerHandle<E::Process>) -> Result<()> {
        self.started.update(|started| started + 1);
        let (process, timestamp) = (self.started.get(), self.environment.timestamp());
        let job = Job { plan: self.plan.clone(), role: worker.role, process, timestamp };
        worker.process.replace(Some(self.environment.spawn(job)?));
        Ok(())
    }

    /// Asks the chosen workers to end, and waits until they have.
    pub(super) async fn stop(&self, chosen: impl Fn(Role) -> bool) {
        let handles = self.handles.iter().filter(|worker| chosen(worker.role));
        let stops = handles
            .filter_map(|worker| Some(self.stop_process(worker.role, worker.process.take()?)));
        join_all(stops).await;
    }

    async fn stop_process(&self, role: Role, process: E::Process) {
        // A worker whose runtime still runs reports its own hang sooner.
        match stepped_timeout(HANG_TIMEOUT * 3, process.stop()).await {
            Some(Ok(())) => {}
            Some(Err(error)) => self.journal.record(Event::Error(format!("{role}: {error:#}"))),
            None => self.journal.record(Event::Hang(format!("the process of {role}"))),
        }
    }
}
