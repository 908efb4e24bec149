use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::broadcast;
use tokio::time::Instant;

use super::broker::{BrokerKey, BrokerMeter};
use super::traffic::TrafficMeter;
use super::{ConnectionMeter, Event, Events, Stats};
use crate::config::Address;
use crate::topic::BrokerId;

/// Events that a subscriber may fall behind by before it misses some.
const EVENT_BACKLOG: usize = 256;

/// A part of the client that is asked for its figures when a snapshot is taken, and costs nothing otherwise.
pub(crate) trait Source: Send + Sync {
    fn report(&self, stats: &mut Stats, now: Instant);
}

/// Where one client's statistics and events meet.
#[derive(Debug)]
pub(crate) struct Registry {
    pub(super) total: Mutex<TrafficMeter>,
    brokers: Mutex<BTreeMap<BrokerKey, Arc<Mutex<BrokerMeter>>>>,
    sources: Mutex<Vec<Weak<dyn Source>>>,
    events: broadcast::Sender<Event>,
}

impl Registry {
    pub(crate) fn new() -> Self {
        Self {
            total: Mutex::new(TrafficMeter::new(Instant::now())),
            brokers: Mutex::default(),
            sources: Mutex::default(),
            events: broadcast::Sender::new(EVENT_BACKLOG),
        }
    }

    /// Includes `source` in snapshots for as long as it lives.
    pub(crate) fn register(&self, source: &Arc<impl Source + 'static>) {
        let mut sources = self.sources.lock();
        sources.retain(|source| source.strong_count() > 0);
        sources.push(Arc::downgrade(source) as _);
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

    /// Tells `tracing` and every subscriber. It never waits.
    pub(crate) fn emit(&self, event: Event) {
        event.trace();
        let _ = self.events.send(event);
    }

    pub(crate) fn subscribe(&self) -> Events {
        Events::new(self.events.subscribe())
    }

    pub(crate) fn snapshot(&self) -> Stats {
        let now = Instant::now();
        let traffic = self.total.lock().snapshot(now);
        let brokers =
            self.brokers.lock().values().map(|broker| broker.lock().snapshot(now)).collect();
        let mut stats = Stats { traffic, brokers, ..Stats::default() };
        // Collected first, so that no source takes its own locks under this one.
        let sources: Vec<_> = self.sources.lock().iter().filter_map(Weak::upgrade).collect();
        for source in sources {
            source.report(&mut stats, now);
        }
        stats
    }
}
