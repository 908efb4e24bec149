//! The settings of a [`Registry`].

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use futures_util::{FutureExt, TryFutureExt};
use hyper::HeaderMap;
use hyper::header::{HeaderName, HeaderValue};
use tidegate::TlsConnector;
use tidegate::security::Tls;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use zeroize::Zeroizing;

use super::endpoint::Endpoint;
use super::http::Http;
use super::login::{BoxError, Login};
use super::transport::{Dialer, Stream, Transport};
use super::{Inner, Registry};
use crate::cache::Cache;
use crate::error::{Error, Result};
use crate::options::WriteOptions;

/// Longer ones are cut to this, so that a deadline can always be computed.
const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

/// Builds a [`Registry`]. See [`Registry::builder`] and [`Registry::from_properties`].
#[must_use]
pub struct RegistryBuilder {
    /// They may hold a password.
    urls: Zeroizing<String>,
    pub(super) login: Option<Login>,
    headers: Vec<(String, Zeroizing<String>)>,
    tls: Tls,
    dialer: Dialer,
    timeout: Duration,
    cache_bytes: usize,
    normalize: bool,
    pub(super) keys: WriteOptions,
    pub(super) values: WriteOptions,
}

impl RegistryBuilder {
    pub(super) fn new(urls: String) -> Self {
        Self {
            urls: urls.into(),
            login: None,
            headers: Vec::new(),
            tls: Tls::new(),
            dialer: dialer(|host, port| TcpStream::connect((host, port))),
            timeout: Duration::from_secs(30),
            cache_bytes: 8 << 20,
            normalize: false,
            keys: WriteOptions::default(),
            values: WriteOptions::default(),
        }
    }

    /// Replaces the URLs.
    pub fn urls(mut self, urls: impl Into<String>) -> Self {
        self.urls = urls.into().into();
        self
    }

    /// Logs in with HTTP's basic scheme, as with an API key and its secret. Default: the login in the URL, if any.
    #[doc(alias = "basic.auth.user.info")]
    pub fn basic_auth(mut self, user: &str, password: &str) -> Self {
        self.login = Some(Login::basic(user.as_bytes(), password.as_bytes()));
        self
    }

    /// Logs in with a bearer token. `token` is called for the first, and again whenever the registry refuses one.
    #[doc(alias = "bearer.auth.token")]
    pub fn bearer_auth<F, E>(mut self, token: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        self.login = Some(Login::Bearer(Box::new(move || token().map_err(Into::into).boxed())));
        self
    }

    /// Adds a header to every request, such as Confluent Cloud's `target-sr-cluster`.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into().into()));
        self
    }

    /// Whom to trust at an `https` URL, and which certificate to show. Default: the system's roots, and none.
    pub fn tls(mut self, tls: Tls) -> Self {
        self.tls = tls;
        self
    }

    /// Opens every connection with `dial(host, port)` in place of TCP: for tunnels, and registries in memory.
    pub fn dialer<F, S>(mut self, dial: impl Fn(String, u16) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<S>> + Send + 'static,
        S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    {
        self.dialer = dialer(dial);
        self
    }

    /// How long a call keeps trying, references included. One attempt may take a third of it. Default: 30 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout.min(MAX_TIMEOUT);
        self
    }

    /// How much schema text is kept parsed, for reading and by each codec for writing. The least recently used goes
    /// first. Apart from that a codec keeps as much again of the schemas that it first reads, and writes, and
    /// finds those fastest. Default: 8 MiB.
    pub fn cache_bytes(mut self, bytes: usize) -> Self {
        self.cache_bytes = bytes;
        self
    }

    /// Whether the registry is asked to normalize a schema before it registers or looks it up. Default: false.
    #[doc(alias = "normalize.schemas")]
    pub fn normalize(mut self, normalize: bool) -> Self {
        self.normalize = normalize;
        self
    }

    /// Makes the client. It does not connect until it needs a schema.
    ///
    /// # Errors
    ///
    /// Fails if a URL or a header is not valid, or the timeout is zero.
    pub fn build(self) -> Result<Registry> {
        if self.timeout.is_zero() {
            return Err(Error::config("the registry's timeout must be more than zero"));
        }
        let urls = self.urls.split(',').map(str::trim).filter(|url| !url.is_empty());
        let endpoints: Vec<_> = urls.map(Endpoint::parse).collect::<Result<_>>()?;
        let first = endpoints.first().ok_or_else(|| Error::config("the registry has no URL"))?;
        let login = self.login.unwrap_or_else(|| first.login());
        let transport = Transport { dialer: self.dialer, tls: TlsConnector::new(self.tls) };
        let http =
            Http::new(transport, endpoints, login, header_map(&self.headers)?, self.timeout / 3);
        Ok(Registry(Arc::new(Inner {
            http,
            timeout: self.timeout,
            normalize: self.normalize,
            cache_bytes: self.cache_bytes,
            keys: self.keys,
            values: self.values,
            schemas: Cache::new(self.cache_bytes),
            parsed: Cache::new(self.cache_bytes),
        })))
    }
}

fn dialer<F, S>(dial: impl Fn(String, u16) -> F + Send + Sync + 'static) -> Dialer
where
    F: Future<Output = io::Result<S>> + Send + 'static,
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
{
    Box::new(move |host, port| dial(host, port).map_ok(|stream| Box::new(stream) as Stream).boxed())
}

fn header_map(headers: &[(String, Zeroizing<String>)]) -> Result<HeaderMap> {
    let header = |(name, value): &(String, Zeroizing<String>)| {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(&**value).ok());
        header.ok_or_else(|| Error::config(format!("the header {name:?} is not valid in HTTP")))
    };
    headers.iter().map(header).collect()
}

impl fmt::Debug for RegistryBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RegistryBuilder").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}
