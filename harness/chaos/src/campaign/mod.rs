//! One run: start the workers, harm them, let them finish, and read what they left.

mod crew;
mod nemesis;
mod observer;
mod turn;

use anyhow::Result;

use self::crew::Crew;
use self::observer::Observer;
pub(crate) use self::turn::Turn;
use crate::history::Journal;
use crate::plan::{Plan, Role};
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
    // A commit that arrives late moves its offset back, and only a later commit puts that right.
    tokio::time::sleep(nemesis::LONGEST_DELAY + plan.tick * 2).await;
    crew.stop(|role| matches!(role, Role::Source { .. })).await;
    observer.await_rest().await;
    crew.stop(|_| true).await;
    observer.audit().await
}
