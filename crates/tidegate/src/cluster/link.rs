use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::Shared;
use super::rounds::Urgency;
use crate::error::{Error, ErrorKind, Result};
use crate::machine::Pacer;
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
    dialing: tokio::sync::Mutex<DialState>,
}

#[derive(Debug, Default)]
struct DialState {
    pacer: Pacer,
    rng: Rng,
}

impl Link {
    pub(super) fn new(shared: &Arc<Shared>, broker: BrokerId) -> Self {
        Self(Arc::new(Inner {
            shared: Arc::clone(shared),
            broker,
            connection: Mutex::default(),
            dialing: tokio::sync::Mutex::default(),
        }))
    }

    pub(crate) fn broker(&self) -> BrokerId {
        self.0.broker
    }

    /// The connection, if it is open and the broker has not moved since.
    pub(crate) fn current(&self) -> Option<Connection> {
        let connection = self.0.connection.lock().clone();
        let connection = connection.filter(|connection| !connection.is_closed())?;
        let moved = self
            .0
            .shared
            .metadata
            .borrow()
            .brokers
            .get(&self.0.broker)
            .is_some_and(|address| *address != connection.peer().address);
        (!moved).then_some(connection)
    }

    /// The current connection, or else one attempt to open another, after any back-off that is due.
    ///
    /// A failure asks for fresh metadata, since the broker may have moved or lost its partitions.
    pub(crate) async fn connect(&self) -> Result<Connection> {
        let mut dialing = self.0.dialing.lock().await;
        if let Some(connection) = self.current() {
            return Ok(connection);
        }
        // The lock marks the attempt as in flight. Unlike the pacer's mark, it is undone if the caller gives up.
        let DialState { pacer, rng } = &mut *dialing;
        if let Some(not_before) = pacer.deadline(Instant::now()) {
            sleep_until(not_before).await;
        }
        let outcome = self.dial().await;

        let backoff = self.0.shared.connector.config.reconnect_backoff();
        let now = Instant::now();
        if outcome.is_ok() {
            // Even a success is followed by the shortest back-off, in case the broker hangs up on every first request.
            pacer.on_success(after(now, backoff.delay(1, rng)));
        } else {
            pacer.on_failure(now, backoff, rng);
        }
        let connection = outcome.as_ref().ok().cloned();
        let replaced = std::mem::replace(&mut *self.0.connection.lock(), connection);
        // Dropping a connection wakes its task.
        drop(dialing);
        drop(replaced);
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
        metadata.check_open()?;
        match metadata.brokers.get(&broker) {
            Some(address) => Ok(Peer { id: Some(broker), address: address.clone() }),
            None => Err(Error::new(ErrorKind::Network, format!("broker {broker} is offline"))
                .at_broker(broker)),
        }
    }
}
