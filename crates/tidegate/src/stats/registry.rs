use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::broadcast;
use tokio::time::Instant;

use super::broker::{BrokerKey, BrokerMeter};
use super::traffic::TrafficMeter;
use super::{ConnectionMeter, Event, Events, HealthCheck, Stats};
use crate::config::Address;
use crate::topic::BrokerId;

/// Events that a subscriber may fall behind by before it misses some.
const EVENT_BACKLOG: usize = 256;

/// A part of the client that is asked for its figures when a snapshot is taken, and costs nothing otherwise.
pub(crate) trait StatsSource: Send + Sync {
    fn report(&self, stats: &mut Stats, now: Instant);

    fn check_health(&self, health: &mut HealthCheck, now: Instant);
}

/// One client's counters, sources of statistics and event subscribers.
#[derive(Debug)]
pub(crate) struct Registry {
    pub(super) total: Mutex<TrafficMeter>,
    brokers: Mutex<BTreeMap<BrokerKey, Arc<Mutex<BrokerMeter>>>>,
    /// Each under a serial number, from 1.
    sources: Mutex<BTreeMap<u64, Weak<dyn StatsSource>>>,
    serials: AtomicU64,
    /// The number of sources at which the dead ones are next removed. Doubling it keeps that cheap for each.
    prune_at: AtomicUsize,
    events: broadcast::Sender<Event>,
}

impl Registry {
    pub(crate) fn new() -> Self {
        Self {
            total: Mutex::new(TrafficMeter::new(Instant::now())),
            brokers: Mutex::default(),
            sources: Mutex::default(),
            serials: AtomicU64::new(1),
            prune_at: AtomicUsize::new(0),
            events: broadcast::Sender::new(EVENT_BACKLOG),
        }
    }

    /// Includes `source` in snapshots for as long as it lives.
    pub(crate) fn register(&self, source: &Arc<impl StatsSource + 'static>) {
        let mut sources = self.sources.lock();
        if sources.len() >= self.prune_at.load(Ordering::Relaxed) {
            sources.retain(|_, source| source.strong_count() > 0);
            self.prune_at.store(2 * sources.len(), Ordering::Relaxed);
        }
        sources.insert(self.serials.fetch_add(1, Ordering::Relaxed), Arc::downgrade(source) as _);
    }

    /// Starts to count for a connection that is being opened.
    pub(crate) fn connecting(
        self: &Arc<Self>,
        id: Option<BrokerId>,
        address: &Address,
    ) -> ConnectionMeter {
        let key = id.map_or_else(|| BrokerKey::Bootstrap(address.clone()), BrokerKey::Broker);
        let new = || Arc::new(Mutex::new(BrokerMeter::new(id, address)));
        let broker = Arc::clone(self.brokers.lock().entry(key).or_insert_with(new));
        ConnectionMeter::new(Arc::clone(self), broker, address)
    }

    /// Logs the event and sends it to every subscriber. It never waits. The caller must hold no lock.
    pub(crate) fn emit(&self, event: Event) {
        event.log();
        let _ = self.events.send(event);
    }

    pub(crate) fn subscribe(&self) -> Events {
        Events::new(self.events.subscribe())
    }

    pub(crate) fn snapshot(&self) -> Stats {
        let now = Instant::now();
        let mut stats = self.network_snapshot(now);
        for (_, source) in self.live_sources() {
            source.report(&mut stats, now);
        }
        stats
    }

    pub(crate) fn check_health(&self, health: &mut HealthCheck, now: Instant) {
        for (_, source) in self.live_sources() {
            source.check_health(health, now);
        }
    }

    /// A snapshot in parts: each source's under its serial number, and the network's under zero.
    #[cfg(feature = "metrics")]
    pub(crate) fn snapshot_by_source(&self) -> impl Iterator<Item = (u64, Stats)> {
        let now = Instant::now();
        let sources = self.live_sources().into_iter().map(move |(serial, source)| {
            let mut stats = Stats::default();
            source.report(&mut stats, now);
            (serial, stats)
        });
        sources.chain([(0, self.network_snapshot(now))])
    }

    fn network_snapshot(&self, now: Instant) -> Stats {
        let traffic = self.total.lock().snapshot(now);
        let brokers =
            self.brokers.lock().values().map(|broker| broker.lock().snapshot(now)).collect();
        Stats { traffic, brokers, ..Stats::default() }
    }

    /// Collected, so that no source takes its own locks under this one.
    fn live_sources(&self) -> Vec<(u64, Arc<dyn StatsSource>)> {
        self.sources
            .lock()
            .iter()
            .filter_map(|(&serial, source)| Some((serial, source.upgrade()?)))
            .collect()
    }
}
