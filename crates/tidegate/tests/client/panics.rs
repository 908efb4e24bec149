//! A panic in the application's code, on one of the client's tasks, is an error that says so.

use std::future::Ready;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use futures_util::TryFutureExt;
use tidegate::security::Sasl;
use tidegate::stats::Event;
use tidegate::{Client, Config, ErrorKind};
use tidegate_testkit::{Cluster, Socket};
use tokio::io::{AsyncRead, AsyncWrite, Empty, ReadBuf};

use crate::{cluster, login, soon, write};

async fn assert_connect_fails(config: Config, words: &str) {
    let error = soon(Client::connect(config)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Handler, "{error}");
    assert!(error.to_string().contains(words), "{error}");
}

#[deadline::test(start_paused = true)]
async fn a_dialer_that_panics_is_named_with_its_message() {
    fn when_called(_: String, port: u16) -> Ready<io::Result<Empty>> {
        panic!("no tunnel to port {port}")
    }
    async fn when_polled(_: String, _: u16) -> io::Result<Empty> {
        panic!("no tunnel")
    }
    let config = Config::new("unused:1");
    let words = "cannot connect to unused:1: the dialer panicked: no tunnel";
    assert_connect_fails(config.clone().dialer(when_called), words).await;
    assert_connect_fails(config.dialer(when_polled), words).await;
}

#[deadline::test(start_paused = true)]
async fn a_token_provider_that_panics_is_named_with_its_message() {
    let cluster = login::cluster_builder().start().await.unwrap();
    let when_called = Sasl::oauth_bearer(|| -> Ready<_> { panic!("no vault") });
    let when_polled = Sasl::oauth_bearer(|| async { panic!("no vault") });
    for sasl in [when_called, when_polled] {
        let words = "the token provider panicked: no vault";
        assert_connect_fails(login::config(&cluster, sasl), words).await;
    }
}

#[deadline::test(start_paused = true)]
async fn a_stream_that_panics_in_the_handshake_fails_the_connection() {
    let cluster = Cluster::builder().brokers(1).in_memory().start().await.unwrap();
    let config = with_panicking_streams(&cluster, &Arc::new(AtomicBool::new(true)));
    assert_connect_fails(config, "I/O panicked: no writing").await;
}

#[deadline::test(start_paused = true)]
async fn a_stream_that_panics_later_is_reported_and_replaced() {
    let cluster = cluster().await;
    let is_armed = Arc::default();
    let client = Client::connect(with_panicking_streams(&cluster, &is_armed)).await.unwrap();
    let producer = client.producer().build().await.unwrap();
    write(&producer, 0).await;

    let mut events = client.events();
    is_armed.store(true, Ordering::Relaxed);
    assert_eq!(write(&producer, 0).await, 1);
    let event = soon(events.recv()).await.unwrap();
    assert!(matches!(event, Event::ConnectionLost { .. }), "{event}");
    assert!(event.to_string().contains("I/O panicked: no writing"), "{event}");
}

/// Each time that `is_armed` is set, one write panics.
fn with_panicking_streams(cluster: &Cluster, is_armed: &Arc<AtomicBool>) -> Config {
    let dial = cluster.dialer();
    let is_armed = Arc::clone(is_armed);
    Config::new(cluster.bootstrap()).dialer(move |host, port| {
        let is_armed = Arc::clone(&is_armed);
        dial(host, port).map_ok(|socket| PanickingStream { socket, is_armed })
    })
}

struct PanickingStream {
    socket: Socket,
    is_armed: Arc<AtomicBool>,
}

impl AsyncRead for PanickingStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(cx, buffer)
    }
}

impl AsyncWrite for PanickingStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        assert!(!self.is_armed.swap(false, Ordering::Relaxed), "no writing");
        Pin::new(&mut self.socket).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
