//! The processes that fill the plan's roles.

use std::cell::{Cell, RefCell};

use anyhow::Result;
use futures_util::future::join_all;

use crate::history::{Event, Journal};
use crate::patience::within;
use crate::plan::{Plan, Role};
use crate::work::{HANG, Job};
use crate::world::{Process, World};

pub(super) struct Crew<'a, W: World> {
    world: &'a W,
    plan: &'a Plan,
    journal: &'a Journal,
    started: Cell<u32>,
    pub(super) posts: Vec<Post<W::Process>>,
}

pub(super) struct Post<P> {
    pub(super) role: Role,
    pub(super) process: RefCell<Option<P>>,
}

impl<'a, W: World> Crew<'a, W> {
    pub(super) fn start(world: &'a W, plan: &'a Plan, journal: &'a Journal) -> Result<Self> {
        let posts = plan.roles().into_iter().map(|role| Post { role, process: None.into() });
        let crew = Self { world, plan, journal, started: 0.into(), posts: posts.collect() };
        crew.posts.iter().try_for_each(|post| crew.fill(post))?;
        Ok(crew)
    }

    /// Starts a new process at `post`.
    pub(super) fn fill(&self, post: &Post<W::Process>) -> Result<()> {
        self.started.update(|started| started + 1);
        let (process, timestamp) = (self.started.get(), self.world.timestamp());
        let job = Job { plan: self.plan.clone(), role: post.role, process, timestamp };
        post.process.replace(Some(self.world.spawn(job)?));
        Ok(())
    }

    /// Asks the chosen workers to end, and waits until they have.
    pub(super) async fn stop(&self, chosen: impl Fn(Role) -> bool) {
        let posts = self.posts.iter().filter(|post| chosen(post.role));
        let stops = posts.filter_map(|post| Some(self.dismiss(post.role, post.process.take()?)));
        join_all(stops).await;
    }

    async fn dismiss(&self, role: Role, process: W::Process) {
        // A worker whose runtime still turns reports its own hang sooner.
        match within(HANG * 3, process.stop()).await {
            Some(Ok(())) => {}
            Some(Err(error)) => self.journal.record(Event::Error(format!("{role}: {error:#}"))),
            None => self.journal.record(Event::Hang(format!("the process of {role}"))),
        }
    }
}
