//! The `Authorization` header.

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::BoxFuture;
use hyper::Request;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use serde::Deserialize;
use zeroize::Zeroizing;

use super::endpoint::Endpoint;
use super::transport::Transport;
use crate::error::{Error, ErrorKind, Result, quote};

pub(super) type BoxError = Box<dyn std::error::Error + Send + Sync>;

const MAX_TOKEN_REPLY: usize = 1 << 20;

pub(super) enum Login {
    None,
    Basic(Zeroizing<String>),
    Bearer(Box<dyn Fn() -> BoxFuture<'static, Result<String, BoxError>> + Send + Sync>),
    ClientCredentials(ClientCredentials),
}

/// The grant of that name in RFC 6749.
pub(super) struct ClientCredentials {
    pub(super) endpoint: Endpoint,
    pub(super) login: Zeroizing<String>,
    pub(super) scope: Option<String>,
}

impl Login {
    pub(super) fn basic(user: &[u8], password: &[u8]) -> Self {
        Self::Basic(basic(user, password))
    }

    /// Whether asking again may give another value.
    pub(super) fn expires(&self) -> bool {
        matches!(self, Self::Bearer(_) | Self::ClientCredentials(_))
    }

    pub(super) async fn header(&self, transport: &Transport) -> Result<Option<HeaderValue>> {
        let token = match self {
            Self::None => return Ok(None),
            Self::Basic(text) => return sensitive(text).map(Some),
            Self::Bearer(token) => {
                token().await.map_err(|cause| Error::new(ErrorKind::Unavailable, quote(cause)))
            }
            Self::ClientCredentials(grant) => grant.token(transport).await,
        };
        let token = Zeroizing::new(token.map_err(|error| error.context("cannot get a token"))?);
        sensitive(&Zeroizing::new(format!("Bearer {}", token.trim()))).map(Some)
    }
}

pub(super) fn basic(user: &[u8], password: &[u8]) -> Zeroizing<String> {
    let pair = Zeroizing::new([user, b":", password].concat());
    format!("Basic {}", BASE64_STANDARD.encode(&pair)).into()
}

fn sensitive(text: &str) -> Result<HeaderValue> {
    let mut value = HeaderValue::try_from(text).map_err(|_| {
        Error::new(ErrorKind::Denied, "the token has a character that HTTP forbids")
    })?;
    value.set_sensitive(true);
    Ok(value)
}

impl ClientCredentials {
    async fn token(&self, transport: &Transport) -> Result<String> {
        #[derive(Default, Deserialize)]
        struct Granted {
            access_token: Option<String>,
            #[serde(default)]
            error: String,
        }

        let Self { endpoint, login, scope } = self;
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "client_credentials")
            .extend_pairs(scope.iter().map(|scope| ("scope", scope)))
            .finish();
        let request = Request::post(if endpoint.path.is_empty() { "/" } else { &endpoint.path })
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(AUTHORIZATION, sensitive(login)?);
        let reply = transport.exchange(endpoint, request, form, MAX_TOKEN_REPLY).await;
        let reply = reply.map_err(|error| {
            // No failure here is the fault of a schema or a record.
            let kind = if error.is_passing() { error.kind() } else { ErrorKind::Denied };
            Error::new(kind, format!("{endpoint}: {error}"))
        })?;
        let granted: Granted = serde_json::from_slice(&reply.body).unwrap_or_default();
        granted.access_token.ok_or_else(|| {
            let kind =
                if reply.is_worth_retrying() { ErrorKind::Unavailable } else { ErrorKind::Denied };
            let reason = quote(&granted.error);
            Error::new(
                kind,
                format!("{endpoint} answered {} without one {reason}", reply.status).trim_end(),
            )
        })
    }
}
