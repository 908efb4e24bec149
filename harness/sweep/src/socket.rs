//! The client's end of a connection. Its buffers stand for the kernel's, and are not the client's heap.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use tidegate_testkit::Socket;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::heap::outside;

#[derive(Default)]
pub(crate) struct Network {
    open: AtomicUsize,
    pub most_open: AtomicUsize,
    /// In both directions.
    pub bytes: AtomicUsize,
}

pub(crate) struct CountedSocket {
    socket: Socket,
    network: Arc<Network>,
}

impl CountedSocket {
    pub(crate) fn new(socket: Socket, network: Arc<Network>) -> Self {
        network.most_open.fetch_max(network.open.fetch_add(1, Relaxed) + 1, Relaxed);
        Self { socket, network }
    }

    fn count(&self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if let Poll::Ready(Ok(bytes)) = written {
            self.network.bytes.fetch_add(bytes, Relaxed);
        }
        written
    }
}

impl Drop for CountedSocket {
    fn drop(&mut self) {
        self.network.open.fetch_sub(1, Relaxed);
    }
}

impl AsyncRead for CountedSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buf.filled().len();
        let outcome = outside(|| Pin::new(&mut self.socket).poll_read(cx, buf));
        self.network.bytes.fetch_add(buf.filled().len() - before, Relaxed);
        outcome
    }
}

impl AsyncWrite for CountedSocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = outside(|| Pin::new(&mut self.socket).poll_write(cx, buf));
        self.count(written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = outside(|| Pin::new(&mut self.socket).poll_write_vectored(cx, bufs));
        self.count(written)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
