use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use tracing::{Instrument, debug, debug_span};

use super::pipeline::Pipeline;
use super::refusals::Refusals;
use super::{Connection, handshake, sasl, tls};
use crate::config::{Address, Config};
use crate::error::{Error, ErrorKind, Result};
use crate::log;
use crate::runtime::{self, Executor};
use crate::stats::Registry;
use crate::topic::BrokerId;

/// The far end of a connection. A bootstrap address has no broker id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Peer {
    pub(crate) id: Option<BrokerId>,
    pub(crate) address: Address,
}

impl Peer {
    pub(crate) fn error(&self, kind: ErrorKind, message: impl Into<String>) -> Error {
        Error::new(kind, message).at_broker(self.id)
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.id {
            Some(id) => write!(f, "broker {id} at {}", self.address),
            None => self.address.fmt(f),
        }
    }
}

/// Opens connections.
#[derive(Clone, Debug)]
pub(crate) struct Connector {
    pub(crate) config: Arc<Config>,
    pub(crate) executor: Arc<Executor>,
    pub(crate) stats: Arc<Registry>,
    pub(super) tls: Arc<tls::TlsCache>,
    pub(super) sasl: Arc<sasl::LoginCache>,
    refusals: Arc<Refusals>,
    /// Whether any connection has had a reply after its handshake.
    pub(super) has_been_served: Arc<AtomicBool>,
}

impl Connector {
    pub(crate) fn new(config: Config, executor: Arc<Executor>, stats: Arc<Registry>) -> Self {
        Self {
            config: Arc::new(config),
            executor,
            stats,
            tls: Arc::default(),
            sasl: Arc::default(),
            refusals: Arc::default(),
            has_been_served: Arc::default(),
        }
    }

    /// Makes one attempt, within the connect timeout, on the client's runtime. After a refusal it first waits its turn.
    pub(crate) async fn open(&self, peer: Peer) -> Result<Connection> {
        let (opened, outcome) = oneshot::channel();
        // Tells connections apart in the logs, also those of several clients. Unlike a count over the whole process,
        // it is the same each time that a seed is run.
        let id = fastrand::u32(..);
        // It has no parent, since it outlives whatever first needed it.
        let span = debug_span!(
            target: log::CONNECTION,
            parent: None,
            "connection",
            id,
            broker = peer.id,
            address = %peer.address,
        );
        self.executor.spawn(self.clone().run_connection(peer, opened).instrument(span));
        outcome.await.map_err(|_| runtime::shut_down())?
    }

    async fn run_connection(self, peer: Peer, mut opened: oneshot::Sender<Result<Connection>>) {
        let mut meter = self.stats.connecting(peer.id, &peer.address);
        let started = Instant::now();
        debug!(target: log::CONNECTION, broker = peer.id, address = %peer.address, "connecting");
        // Boxed, so that the task does not carry the handshake's state for the connection's whole life.
        let handshake = Box::pin(async {
            match handshake::establish(&self, &peer).await {
                Ok(established) => Ok(established),
                Err(error) => Err(self.tls.explain(error, &peer).await),
            }
        });
        let established = tokio::select! {
            biased;
            () = opened.closed() => {
                debug!(target: log::CONNECTION, broker = peer.id, "no longer connecting");
                return;
            }
            established = self.refusals.attempt(&peer.address, &self.config, handshake) => established,
        };
        match established {
            Ok((stream, versions, session)) => {
                meter.opened();
                let tls = self.config.uses_tls();
                let elapsed = started.elapsed();
                debug!(target: log::CONNECTION, broker = peer.id, tls, ?elapsed, "connection opened");
                let (commands, queue) = mpsc::unbounded_channel();
                let _ = opened.send(Ok(Connection::new(
                    peer.clone(),
                    versions,
                    Arc::clone(&self.config),
                    commands,
                )));
                Pipeline::new(stream, queue, peer, &self, meter, session).run(&self).await;
            }
            Err(error) => {
                meter.failed(&error);
                let _ = opened.send(Err(error.unsent()));
            }
        }
    }
}
