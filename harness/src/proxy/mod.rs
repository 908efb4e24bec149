//! A proxy that knows where Kafka's requests and replies begin and end.

mod api;
mod counts;
mod fault;
mod front;
mod relay;

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tokio::net::TcpStream;
use tokio::task::AbortHandle;

pub use self::api::Api;
use self::counts::{AllCounts, BrokerCounter};
pub use self::counts::{Counts, Requests};
pub use self::fault::{Fault, Injected};
use self::relay::Relay;

/// Stands between clients and any number of brokers, to add latency and faults and to count.
///
/// Tidegate goes through it by [`dialer`](Self::dialer), and any other client by
/// [`front`](Self::front); brokers need no change. Methods name a broker by its own `host:port`.
/// It cannot carry TLS, but a front can [end it](Self::set_acceptor). Its connections end when its last clone and dialer are dropped.
#[derive(Clone)]
pub struct Proxy(Arc<Owner>);

/// The future that a dialer returns.
pub type Dialing<S> = Pin<Box<dyn Future<Output = io::Result<S>> + Send>>;

/// A connection to a broker.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for S {}

type Dialer = dyn Fn(String, u16) -> Dialing<Box<dyn Stream>> + Send + Sync;
type Acceptor = dyn Fn(TcpStream) -> Dialing<Box<dyn Stream>> + Send + Sync;

/// Tasks hold `Shared`, so something else has to notice that the users are gone.
struct Owner(Arc<Shared>);

struct Shared {
    upstream: Box<Dialer>,
    acceptor: Mutex<Option<Arc<Acceptor>>>,
    round_trip: Mutex<Duration>,
    faults: Mutex<Vec<Injected>>,
    counts: Arc<Mutex<AllCounts>>,
    /// Listening ports, by the broker that each stands in for.
    fronts: Mutex<BTreeMap<(String, u16), u16>>,
    /// Connections with their brokers, and listeners and handshakes without.
    tasks: Mutex<Vec<(Option<Arc<str>>, AbortHandle)>>,
}

impl Proxy {
    /// A proxy that reaches brokers over TCP.
    pub fn new() -> Self {
        Self::over(dial_tcp)
    }

    /// A proxy that reaches brokers through a dialer, such as that of an in-memory cluster.
    pub fn over<F, S>(dialer: impl Fn(String, u16) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<S>> + Send + 'static,
        S: Stream,
    {
        Self(Arc::new(Owner(Arc::new(Shared {
            upstream: Box::new(move |host, port| {
                let dialing = dialer(host, port);
                Box::pin(async { Ok(Box::new(dialing.await?) as Box<dyn Stream>) })
            }),
            acceptor: Mutex::default(),
            round_trip: Mutex::default(),
            faults: Mutex::default(),
            counts: Arc::default(),
            fronts: Mutex::default(),
            tasks: Mutex::default(),
        }))))
    }

    /// A dialer whose connections go through this proxy, in memory.
    pub fn dialer(
        &self,
    ) -> impl Fn(String, u16) -> Dialing<DuplexStream> + Clone + Send + Sync + 'static + use<> {
        /// About what a socket's buffers hold.
        const BUFFER: usize = 256 << 10;

        let proxy = self.clone();
        move |host, port| {
            let shared = Arc::clone(proxy.shared());
            Box::pin(async move {
                let (near, far) = tokio::io::duplex(BUFFER);
                shared.connect(far, host, port, false).await?;
                Ok(near)
            })
        }
    }

    /// Maps brokers' addresses, separated by commas, to loopback listeners that stand in for them.
    ///
    /// Replies on those connections name stand-ins in place of brokers on `127.0.0.1` or `localhost`,
    /// so a client that bootstraps there never gets around the proxy. Needs a tokio runtime.
    pub fn front(&self, bootstrap: &str) -> Result<String> {
        let fronts = bootstrap.split(',').map(|address| {
            let parts = address.rsplit_once(':');
            let parsed = parts.and_then(|(host, port)| Some((host, port.parse().ok()?)));
            let (host, port) = parsed.with_context(|| format!("`{address}` is not host:port"))?;
            Ok(format!("{}:{}", front::HOST, front::port_for(self.shared(), host, port)?))
        });
        Ok(fronts.collect::<Result<Vec<_>>>()?.join(","))
    }

