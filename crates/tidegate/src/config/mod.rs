//! Settings that hold for a whole client.

mod address;
pub(crate) mod defaults;
mod dialer;
pub mod properties;
pub mod security;

use std::io;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime::Handle;

pub(crate) use address::Address;
pub(crate) use dialer::{Dialer, Stream};

use self::address::Bootstrap;
use self::defaults::Defaults;
use self::security::{Sasl, Tls};
use crate::error::{Error, Result};
use crate::time::Backoff;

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
pub struct Config {
    pub(crate) bootstrap: Bootstrap,
    pub(crate) client_id: String,
    pub(crate) rack: Option<String>,
    pub(crate) connect_timeout: Duration,
    pub(crate) request_timeout: Duration,
    pub(crate) operation_timeout: Duration,
    pub(crate) close_timeout: Duration,
    pub(crate) idle_timeout: Duration,
    pub(crate) metadata_max_age: Duration,
    pub(crate) backoff: Backoff,
    pub(crate) max_reply_bytes: usize,
    pub(crate) threads: Threads,
    pub(crate) dialer: Option<Dialer>,
    pub(crate) tls: Option<Tls>,
    pub(crate) sasl: Option<Sasl>,
    pub(crate) defaults: Defaults,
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
        Self {
            bootstrap: Bootstrap(bootstrap.into()),
            client_id: "tidegate".to_owned(),
            rack: None,
            connect_timeout: Duration::from_secs(10),
            request_timeout: Duration::from_secs(30),
            operation_timeout: Duration::from_secs(60),
            close_timeout: Duration::from_secs(30),
            idle_timeout: Duration::from_secs(180),
            metadata_max_age: Duration::from_secs(60),
            backoff: Backoff { min: Duration::from_millis(50), max: Duration::from_secs(1) },
            max_reply_bytes: 128 << 20,
            threads: Threads::Callers,
            dialer: None,
            tls: None,
            sasl: None,
            defaults: Defaults::default(),
        }
    }

    /// Replaces the bootstrap list, and keeps everything else.
    pub fn bootstrap(mut self, bootstrap: impl Into<String>) -> Self {
        self.bootstrap = Bootstrap(bootstrap.into());
        self
    }

    /// Encrypts every connection to a broker. Default: no encryption.
    pub fn tls(mut self, tls: Tls) -> Self {
        self.tls = Some(tls);
        self
    }

    /// Logs in on every connection to a broker. Default: no login.
    pub fn sasl(mut self, sasl: Sasl) -> Self {
        self.sasl = Some(sasl);
        self
    }

    /// The name under which brokers log this client and apply quotas to it. Default: `tidegate`.
    pub fn client_id(mut self, id: impl Into<String>) -> Self {
        self.client_id = id.into();
        self
    }

    /// The rack or zone that this client runs in, so that it can read from the nearest replica. Default: none.
    pub fn rack(mut self, rack: impl Into<String>) -> Self {
        self.rack = Some(rack.into());
        self
    }

    /// The time allowed to set up one connection, from name look-up to login. It also bounds
    /// [`Client::connect`](crate::Client::connect). Default: 10 s.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timeout;
        self
    }

    /// The time allowed for one reply, counted from when the requests before it were answered. When it passes, the
    /// connection is closed and its requests are tried again. Default: 30 s.
    pub fn request_timeout(mut self, timeout: Duration) -> Self {
        self.request_timeout = timeout;
        self
    }

    /// How long a call that has no deadline of its own, such as an offset look-up, keeps trying. Default: 60 s.
    pub fn operation_timeout(mut self, timeout: Duration) -> Self {
        self.operation_timeout = timeout;
        self
    }

    /// The time that [`Client::close`](crate::Client::close) may take. Default: 30 s.
    pub fn close_timeout(mut self, timeout: Duration) -> Self {
        self.close_timeout = timeout;
        self
    }

    /// How long an unused connection stays open. Default: 180 s, since some load balancers drop one silently at 240.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.idle_timeout = timeout;
        self
    }

    /// How often metadata is read when nothing has gone wrong, and so how soon new partitions are noticed.
    /// Default: 60 s.
    pub fn metadata_max_age(mut self, age: Duration) -> Self {
        self.metadata_max_age = age;
        self
    }

    /// The waits between attempts, which double from `min` to `max`, less up to a quarter at random.
    /// Default: 50 ms to 1 s.
    pub fn retry_backoff(mut self, min: Duration, max: Duration) -> Self {
        self.backoff = Backoff { min, max };
        self
    }

    /// The largest reply that is accepted. A larger one fails before any of it is read. Default: 128 MiB.
    pub fn max_reply_bytes(mut self, bytes: usize) -> Self {
        self.max_reply_bytes = bytes;
        self
    }

    /// Runs the client's tasks on this runtime, which any number of clients can share. It needs I/O and time enabled.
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
        } else if self.client_id.len() > i16::MAX as usize {
            "client_id must be at most 32767 bytes long"
        } else {
            return Ok(());
        };
        Err(Error::config(problem))
    }

    fn check_security(&self) -> Result<()> {
        let (tls, sasl) = Address::security_named(&self.bootstrap.0);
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
