//! The processes that take the plan's roles.

use std::cell::{Cell, RefCell};

use anyhow::Result;
use futures_util::future::join_all;
use harness::Proxy;
use tokio::time::Instant;

use crate::environment::{Environment, Process};
use crate::history::{Event, Journal};
use crate::plan::{Plan, Role};
use crate::timeout::stepped_timeout;
use crate::work::{HANG_TIMEOUT, Job};

pub(super) struct Workers<'a, E: Environment> {
    pub(super) environment: &'a E,
    pub(super) plan: &'a Plan,
    journal: &'a Journal,
    started: Cell<u32>,
    pub(super) handles: Vec<WorkerHandle<E::Process>>,
}

pub(super) struct WorkerHandle<P> {
    pub(super) role: Role,
    pub(super) process: RefCell<Option<P>>,
    /// That of its latest process, in the history.
    pub(super) number: Cell<u32>,
    /// Whether a fault of workers has it now.
    pub(super) is_struck: Cell<bool>,
    /// When its logins were last refused.
    pub(super) refused_at: Cell<Option<Instant>>,
}

impl<P: Process> WorkerHandle<P> {
    fn new(role: Role) -> Self {
        Self {
            role,
            process: None.into(),
            number: 0.into(),
            is_struck: false.into(),
            refused_at: None.into(),
        }
    }

    pub(super) fn proxy(&self) -> Option<Proxy> {
        self.process.borrow().as_ref().map(|process| process.proxy().clone())
    }

    /// Does nothing while it has none.
    pub(super) fn with_process(&self, act: impl Fn(&mut P) -> Result<()>) -> Result<()> {
        self.process.borrow_mut().iter_mut().try_for_each(act)
    }
}

impl<'a, E: Environment> Workers<'a, E> {
    pub(super) fn start(environment: &'a E, plan: &'a Plan, journal: &'a Journal) -> Result<Self> {
        let handles = plan.roles().into_iter().map(WorkerHandle::new);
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
        worker.number.set(process);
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