    /// Passes each later connection to a front through `accept` first, such as a TLS handshake.
    pub fn set_acceptor<F, S>(&self, accept: impl Fn(TcpStream) -> F + Send + Sync + 'static)
    where
        F: Future<Output = io::Result<S>> + Send + 'static,
        S: Stream,
    {
        *self.shared().acceptor.lock() = Some(Arc::new(move |socket| {
            let accepting = accept(socket);
            Box::pin(async { Ok(Box::new(accepting.await?) as Box<dyn Stream>) })
        }));
    }

    /// Adds half of `round_trip` to every later request, and half to every later reply.
    pub fn set_round_trip(&self, round_trip: Duration) {
        *self.shared().round_trip.lock() = round_trip;
    }

    /// Puts a fault in force, on open connections too.
    pub fn inject(&self, fault: Fault) -> Injected {
        let injected = Injected::new(fault);
        self.shared().faults.lock().push(injected.clone());
        injected
    }

    /// Releases every fault.
    pub fn release_faults(&self) {
        for fault in self.shared().faults.lock().drain(..) {
            fault.release();
        }
    }

    /// Ends the open connections to one broker, and loses what is on its way.
    pub fn cut(&self, broker: &str) {
        self.shared().abort(|of| of == Some(broker));
    }

    /// Ends every open connection, and loses what is on its way.
    pub fn cut_all(&self) {
        self.shared().abort(|of| of.is_some());
    }

    /// The traffic of all brokers together.
    pub fn counts(&self) -> Counts {
        self.shared().counts.lock().all.clone()
    }

    /// The traffic of one broker.
    pub fn counts_at(&self, broker: &str) -> Counts {
        self.shared().counts.lock().by_broker.get(broker).cloned().unwrap_or_default()
    }

    /// Starts totals and peaks afresh.
    pub fn reset_counts(&self) {
        self.shared().counts.lock().reset();
    }

    fn shared(&self) -> &Arc<Shared> {
        &self.0.0
    }
}

impl Shared {
    async fn connect(
        self: &Arc<Self>,
        client: impl Stream,
        host: String,
        port: u16,
        fronted: bool,
    ) -> io::Result<()> {
        let broker: Arc<str> = format!("{host}:{port}").into();
        if !self.faults_for(&broker, None).is_empty() {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        let upstream = (self.upstream)(host, port).await?;
        let counter =
            BrokerCounter { counts: Arc::clone(&self.counts), broker: Arc::clone(&broker) };
        counter.update(|counts| counts.connections += 1);
        let relay = Relay { shared: Arc::clone(self), counter, fronted };
        self.spawn(Some(broker), relay.run(client, upstream));
        Ok(())
    }

    fn faults_for(&self, broker: &str, api: Option<Api>) -> Vec<Injected> {
        self.faults.lock().iter().filter(|fault| fault.picks(broker, api)).cloned().collect()
    }

    fn spawn(&self, broker: Option<Arc<str>>, task: impl Future<Output = ()> + Send + 'static) {
        let mut tasks = self.tasks.lock();
        tasks.retain(|(_, task)| !task.is_finished());
        tasks.push((broker, tokio::spawn(task).abort_handle()));
    }

    fn abort(&self, chosen: impl Fn(Option<&str>) -> bool) {
        for (broker, task) in self.tasks.lock().iter() {
            if chosen(broker.as_deref()) {
                task.abort();
            }
        }
    }
}

async fn dial_tcp(host: String, port: u16) -> io::Result<TcpStream> {
    let stream = TcpStream::connect((host, port)).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.abort(|_| true);
    }
}

impl Default for Proxy {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy").field("counts", &self.counts()).finish_non_exhaustive()
    }
}
