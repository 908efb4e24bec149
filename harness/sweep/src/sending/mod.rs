//! One run of a producer, and what was measured.

mod application;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tidegate::{Compression, Producer};
use tidegate_testkit::{Api, Cluster};
use tokio::time::{Instant, sleep};

use self::application::{Admissions, Application, OCCASIONAL_TOPIC, Overtaking, records_per_send};
use crate::heap::outside;
use crate::layout::{Layout, Role};
use crate::meter::{Flow, Meter};
use crate::payload::Payload;
use crate::schedule::{Goal, Observed, Schedule};
use crate::shape::{Codec, Occasional, RECORD_OVERHEAD, Shape, Way};
use crate::tasks;
use crate::world::{Cost, World, simulate};

/// How many times narrower the link to a slow broker is.
const SLOWDOWN: usize = 30;
/// A request still crosses it well within its timeout.
const MIN_SLOW_BANDWIDTH: usize = 200_000;

/// Time for a client to see which brokers hang, and for room that is not claimed to lapse.
const REST: Duration = Duration::from_secs(5);

/// The records for each partition or sender, if everything is to be sent.
fn fixed_records(shape: &Shape) -> usize {
    if shape.way == Way::SendAndWait { 1 } else { 8 }
}

pub(crate) struct Run {
    pub observed: Observed,
    pub flows: Vec<Flow>,
    pub standstill: Option<usize>,
    pub cost: Cost,
    pub reach: usize,
    pub peak_heap: usize,
    pub connections: usize,
    pub has_expired_records: bool,
    pub most_overtaking: Overtaking,
    /// Whether, at the end, the statistics say what any partition waits on.
    pub reports_waiting: bool,
    /// The bytes that the partitions of the brokers that answer could have in the buffer.
    pub room: usize,
}

/// Without `has_all_senders`, those whose brokers are hung or slow send nothing.
pub(crate) fn run(shape: &Shape, goal: Goal, has_all_senders: bool) -> Result<Run> {
    simulate(shape, send(shape, goal, has_all_senders))
}

async fn send(shape: &Shape, goal: Goal, has_all_senders: bool) -> Result<Run> {
    let layout = outside(|| Layout::new(shape));
    let world = World::start(shape, &layout, |cluster| prepare(cluster, shape)).await?;
    let producer = producer(&world, shape).await?;
    let application = outside(|| {
        let flows = (0..shape.senders).map(|sender| {
            let role = layout.places[sender % shape.partitions].role;
            let partitions = shape.partitions.saturating_sub(sender).div_ceil(shape.senders).max(1);
            let limit = match goal {
                Goal::Everything => partitions * fixed_records(shape),
                _ if role == Role::Eager || has_all_senders => usize::MAX / 2,
                _ => 0,
            };
            Flow::new(role, limit)
        });
        let occasional = Flow::new(Role::Stalled, 0);
        let by_partition = vec![0; shape.partitions];
        Arc::new(Application {
            shape: *shape,
            layout: layout.clone(),
            producer,
            payload: Payload::new(shape),
            meter: Meter::new(flows.chain([occasional]).collect(), false),
            is_finite: goal == Goal::Everything,
            admissions: Mutex::new(Admissions {
                by_partition,
                to_first_broker: 0,
                most_overtaking: Overtaking::default(),
            }),
        })
    });
    // The producer has its id before any broker hangs.
    application.producer.send(application.occasional_record()).await?.await?;

    let send_bytes = records_per_send(shape) * (shape.record + RECORD_OVERHEAD);
    let reach = shape.budget + shape.senders * send_bytes;
    let rest = (shape.hung + shape.slow + shape.absent > 0).then_some(REST);
    let schedule = Schedule { shape, goal, reach, rest };
    let (meter, start) = (&application.meter, Instant::now());
    let observer = async {
        let stored = || stored_records(&world.cluster, &layout, |role| role != Role::Hung) as u64;
        let requests = || world.cluster.request_count(Api::Produce) as u64;
        // The occasional sender's requests must not hide a standstill of the others.
        let has_occasional = shape.occasional == Occasional::OwnTopic;
        let progress = || if has_occasional { stored() } else { requests() };
        let observed = schedule.run(&world, meter, &progress, || ()).await;
        let room = if shape.hung > 0 { room(&world, &application).await } else { 0 };
        schedule.finish(meter, &progress).await;
        if goal == Goal::Everything && observed.is_complete {
            application.producer.flush().await?;
        }
        anyhow::Ok(Run {
            observed,
            flows: outside(|| meter.flows()),
            standstill: meter.standstill(),
            cost: world.cost(),
            reach,
            peak_heap: world.peak_heap(),
            connections: world.most_connections(),
            has_expired_records: start.elapsed() >= delivery_timeout(shape),
            most_overtaking: application.admissions.lock().most_overtaking,
            reports_waiting: outside(|| reports_waiting(&world)),
            room,
        })
    };
    tasks::observe(shape, application.task(), observer).await?
}

