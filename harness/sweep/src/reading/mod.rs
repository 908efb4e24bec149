//! One run of a reader or a consumer, and what was measured.

mod application;
mod input;
mod log;
mod order;
pub(crate) mod sharing;
pub(crate) mod stopping;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tidegate::Message;
use tidegate::stats::{InputPartitionStats, InputWait};
use tidegate_testkit::{Api, Cluster};
use tidegate_wire::batch::Unpacker;

use self::application::{Application, State};
pub(crate) use self::application::{BATCH_BYTES, BATCH_RECORDS};
use self::input::{GROUP, Input};
use self::log::Log;
use self::order::MergeOrder;
use crate::heap::{self, outside};
use crate::layout::{HIGH_WATERMARK, Layout, Role};
use crate::meter::{Flow, Meter};
use crate::schedule::{Goal, Observed, Schedule};
use crate::shape::{Receive, Shape, Way};
use crate::tasks;
use crate::world::{Cost, World, simulate};

/// The most batches in the logs of the partitions of one role.
const MAX_BATCHES: usize = 500_000;

/// The cycles of batches in each log, if everything is to be read.
const FIXED_CYCLES: usize = 2;

pub(crate) struct Run {
    pub observed: Observed,
    pub flows: Vec<Flow>,
    pub standstill: Option<usize>,
    pub cost: Cost,
    pub reach: usize,
    /// The sizes of a batch. In an uneven log they include the small one after it.
    pub batch_packed: usize,
    pub batch_unpacked: usize,
    /// The batches that records were received from.
    pub batches_begun: usize,
    pub batches_stored: usize,
    pub fetched: usize,
    pub unpacked: usize,
    pub peak_heap: usize,
    pub connections: usize,
    /// The unpacked size of each held message's batch.
    pub held_batches: Vec<usize>,
    /// What dropping the held messages freed, once the client was gone.
    pub held_heap: usize,
    pub unfinished_acks: usize,
    pub merge_order: Option<Result<(), String>>,
    /// Of the partitions that wait for a hung broker, those whose statistics do not tell.
    pub unexplained: Option<usize>,
}

/// `is_crowded` says that the shape has partitions that are not eager, even if `layout` has none.
pub(crate) fn run(shape: &Shape, layout: &Layout, goal: Goal, is_crowded: bool) -> Result<Run> {
    let (mut run, held) = simulate(shape, read(shape, layout, goal, is_crowded))?;
    let before = heap::live();
    drop(held);
    run.held_heap = before.saturating_sub(heap::live());
    Ok(run)
}

async fn read(
    shape: &Shape,
    layout: &Layout,
    goal: Goal,
    is_crowded: bool,
) -> Result<(Run, Vec<(Message, usize)>)> {
    let log = outside(|| Log::new(shape))?;
    let rests = goal != Goal::Everything && (is_crowded || shape.way == Way::Merged);
    // Time for the link to fill the budget twice, and for a client to see who does not read.
    let rest = Duration::from_secs(10 + 2 * (shape.budget / shape.bandwidth) as u64);
    let schedule =
        Schedule { shape, goal, reach: reach(shape, layout, &log), rest: rests.then_some(rest) };
    let cycles = outside(|| cycles(&schedule, layout, &log));
    let world =
        World::start(shape, layout, |cluster| store(cluster, layout, &log, &cycles)).await?;
    let application = outside(|| application(shape, layout, log, &cycles));
    let meter = &application.meter;
    let unpacked_before = Unpacker::bytes_unpacked();

    let input = Input::build(&world.client, shape, layout).await?;
    let observer = async {
        let after_rest = || outside(|| expect_turns(&world, &application));
        let observed = schedule.run(&world, meter, &|| 0, after_rest).await;
        let unexplained = outside(|| unexplained(&world, &application));
        schedule.finish(meter, &|| 0).await;

        let (log, mut state) = (&application.log, application.state.lock());
        Run {
            observed,
            flows: outside(|| meter.flows()),
            standstill: meter.standstill(),
            cost: world.cost(),
            reach: schedule.reach,
            batch_packed: log.packed,
            batch_unpacked: log.unpacked,
            batches_begun: state.positions.iter().map(|end| end.div_ceil(log.records)).sum(),
            batches_stored: cycles.iter().sum(),
            fetched: world.cluster.reply_bytes(Api::Fetch),
            unpacked: (Unpacker::bytes_unpacked() - unpacked_before) as usize,
            peak_heap: world.peak_heap(),
            connections: world.most_connections(),
            held_batches: state.held.iter().map(|(_, batch)| *batch).collect(),
            held_heap: 0,
            unfinished_acks: state.unfinished.len(),
            merge_order: state.order.outcome.take(),
            unexplained,
        }
    };
    let run = tasks::observe(shape, application.task(input), observer).await?;
    let held = std::mem::take(&mut application.state.lock().held);
    if !held.is_empty() {
        // It rightly fails over the Acks that were dropped.
        let _ = world.client.close().await;
    }
    Ok((run, held))
}

