//! Requests and replies as frames, and what can be wrong with one.

use std::io;

use bytes::Bytes;
use tidegate_wire::protocol::{self, Frame, Request};

use super::{Peer, tls};
use crate::config::Config;
use crate::error::{Error, ErrorKind, Result};

/// A reply is at least a correlation id.
const MIN_REPLY: usize = 4;

pub(super) fn encode<R: Request>(request: &R, version: i16, config: &Config) -> Result<Frame> {
    protocol::encode(request, version, &config.client_id).map_err(|cause| {
        Error::new(ErrorKind::InvalidInput, format!("cannot write a {} request", R::API.name))
            .caused_by(cause)
    })
}

pub(super) fn decode<R: Request>(reply: Bytes, version: i16, peer: &Peer) -> Result<R::Response> {
    protocol::decode::<R>(reply, version).map_err(|cause| {
        peer.error(ErrorKind::Protocol, format!("cannot read a reply from {peer}")).caused_by(cause)
    })
}

/// Reads a length prefix. One that is out of bounds is often the start of another protocol.
pub(super) fn reply_length(prefix: [u8; 4], limit: usize, peer: &Peer) -> Result<usize> {
    let length = u32::from_be_bytes(prefix) as usize;
    let (kind, problem) = match prefix {
        _ if (MIN_REPLY..=limit).contains(&length) => return Ok(length),
        [0x15 | 0x16, 3, 0..=4, _] => {
            (ErrorKind::Tls, "answered in TLS; turn TLS on, or use a plain port".to_owned())
        }
        [b'H', b'T', b'T', b'P'] => {
            (ErrorKind::Protocol, "answered in HTTP; is it a Kafka port?".to_owned())
        }
        [0x80..=0xff, ..] | [0, 0, 0, 0..4] => {
            (ErrorKind::Protocol, "sent no Kafka reply; is it a Kafka port?".to_owned())
        }
        _ => (
            ErrorKind::TooLarge,
            format!("announced a reply of {length} bytes, and max_reply_bytes is {limit}"),
        ),
    };
    Err(peer.error(kind, format!("{peer} {problem}")))
}

/// A new connection starts in step again, so a mismatch is worth retrying.
pub(super) fn check_correlation(reply: &[u8], expected: i32, peer: &Peer) -> Result<()> {
    if reply.starts_with(&expected.to_be_bytes()) {
        return Ok(());
    }
    let message = format!("{peer} sent a reply that matches no request");
    Err(peer.error(ErrorKind::Protocol, message).retriable(true))
}

pub(super) fn io_error(cause: io::Error, peer: &Peer) -> Error {
    if let Some(error) = tls::rejection(&cause, peer) {
        return error;
    }
    match cause.kind() {
        io::ErrorKind::UnexpectedEof => {
            peer.error(ErrorKind::Network, format!("{peer} closed the connection"))
        }
        _ => peer
            .error(ErrorKind::Network, format!("the connection to {peer} broke"))
            .caused_by(cause),
    }
}
