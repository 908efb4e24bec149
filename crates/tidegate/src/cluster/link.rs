use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::Shared;
use super::interest::Urgency;
use crate::error::{Error, ErrorKind, Result};
use crate::net::{Connection, Peer};
use crate::time::after;
use crate::topic::BrokerId;

/// One connection to one broker, wherever that broker now is. It is opened on demand, and again after it closes.
#[derive(Clone, Debug)]
pub(crate) struct Link(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    shared: Arc<Shared>,
    broker: BrokerId,
    connection: Mutex<Option<Connection>>,
    /// Held while dialling, so that callers share one connection.
    pace: tokio::sync::Mutex<Pace>,
}

#[derive(Debug, Default)]
struct Pace {
    failures: u32,
    not_before: Option<Instant>,
}

impl Link {
    pub(super) fn new(shared: &Arc<Shared>, broker: BrokerId) -> Self {
        let (connection, pace) = Default::default();
        Self(Arc::new(Inner { shared: Arc::clone(shared), broker, connection, pace }))
    }

    pub(crate) fn broker(&self) -> BrokerId {
        self.0.broker
    }

    /// The connection, if it is open and the broker has not moved since.
    pub(crate) fn current(&self) -> Option<Connection> {
        let connection =
            self.0.connection.lock().clone().filter(|connection| !connection.is_closed())?;
        let metadata = self.0.shared.metadata.borrow();
        let moved = metadata
            .brokers
            .get(&self.0.broker)
            .is_some_and(|address| *address != connection.peer().address);
        (!moved).then_some(connection)
    }

    /// The current connection, or else one attempt to open another, after any back-off that is due.
    ///
    /// A failure asks for fresh metadata, since the broker may have moved or lost its partitions.
    pub(crate) async fn connect(&self) -> Result<Connection> {
        let mut pace = self.0.pace.lock().await;
        if let Some(connection) = self.current() {
            return Ok(connection);
        }
        if let Some(not_before) = pace.not_before.filter(|&at| at > Instant::now()) {
            sleep_until(not_before).await;
        }
        let outcome = self.dial().await;

        // Even a success is followed by the shortest back-off, in case the broker hangs up on every first request.
        pace.failures = if outcome.is_ok() { 0 } else { pace.failures.saturating_add(1) };
        let backoff = self
            .0
            .shared
            .connector
            .config
            .backoff
            .delay(pace.failures.max(1), &mut fastrand::Rng::new());
        pace.not_before = Some(after(Instant::now(), backoff));
        *self.0.connection.lock() = outcome.as_ref().ok().cloned();
        if outcome.is_err() {
            self.0.shared.request_refresh(Urgency::Soon);
        }
        outcome
    }

    async fn dial(&self) -> Result<Connection> {
        let peer = self.peer().map_err(Error::unsent)?;
        self.0.shared.connector.open(peer).await
    }

    fn peer(&self) -> Result<Peer> {
        let (metadata, broker) = (self.0.shared.metadata.borrow(), self.0.broker);
        match metadata.brokers.get(&broker) {
            _ if metadata.is_closed() => Err(Error::closed()),
            Some(address) => Ok(Peer { id: Some(broker), address: address.clone() }),
            None => Err(Error::new(ErrorKind::Network, format!("broker {broker} is offline"))
                .at_broker(broker)),
        }
    }
}
