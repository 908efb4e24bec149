//! One broker, as its connections see it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::traffic::TrafficMeter;
use super::{Event, Registry, Traffic};
use crate::config::Address;
use crate::error::Error;
use crate::log;
use crate::topic::BrokerId;

/// A broker, or a bootstrap address, over all the connections to it.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct BrokerStats {
    id: Option<BrokerId>,
    address: String,
    state: ConnectionState,
    failing: bool,
    connections: usize,
    throttled_us: u64,
    last_error: Option<String>,
    traffic: Traffic,
}

impl BrokerStats {
    /// The broker's id, or `None` for a bootstrap address.
    pub fn id(&self) -> Option<i32> {
        self.id
    }

    /// The `host:port` last dialled.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Whether a connection to it is open. One may be while others [fail](Self::is_failing).
    pub fn state(&self) -> ConnectionState {
        self.state
    }

    /// Whether a connection has broken, timed out or been refused, and none has been opened since.
    ///
    /// A broker that hangs, or refuses logins, stays [`Connected`](ConnectionState::Connected) for as long as an older
    /// connection is open. A broker that closed an idle connection counts as failing until another is needed.
    pub fn is_failing(&self) -> bool {
        self.failing
    }

    /// Connections that are open.
    pub fn connections(&self) -> usize {
        self.connections
    }

    /// For how long, in all, it has throttled this client.
    pub fn throttled(&self) -> Duration {
        Duration::from_micros(self.throttled_us)
    }

    /// Why a connection last broke or could not be opened. It stays after the broker recovers.
    pub fn last_error(&self) -> Option<&str> {
        self.last_error.as_deref()
    }

    /// The requests sent to it.
    pub fn traffic(&self) -> &Traffic {
        &self.traffic
    }
}

/// The state of the connections to a broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum ConnectionState {
    /// No connection is open, and none is needed.
    Idle,
    /// A connection is being set up, and none is open.
    Connecting,
    /// A connection is open.
    Connected,
    /// None is open, and the last one broke or could not be opened.
    Failed,
}

impl fmt::Display for ConnectionState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Idle => "idle",
            Self::Connecting => "connecting",
            Self::Connected => "connected",
            Self::Failed => "failed",
        })
    }
}

