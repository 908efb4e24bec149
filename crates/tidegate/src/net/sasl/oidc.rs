//! The client credentials grant of RFC 6749.

use std::pin::pin;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use futures_util::future::{Either, select};
use http_body_util::{BodyExt, Limited};
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST, USER_AGENT};
use hyper::{Request, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use serde_json::Value;

use super::auth_error;
use crate::config::security::{Oidc, Token};
use crate::config::{Address, Stream};
use crate::error::{BoxError, Error, Result};
use crate::net::{Connector, Peer, dial, tls};

const MAX_REPLY: usize = 1 << 20;

/// For a token that does not say how long it lasts. Short, since asking again is cheap.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(60);

pub(super) async fn fetch(
    oidc: &Oidc,
    tls: &tls::TlsCache,
    connector: &Connector,
) -> Result<Token> {
    let endpoint = Endpoint::parse(oidc.endpoint.expose()).ok_or_else(|| {
        Error::config("the OIDC token endpoint must be an https or http URL, with no login in it")
    })?;
    let peer = &endpoint.peer;
    let fetching = async {
        let mut stream = dial::tcp(connector, peer).await?;
        if endpoint.is_secure {
            let prepared = tls.prepare(&oidc.tls, peer, &connector.executor).await?;
            stream = prepared.connect(stream, peer).await?;
        }
        let reply = post(stream, oidc, &endpoint).await;
        let (status, body) =
            reply.map_err(|cause| auth_error("HTTP failed").retriable(true).caused_by(cause))?;
        read_reply(status, &body)
    };
    // Any failure here is one of authentication, not of a broker.
    fetching.await.map_err(|cause: Error| {
        auth_error(format!("cannot get a token from {peer}"))
            .retriable(cause.is_retriable())
            .caused_by(cause)
    })
}

struct Endpoint {
    peer: Peer,
    is_secure: bool,
    authority: String,
    path: String,
}

impl Endpoint {
    fn parse(url: &str) -> Option<Self> {
        let url: Uri = url.parse().ok()?;
        let (is_secure, default_port) = match url.scheme_str()? {
            "https" => (true, 443),
            "http" => (false, 80),
            _ => return None,
        };
        let authority = url.authority().filter(|authority| !authority.as_str().contains('@'))?;
        // A port that is out of range reads as none, and must not become the usual one.
        let port = if authority.as_str() == authority.host() {
            default_port
        } else {
            authority.port_u16()?
        };
        Some(Self {
            peer: Peer { id: None, address: Address::advertised(authority.host(), port.into())? },
            is_secure,
            authority: authority.to_string(),
            path: url
                .query()
                .map_or_else(|| url.path().to_owned(), |query| format!("{}?{query}", url.path())),
        })
    }
}

async fn post(
    stream: Stream,
    oidc: &Oidc,
    endpoint: &Endpoint,
) -> Result<(StatusCode, Bytes), BoxError> {
    let request = Request::post(&endpoint.path)
        .header(HOST, &endpoint.authority)
        .header(USER_AGENT, concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")))
        .header(ACCEPT, "application/json")
        .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
        .header(AUTHORIZATION, basic_login(oidc))
        .body(form(oidc))?;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let exchange = pin!(async {
        let (head, body) = sender.send_request(request).await?.into_parts();
        Ok((head.status, Limited::new(body, MAX_REPLY).collect().await?.to_bytes()))
    });
    match select(exchange, connection).await {
        Either::Left((reply, _)) => reply,
        // The connection has handed over all that it read, or its error.
        Either::Right((_, exchange)) => exchange.await,
    }
}

fn basic_login(oidc: &Oidc) -> String {
    let [id, secret] = [&oidc.client_id, oidc.client_secret.expose()].map(|part| {
        if oidc.url_encode_login {
            form_urlencoded::byte_serialize(part.as_bytes()).collect()
        } else {
            part.clone()
        }
    });
    format!("Basic {}", BASE64_STANDARD.encode(format!("{id}:{secret}")))
}

fn form(oidc: &Oidc) -> String {
    form_urlencoded::Serializer::new(String::new())
        .append_pair("grant_type", "client_credentials")
        .extend_pairs(oidc.scope.iter().map(|scope| ("scope", scope)))
        .finish()
}

fn read_reply(status: StatusCode, body: &[u8]) -> Result<Token> {
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    if !status.is_success() {
        let reasons =
            ["error", "error_description"].into_iter().filter_map(|field| reply[field].as_str());
        let reasons: String =
            reasons.map(|reason| format!(", {}", reason.escape_debug())).collect();
        let is_retriable = status.is_server_error()
            || [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status);
        return Err(auth_error(format!("it answered {status}{reasons}")).retriable(is_retriable));
    }
    let token = reply["access_token"]
        .as_str()
        .ok_or_else(|| auth_error("its reply has no access_token"))?;
    let now = SystemTime::now();
    let expires = seconds(&reply["expires_in"])
        .and_then(|life| now.checked_add(life))
        .or_else(|| jwt_expiry(token));
    Ok(Token::new(token, expires.unwrap_or(now + DEFAULT_LIFETIME)))
}

fn jwt_expiry(jwt: &str) -> Option<SystemTime> {
    let claims: Value =
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?).ok()?)
            .ok()?;
    SystemTime::UNIX_EPOCH.checked_add(seconds(&claims["exp"])?)
}

/// Some providers quote their numbers.
fn seconds(value: &Value) -> Option<Duration> {
    Duration::try_from_secs_f64(value.as_f64().or_else(|| value.as_str()?.parse().ok())?).ok()
}
