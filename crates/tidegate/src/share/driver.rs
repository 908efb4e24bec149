//! The one task of a share consumer. It carries requests, metadata and time to and from the machine.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::Instant;

use super::machine::{Action, LONGEST_SILENCE};
use super::requests;
use super::shared::Shared;
use crate::client::ShutdownGuard;
use crate::cluster::Link;
use crate::group::{CoordinatorConnection, Subscription};
use crate::machine::Machine;
use crate::runtime::shut_down;
use crate::time::{Timer, after};
use crate::topic::BrokerId;

/// Spare buffers are freed when none has been used for this long.
const TRIM_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Driver {
    shared: Arc<Shared>,
    subscription: Subscription,
    coordinator: Arc<CoordinatorConnection>,
    /// A broker ties a session to its connection, and frees its records when that closes.
    links: BTreeMap<BrokerId, Link>,
    /// Each says whether the assignment has to be matched with the metadata again.
    requests: FuturesUnordered<BoxFuture<'static, bool>>,
}

impl Driver {
    pub(super) fn new(shared: Arc<Shared>, subscription: Subscription) -> Self {
        let (cluster, group) = (shared.context.cluster(), &shared.settings.group);
        let coordinator = CoordinatorConnection::new(cluster, group, LONGEST_SILENCE);
        let (links, requests) = Default::default();
        Self { shared, subscription, coordinator, links, requests }
    }

    pub(super) async fn run(mut self, shutdown_guard: ShutdownGuard) {
        let shared = Arc::clone(&self.shared);
        let mut ending = pin!(shutdown_guard.ending().fuse());
        let mut woken = pin!(shared.driver_notify.notified());
        let (mut timer, mut trim_at) = (Timer::new(), Instant::now());
        let mut actions = Vec::new();
        self.on_metadata();
        if shared.settings.delivery_limit.is_none() {
            let lookup = requests::look_up_delivery_limit(Arc::clone(&shared));
            self.requests.push(lookup.map(|()| false).boxed());
        }
        loop {
            let now = Instant::now();
            let (deadline, outcome) = shared.with(|machine| {
                actions.extend(std::iter::from_fn(|| machine.poll(now)));
                (machine.deadline(now), machine.outcome())
            });
            for action in actions.drain(..) {
                self.act(action);
            }
            if let Some(outcome) = outcome {
                drop(self);
                return shutdown_guard.finish(outcome);
            }
            if now >= trim_at {
                shared.pool.trim();
                shared.unpackers.trim();
                trim_at = after(now, TRIM_INTERVAL);
            }
            tokio::select! {
                biased;
                deadline = &mut ending => shared.with(|machine| machine.stop(deadline)),
                () = self.subscription.watcher.changed() => {
                    if self.subscription.watcher.take_changes().is_some() {
                        self.on_metadata();
                    }
                }
                Some(is_reassigned) = self.requests.next() => {
                    if is_reassigned {
                        self.on_metadata();
                    }
                }
                () = &mut woken => woken.set(shared.driver_notify.notified()),
                () = timer.until(deadline) => {}
            }
        }
    }

    fn act(&mut self, action: Action) {
        let cluster = self.shared.context.cluster();
        match action {
            Action::Heartbeat(request) => {
                let (shared, coordinator) =
                    (Arc::clone(&self.shared), Arc::clone(&self.coordinator));
                self.requests.push(requests::heartbeat(shared, coordinator, request).boxed());
            }
            Action::Send(broker, request) => {
                let link = self.links.entry(broker).or_insert_with(|| cluster.link(broker));
                let sending = requests::send(Arc::clone(&self.shared), link.clone(), request);
                self.requests.push(sending.map(|()| false).boxed());
            }
            Action::Disconnect(broker) => drop(self.links.remove(&broker)),
            Action::RefreshMetadata => cluster.refresh(),
            Action::Emit(event) => self.shared.context.stats().emit(event),
        }
    }

    fn on_metadata(&self) {
        let metadata = self.shared.context.cluster().metadata();
        let topics = self.subscription.metadata(&metadata, []).subscribed;
        self.shared.with(|machine| machine.on_metadata(&metadata, topics, Instant::now()));
    }
}

/// Receives and confirmations must end even if the runtime drops the task.
impl Drop for Driver {
    fn drop(&mut self) {
        self.shared.with(|machine| machine.on_driver_dropped(shut_down()));
        self.shared.pool.close();
        self.shared.unpackers.trim();
    }
}