pub(super) fn write_table(f: &mut fmt::Formatter<'_>, brokers: &[BrokerStats]) -> fmt::Result {
    writeln!(f, "broker  state       in flight  peak   mean  throttled  address")?;
    for broker in brokers {
        let id = broker.id.map_or("-".to_owned(), |id| id.to_string());
        let BrokerStats { state, address, .. } = broker;
        let throttled = broker.throttled();
        let in_flight = broker.traffic.in_flight();
        writeln!(
            f,
            "{id:>6}  {state:<10}  {:>9}  {:>4}  {:>5.2}  {throttled:>9.1?}  {address}",
            in_flight.now(),
            in_flight.peak(),
            in_flight.mean()
        )?;
        if let Some(error) = broker.last_error().filter(|_| broker.failing) {
            writeln!(f, "        {error}")?;
        }
    }
    Ok(())
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum BrokerKey {
    Bootstrap(Address),
    Broker(BrokerId),
}

#[derive(Debug)]
pub(super) struct BrokerMeter {
    id: Option<BrokerId>,
    address: Address,
    connecting: usize,
    open: usize,
    failing: bool,
    throttled: Duration,
    /// As text, because formatting or dropping an error runs the code of its cause, which may be a dialer's.
    last_error: Option<String>,
    traffic: TrafficMeter,
}

impl BrokerMeter {
    pub(super) fn new(id: Option<BrokerId>, address: &Address) -> Self {
        Self {
            id,
            address: address.clone(),
            connecting: 0,
            open: 0,
            failing: false,
            throttled: Duration::ZERO,
            last_error: None,
            traffic: TrafficMeter::new(Instant::now()),
        }
    }

    pub(super) fn snapshot(&self, now: Instant) -> BrokerStats {
        let state = match self {
            Self { open: 1.., .. } => ConnectionState::Connected,
            Self { connecting: 1.., .. } => ConnectionState::Connecting,
            Self { failing: true, .. } => ConnectionState::Failed,
            _ => ConnectionState::Idle,
        };
        BrokerStats {
            id: self.id,
            address: self.address.to_string(),
            state,
            failing: self.failing,
            connections: self.open,
            throttled_us: u64::try_from(self.throttled.as_micros()).unwrap_or(u64::MAX),
            last_error: self.last_error.clone(),
            traffic: self.traffic.snapshot(now),
        }
    }
}

/// Counts for one connection, from its dial until this is dropped.
#[derive(Debug)]
pub(crate) struct ConnectionMeter {
    registry: Arc<Registry>,
    broker: Arc<Mutex<BrokerMeter>>,
    open: bool,
}

impl ConnectionMeter {
    pub(super) fn new(
        registry: Arc<Registry>,
        broker: Arc<Mutex<BrokerMeter>>,
        address: &Address,
    ) -> Self {
        let mut meter = broker.lock();
        meter.connecting += 1;
        meter.address = address.clone();
        drop(meter);
        Self { registry, broker, open: false }
    }

    pub(crate) fn opened(&mut self) {
        let mut broker = self.broker.lock();
        broker.connecting -= 1;
        broker.open += 1;
        broker.failing = false;
        self.open = true;
    }

    pub(crate) fn failed(&self, error: &Error) {
        let text = error.to_string();
        let mut broker = self.broker.lock();
        broker.failing = true;
        broker.last_error = Some(text);
        drop(broker);
        if self.open {
            self.registry.emit(Event::ConnectionLost { error: error.clone() });
        } else {
            tracing::debug!(target: log::CONNECTION, broker = error.broker(), %error, "cannot connect");
        }
    }

    pub(crate) fn throttled(&self, duration: Duration) {
        let mut meter = self.broker.lock();
        meter.throttled = meter.throttled.saturating_add(duration);
        let broker = meter.id;
        drop(meter);
        if let Some(broker) = broker {
            self.registry.emit(Event::Throttled { broker, duration });
        }
    }

    pub(crate) fn sent(&self, name: &'static str, bytes: usize, expects_reply: bool, now: Instant) {
        self.count(|traffic| traffic.on_sent(name, bytes, expects_reply, now));
    }

    /// `bytes` is `None` if the reply never came.
    pub(crate) fn answered(
        &self,
        name: &'static str,
        bytes: Option<usize>,
        sent: Instant,
        now: Instant,
    ) {
        self.count(|traffic| traffic.on_completed(name, bytes, sent, now));
    }

    fn count(&self, change: impl Fn(&mut TrafficMeter)) {
        change(&mut self.broker.lock().traffic);
        change(&mut self.registry.total.lock());
    }
}

impl Drop for ConnectionMeter {
    fn drop(&mut self) {
        let mut broker = self.broker.lock();
        if self.open {
            broker.open -= 1;
        } else {
            broker.connecting -= 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::error::ErrorKind;

    /// Counts how often it is formatted or dropped while the broker's meter is locked.
    #[derive(Debug)]
    struct Cause {
        meter: Arc<Mutex<BrokerMeter>>,
        calls_under_lock: Arc<AtomicUsize>,
    }

    impl Cause {
        fn on_call(&self) {
            self.calls_under_lock.fetch_add(self.meter.is_locked().into(), Ordering::Relaxed);
        }
    }

    impl fmt::Display for Cause {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            self.on_call();
            f.write_str("no tunnel")
        }
    }

    impl Drop for Cause {
        fn drop(&mut self) {
            self.on_call();
        }
    }

    impl std::error::Error for Cause {}

    #[test]
    fn a_dialers_error_is_neither_formatted_nor_dropped_under_the_lock() {
        let registry = Arc::new(Registry::new());
        let connection = registry.connecting(Some(1), &Address { host: "a".into(), port: 1 });
        let calls_under_lock = Arc::new(AtomicUsize::new(0));
        for _ in 0..2 {
            let meter = Arc::clone(&connection.broker);
            let cause = Cause { meter, calls_under_lock: Arc::clone(&calls_under_lock) };
            connection.failed(&Error::new(ErrorKind::Network, "cannot dial").caused_by(cause));
        }
        assert_eq!(registry.snapshot().brokers()[0].last_error(), Some("cannot dial: no tunnel"));
        assert_eq!(calls_under_lock.load(Ordering::Relaxed), 0);
    }
}
