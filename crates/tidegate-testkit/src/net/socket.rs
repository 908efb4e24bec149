//! The types that a dialer gives to a client.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, io};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// A connection being made by [`Cluster::dialer`](crate::Cluster::dialer).
///
/// # Cancel safety
/// Cancelling leaves no connection open.
#[must_use = "futures do nothing unless they are awaited"]
pub struct Dial(Pin<Box<dyn Future<Output = io::Result<Socket>> + Send>>);

impl Dial {
    pub(crate) fn new(dial: impl Future<Output = io::Result<Socket>> + Send + 'static) -> Self {
        Self(Box::pin(dial))
    }
}

impl Future for Dial {
    type Output = io::Result<Socket>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.as_mut().poll(cx)
    }
}

impl fmt::Debug for Dial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dial").finish_non_exhaustive()
    }
}

/// One end of a connection to a broker, over loopback or in memory.
#[derive(Debug)]
pub struct Socket(Pin<Box<dyn Duplex>>);

pub(super) trait Duplex: AsyncRead + AsyncWrite + fmt::Debug + Send + Sync {}

impl<T: AsyncRead + AsyncWrite + fmt::Debug + Send + Sync> Duplex for T {}

impl Socket {
    pub(super) fn new(stream: impl Duplex + 'static) -> Self {
        Self(Box::pin(stream))
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.0.as_mut().poll_read(cx, buf)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.0.as_mut().poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.0.as_mut().poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.as_mut().poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.as_mut().poll_shutdown(cx)
    }
}
