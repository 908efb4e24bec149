//! The settings that hold for a whole client.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime::Handle;

use super::address::{Bootstrap, SecurityProtocol};
use super::macros::settings;
use super::security::{Sasl, Tls};
use super::{Address, ConsumerSettings, Dialer, ProducerSettings, TransactionSettings};
use crate::error::{Error, Result};
use crate::time::Backoff;

settings! {
    /// How to reach a cluster, for [`Client::connect`](crate::Client::connect), which checks it.
    ///
    /// ```
    /// # use std::time::Duration;
    /// let config = tidegate::Config::new("kafka-1:9092,kafka-2:9092")
    ///     .client_id("billing")
    ///     .request_timeout(Duration::from_secs(10));
    /// ```
    #[derive(Clone, Debug)]
    #[must_use]
    #[doc(alias = "ClientConfig", alias = "Opt")]
    pub struct Config {
        backoff: Backoff = Backoff { min: Duration::from_millis(50), max: Duration::from_secs(1) },
        // Only properties tell it from `backoff`.
        reconnect_backoff: Option<Backoff> = None,
        threads: Threads = Threads::Callers,
        dialer: Option<Dialer> = None,
        // What builders start from. Readers take the consumer's `fetch`.
        producer: ProducerSettings = ProducerSettings::default(),
        transaction: TransactionSettings = TransactionSettings::default(),
        consumer: ConsumerSettings = ConsumerSettings::default(),
    }

    macro client_setters(self) {
        /// Replaces the bootstrap list, and keeps everything else.
        #[doc(alias = "bootstrap.servers", alias = "metadata.broker.list", alias = "SeedBrokers")]
        bootstrap: Bootstrap = Bootstrap(String::new())
            => |bootstrap: impl Into<String>| Bootstrap(bootstrap.into()),

        /// Encrypts every connection to a broker. Default: no encryption.
        #[doc(alias = "security.protocol", alias = "ssl")]
        tls: Option<Tls> = None => |tls: Tls| Some(tls),

        /// Logs in on every connection to a broker. Default: no login.
        #[doc(alias = "security.protocol", alias = "sasl.mechanism", alias = "sasl.mechanisms")]
        sasl: Option<Sasl> = None => |sasl: Sasl| Some(sasl),

        /// The name under which brokers log this client and apply quotas to it. Default: `tidegate`.
        #[doc(alias = "client.id")]
        client_id: String = "tidegate".to_owned() => |id: impl Into<String>| id.into(),

        /// The rack or zone that this client runs in, so that it can read from the nearest replica. A blank one is
        /// none. Default: none.
        #[doc(alias = "client.rack")]
        rack: Option<String> = None => |rack: impl Into<String>|
            Some(rack.into()).filter(|rack: &String| !rack.trim().is_empty()),

        /// The time allowed to set up one connection, from name look-up to login. It also bounds
        /// [`Client::connect`](crate::Client::connect). Default: 10 s.
        #[doc(alias = "socket.connection.setup.timeout.ms")]
        connect_timeout: Duration = Duration::from_secs(10),

        /// The time allowed for one reply, counted from when the requests before it were answered. When it passes, the
        /// connection is closed and its requests are tried again. Default: 30 s.
        #[doc(alias = "request.timeout.ms", alias = "socket.timeout.ms")]
        request_timeout: Duration = Duration::from_secs(30),

        /// How long a call that has no deadline of its own, such as an offset look-up, keeps trying. Default: 60 s.
        #[doc(alias = "default.api.timeout.ms")]
        operation_timeout: Duration = Duration::from_secs(60),

        /// The time that [`Client::close`](crate::Client::close) may take. Default: 30 s.
        close_timeout: Duration = Duration::from_secs(30),

        /// How long an unused connection stays open. Default: 180 s, since some load balancers drop one silently at 240.
        #[doc(alias = "connections.max.idle.ms")]
        idle_timeout: Duration = Duration::from_secs(180),

        /// How often metadata is read when nothing has gone wrong, and so how soon new partitions are noticed.
        /// Default: 60 s.
        #[doc(alias = "metadata.max.age.ms", alias = "topic.metadata.refresh.interval.ms")]
        metadata_max_age: Duration = Duration::from_secs(60),

        /// The largest reply that is accepted. A larger one fails before any of it is read. Default: 128 MiB.
        #[doc(alias = "receive.message.max.bytes")]
        max_reply_bytes: usize = 128 << 20,

        /// How many threads of tokio's blocking pool may compress at once, for all of the client's producers. They
        /// are taken only while there is that much to compress. Default: as many as there are cores.
        compression_threads: Option<usize> = None => |threads: usize| Some(threads),
    }
}

/// Where the client's tasks run.
#[derive(Clone, Debug)]
pub(crate) enum Threads {
    Callers,
    Shared(Handle),
    Own(usize),
}

impl Config {
    /// Starts from the defaults. `bootstrap` lists one or more brokers as `host:port`, with commas between them;
    /// the port is 9092 where none is given.
    pub fn new(bootstrap: impl Into<String>) -> Self {
        Self::default().bootstrap(bootstrap)
    }

