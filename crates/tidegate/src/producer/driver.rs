//! The task that carries out the machine's actions, and gives it their results.

use std::future::pending;
use std::ops::ControlFlow::{self, Break, Continue};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use rustc_hash::FxHashMap;
use tokio::time::{Instant, sleep};

use super::limits::Limits;
use super::machine::{
    Action, AttemptResult, InFlightRequest, PartitionBatch, STALL_TIMEOUT, SealJob,
};
use super::metadata::MetadataTracker;
use super::request::{PendingProduce, init_producer_id, probe};
use super::sealer::{SealJobGuard, Sealer};
use super::shared::{DriverState, Shared};
use crate::client::{Context, ShutdownGuard};
use crate::cluster::{Link, Target};
use crate::error::{Error, ErrorKind};
use crate::machine::{Effects, Machine};
use crate::net::{Connection, Peer};
use crate::runtime::shut_down;
use crate::time::Timer;
use crate::topic::BrokerId;

pub(super) struct Driver {
    context: Context,
    shared: Arc<Shared>,
    limits: Limits,
    sealer: Arc<Sealer>,
    links: FxHashMap<BrokerId, Link>,
    tracker: MetadataTracker,
    /// Which of the known brokers is next asked for a producer id. `None` until the first request.
    producer_id_rotation: Option<usize>,
    /// Each gives its own result to the machine.
    operations: Operations,
}

type Operations = FuturesUnordered<BoxFuture<'static, ()>>;

impl Driver {
    pub(super) fn new(context: Context, shared: Arc<Shared>, limits: Limits) -> Self {
        let sealer = Sealer::new(limits.compression);

        let tracker = MetadataTracker::new(
            context.cluster().clone(),
            Arc::clone(&shared),
            limits.create_topics,
        );
        Self {
            context,
            shared,
            limits,
            sealer,
            links: FxHashMap::default(),
            tracker,
            producer_id_rotation: None,
            operations: new_operations(),
        }
    }

    /// Runs until the producer is closed and all its records have ended.
    pub(super) async fn run(mut self, shutdown_guard: ShutdownGuard) {
        let mut stopping = pin!(shutdown_guard.stopping().fuse());
        let mut ending = pin!(shutdown_guard.ending().fuse());
        let mut timer = Timer::new();
        let mut close_timer = Timer::new();
        let mut closing = false;
        let mut close_deadline = None;
        while let Continue(deadline) = self.work() {
            tokio::select! {
                biased;
                Some(()) = self.operations.next() => {}
                () = self.shared.deliveries.driver.notified() => {}
                () = timer.until(deadline) => {}
                () = self.tracker.changed() => {}
                _ = &mut stopping => self.shared.update(|machine, now| machine.stop_lingering(now)),
                at = &mut ending => {
                    closing = true;
                    close_deadline = Some(at);
                    self.shared.update(|machine, now| machine.close(Error::closed(), now));
                }
                () = close_timer.until(close_deadline) => {
                    close_deadline = None;
                    let reason = Error::new(ErrorKind::Closed, "the client's close timed out");
                    self.shared.update(|machine, now| machine.abort(reason, now));
                    // Jobs that wait for a compression thread go back to the machine, and fail too.
                    self.operations = new_operations();
                }
            }
            self.tracker.catch_up();
        }
        // The failures of a transaction are reported by its commit.
        if self.shared.state.lock().machine.is_transactional() {
            return;
        }
        let deliveries = Arc::clone(&self.shared.deliveries);
        drop(self);
        // The producer was dropped. What its listeners leave unread must still fail the client's close.
        while !closing && deliveries.failures.lock().has_listeners() {
            tokio::select! {
                biased;
                _ = &mut ending => closing = true,
                () = deliveries.driver.notified() => {}
            }
        }
        let outcome = deliveries.failures.lock().final_report();
        shutdown_guard.finish(outcome);
    }

