use std::sync::Arc;
use std::{fmt, io};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use tokio::io::{AsyncRead, AsyncWrite};

/// A byte stream to a broker, of whatever kind.
pub(crate) type Stream = Box<dyn Duplex>;

pub(crate) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Duplex for S {}

type DialFuture = BoxFuture<'static, io::Result<Stream>>;

/// The user's way to open a stream, with its types erased.
#[derive(Clone)]
pub(crate) struct Dialer(Arc<dyn Fn(String, u16) -> DialFuture + Send + Sync>);

impl Dialer {
    pub(super) fn new<F, S>(dial: impl Fn(String, u16) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<S>> + Send + 'static,
        S: Duplex + 'static,
    {
        Self(Arc::new(move |host, port| {
            dial(host, port).map_ok(|stream| Box::new(stream) as Stream).boxed()
        }))
    }

    pub(crate) fn dial(&self, host: &str, port: u16) -> DialFuture {
        (self.0)(host.to_owned(), port)
    }
}

impl fmt::Debug for Dialer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Dialer")
    }
}
