//! One run: start the workers, harm them, let them finish, and read what they left.

mod crew;
mod nemesis;
mod observer;
mod turn;

use anyhow::Result;

use self::crew::Crew;
use self::observer::Observer;
pub(crate) use self::turn::Turn;
use crate::history::{Event, Journal};
use crate::patience::within;
use crate::plan::{Plan, Role};
use crate::work::HANG;
use crate::world::World;

pub(crate) async fn run(world: &impl World, plan: &Plan, journal: &Journal) -> Result<()> {
    let observer = Observer::connect(world.config(), plan, journal).await?;
    let crew = Crew::start(world, plan, journal)?;
    tokio::select! {
        biased;
        outcome = nemesis::run(world, &crew, plan, journal) => outcome?,
        never = observer.follow(|| world.may_be_stale()) => match never {},
    }

    journal.note("the faults are over".into());
    crew.stop(|role| matches!(role, Role::Source { .. })).await;
    let mut backlog = String::new();
    if within(HANG * 2, observer.await_rest(&mut backlog)).await.is_none() {
        journal.record(Event::Hang(format!("the pipelines: {backlog}")));
    }
    crew.stop(|_| true).await;
    observer.audit().await
}
