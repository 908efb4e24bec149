//! The task that carries things between the machine and the network.

use std::future::pending;
use std::ops::ControlFlow::{self, Break, Continue};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use rustc_hash::FxHashMap;
use tokio::time::Instant;

use super::machine::{Action, Flight, Job, Shipment, Verdict};
use super::request::{Produce, identify};
use super::sealer::{Errand, Sealer};
use super::settings::Limits;
use super::shared::{Driving, Shared};
use super::tracker::Tracker;
use crate::client::{Context, ShutdownGuard};
use crate::cluster::Link;
use crate::error::{Error, ErrorKind};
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
    tracker: Tracker,
    /// Each gives its own result to the machine.
    errands: Errands,
}

type Errands = FuturesUnordered<BoxFuture<'static, ()>>;

impl Driver {
    pub(super) fn new(context: Context, shared: Arc<Shared>, limits: Limits) -> Self {
        let sealer = Sealer::new(limits.compression);
        let (links, errands) = (FxHashMap::default(), no_errands());
        let tracker =
            Tracker::new(context.cluster().clone(), Arc::clone(&shared), limits.create_topics);
        Self { context, shared, limits, sealer, links, tracker, errands }
    }

    /// Runs until the producer is closed and all its records have ended.
    pub(super) async fn run(mut self, shutdown_guard: ShutdownGuard) {
        let mut metadata = self.context.cluster().watch();
        let (mut stopping, mut ending) =
            (pin!(shutdown_guard.stopping().fuse()), pin!(shutdown_guard.ending().fuse()));
        let (mut timer, mut close_timer) = (Timer::new(), Timer::new());
        let (mut closing, mut give_up_at) = (false, None);
        while let Continue(deadline) = self.work() {
            tokio::select! {
                biased;
                Some(()) = self.errands.next() => {}
                () = self.shared.mailbox.driver.notified() => {}
                () = timer.until(deadline) => {}
                Ok(()) = metadata.changed() => {}
                _ = &mut stopping => self.shared.update(|machine, now| machine.stop_lingering(now)),
                at = &mut ending => {
                    (closing, give_up_at) = (true, Some(at));
                    self.shared.update(|machine, now| machine.close(Error::closed(), now));
                }
                () = close_timer.until(give_up_at) => {
                    give_up_at = None;
                    let reason = Error::new(ErrorKind::Closed, "the time to close the client ran out");
                    self.shared.update(|machine, now| machine.abort(reason, now));
                }
            }
            self.tracker.catch_up();
        }
        // The failures of a transaction are told by its verdict.
        if self.shared.state.lock().machine.is_transactional() {
            return;
        }
        let mut failures = self.shared.mailbox.failures.lock();
        let period = failures.period();
        shutdown_guard.finish(if closing {
            failures.final_report()
        } else {
            failures.report(period)
        });
    }

    /// Does all that the machine asks. Continues with its next deadline, unless it has finished.
    fn work(&mut self) -> ControlFlow<(), Option<Instant>> {
        loop {
            let awaited = std::mem::take(&mut *self.shared.mailbox.awaited.lock());
            let mut state = self.shared.state.lock();
            let now = Instant::now();
            awaited.into_iter().for_each(|batch| state.machine.hurry(batch, now));
            let action = state.machine.poll(now);
            let (deadline, finished) = (state.machine.deadline(), state.machine.is_finished());
            state.driver =
                if action.is_some() { Driving::Awake } else { Driving::AsleepUntil(deadline) };
            self.shared.follow_up(state);
            match action {
                Some(action) => self.act(action),
                None if finished => return Break(()),
                None => return Continue(deadline),
            }
        }
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Track(topic) => self.tracker.track(topic),
            Action::Refresh => self.context.cluster().refresh(),
            Action::Identify(failures) => {
                self.identify(self.limits.backoff.delay(failures, &mut fastrand::Rng::new()))
            }
            Action::Connect(broker) => self.connect(broker),
            Action::Seal(job) => self.seal(job),
            Action::Send(flight, shipments) => self.send(flight, shipments),
        }
    }

    fn identify(&mut self, delay: Duration) {
        let (cluster, shared) = (self.context.cluster().clone(), Arc::clone(&self.shared));
        self.errands.push(Box::pin(async move {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            let result = identify(&cluster).await;
            shared.update(|machine, now| machine.identified(result, now));
        }));
    }

    fn connect(&mut self, broker: BrokerId) {
        if let Some(address) = self.context.cluster().metadata().brokers.get(&broker).cloned() {
            let name = Peer { id: Some(broker), address }.to_string();
            self.shared.update(|machine, _| machine.name_broker(broker, name));
        }
        let link =
            self.links.entry(broker).or_insert_with(|| self.context.cluster().link(broker)).clone();
        let shared = Arc::clone(&self.shared);
        self.errands.push(Box::pin(async move {
            let result = link.connect().await.map(drop);
            shared.update(|machine, now| machine.connected(broker, result, now));
        }));
    }

    fn seal(&mut self, job: Job) {
        // A connection that closed while idle is found out here, before it can cost a batch an attempt.
        self.connection(job.broker);
        let is_quick = job.raw_bytes() <= self.limits.inline_bytes;
        let errand = Errand::new(job, &self.shared);
        if is_quick {
            return self.sealer.seal(errand);
        }
        let (context, sealer) = (self.context.clone(), Arc::clone(&self.sealer));
        self.errands
            .push(Box::pin(async move { _ = context.compute(move || sealer.seal(errand)).await }));
    }

    fn send(&mut self, flight: Flight, shipments: Vec<Shipment>) {
        let Some(connection) = self.connection(flight.broker) else {
            let message = format!("the connection to broker {} has closed", flight.broker);
            let lost = Verdict::Lost(
                Error::new(ErrorKind::Network, message).at_broker(flight.broker).unsent(),
            );
            let verdicts = vec![lost; shipments.len()];
            return self
                .shared
                .update(|machine, now| machine.answered(flight, verdicts, Duration::ZERO, now));
        };
        let request = Produce::send(
            connection,
            shipments,
            flight.terms.as_ref(),
            self.limits.acks,
            self.context.config().request_timeout,
        );
        let (cluster, shared) = (self.context.cluster().clone(), Arc::clone(&self.shared));
        self.errands.push(Box::pin(async move {
            let (verdicts, throttle) = request.verdicts(&cluster).await;
            shared.update(|machine, now| machine.answered(flight, verdicts, throttle, now));
        }));
    }

    /// Tells the machine if there is none.
    fn connection(&self, broker: BrokerId) -> Option<Connection> {
        let connection = self.links.get(&broker).and_then(Link::current);
        if connection.is_none() {
            self.shared.update(|machine, now| machine.disconnected(broker, now));
        }
        connection
    }
}

/// However the task ends, even with its runtime, no delivery is left waiting.
impl Drop for Driver {
    fn drop(&mut self) {
        self.shared.update(|machine, now| machine.abort(shut_down(), now));
        self.shared.mailbox.failures.lock().finish();
    }
}

/// A set that has polled all its futures at one go wakes its own task, and tokio takes that as a reason to wake another
/// worker thread. That would come between every lone request and its socket, so one future is never polled again.
fn no_errands() -> Errands {
    Errands::from_iter([pending().boxed()])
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
        let mut errands = no_errands();
        errands.next().now_or_never();

        let wakes = Arc::new(Wakes::default());
        let waker = Waker::from(Arc::clone(&wakes));
        errands.push(pending().boxed());
        assert!(errands.poll_next_unpin(&mut Context::from_waker(&waker)).is_pending());
        assert_eq!(wakes.0.load(Relaxed), 0);
    }
}
