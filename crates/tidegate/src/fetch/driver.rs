//! The one task of an engine. It carries requests, metadata and time to and from the machine.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use rustc_hash::FxHashMap;
use tokio::time::{Instant, timeout_at};

use super::exchange::exchange;
use super::fetcher::Shared;
use super::machine::{Lane, Machine};
use crate::client::ShutdownGuard;
use crate::cluster::Link;
use crate::net::Call;
use crate::time::{Timer, after};
use crate::topic::BrokerId;

/// The longest wait for sessions to close. A broker forgets them by itself if it has to.
const FAREWELL_TIME: Duration = Duration::from_millis(500);

struct Driver {
    shared: Arc<Shared>,
    links: FxHashMap<(BrokerId, Lane), Link>,
}

pub(super) async fn run(shared: Arc<Shared>, shutdown_guard: ShutdownGuard) {
    let mut driver = Driver { shared, links: FxHashMap::default() };
    let deadline = tokio::select! {
        deadline = shutdown_guard.ending() => deadline,
        () = driver.fetch() => after(Instant::now(), FAREWELL_TIME),
    };
    driver.shared.with(Machine::stop);
    let deadline = deadline.min(after(Instant::now(), FAREWELL_TIME));
    _ = timeout_at(deadline, driver.close_sessions()).await;
}

impl Driver {
    /// Runs until the machine is stopped.
    async fn fetch(&mut self) {
        let shared = Arc::clone(&self.shared);
        let mut metadata = shared.context.cluster().watch();
        metadata.mark_changed();
        let mut exchanges = FuturesUnordered::new();
        let mut timer = Timer::new();
        let mut woken = pin!(shared.drive.notified());

        while let Some((requests, deadline)) = shared.with(Machine::poll) {
            for (broker, request) in requests {
                exchanges.push(exchange(&shared, self.link(broker, request.lane()), request));
            }
            tokio::select! {
                biased;
                Ok(()) = metadata.changed() => shared.with(|machine, now| {
                    machine.metadata_changed(&shared.context.cluster().metadata(), now);
                }),
                () = timer.until(Some(deadline)) => self.tick(),
                Some(()) = exchanges.next() => {}
                () = &mut woken => woken.set(shared.drive.notified()),
            }
        }
    }

    fn tick(&self) {
        if self.shared.with(Machine::tick) {
            self.shared.pool.trim();
            self.shared.decoders.trim();
        }
    }

    fn link(&mut self, broker: BrokerId, lane: Lane) -> Link {
        let cluster = self.shared.context.cluster();
        self.links.entry((broker, lane)).or_insert_with(|| cluster.link(broker)).clone()
    }

    async fn close_sessions(&mut self) {
        let farewells = self.shared.read(Machine::farewells).into_iter();
        join_all(farewells.map(|(broker, lane, request)| {
            let link = self.link(broker, lane);
            async move { link.connect().await?.send(&request, Call::new()).await }
        }))
        .await;
    }
}

/// Receives must end even if the runtime drops the task.
impl Drop for Driver {
    fn drop(&mut self) {
        self.shared.with(Machine::stop);
        self.shared.pool.close();
        self.shared.decoders.trim();
    }
}
