//! A run of a share consumer on a backlog, which is stopped.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use tidegate::consumer::Topics;
use tidegate::share::ShareConsumer;
use tidegate::{Limit, Message};
use tidegate_testkit::Cluster;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::input::GROUP;
use super::log::Log;
use super::{BATCH_BYTES, store};
use crate::heap::outside;
use crate::layout::Layout;
use crate::meter::MAX_STANDSTILL;
use crate::shape::{MIB, Receive, Shape};
use crate::watchdog;
use crate::world::{World, simulate};

const MAX_PARTITIONS: usize = 1000;
const MAX_FETCHES: usize = 1000;
const MAX_RECORDS: usize = 20_000;
const MAX_DATA: usize = 32 * MIB;
/// So long that the application decides when the work ends.
const GRACE: Duration = Duration::from_secs(3600);

pub(crate) struct Run {
    pub shape: Shape,
    pub layout: Layout,
    /// The records that each partition gave before the stop, and the most that one fetch could.
    pub served: Vec<usize>,
    pub turn: usize,
    pub stood_still: bool,
    pub most_locked: usize,
    pub peak_heap: usize,
    pub connections: usize,
    pub batch_packed: usize,
    pub batch_unpacked: usize,
    pub drain: Duration,
    /// Records that were still locked after the close, or had been acquired and never received.
    pub left_over: usize,
}

struct Application {
    layout: Layout,
    cluster: Cluster,
    /// What one record takes.
    pace: Duration,
    counts: Mutex<Counts>,
    received: Notify,
}

struct Counts {
    served: Vec<usize>,
    total: usize,
    most_locked: usize,
}

/// The shape's `handlers` is the limit on work in progress. With a `pace`, the run lasts a few seconds.
pub(crate) fn run(shape: &Shape, pace: Duration) -> Result<Run> {
    let partitions = shape.partitions.min(MAX_PARTITIONS);
    let shape = Shape { partitions, stalled: 0, slow: 0, ..*shape }.consistent();
    simulate(&shape, take_and_stop(&shape, pace))
}

async fn take_and_stop(shape: &Shape, pace: Duration) -> Result<Run> {
    let (layout, log) = outside(|| anyhow::Ok((Layout::new(shape), Log::new(shape)?)))?;
    let turn = shape.handlers.min((shape.budget / 4 / log.packed).max(1) * log.records);
    let fetches = (MAX_DATA / log.unpacked / turn.div_ceil(log.records)).clamp(8, MAX_FETCHES);
    let goal = (fetches * turn).min(MAX_RECORDS);
    // Partitions of one broker may have to give it all.
    let each = 2 * (goal + shape.handlers) * (1 + shape.hung) / shape.partitions + turn;
    let cycles =
        outside(|| vec![each.min(2 * goal + turn).div_ceil(log.records); shape.partitions]);
    let world = World::start(shape, &layout, |cluster| {
        cluster.configure_group(GROUP, "share.auto.offset.reset", "earliest");
        store(cluster, &layout, &log, &cycles);
    });
    let world = world.await?;
    let application = outside(|| {
        let counts = Counts { served: vec![0; shape.partitions], total: 0, most_locked: 0 }.into();
        let (layout, cluster) = (layout.clone(), world.cluster.clone());
        Arc::new(Application { layout, cluster, pace, counts, received: Notify::new() })
    });
    let builder = world.client.share_consumer(GROUP, Topics::from_iter(&layout.topics));
    let mut jobs = builder.max_in_progress(shape.handlers).budget(shape.budget).build().await?;

    let stopping = async {
        if !shape.late {
            world.hang(shape);
        }
        let (mut stood_still, mut began_at) = (false, None);
        while application.counts.lock().total < goal && !stood_still {
            // Each hung broker may hold the only place for one request timeout.
            let limit = MAX_STANDSTILL + Duration::from_secs(31) * shape.hung as u32;
            stood_still = timeout(limit, application.received.notified()).await.is_err();
            world.hang(shape);
            if !pace.is_zero()
                && began_at.get_or_insert_with(Instant::now).elapsed().as_secs() >= 10
            {
                break;
            }
        }
        world.client.stop(GRACE);
        anyhow::Ok((
            outside(|| application.counts.lock().served.clone()),
            stood_still,
            Instant::now(),
        ))
    };
    let ((), (served, stood_still, stopped_at)) =
        tokio::try_join!(application.take(&mut jobs, shape), stopping)?;
    let (drain, peak_heap) = (stopped_at.elapsed(), world.peak_heap());
    let closed = world.client.close().await;
    ensure!(closed.is_ok() || shape.hung > 0, "{closed:?}");
    let unreceived = world.client.stats().shares()[0].wasted_attempts() as usize;
    Ok(Run {
        shape: *shape,
        layout,
        served,
        turn,
        stood_still,
        most_locked: application.counts.lock().most_locked,
        peak_heap,
        connections: world.most_connections(),
        batch_packed: log.packed,
        batch_unpacked: log.unpacked,
        drain,
        left_over: world.cluster.locked_records(GROUP) + unreceived,
    })
}

impl Application {
    async fn take(self: &Arc<Self>, jobs: &mut ShareConsumer, shape: &Shape) -> Result<()> {
        if shape.way.is_keyed() {
            let this = Arc::clone(self);
            let handling = jobs.for_each(move |message, _| {
                this.count(&message);
                let pace = this.pace;
                async move {
                    work(pace).await;
                    anyhow::Ok(())
                }
            });
            return Ok(handling.await?);
        }
        if shape.receive == Receive::Record {
            while let Some((message, ack)) = jobs.recv().await? {
                self.count(&message);
                work(self.pace).await;
                ack.accept();
            }
            return Ok(());
        }
        let wait = if shape.receive == Receive::Batch { 0 } else { 20 };
        let limit = Limit::default().bytes(BATCH_BYTES).wait(Duration::from_millis(wait));
        while let Some(records) = jobs.recv_batch(limit).await? {
            work(self.pace).await;
            for (message, ack) in records {
                self.count(&message);
                ack.accept();
            }
        }
        Ok(())
    }

    fn count(&self, message: &Message) {
        let mut counts = self.counts.lock();
        counts.served[self.layout.index(message.topic(), message.partition())] += 1;
        counts.total += 1;
        // Counting the locks goes through every partition.
        if counts.total % 61 == 1 {
            counts.most_locked = self.cluster.locked_records(GROUP).max(counts.most_locked);
        }
        watchdog::on_records(1);
        self.received.notify_one();
    }
}

async fn work(pace: Duration) {
    if !pace.is_zero() {
        sleep(pace).await;
    }
}
