//! A schema registry in memory.

mod routes;
mod store;

use std::future::{Ready, ready};
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::CONTENT_TYPE;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tokio::net::TcpListener;
use tokio::sync::watch;

use self::store::{Refusal, Store};

const MAX_REQUEST: usize = 4 << 20;
const PIPE_BYTES: usize = 64 << 10;
/// Keeps the listener from spinning while the process is out of file descriptors.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);

/// A small server with the REST API of Confluent's Schema Registry. Dropping it stops it, and loses its schemas.
///
/// It has subjects, versions, ids, GUIDs and references, and refuses a reference that it does not have.
///
/// **It checks nothing else.** Any schema is compatible with any other. Avro and JSON schemas need only be JSON, and
/// are the same if their JSON is; Protobuf is kept as it was given, so `format=serialized` has no effect. There are no
/// logins, contexts, rules, modes or deletions.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> std::io::Result<()> {
/// let registry = tidegate_testkit::SchemaRegistry::start(0).await?;
/// assert!(registry.url().starts_with("http://127.0.0.1:"));
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct SchemaRegistry {
    port: u16,
    server: Server,
    /// The server's tasks end when this is dropped.
    _running: watch::Sender<()>,
}

#[derive(Clone, Debug)]
struct Server {
    state: Arc<Mutex<State>>,
    running: watch::Receiver<()>,
}

#[derive(Debug, Default)]
struct State {
    store: Store,
    is_down: bool,
}

impl SchemaRegistry {
    /// Listens on this port of loopback, or for 0 on a free one.
    ///
    /// # Errors
    ///
    /// Fails if the port is taken.
    pub async fn start(port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let port = listener.local_addr()?.port();
        let (sender, running) = watch::channel(());
        let server = Server { state: Arc::default(), running };
        server.spawn(server.clone().accept(listener));
        Ok(Self { port, server, _running: sender })
    }

    /// Its URL, for `schema.registry.url`.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// A function from any host and port to a connection in memory, for a client on tokio's paused clock.
    pub fn dialer(
        &self,
    ) -> impl Fn(String, u16) -> Ready<io::Result<DuplexStream>> + Clone + Send + Sync + use<> {
        let server = self.server.clone();
        move |_, _| {
            let (client, stream) = tokio::io::duplex(PIPE_BYTES);
            server.serve(stream);
            ready(Ok(client))
        }
    }

    /// While it is down, it answers every request with 503.
    pub fn set_down(&self, is_down: bool) {
        self.server.state.lock().is_down = is_down;
    }
}

impl Server {
    fn spawn(&self, task: impl Future + Send + 'static) {
        let mut running = self.running.clone();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = running.changed() => {}
                _ = task => {}
            }
        });
    }

    async fn accept(self, listener: TcpListener) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => self.serve(stream),
                Err(_) => tokio::time::sleep(ACCEPT_BACKOFF).await,
            }
        }
    }

    fn serve(&self, stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) {
        let server = self.clone();
        let service = service_fn(move |request| server.clone().answer(request));
        self.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }

    async fn answer(self, request: Request<Incoming>) -> hyper::http::Result<Response<String>> {
        let (head, body) = request.into_parts();
        let body = Limited::new(body, MAX_REQUEST).collect().await;
        let mut state = self.state.lock();
        let outcome = match body {
            _ if state.is_down => Err(Refusal::new(50301, "The registry is down")),
            Ok(body) => {
                routes::answer(&mut state.store, &head.method, head.uri.path(), &body.to_bytes())
            }
            Err(_) => Err(Refusal::new(41301, "The request is over 4 MiB")),
        };
        let (status, reply) = match outcome {
            Ok(reply) => (200, reply),
            Err(refusal) => {
                (refusal.status(), json!({"error_code": refusal.code, "message": refusal.message}))
            }
        };
        let response = Response::builder().status(status);
        response
            .header(CONTENT_TYPE, "application/vnd.schemaregistry.v1+json")
            .body(reply.to_string())
    }
}
