//! Harms the cluster, the workers and their connections, all at once.

use std::time::Duration;

use anyhow::Result;
use harness::{Api, Fault};
use tokio::time::Instant;

use super::Turn;
use super::crew::{Crew, Post};
use crate::history::Journal;
use crate::plan::{Plan, Role};
use crate::world::{Process, World};

pub(super) const LONGEST_DELAY: Duration = Duration::from_secs(6);

/// Returns at the end of the plan, with everything healed.
pub(super) async fn run<W: World>(
    world: &W,
    crew: &Crew<'_, W>,
    plan: &Plan,
    journal: &Journal,
) -> Result<()> {
    let end = Instant::now() + plan.length;
    let turn = |series: u64| Turn::new(plan.rng(!series), journal, end);
    let rest = Duration::from_secs;
    let connections = async |turn: &mut Turn| Ok(harm_connections(world, crew, turn).await);
    tokio::try_join!(
        repeat(turn(0), W::REST, async |turn| world.harm(plan, turn).await),
        repeat(turn(1), rest(10), async |turn| harm_worker(crew, turn).await.map(|()| true)),
        repeat(turn(2), rest(4), connections),
        repeat(turn(3), rest(4), connections),
    )?;
    Ok(())
}

/// `harm` says whether its fault struck anything.
async fn repeat(
    mut turn: Turn,
    rest: Duration,
    harm: impl AsyncFn(&mut Turn) -> Result<bool>,
) -> Result<()> {
    while turn.rest(rest).await {
        if harm(&mut turn).await? {
            turn.count();
        }
    }
    Ok(())
}

async fn harm_worker<W: World>(crew: &Crew<'_, W>, turn: &mut Turn) -> Result<()> {
    let post @ Post { role, process } = &crew.posts[turn.rng.usize(..crew.posts.len())];
    let choice = if role.is_lasting() { 0 } else { turn.rng.u8(..6) };
    match choice {
        0 => {
            turn.begin("worker frozen", role);
            process.borrow_mut().iter_mut().try_for_each(Process::freeze)?;
            turn.endure().await;
            process.borrow_mut().iter_mut().try_for_each(Process::thaw)
        }
        1 => {
            turn.begin("worker replaced while frozen", role);
            let mut zombie = process.take();
            zombie.iter_mut().try_for_each(Process::freeze)?;
            crew.fill(post)?;
            turn.endure().await;
            zombie.iter_mut().try_for_each(Process::thaw)?;
            turn.rest(Duration::from_secs(4)).await;
            Ok(())
        }
        2 => {
            turn.begin("worker stopped", role);
            crew.stop(|other| other == *role).await;
            turn.rest(Duration::from_secs(4)).await;
            crew.fill(post)
        }
        _ => {
            turn.begin("worker killed", role);
            drop(process.take());
            turn.rest(Duration::from_secs(4)).await;
            crew.fill(post)
        }
    }
}

async fn harm_connections<W: World>(world: &W, crew: &Crew<'_, W>, turn: &mut Turn) -> bool {
    let Post { role, process } = &crew.posts[turn.rng.usize(..crew.posts.len())];
    let Some(proxy) = process.borrow().as_ref().map(|process| process.proxy().clone()) else {
        return false;
    };
    let delay = LONGEST_DELAY.mul_f64(turn.rng.f64());
    let (kind, mut fault) = turn.pick(&[
        ("requests cut", Fault::cut_request()),
        ("replies cut", Fault::cut_reply()),
        ("requests delayed", Fault::delay_request(delay)),
        ("replies delayed", Fault::delay_reply(delay)),
        ("requests held", Fault::hold_request()),
        ("replies held", Fault::hold_reply()),
    ]);
    if turn.rng.u8(..4) > 0 {
        fault = fault.api(turn.pick(&requests_of(*role)));
    }
    if turn.rng.u8(..4) == 0 {
        fault = fault.broker(&turn.pick(&world.addresses()));
    }
    // A lone request that is held arrives after its retry, and after much that came later.
    if turn.rng.bool() {
        fault = fault.times(turn.rng.u64(1..3));
    }
    turn.begin(kind, format_args!("{role}, {fault:?}"));
    let fault = proxy.inject(fault);
    turn.endure().await;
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