fn reports_waiting(world: &World) -> bool {
    let stats = world.client.stats();
    let mut outputs = stats.producers().iter().flat_map(|producer| producer.outputs());
    outputs.any(|output| output.waiting_on().is_some())
}

fn prepare(cluster: &Cluster, shape: &Shape) {
    cluster.create_topic(OCCASIONAL_TOPIC, 1);
    let narrow = (shape.bandwidth / SLOWDOWN).max(MIN_SLOW_BANDWIDTH) as u64;
    for broker in shape.brokers - shape.slow + 1..=shape.brokers {
        cluster.set_bandwidth(broker as i32, Some(narrow));
    }
}

async fn producer(world: &World, shape: &Shape) -> Result<Producer> {
    let compression = match shape.codec {
        Codec::None => Compression::None,
        Codec::Gzip => Compression::Gzip,
        Codec::Snappy => Compression::Snappy,
        Codec::Lz4 => Compression::Lz4,
        Codec::Zstd => Compression::Zstd,
    };
    let producer = world
        .client
        .producer()
        .buffer_bytes(shape.budget)
        .batch_bytes(shape.batch)
        .compression(compression)
        .delivery_timeout(delivery_timeout(shape));
    Ok(producer.build().await?)
}

fn delivery_timeout(shape: &Shape) -> Duration {
    Duration::from_secs(if shape.timeout_s == 0 { 86_400 } else { shape.timeout_s as u64 })
}

/// Holds up the brokers that answer for one round trip, in which their senders take all the room
/// that they can get. What has been admitted for them and is not stored is then in the buffer.
async fn room(world: &World, application: &Application) -> usize {
    let Application { shape, layout, .. } = application;
    let answering = 1..=(shape.brokers - shape.hung) as i32;
    answering.clone().for_each(|broker| world.cluster.pause_broker(broker));
    sleep(shape.round_trip() + Duration::from_millis(10)).await;
    let admissions = application.admissions.lock();
    let places = layout.places.iter().zip(&admissions.by_partition);
    let admitted: usize = places.filter(|(it, _)| it.role == Role::Eager).map(|(_, n)| n).sum();
    let stored = stored_records(&world.cluster, layout, |role| role == Role::Eager);
    answering.for_each(|broker| world.cluster.resume_broker(broker));
    admitted.saturating_sub(stored) * (shape.record + RECORD_OVERHEAD)
}

fn stored_records(cluster: &Cluster, layout: &Layout, counts: impl Fn(Role) -> bool) -> usize {
    let indexes = (0..layout.places.len()).filter(|index| counts(layout.places[*index].role));
    let ends = indexes.map(|index| {
        let (topic, partition) = layout.name(index);
        cluster.end_offset(topic, partition) as usize
    });
    ends.sum()
}
