//! One HTTP request on a connection of its own. No proxy is used and no redirect is followed.

use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::header::{CONTENT_TYPE, HOST, HeaderValue, USER_AGENT};
use hyper::{Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use tidegate::TlsConnector;
use tidegate::security::{PermanentError, Tls};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::Result;

pub(crate) const AGENT: &str = concat!("tidegate/", env!("CARGO_PKG_VERSION"));

const MAX_REPLY: usize = 1 << 20;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// Plain HTTP leads to a metadata service, which is near or else absent. Off its cloud nothing answers, and the error
/// that says so should come well within the client's connect timeout.
const PLAIN_DIAL_TIMEOUT: Duration = Duration::from_secs(2);

static TLS: LazyLock<TlsConnector> = LazyLock::new(|| TlsConnector::new(Tls::new()));

/// An error names the host, and nothing else of the request.
pub(crate) async fn send(request: Request<Bytes>) -> Result<Response<Bytes>> {
    let target = Target::of(request.uri()).ok_or_else(|| {
        PermanentError::new("an endpoint must be an https or http URL, with no login in it")
    })?;
    let reply = timeout(REQUEST_TIMEOUT, target.send(request)).await;
    reply
        .unwrap_or_else(|_| Err("timed out".into()))
        .map_err(|cause| format!("no reply from {}: {cause}", target.authority).into())
}

pub(crate) fn post_form(
    url: &str,
    fields: &[(impl AsRef<str>, impl AsRef<str>)],
) -> Result<Request<Bytes>> {
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    let request = Request::post(url).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
    Ok(request.body(body.into()).map_err(PermanentError::new)?)
}

/// The error for a reply that is no success. `reason` is what the service said.
pub(crate) fn refusal(
    service: &str,
    status: StatusCode,
    reason: &str,
) -> Box<dyn std::error::Error + Send + Sync> {
    let reason = reason.lines().next().unwrap_or_default().trim().replace(char::is_control, " ");
    let separator = if reason.is_empty() { "" } else { ": " };
    let message = format!("{service} answered {status}{separator}{reason}");
    // Metadata services answer 404 and 410 while they start or are updated.
    let may_pass = status.is_server_error() || matches!(status.as_u16(), 404 | 408 | 410 | 429);
    if may_pass { message.into() } else { PermanentError::new(message).into() }
}

struct Target {
    is_secure: bool,
    authority: String,
    host: String,
    port: u16,
}

impl Target {
    fn of(url: &Uri) -> Option<Self> {
        let (is_secure, default_port) = match url.scheme_str()? {
            "https" => (true, 443),
            "http" => (false, 80),
            _ => return None,
        };
        let authority = url.authority().filter(|authority| !authority.as_str().contains('@'))?;
        // A port that is out of range reads as none, and must not become the usual one.
        let has_port = authority.as_str() != authority.host();
        Some(Self {
            is_secure,
            authority: authority.to_string(),
            host: authority.host().trim_matches(['[', ']']).to_owned(),
            port: if has_port { authority.port_u16()? } else { default_port },
        })
    }

    async fn send(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>> {
        let url = request.uri();
        let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
        *request.uri_mut() = format!("{}{query}", url.path()).parse()?;
        request.headers_mut().entry(HOST).or_insert(self.authority.parse()?);
        request.headers_mut().entry(USER_AGENT).or_insert(HeaderValue::from_static(AGENT));

        let dial = TcpStream::connect((&*self.host, self.port));
        if self.is_secure {
            exchange(TLS.connect(&self.host, self.port, dial.await?).await?, request).await
        } else {
            let stream = timeout(PLAIN_DIAL_TIMEOUT, dial).await.map_err(|_| "timed out")??;
            exchange(stream, request).await
        }
    }
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    request: Request<Bytes>,
) -> Result<Response<Bytes>> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let reply = async {
        let (head, body) = sender.send_request(request.map(Full::new)).await?.into_parts();
        Ok(Response::from_parts(head, Limited::new(body, MAX_REPLY).collect().await?.to_bytes()))
    };
    // A connection that ends has handed over all that it read, or its error.
    let connection = async {
        drop(connection.await);
        std::future::pending().await
    };
    tokio::select! {
        reply = reply => reply,
        never = connection => never,
    }
}