    /// Does all that the machine asks. Continues with its next deadline, unless it has finished.
    fn work(&mut self) -> ControlFlow<(), Option<Instant>> {
        loop {
            let awaited = std::mem::take(&mut *self.shared.deliveries.awaited.lock());
            let mut state = self.shared.state.lock();
            let now = Instant::now();
            for batch in awaited {
                state.machine.on_batch_awaited(batch, now);
            }
            let action = state.machine.poll(now);
            let deadline = state.machine.deadline(now);
            let finished = state.machine.is_finished();
            state.driver = if action.is_some() {
                DriverState::Awake
            } else {
                DriverState::AsleepUntil(deadline)
            };
            self.shared.unlock(state);
            match action {
                Some(action) => self.act(action),
                None if finished => return Break(()),
                None => return Continue(deadline),
            }
        }
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::TrackTopic(topic) => self.tracker.track(topic),
            Action::RefreshMetadata => self.context.cluster().refresh(),
            Action::RefreshTopic(topic) => self.context.cluster().refresh_topic(&topic),
            Action::InitProducerId => self.init_producer_id(),
            Action::Partition(mut job) => {
                job.run(&self.limits.partitioner);
                self.shared.update(|machine, now| machine.on_partitioned(job, now));
            }
            Action::Connect(broker) => self.connect(broker),
            Action::Probe(broker) => self.probe(broker),
            Action::Seal(job) => self.seal(job),
            Action::Produce(in_flight, batches) => self.send(in_flight, batches),
        }
    }

    fn init_producer_id(&mut self) {
        let target = self.next_producer_id_target();
        let (cluster, shared) = (self.context.cluster().clone(), Arc::clone(&self.shared));
        self.operations.push(Box::pin(async move {
            let result = init_producer_id(&cluster, &target).await;
            shared.update(|machine, now| machine.on_producer_id(result, now));
        }));
    }

    /// The first request uses the connection that is open. Later ones go round the brokers, since one that is cut off
    /// from the controller still answers, but has no ids to give.
    fn next_producer_id_target(&mut self) -> Target {
        let Some(rotation) = &mut self.producer_id_rotation else {
            self.producer_id_rotation = Some(fastrand::usize(..1 << 16));
            return Target::Any;
        };
        *rotation += 1;
        let metadata = self.context.cluster().metadata();
        let broker = metadata.brokers.keys().nth(*rotation % metadata.brokers.len().max(1));
        broker.map_or(Target::Any, |&broker| Target::Broker(broker))
    }

    fn connect(&mut self, broker: BrokerId) {
        if let Some(address) = self.context.cluster().metadata().brokers.get(&broker).cloned() {
            let name = Peer { id: Some(broker), address }.to_string();
            self.shared.update(|machine, _| machine.set_broker_name(broker, name));
        }
        let (link, shared) = (self.link(broker), Arc::clone(&self.shared));
        self.operations.push(Box::pin(async move {
            let result = link.connect().await.map(drop);
            shared.update(|machine, now| machine.on_connect_result(broker, result, now));
        }));
    }

    fn probe(&mut self, broker: BrokerId) {
        let (link, shared) = (self.link(broker), Arc::clone(&self.shared));
        self.operations.push(Box::pin(async move {
            let has_answered = probe(&link).await.is_ok();
            if !has_answered {
                sleep(STALL_TIMEOUT).await;
            }
            shared.update(|machine, now| machine.on_probe_result(broker, has_answered, now));
        }));
    }

    fn link(&mut self, broker: BrokerId) -> Link {
        self.links.entry(broker).or_insert_with(|| self.context.cluster().link(broker)).clone()
    }

    fn seal(&mut self, job: SealJob) {
        // A connection that closed while idle is found out here, before it can cost a batch an attempt.
        self.connection(job.broker);
        let is_quick = job.raw_bytes() <= self.limits.inline_bytes;
        let guard = SealJobGuard::new(job, &self.shared);
        if is_quick {
            self.sealer.seal(guard);
            return;
        }
        let (context, sealer) = (self.context.clone(), Arc::clone(&self.sealer));
        self.operations.push(Box::pin(async move {
            // If the runtime never runs the job, its guard still returns it to the machine.
            let _ = context.compress(move || sealer.seal(guard)).await;
        }));
    }

    fn send(&mut self, in_flight: InFlightRequest, batches: Vec<PartitionBatch>) {
        let Some(connection) = self.connection(in_flight.broker) else {
            let message = format!("the connection to broker {} has closed", in_flight.broker);
            let lost = AttemptResult::Lost(
                Error::new(ErrorKind::Network, message).at_broker(in_flight.broker).unsent(),
            );
            let results = vec![lost; batches.len()];
            self.shared.update(|machine, now| {
                machine.on_produce_result(in_flight, results, Duration::ZERO, now)
            });
            return;
        };
        let request = PendingProduce::send(
            connection,
            batches,
            in_flight.txn_identity.as_ref(),
            self.limits.acks,
            self.context.config().request_timeout,
        );
        let (cluster, shared) = (self.context.cluster().clone(), Arc::clone(&self.shared));
        self.operations.push(Box::pin(async move {
            let (results, throttle) = request.results(&cluster).await;
            shared.update(|machine, now| {
                machine.on_produce_result(in_flight, results, throttle, now)
            });
        }));
    }

    /// Tells the machine if there is none.
    fn connection(&self, broker: BrokerId) -> Option<Connection> {
        let connection = self.links.get(&broker).and_then(Link::current);
        if connection.is_none() {
            self.shared.update(|machine, now| machine.on_disconnected(broker, now));
        }
        connection
    }
}

/// However the task ends, even with its runtime, no delivery is left waiting.
impl Drop for Driver {
    fn drop(&mut self) {
        self.shared.update(|machine, now| machine.abort(shut_down(), now));
        let mut effects = Effects::default();
        self.shared.deliveries.failures.lock().finish(&mut effects);
        effects.run();
    }
}

/// A set that has polled all its futures at one go wakes its own task, and tokio takes that as a reason to wake another
/// worker thread. That would come between every lone request and its socket, so one future is never polled again.
fn new_operations() -> Operations {
    Operations::from_iter([pending().boxed()])
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    use std::task::{Context, Wake, Waker};

    use super::*;

    #[derive(Default)]
    struct Wakes(AtomicUsize);

    impl Wake for Wakes {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Relaxed);
        }
    }

    #[test]
    fn starting_to_wait_for_a_lone_reply_wakes_nobody() {
        let mut operations = new_operations();
        operations.next().now_or_never();

        let wakes = Arc::new(Wakes::default());
        let waker = Waker::from(Arc::clone(&wakes));
        operations.push(pending().boxed());
        assert!(operations.poll_next_unpin(&mut Context::from_waker(&waker)).is_pending());
        assert_eq!(wakes.0.load(Relaxed), 0);
    }
}
