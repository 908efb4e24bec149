//! Setting a connection up before it carries anything else: the stream, TLS, versions and the login.

use tidegate_wire::protocol::Request;
use tidegate_wire::protocol::messages::api_versions::ApiVersionsRequest;
use tokio::time::timeout;

use super::sasl::{self, SaslSession};
use super::serial::SerialChannel;
use super::versions::Versions;
use super::{Connector, Peer, dial};
use crate::config::Stream;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::log;
use crate::runtime::catch_panic;

/// Some services hang up on an ApiVersions version that they do not know. These are tried next, on new connections:
/// the first that reports features, and the one that everything speaks.
const FALLBACK_VERSIONS: [i16; 2] = [3, 0];

type Established = (Stream, Versions, Option<SaslSession>);

/// The connect timeout covers all the steps together.
pub(super) async fn establish(connector: &Connector, peer: &Peer) -> Result<Established> {
    let time = connector.config.connect_timeout;
    let mut handshake = Handshake { connector, peer, waiting_for: "the connection" };
    // The stream may be a dialer's.
    let outcome = timeout(time, catch_panic("the connection's I/O", handshake.run())).await;
    match outcome {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(panic)) => {
            Err(panic.context(format!("cannot connect to {peer}")).at_broker(peer.id))
        }
        Err(_) => {
            let waiting_for = handshake.waiting_for;
            let message = format!(
                "cannot connect to {peer}: timed out after {time:?} waiting for {waiting_for}"
            );
            Err(peer.error(ErrorKind::Timeout, message))
        }
    }
}

struct Handshake<'a> {
    connector: &'a Connector,
    peer: &'a Peer,
    /// The present step, for the message of a timeout.
    waiting_for: &'static str,
}

impl Handshake<'_> {
    async fn run(&mut self) -> Result<Established> {
        let (mut stream, versions) = self.open_with_versions().await?;
        self.waiting_for = "a token or the SASL login";
        let session = sasl::log_in(self.channel(&mut stream), &versions).await?;
        Ok((stream, versions, session))
    }

    async fn open_with_versions(&mut self) -> Result<(Stream, Versions)> {
        let mut version = ApiVersionsRequest::API.max_version;
        loop {
            let mut stream = self.open().await?;
            self.waiting_for = "ApiVersions";
            let error = match request_versions(self.channel(&mut stream), version).await {
                Ok(versions) => return Ok((stream, versions)),
                Err(error) if error.kind() == ErrorKind::Network => error,
                Err(error) => return Err(error),
            };
            let lower = FALLBACK_VERSIONS.into_iter().find(|&lower| lower < version);
            let Some(lower) = lower else { return Err(self.no_reply_error(error)) };
            tracing::debug!(
                target: log::CONNECTION, broker = self.peer.id, version = lower, %error,
                "retrying ApiVersions on a new connection"
            );
            version = lower;
        }
    }

    async fn open(&mut self) -> Result<Stream> {
        let Connector { config, executor, tls: cache, .. } = self.connector;
        let Some(tls) = &config.tls else { return self.dial().await };
        self.waiting_for = "the keys and certificates to load";
        let prepared = cache.prepare(tls, self.peer, executor).await?;
        let stream = self.dial().await?;
        self.waiting_for = "the TLS handshake";
        prepared.connect(stream, self.peer).await
    }

    async fn dial(&mut self) -> Result<Stream> {
        self.waiting_for = "the name server or the host";
        dial::dial(self.connector, self.peer).await
    }

    fn channel<'a>(&'a self, stream: &'a mut Stream) -> SerialChannel<'a> {
        SerialChannel { stream, peer: self.peer, connector: self.connector }
    }

    /// In TLS 1.3 a broker checks the client's certificate only after the client has finished its handshake.
    fn no_reply_error(&self, error: Error) -> Error {
        let need = if self.connector.config.uses_tls() {
            "a client certificate that it trusts"
        } else {
            "TLS"
        };
        error.context(format!(
            "no reply to ApiVersions (the broker may be restarting, or the port may need {need})"
        ))
    }
}

async fn request_versions(mut channel: SerialChannel<'_>, mut version: i16) -> Result<Versions> {
    let request = ApiVersionsRequest {
        client_software_name: env!("CARGO_PKG_NAME").to_owned(),
        // Brokers refuse the `+` of build metadata.
        client_software_version: env!("CARGO_PKG_VERSION").replace('+', "-"),
        ..Default::default()
    };
    loop {
        let response = channel.send(&request, version).await?;
        if ErrorCode::new(response.error_code) != ErrorCode::UNSUPPORTED_VERSION || version == 0 {
            let peer = channel.peer;
            // As in the Java client, any code is worth a new connection.
            Error::check(response.error_code, None, format_args!("{peer} refused ApiVersions"))
                .map_err(|error| error.retriable(true))?;
            return Ok(Versions::new(response));
        }
        // A refusal lists at most the versions of ApiVersions itself.
        let offered =
            response.api_keys.iter().find(|api| api.api_key == ApiVersionsRequest::API.key);
        version = offered
            .map(|api| api.max_version)
            .filter(|lower| (0..version).contains(lower))
            .unwrap_or(0);
    }
}