/// In unpacked bytes. With no eager partition, a run gives each slow one two batches or so.
fn reach(shape: &Shape, layout: &Layout, log: &Log) -> usize {
    match layout.count(Role::Eager) {
        0 => layout.count(Role::Slow) * log.unpacked / 2,
        eager => (shape.budget.min(eager * HIGH_WATERMARK) / log.packed + eager) * log.unpacked,
    }
}

/// How long each partition's log is: so long that it lasts the run, and offers more than the
/// client has room for.
fn cycles(schedule: &Schedule<'_>, layout: &Layout, log: &Log) -> Vec<usize> {
    let shape = schedule.shape;
    let of_role = |role| {
        let count = layout.count(role).max(1);
        let ahead = (2 * shape.budget / count).min(2 * HIGH_WATERMARK) / log.packed + 2;
        let data = schedule.data() * 3 / 2;
        let read = match role {
            Role::Stalled => (shape.stall_after + 16 * shape.handlers) / log.records,
            _ => (4 * data / count).min(data) / log.unpacked + 2,
        };
        match schedule.goal {
            Goal::Everything => FIXED_CYCLES,
            _ => (ahead + read).min(MAX_BATCHES / log.batches_per_cycle() / count),
        }
    };
    let lengths = [Role::Eager, Role::Slow, Role::Stalled, Role::Hung].map(of_role);
    layout.places.iter().map(|place| lengths[place.role as usize]).collect()
}

fn store(cluster: &Cluster, layout: &Layout, log: &Log, cycles: &[usize]) {
    cluster.move_group_coordinator(GROUP, 1);
    let batches = log.batches(cycles.iter().copied().max().unwrap_or(0));
    for (index, cycles) in cycles.iter().enumerate() {
        let (topic, partition) = layout.name(index);
        for (batch, records) in &batches[..cycles * log.batches_per_cycle()] {
            cluster.append_shared(topic, partition, batch.clone(), *records);
        }
    }
}

fn application(shape: &Shape, layout: &Layout, log: Log, cycles: &[usize]) -> Arc<Application> {
    let places = layout.places.iter().zip(cycles);
    let flows = places.map(|(place, cycles)| Flow::new(place.role, cycles * log.records));
    let meter = Meter::new(flows.collect(), shape.way.merges());
    let mut order = MergeOrder::default();
    if shape.way == Way::MergedByTime {
        order.expect_time(layout, cycles.iter().map(|cycles| cycles * log.records));
    }
    let positions = vec![0; layout.places.len()];
    let state = Mutex::new(State { positions, held: Vec::new(), unfinished: Vec::new(), order });
    Arc::new(Application { shape: *shape, layout: layout.clone(), log, meter, state })
}

/// Only the client can tell which partitions have data to take a turn with.
fn expect_turns(world: &World, application: &Application) {
    let Application { shape, layout, log, .. } = application;
    // A slow merge gives the client time to take data away again.
    if shape.way == Way::Merged && shape.receive == Receive::Record && shape.slow == 0 {
        let due = partitions_where(world, application, Role::Eager, |it| it.buffered_bytes() > 0);
        application.state.lock().order.expect_turns(layout, log, due.into_iter().collect());
    }
}

fn unexplained(world: &World, application: &Application) -> Option<usize> {
    let has_hung = application.layout.count(Role::Hung) > 0 && !application.shape.way.merges();
    let is_silent = |stats: &InputPartitionStats| {
        stats.buffered_bytes() == 0
            && stats.last_error().is_none()
            && matches!(stats.waiting_on(), None | Some(InputWait::NoData))
            && stats.lag() != Some(0)
    };
    has_hung.then(|| partitions_where(world, application, Role::Hung, is_silent).len())
}

fn partitions_where(
    world: &World,
    application: &Application,
    role: Role,
    test: impl Fn(&InputPartitionStats) -> bool,
) -> Vec<usize> {
    let stats = world.client.stats();
    let partitions = stats.inputs().iter().flat_map(|input| input.partitions());
    let indexes =
        partitions.filter(|it| test(it)).map(|it| application.index(it.topic_partition()));
    indexes.filter(|index| application.layout.places[*index].role == role).collect()
}
