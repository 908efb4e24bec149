use std::io;

use bytes::Bytes;
use tidegate_wire::protocol::Request;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::Instant;

use super::request_log::RequestHeader;
use super::{Connector, Peer, frame};
use crate::config::Stream;
use crate::error::Result;

/// The pipeline numbers its requests from one.
const CORRELATION_ID: i32 = 0;

/// Sends one request at a time on a stream that the pipeline is not using: for ApiVersions and SASL.
pub(super) struct SerialChannel<'a> {
    pub(super) stream: &'a mut Stream,
    pub(super) peer: &'a Peer,
    pub(super) connector: &'a Connector,
}

impl SerialChannel<'_> {
    pub(super) async fn send<R: Request>(
        &mut self,
        request: &R,
        version: i16,
    ) -> Result<R::Response> {
        let header = RequestHeader { api: R::API.name, version, correlation_id: CORRELATION_ID };
        let started = Instant::now();
        let frame = frame::encode(request, version, &self.connector.config)?;
        let reply = self.exchange(header, &frame.into_chunks(CORRELATION_ID).concat()).await;
        let outcome = reply.and_then(|reply| frame::decode::<R>(reply, version, self.peer));
        match &outcome {
            Ok(_) => header.log_reply(self.peer, started.elapsed()),
            Err(error) => header.log_failure(self.peer, Some(started.elapsed()), error),
        }
        outcome
    }

    async fn exchange(&mut self, header: RequestHeader, request: &[u8]) -> Result<Bytes> {
        let config = &self.connector.config;
        let io_error = |cause| frame::io_error(cause, self.peer);
        self.stream.write_all(request).await.map_err(io_error)?;
        self.stream.flush().await.map_err(io_error)?;
        header.log_sent(self.peer);

        let prefix = self.stream.read_u32().await.map_err(io_error)?.to_be_bytes();
        let length = frame::reply_length(prefix, config.max_reply_bytes, self.peer)?;
        let mut reply = Vec::new();
        let read = (&mut *self.stream).take(length as u64).read_to_end(&mut reply).await;
        if read.map_err(io_error)? < length {
            return Err(io_error(io::ErrorKind::UnexpectedEof.into()));
        }
        frame::check_correlation(&reply, CORRELATION_ID, self.peer)?;
        Ok(reply.into())
    }
}
