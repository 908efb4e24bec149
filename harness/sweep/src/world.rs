//! A cluster and a client on one thread and a paused clock.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result};
use tidegate::{Client, Config};
use tidegate_testkit::{Api, Cluster};
use tokio::time::{Instant, timeout};

use crate::heap::{self, outside, polled_outside};
use crate::layout::Layout;
use crate::shape::Shape;
use crate::socket::{CountedSocket, Network};
use crate::watchdog;

/// The leader epoch of every partition, once it has been moved to its broker.
pub(crate) const LEADER_EPOCH: i32 = 1;

const COUNTED_REQUESTS: [Api; 6] = [
    Api::Metadata,
    Api::Produce,
    Api::Fetch,
    Api::ListOffsets,
    Api::OffsetCommit,
    Api::OffsetFetch,
];

thread_local! {
    static START: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// The time since the run on this thread began.
pub(crate) fn elapsed() -> Duration {
    START.get().map_or(Duration::ZERO, |start| start.elapsed())
}

pub(crate) fn simulate<T>(shape: &Shape, run: impl Future<Output = Result<T>>) -> Result<T> {
    // The client draws its jitter from this thread's generator.
    fastrand::seed(shape.seed);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    // Without this flag a seed does not replay, and a busy loop is found only by the real clock.
    #[cfg(tokio_unstable)]
    runtime
        .rng_seed(tokio::runtime::RngSeed::from_bytes(&shape.seed.to_be_bytes()))
        .on_after_task_poll(|_| watchdog::on_poll());
    let runtime = outside(|| runtime.enable_time().start_paused(true).build())?;
    let run = outside(|| Box::pin(run));
    let bounded = async {
        START.set(Some(Instant::now()));
        tracing::info!("a run begins: {shape}");
        timeout(Duration::from_secs(86_400), run).await
    };
    runtime.block_on(bounded).context("a call did not return within a day")?
}

pub(crate) struct World {
    pub cluster: Cluster,
    pub client: Client,
    network: Arc<Network>,
    heap_before: usize,
    cost_before: Cost,
}

/// The counts that stand for the client's work.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cost {
    pub requests: u64,
    pub network_bytes: u64,
    pub allocations: u64,
    pub allocated_bytes: u64,
    pub polls: u64,
}

/// The client's heap at some moment, beside what its statistics said then.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    pub heap: usize,
    pub reported: usize,
}

impl World {
    /// `prepare` has the cluster before the client connects.
    pub(crate) async fn start(
        shape: &Shape,
        layout: &Layout,
        prepare: impl FnOnce(&Cluster),
    ) -> Result<Self> {
        let cluster = polled_outside(start_cluster(shape, layout)).await?;
        outside(|| prepare(&cluster));

        let network = Arc::new(Network::default());
        let (dial, counts) = (cluster.dialer(), Arc::clone(&network));
        let config = Config::new(cluster.address(1)).dialer(move |host, port| {
            let (dialling, counts) = (outside(|| dial(host, port)), Arc::clone(&counts));
            async move { Ok(CountedSocket::new(polled_outside(dialling).await?, counts)) }
        });
        heap::reset_peak();
        let (heap_before, cost_before) = (heap::live(), cost_so_far(&cluster, &network));
        let client = Client::connect(config).await?;
        Ok(Self { cluster, client, network, heap_before, cost_before })
    }

    pub(crate) fn hang(&self, shape: &Shape) {
        for broker in shape.brokers - shape.hung + 1..=shape.brokers {
            self.cluster.pause_broker(broker as i32);
        }
    }

    pub(crate) fn peak_heap(&self) -> usize {
        heap::peak().saturating_sub(self.heap_before)
    }

    pub(crate) fn sample(&self) -> Sample {
        let heap = heap::live().saturating_sub(self.heap_before);
        let stats = outside(|| self.client.stats());
        let inputs = stats.inputs().iter().map(|input| input.budget_used() + input.spare_bytes());
        let outputs = stats
            .producers()
            .iter()
            .map(|producer| producer.buffer_used() + producer.spare_bytes());
        Sample { heap, reported: inputs.chain(outputs).sum() }
    }

    pub(crate) fn most_connections(&self) -> usize {
        self.network.most_open.load(Relaxed)
    }

    pub(crate) fn cost(&self) -> Cost {
        let (now, before) = (cost_so_far(&self.cluster, &self.network), self.cost_before);
        Cost {
            requests: now.requests - before.requests,
            network_bytes: now.network_bytes - before.network_bytes,
            allocations: now.allocations - before.allocations,
            allocated_bytes: now.allocated_bytes - before.allocated_bytes,
            polls: now.polls - before.polls,
        }
    }
}

async fn start_cluster(shape: &Shape, layout: &Layout) -> Result<Cluster> {
    let mut builder = Cluster::builder()
        .brokers(shape.brokers as i32)
        .in_memory()
        .latency(shape.round_trip())
        .bandwidth(shape.bandwidth as u64)
        .heartbeat_interval(Duration::from_secs(5))
        .auto_create(None)
        .request_log(0)
        // Nobody reads what a producer sends. What a reader gets is stored past this limit.
        .topic_default("retention.bytes", 1)
        .wrap_tasks(|task| Box::pin(polled_outside(task)));
    for (number, topic) in layout.topics.iter().enumerate() {
        builder = builder.topic(topic, layout.partitions_of(number));
    }
    let cluster = builder.start().await?;
    for (index, place) in layout.places.iter().enumerate() {
        let (topic, partition) = layout.name(index);
        cluster.move_leader(topic, partition, place.broker);
    }
    Ok(cluster)
}

fn cost_so_far(cluster: &Cluster, network: &Network) -> Cost {
    Cost {
        requests: COUNTED_REQUESTS.iter().map(|api| cluster.request_count(*api) as u64).sum(),
        network_bytes: network.bytes.load(Relaxed) as u64,
        allocations: heap::by_client().count,
        allocated_bytes: heap::by_client().bytes,
        polls: watchdog::polls(),
    }
}
