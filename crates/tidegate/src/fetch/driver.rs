//! The one task of a fetcher. It carries requests, metadata and time to and from the machine.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::{abortable, join_all};
use futures_util::stream::FuturesUnordered;
use rustc_hash::FxHashMap;
use tokio::time::{Instant, timeout_at};

use super::fetcher::Shared;
use super::machine::{Action, FetchMachine, RequestKind};
use super::request::send_request;
use crate::client::ShutdownGuard;
use crate::cluster::Link;
use crate::machine::Machine;
use crate::net::Call;
use crate::time::{Timer, after};
use crate::topic::BrokerId;

/// The longest wait for sessions to close. A broker forgets them by itself if it has to.
const CLOSE_SESSIONS_TIMEOUT: Duration = Duration::from_millis(500);

pub(super) struct Driver {
    shared: Arc<Shared>,
    links: FxHashMap<(BrokerId, RequestKind), Link>,
}

impl Driver {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, links: FxHashMap::default() }
    }

    pub(super) async fn run(mut self, shutdown_guard: ShutdownGuard) {
        let deadline = tokio::select! {
            deadline = shutdown_guard.ending() => deadline,
            () = self.fetch() => after(Instant::now(), CLOSE_SESSIONS_TIMEOUT),
        };
        self.shared.with(FetchMachine::stop);
        let deadline = deadline.min(after(Instant::now(), CLOSE_SESSIONS_TIMEOUT));
        // A session that is left open expires at the broker.
        _ = timeout_at(deadline, self.close_sessions()).await;
    }

    /// Runs until the machine is stopped.
    async fn fetch(&mut self) {
        let shared = Arc::clone(&self.shared);
        let mut in_flight = FuturesUnordered::new();
        let mut fetches = FxHashMap::default();
        let mut timer = Timer::new();
        let mut woken = pin!(shared.driver_notify.notified());

        let mut actions = Vec::new();

        loop {
            let deadline = shared.with(|machine, now| {
                actions.extend(std::iter::from_fn(|| machine.poll(now)));
                machine.deadline(now)
            });
            // Only a machine that has stopped has no deadline.
            if deadline.is_none() {
                return;
            }
            for action in actions.drain(..) {
                match action {
                    Action::Send(broker, request) => {
                        let kind = request.kind();
                        let link = self.link(broker, kind);
                        let (sending, abort) = abortable(send_request(&shared, link, request));
                        in_flight.push(sending);
                        if kind == RequestKind::Fetch {
                            fetches.insert(broker, abort);
                        }
                    }
                    Action::CancelFetch(broker) => {
                        if let Some(fetch) = fetches.remove(&broker) {
                            fetch.abort();
                        }
                        self.links.remove(&(broker, RequestKind::Fetch));
                    }
                    Action::RefreshMetadata => shared.context.cluster().refresh(),
                    Action::TrimBuffers => {
                        shared.pool.trim();
                        shared.unpackers.trim();
                    }
                }
            }
            tokio::select! {
                biased;
                () = shared.watcher.changed() => {
                    if shared.watcher.take_changes().is_some() {
                        shared.with_metadata(FetchMachine::on_metadata);
                    }
                }
                () = timer.until(deadline) => {}
                Some(_) = in_flight.next() => {}
                () = &mut woken => woken.set(shared.driver_notify.notified()),
            }
        }
    }

    fn link(&mut self, broker: BrokerId, kind: RequestKind) -> Link {
        let cluster = self.shared.context.cluster();
        self.links.entry((broker, kind)).or_insert_with(|| cluster.link(broker)).clone()
    }

    async fn close_sessions(&mut self) {
        let requests = self.shared.read(FetchMachine::close_session_requests).into_iter();
        join_all(requests.map(|(broker, kind, request)| {
            let link = self.link(broker, kind);
            async move { link.connect().await?.send(&request, Call::new()).await }
        }))
        .await;
    }
}

/// Receives must end even if the runtime drops the task.
impl Drop for Driver {
    fn drop(&mut self) {
        if !self.shared.context.is_stopped() && !self.shared.read(FetchMachine::is_stopped) {
            self.shared.has_lost_runtime.store(true, Ordering::Release);
        }
        self.shared.with(FetchMachine::stop);
        self.shared.pool.close();
        self.shared.unpackers.trim();
    }
}
