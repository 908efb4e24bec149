//! Setting a connection up, one request at a time, before it carries anything else.

use tidegate_wire::protocol::Request;
use tidegate_wire::protocol::messages::api_versions::ApiVersionsRequest;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::versions::Versions;
use super::{Connector, Peer, dial, frame};
use crate::config::{Config, Stream};
use crate::error::{Error, ErrorCode, ErrorKind, Result};

/// Some services hang up on an ApiVersions version that they do not know. These are tried next, on new connections:
/// the first that reports features, and the one that everything speaks.
const FALLBACK_VERSIONS: [i16; 2] = [3, 0];

/// The pipeline numbers its requests from one.
const CORRELATION_ID: i32 = 0;

/// Dials and negotiates, all under one deadline.
pub(super) async fn establish(connector: &Connector, peer: &Peer) -> Result<(Stream, Versions)> {
    let time = connector.config.connect_timeout;
    timeout(time, step_down(connector, peer)).await.unwrap_or_else(|_| {
        Err(peer.error(
            ErrorKind::Timeout,
            format!("no connection to {peer} was set up within {time:?}"),
        ))
    })
}

async fn step_down(connector: &Connector, peer: &Peer) -> Result<(Stream, Versions)> {
    let mut version = ApiVersionsRequest::API.max_version;
    loop {
        let mut stream = dial::dial(connector, peer).await?;
        let error = match (Dialogue { stream: &mut stream, peer, config: &connector.config })
            .negotiate(version)
            .await
        {
            Ok(versions) => return Ok((stream, versions)),
            Err(error) if error.kind() == ErrorKind::Network => error,
            Err(error) => return Err(error),
        };
        version = FALLBACK_VERSIONS.into_iter().find(|&lower| lower < version).ok_or_else(|| {
            error.context("no answer to the first request (the broker may be restarting, or the port may need TLS)")
        })?;
    }
}

/// A stream that nothing else is using.
struct Dialogue<'a> {
    stream: &'a mut Stream,
    peer: &'a Peer,
    config: &'a Config,
}

impl Dialogue<'_> {
    async fn negotiate(&mut self, mut version: i16) -> Result<Versions> {
        let request = ApiVersionsRequest {
            client_software_name: env!("CARGO_PKG_NAME").to_owned(),
            // Brokers refuse the `+` of build metadata.
            client_software_version: env!("CARGO_PKG_VERSION").replace('+', "-"),
            ..Default::default()
        };
        loop {
            let response = self.exchange(&request, version).await?;
            if ErrorCode::new(response.error_code) != ErrorCode::UNSUPPORTED_VERSION || version == 0
            {
                Error::check(
                    response.error_code,
                    None,
                    format_args!("{} would not list its versions", self.peer),
                )?;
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

    async fn exchange<R: Request>(&mut self, request: &R, version: i16) -> Result<R::Response> {
        let broken = |cause| frame::broken(cause, self.peer);
        let request =
            frame::encode(request, version, self.config)?.into_chunks(CORRELATION_ID).concat();
        self.stream.write_all(&request).await.map_err(broken)?;
        self.stream.flush().await.map_err(broken)?;

        let prefix = self.stream.read_u32().await.map_err(broken)?.to_be_bytes();
        let length = frame::reply_length(prefix, self.config.max_reply_bytes, self.peer)?;
        let mut reply = Vec::new();
        if (&mut *self.stream).take(length as u64).read_to_end(&mut reply).await.map_err(broken)?
            < length
        {
            return Err(broken(std::io::ErrorKind::UnexpectedEof.into()));
        }
        frame::check_correlation(&reply, CORRELATION_ID, self.peer)?;
        frame::decode::<R>(reply.into(), version, self.peer)
    }
}
