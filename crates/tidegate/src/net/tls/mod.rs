//! TLS on top of a stream.

mod encrypted;
mod explain;
mod files;
mod jks;
mod keyring;
mod pem;
mod setup;
mod unnamed;

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::BufReader;
use tokio::sync::Mutex;
use tokio_rustls::TlsConnector;

pub(super) use self::explain::refusal;
use self::files::Files;
use super::Peer;
use crate::config::Stream;
use crate::config::security::Tls;
use crate::error::{Error, Result};
use crate::runtime::{Blocking, Executor};

/// rustls asks for 4 KiB at a time, which without a buffer is four system calls for each TLS record.
const READ_BUFFER: usize = 64 << 10;

/// What connections with the same [`Tls`] share, so that keys are parsed and decrypted once for each change.
#[derive(Default)]
pub(super) struct Cache(Mutex<Option<Loaded>>);

#[derive(Clone)]
struct Loaded {
    config: Arc<ClientConfig>,
    files: Arc<Files>,
    /// By the real clock, like the changes to files.
    read_at: Instant,
}

/// All that one handshake needs. It is made before dialling, so that a bad file is reported even with no broker up.
pub(super) struct Prepared {
    connector: TlsConnector,
    name: ServerName<'static>,
}

impl Prepared {
    pub(super) async fn secure(self, stream: Stream, peer: &Peer) -> Result<Stream> {
        match self.connector.connect(self.name, BufReader::with_capacity(READ_BUFFER, stream)).await
        {
            Ok(stream) => Ok(Box::new(stream)),
            Err(cause) => Err(explain::failed_handshake(cause, peer)),
        }
    }
}

impl Cache {
    pub(super) async fn prepare(
        &self,
        tls: &Tls,
        peer: &Peer,
        executor: &Executor,
    ) -> Result<Prepared> {
        let name = server_name(tls.server_name.as_deref().unwrap_or(&peer.address.host))?;
        Ok(Prepared { connector: self.current(tls, executor).await?.into(), name })
    }

    /// Connections that arrive together share one reading of the files.
    async fn current(&self, tls: &Tls, executor: &Executor) -> Result<Arc<ClientConfig>> {
        let asked_at = Instant::now();
        let mut slot = self.0.lock().await;
        if let Some(loaded) =
            slot.as_ref().filter(|last| last.read_at > asked_at || !Files::any_in(tls))
        {
            return Ok(Arc::clone(&loaded.config));
        }
        let (tls, last) = (tls.clone(), slot.clone());
        let loaded = executor.blocking(Blocking::Compute, move || reload(&tls, last)).await??;
        Ok(Arc::clone(&slot.insert(loaded).config))
    }
}

fn reload(tls: &Tls, last: Option<Loaded>) -> Result<Loaded> {
    let read_at = Instant::now();
    let loaded = Files::read(tls).and_then(|files| {
        let config = match &last {
            Some(last) if *last.files == files => Arc::clone(&last.config),
            _ => Arc::new(setup::client_config(tls, &files)?),
        };
        Ok(Loaded { config, files: Arc::new(files), read_at })
    });
    match (loaded, last) {
        (Err(error), Some(last)) => {
            tracing::warn!(%error, "the TLS files have changed and are unusable; keeping the last good ones");
            Ok(Loaded { read_at, ..last })
        }
        (loaded, _) => loaded,
    }
}

/// A certificate has neither the dot that ends an absolute name nor the zone of an IPv6 address.
fn server_name(host: &str) -> Result<ServerName<'static>> {
    let bare =
        host.split('%').next().unwrap_or(host).trim_matches(['[', ']']).trim_end_matches('.');
    ServerName::try_from(bare.to_owned()).map_err(|_| {
        Error::config(format!(
            "`{host}` is not a name that a certificate can have; set Tls::server_name"
        ))
    })
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Cache")
    }
}
