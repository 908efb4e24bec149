//! The connection for requests that any broker can answer.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use tidegate_wire::protocol::messages::metadata::MetadataRequest;
use tokio::time::timeout;

use super::Shared;
use crate::config::Address;
use crate::error::{Error, Result};
use crate::net::{Call, Connection, Peer};

/// How long to wait for one candidate before dialling the next as well.
const DIAL_STAGGER: Duration = Duration::from_millis(500);

/// The most known brokers that one attempt dials before it turns to the bootstrap addresses.
const BROKERS_PER_ATTEMPT: usize = 5;

#[derive(Debug)]
pub(super) struct MetadataConnection {
    bootstrap: Vec<Address>,
    state: Mutex<State>,
    /// Held while dialling, so that callers share one connection.
    dialing: tokio::sync::Mutex<()>,
}

#[derive(Debug, Default)]
struct State {
    connection: Option<Connection>,
    /// Where in the list of candidates the next attempt starts.
    rotation: usize,
    bootstrap_first: bool,
}

impl MetadataConnection {
    pub(super) fn new(bootstrap: Vec<Address>) -> Self {
        Self { bootstrap, state: Mutex::default(), dialing: tokio::sync::Mutex::default() }
    }

    /// Moves on to another broker for the next request.
    pub(super) fn disconnect(&self) {
        self.set_connection(None);
    }

    fn set_connection(&self, connection: Option<Connection>) {
        // Dropping a connection wakes its task, so that waits until the lock is released.
        let replaced = std::mem::replace(&mut self.state.lock().connection, connection);
        drop(replaced);
    }

    pub(super) fn prefer_bootstrap(&self) {
        self.state.lock().bootstrap_first = true;
    }

    pub(super) fn current(&self) -> Option<Connection> {
        let connection = self.state.lock().connection.clone();
        connection.filter(|connection| !connection.is_closed())
    }

    pub(super) async fn connect(&self, shared: &Shared) -> Result<Connection> {
        let _dialing = self.dialing.lock().await;
        if let Some(connection) = self.current() {
            return Ok(connection);
        }
        let connection = connect_to_first(shared, self.candidates(shared)).await?;
        self.set_connection(Some(connection.clone()));
        Ok(connection)
    }

    /// Known brokers, then the bootstrap addresses, which may by now lead somewhere else. Both lists rotate.
    fn candidates(&self, shared: &Shared) -> Vec<Peer> {
        let metadata = shared.metadata.borrow();
        if metadata.is_closed() {
            return Vec::new();
        }
        let mut state = self.state.lock();
        // The first attempt keeps the user's order. Later ones start anywhere, so that clients spread out.
        let rotation = state.rotation;
        state.rotation = if rotation == 0 { fastrand::usize(1..1 << 16) } else { rotation + 1 };

        let brokers = metadata
            .brokers
            .iter()
            .map(|(&id, address)| Peer { id: Some(id), address: address.clone() });
        let brokers = rotated(brokers.collect(), rotation).take(BROKERS_PER_ATTEMPT);
        let bootstrap = rotated(
            self.bootstrap
                .iter()
                .map(|address| Peer { id: None, address: address.clone() })
                .collect(),
            rotation,
        );
        if std::mem::take(&mut state.bootstrap_first) {
            bootstrap.chain(brokers).collect()
        } else {
            brokers.chain(bootstrap).collect()
        }
    }
}

fn rotated(mut peers: Vec<Peer>, rotation: usize) -> impl Iterator<Item = Peer> {
    let steps = rotation.checked_rem(peers.len()).unwrap_or(0);
    peers.rotate_left(steps);
    peers.into_iter()
}

/// The first candidate to connect. If all fail, a final error is reported rather than a retriable one.
async fn connect_to_first(shared: &Shared, candidates: Vec<Peer>) -> Result<Connection> {
    let mut candidates = candidates.into_iter();
    let mut attempts = FuturesUnordered::new();
    let mut failure: Option<Error> = None;
    loop {
        attempts.extend(candidates.next().map(|peer| open(shared, peer)));
        match timeout(DIAL_STAGGER, attempts.next()).await {
            Ok(Some(Ok(connection))) => return Ok(connection),
            Ok(Some(Err(error))) => {
                if failure.as_ref().is_none_or(Error::is_retriable) {
                    failure = Some(error);
                }
            }
            Ok(None) => return Err(failure.unwrap_or_else(Error::closed)),
            Err(_) => {}
        }
    }
}

/// A bootstrap address may by now lead to another cluster, which must not be asked for a coordinator.
async fn open(shared: &Shared, peer: Peer) -> Result<Connection> {
    let needs_cluster_id_check = peer.id.is_none() && shared.metadata.borrow().cluster_id.is_some();
    let connection = shared.connector.open(peer).await?;
    if needs_cluster_id_check {
        let request = MetadataRequest { topics: Some(Vec::new()), ..Default::default() };
        let call = Call::new().timeout(shared.connector.config.connect_timeout);
        let reply = connection.send(&request, call).await.map_err(Error::unsent)?;
        shared.snapshot().check_cluster_id(&reply, connection.peer()).map_err(Error::unsent)?;
    }
    Ok(connection)
}