    client_setters!();

    /// The waits between attempts, which double from `min` to `max`, less up to a quarter at random.
    /// Default: 50 ms to 1 s.
    #[doc(alias = "retry.backoff.ms")]
    #[doc(alias = "retry.backoff.max.ms")]
    #[doc(alias = "reconnect.backoff.ms")]
    #[doc(alias = "reconnect.backoff.max.ms")]
    pub fn retry_backoff(mut self, min: Duration, max: Duration) -> Self {
        self.backoff = Backoff { min, max };
        self.reconnect_backoff = None;
        self
    }

    /// Runs the client's tasks on this runtime, which any number of clients can share. It needs I/O and time enabled.
    /// Once it has shut down, calls fail with [`Closed`](crate::ErrorKind::Closed).
    ///
    /// By default the client starts no thread, and runs on the runtime that connected it.
    pub fn runtime(mut self, runtime: Handle) -> Self {
        self.threads = Threads::Shared(runtime);
        self
    }

    /// Runs the client's tasks on this many threads of its own, however many brokers there are. Its methods must
    /// still be called from within a tokio runtime.
    pub fn io_threads(mut self, threads: usize) -> Self {
        self.threads = Threads::Own(threads);
        self
    }

    /// Opens every connection with `dial(host, port)` in place of TCP: for tunnels, rewritten addresses and clusters
    /// in memory. TLS runs on top of the stream, and checks the certificate against `host`.
    ///
    /// ```
    /// let config = tidegate::Config::new("kafka.internal:9092")
    ///     .dialer(|_host, port| tokio::net::TcpStream::connect(("127.0.0.1", port)));
    /// ```
    pub fn dialer<F, S>(mut self, dial: impl Fn(String, u16) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<S>> + Send + 'static,
        S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    {
        self.dialer = Some(Dialer::new(dial));
        self
    }

    /// The bootstrap brokers, each as `host:port`.
    ///
    /// # Errors
    ///
    /// Fails if the list is empty, or if an entry is no address.
    pub fn bootstrap_addresses(&self) -> Result<Vec<String>> {
        Ok(Address::parse_list(&self.bootstrap.0)?.iter().map(Address::to_string).collect())
    }

    /// Whether connections are encrypted.
    pub fn uses_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// Kafka's name for the way of logging in, such as `SCRAM-SHA-512`, if there is a login.
    pub fn sasl_mechanism(&self) -> Option<&str> {
        self.sasl.as_ref().map(Sasl::name)
    }

    /// The waits between attempts to connect to a broker.
    pub(crate) fn reconnect_backoff(&self) -> Backoff {
        self.reconnect_backoff.unwrap_or(self.backoff)
    }

    pub(crate) fn compression_thread_count(&self) -> usize {
        self.compression_threads
            .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.check_security()?;
        let durations = [
            ("connect_timeout", self.connect_timeout),
            ("request_timeout", self.request_timeout),
            ("operation_timeout", self.operation_timeout),
            ("idle_timeout", self.idle_timeout),
            ("metadata_max_age", self.metadata_max_age),
            ("the least retry_backoff", self.backoff.min),
        ];
        if let Some((name, _)) = durations.iter().find(|(_, duration)| duration.is_zero()) {
            return Err(Error::config(format!("{name} must be more than zero")));
        }
        let problem = if self.backoff.min > self.backoff.max {
            "the least retry_backoff is above the greatest"
        } else if self.max_reply_bytes < 1024 {
            "max_reply_bytes must be at least 1024"
        } else if matches!(self.threads, Threads::Own(0 | 1025..)) {
            "io_threads must be from 1 to 1024"
        } else if matches!(self.compression_threads, Some(0 | 1025..)) {
            "compression_threads must be from 1 to 1024"
        } else if self.client_id.len() > i16::MAX as usize {
            "client_id must be at most 32767 bytes long"
        } else if self.rack.as_ref().is_some_and(|rack| rack.len() > i16::MAX as usize) {
            "rack must be at most 32767 bytes long"
        } else {
            return Ok(());
        };
        Err(Error::config(problem))
    }

    fn check_security(&self) -> Result<()> {
        let SecurityProtocol { tls, sasl } = SecurityProtocol::from_prefixes(&self.bootstrap.0);
        if (tls && self.tls.is_none()) || (sasl && self.sasl.is_none()) {
            return Err(Error::config(
                "the prefix of a bootstrap address asks for TLS or a login that is not set up; \
                 set it up, or remove the prefix",
            ));
        }
        self.sasl.as_ref().map_or(Ok(()), Sasl::check)
    }
}

impl From<&str> for Config {
    fn from(bootstrap: &str) -> Self {
        Self::new(bootstrap)
    }
}

impl From<&String> for Config {
    fn from(bootstrap: &String) -> Self {
        Self::new(bootstrap)
    }
}

impl From<String> for Config {
    fn from(bootstrap: String) -> Self {
        Self::new(bootstrap)
    }
}
