//! TLS on top of a stream.

mod certificate;
mod connector;
mod contents;
mod encrypted;
mod errors;
mod files;
pub(crate) mod fuzzing;
mod identity;
mod jks;
mod legacy;
mod pem;
mod provider;
mod reasons;
#[cfg(feature = "p521")]
mod secp521r1;
mod setup;
mod verifier;

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::BufReader;
use tokio::sync::Mutex;

pub use self::connector::TlsConnector;
pub(super) use self::errors::rejection;
use self::files::FileContents;
use self::identity::Identities;
use super::Peer;
use crate::config::Stream;
use crate::config::security::Tls;
use crate::error::{Error, ErrorKind, Result};
use crate::log;
use crate::runtime::{Blocking, Executor};

/// rustls asks for 4 KiB at a time, which without a buffer is four system calls for each TLS record.
const READ_BUFFER: usize = 64 << 10;

/// What connections with the same [`Tls`] share, so that keys are parsed and decrypted once for each change.
#[derive(Default)]
pub(super) struct TlsCache(Mutex<Option<LoadedConfig>>);

#[derive(Clone)]
struct LoadedConfig {
    config: Arc<ClientConfig>,
    identities: Arc<Identities>,
    files: Arc<FileContents>,
    /// By the real clock, like the changes to files.
    read_at: Instant,
}

/// All that one handshake needs. It is made before dialling, so that a bad file is reported even with no broker up.
pub(super) struct PreparedHandshake {
    connector: tokio_rustls::TlsConnector,
    name: ServerName<'static>,
}

impl PreparedHandshake {
    pub(super) async fn connect(self, stream: Stream, peer: &Peer) -> Result<Stream> {
        match self.connector.connect(self.name, BufReader::with_capacity(READ_BUFFER, stream)).await
        {
            Ok(stream) => Ok(Box::new(stream)),
            Err(cause) => Err(errors::handshake_error(cause, peer)),
        }
    }
}

impl TlsCache {
    pub(super) async fn prepare(
        &self,
        tls: &Tls,
        peer: &Peer,
        executor: &Executor,
    ) -> Result<PreparedHandshake> {
        let name = server_name(tls.server_name.as_deref().unwrap_or(&peer.address.host))?;
        Ok(PreparedHandshake { connector: self.current(tls, executor).await?.into(), name })
    }

    /// An alert does not say what is wrong with the client's certificate, and in TLS 1.3 it comes after the handshake.
    pub(super) async fn explain(&self, error: Error, peer: &Peer) -> Error {
        if error.kind() != ErrorKind::Tls {
            return error;
        }
        match &*self.0.lock().await {
            Some(loaded) => errors::with_diagnosis(error, peer, &loaded.identities),
            None => error,
        }
    }

    /// Connections that arrive together share one reading of the files.
    async fn current(&self, tls: &Tls, executor: &Executor) -> Result<Arc<ClientConfig>> {
        let asked_at = Instant::now();
        let mut cached = self.0.lock().await;
        if let Some(loaded) =
            cached.as_ref().filter(|last| last.read_at > asked_at || !FileContents::any_in(tls))
        {
            return Ok(Arc::clone(&loaded.config));
        }
        let (tls, last) = (tls.clone(), cached.clone());
        let (loaded, failure) =
            executor.blocking(Blocking::Compute, move || reload(&tls, last)).await??;
        let config = Arc::clone(&cached.insert(loaded).config);
        drop(cached);
        if let Some(error) = failure {
            tracing::warn!(
                target: log::CONNECTION, %error,
                "the TLS files have changed and are unusable; keeping the last good ones"
            );
        }
        Ok(config)
    }
}

/// If the files are unusable and there is a `last`, gives that and the error.
fn reload(tls: &Tls, last: Option<LoadedConfig>) -> Result<(LoadedConfig, Option<Error>)> {
    let read_at = Instant::now();
    let loaded = FileContents::read(tls).and_then(|files| {
        let (config, identities) = match &last {
            Some(last) if *last.files == files => {
                (Arc::clone(&last.config), Arc::clone(&last.identities))
            }
            _ => setup::client_config(tls, &files)?,
        };
        Ok(LoadedConfig { config, identities, files: Arc::new(files), read_at })
    });
    match (loaded, last) {
        (Ok(loaded), _) => Ok((loaded, None)),
        (Err(error), Some(last)) => Ok((LoadedConfig { read_at, ..last }, Some(error))),
        (Err(error), None) => Err(error),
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

impl fmt::Debug for TlsCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TlsCache")
    }
}
