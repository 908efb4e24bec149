//! TLS for the services beside a cluster.

use std::fmt;

use tokio::io::{AsyncRead, AsyncWrite};

use super::TlsCache;
use crate::config::security::Tls;
use crate::config::{Address, Config};
use crate::error::{Error, Result};
use crate::net::Peer;
use crate::runtime::Executor;

/// Speaks TLS as a [`Tls`] says, to a service other than Kafka, such as a schema registry.
///
/// It reads the same stores and files as the client does, and follows their rotation in the same way.
pub struct TlsConnector {
    tls: Tls,
    cache: TlsCache,
}

impl TlsConnector {
    /// No file is read until the first connection.
    pub fn new(tls: Tls) -> Self {
        Self { tls, cache: TlsCache::default() }
    }

    /// Shakes hands over `stream`, which leads to `host` and `port`. The caller sets the deadline.
    ///
    /// # Errors
    ///
    /// Fails if a file is unusable, or the handshake fails.
    ///
    /// # Cancel safety
    ///
    /// Cancelling drops the stream.
    pub async fn connect<S: AsyncRead + AsyncWrite + Send + Unpin + 'static>(
        &self,
        host: &str,
        port: u16,
        stream: S,
    ) -> Result<impl AsyncRead + AsyncWrite + Send + Unpin + use<S>> {
        let address = Address::advertised(host, port.into())
            .ok_or_else(|| Error::config(format!("`{host}:{port}` is not an address")))?;
        let peer = Peer { id: None, address };
        // Nothing is compressed, and counting the cores reads files.
        let executor = Executor::for_blocking_callers(&Config::default().compression_threads(1))?;
        let handshake = self.cache.prepare(&self.tls, &peer, &executor).await?;
        handshake.connect(Box::new(stream), &peer).await
    }
}

impl fmt::Debug for TlsConnector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TlsConnector").field(&self.tls).finish()
    }
}
