//! The one task of a fetcher. It carries requests, metadata and time to and from the machine.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use rustc_hash::FxHashMap;
use tokio::time::{Instant, timeout_at};

use super::fetcher::Shared;
use super::machine::{FetchMachine, RequestKind};
use super::request::send_request;
use crate::client::ShutdownGuard;
use crate::cluster::Link;
use crate::net::Call;
use crate::time::{Timer, after};
use crate::topic::BrokerId;

/// The longest wait for sessions to close. A broker forgets them by itself if it has to.
const CLOSE_SESSIONS_TIMEOUT: Duration = Duration::from_millis(500);

struct Driver {
    shared: Arc<Shared>,
    links: FxHashMap<(BrokerId, RequestKind), Link>,
}

pub(super) async fn run(shared: Arc<Shared>, shutdown_guard: ShutdownGuard) {
    let mut driver = Driver { shared, links: FxHashMap::default() };
    let deadline = tokio::select! {
        deadline = shutdown_guard.ending() => deadline,
        () = driver.fetch() => after(Instant::now(), CLOSE_SESSIONS_TIMEOUT),
    };
    driver.shared.with(FetchMachine::stop);
    let deadline = deadline.min(after(Instant::now(), CLOSE_SESSIONS_TIMEOUT));
    _ = timeout_at(deadline, driver.close_sessions()).await;
}

impl Driver {
    /// Runs until the machine is stopped.
    async fn fetch(&mut self) {
        let shared = Arc::clone(&self.shared);
        let mut metadata = shared.context.cluster().watch();
        metadata.mark_changed();
        let mut in_flight = FuturesUnordered::new();
        let mut timer = Timer::new();
        let mut woken = pin!(shared.driver_notify.notified());

        while let Some((requests, deadline)) = shared.with(FetchMachine::poll) {
            for (broker, request) in requests {
                in_flight.push(send_request(&shared, self.link(broker, request.kind()), request));
            }
            tokio::select! {
                biased;
                Ok(()) = metadata.changed() => shared.with(|machine, now| {
                    machine.on_metadata(&shared.context.cluster().metadata(), now);
                }),
                () = timer.until(Some(deadline)) => self.on_tick(),
                Some(()) = in_flight.next() => {}
                () = &mut woken => woken.set(shared.driver_notify.notified()),
            }
        }
    }

    fn on_tick(&self) {
        if self.shared.with(FetchMachine::on_tick) {
            self.shared.pool.trim();
            self.shared.decoders.trim();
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
        self.shared.with(FetchMachine::stop);
        self.shared.pool.close();
        self.shared.decoders.trim();
    }
}
