use std::io;

use tidegate_wire::protocol::Request;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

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
        let config = &self.connector.config;
        let io_error = |cause| frame::io_error(cause, self.peer);
        let request = frame::encode(request, version, config)?.into_chunks(CORRELATION_ID).concat();
        self.stream.write_all(&request).await.map_err(io_error)?;
        self.stream.flush().await.map_err(io_error)?;

        let prefix = self.stream.read_u32().await.map_err(io_error)?.to_be_bytes();
        let length = frame::reply_length(prefix, config.max_reply_bytes, self.peer)?;
        let mut reply = Vec::new();
        let read = (&mut *self.stream).take(length as u64).read_to_end(&mut reply).await;
        if read.map_err(io_error)? < length {
            return Err(io_error(io::ErrorKind::UnexpectedEof.into()));
        }
        frame::check_correlation(&reply, CORRELATION_ID, self.peer)?;
        frame::decode::<R>(reply.into(), version, self.peer)
    }
}
