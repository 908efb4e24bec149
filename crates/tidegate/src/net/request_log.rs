//! The log lines of one request. They never hold its contents or its size, which for a login tell of the secret.

use std::time::Duration;

use tracing::trace;

use super::Peer;
use crate::error::Error;
use crate::log;

/// What names a request on its connection.
#[derive(Clone, Copy, Debug)]
pub(super) struct RequestHeader {
    pub(super) api: &'static str,
    pub(super) version: i16,
    pub(super) correlation_id: i32,
}

impl RequestHeader {
    pub(super) fn log_sent(self, peer: &Peer) {
        self.log("request sent", peer, None, None);
    }

    /// An error code within the reply is logged by whatever acts on it.
    pub(super) fn log_reply(self, peer: &Peer, latency: Duration) {
        self.log("reply received", peer, Some(latency), None);
    }

    /// There is no latency if the request was not written whole.
    pub(super) fn log_failure(self, peer: &Peer, latency: Option<Duration>, error: &Error) {
        self.log("request failed", peer, latency, Some(error));
    }

    fn log(self, message: &str, peer: &Peer, latency: Option<Duration>, error: Option<&Error>) {
        trace!(
            target: log::REQUEST,
            api = self.api,
            version = self.version,
            broker = peer.id,
            correlation_id = self.correlation_id,
            latency = latency.map(tracing::field::debug),
            error = error.map(tracing::field::display),
            "{message}"
        );
    }
}

/// For a request that could not be encoded, or whose reply could not be decoded.
pub(super) fn log_codec_error(api: &str, version: Option<i16>, peer: &Peer, error: &Error) {
    trace!(target: log::REQUEST, api, version, broker = peer.id, %error, "request failed");
}
