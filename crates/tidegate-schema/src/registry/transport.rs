//! One HTTP exchange, on a connection of its own. Requests are too rare for a pool to pay, and no redirect is followed.

use std::io;
use std::pin::pin;

use bytes::Bytes;
use futures_util::future::{BoxFuture, Either, select};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::header::{HOST, USER_AGENT};
use hyper::http::request;
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use tidegate::TlsConnector;
use tokio::io::{AsyncRead, AsyncWrite};

use super::endpoint::Endpoint;
use crate::error::{Error, ErrorKind, Result, quote};

pub(super) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Duplex for S {}

pub(super) type Stream = Box<dyn Duplex>;

pub(super) type Dialer =
    Box<dyn Fn(String, u16) -> BoxFuture<'static, io::Result<Stream>> + Send + Sync>;

pub(super) struct Transport {
    pub(super) dialer: Dialer,
    pub(super) tls: TlsConnector,
}

pub(super) struct Reply {
    pub(super) status: StatusCode,
    pub(super) body: Bytes,
}

impl Reply {
    pub(super) fn is_worth_retrying(&self) -> bool {
        self.status.is_server_error()
            || [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&self.status)
    }
}

impl Transport {
    /// An error of the kind `Unavailable` is worth retrying. The caller sets the deadline.
    pub(super) async fn exchange(
        &self,
        endpoint: &Endpoint,
        request: request::Builder,
        body: String,
        max_reply: usize,
    ) -> Result<Reply> {
        let request = request
            .header(HOST, &endpoint.authority)
            .header(USER_AGENT, concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")))
            .body(body)
            .map_err(|cause| Error::config(format!("cannot make a request of it: {cause}")))?;
        send(self.connect(endpoint).await?, request, max_reply).await
    }

    async fn connect(&self, endpoint: &Endpoint) -> Result<Stream> {
        let stream =
            (self.dialer)(endpoint.host.clone(), endpoint.port).await.map_err(unavailable)?;
        if !endpoint.is_secure {
            return Ok(stream);
        }
        match self.tls.connect(&endpoint.host, endpoint.port, stream).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(cause) => {
                let broke_off = cause.kind() == tidegate::ErrorKind::Tls
                    && cause.last_cause().is_some_and(|last| last.is::<io::Error>());
                let kind = if broke_off { ErrorKind::Unavailable } else { ErrorKind::Denied };
                Err(Error::new(kind, cause.to_string()))
            }
        }
    }
}

async fn send(stream: Stream, request: Request<String>, max_reply: usize) -> Result<Reply> {
    let handshake = hyper::client::conn::http1::handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.map_err(unavailable)?;
    let exchange = pin!(async {
        let (head, body) = sender.send_request(request).await.map_err(unavailable)?.into_parts();
        let body = Limited::new(body, max_reply).collect().await.map_err(|cause| {
            if cause.is::<LengthLimitError>() {
                Error::schema(format_args!("the reply is over {} MiB", max_reply >> 20))
            } else {
                Error::new(ErrorKind::Unavailable, quote(cause))
            }
        })?;
        Ok(Reply { status: head.status, body: body.to_bytes() })
    });
    match select(exchange, connection).await {
        Either::Left((reply, _)) => reply,
        // The connection has handed over all that it read, or its error.
        Either::Right((_, exchange)) => exchange.await,
    }
}

/// hyper's own text is only "connection error", and the alert that TLS gave is its source.
fn unavailable(cause: impl std::error::Error) -> Error {
    let source = cause.source().map(|source| format!(": {source}")).unwrap_or_default();
    Error::new(ErrorKind::Unavailable, quote(format_args!("{cause}{source}")))
}
