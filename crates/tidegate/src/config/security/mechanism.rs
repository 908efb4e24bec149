//! SASL mechanisms that the client does not have itself.

use std::error::Error as StdError;
use std::fmt;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use crate::error::{BoxError, Result};

/// A SASL mechanism, for [`Sasl::custom`](super::Sasl::custom).
///
/// One value serves all of a client's connections, several at once, and each renewal of their sessions.
///
/// ```
/// use std::error::Error;
/// use tidegate::security::{Sasl, SaslExchange, SaslMechanism};
///
/// /// PLAIN, with a password that another program replaces.
/// struct PasswordFile;
///
/// impl SaslMechanism for PasswordFile {
///     fn name(&self) -> &str {
///         "PLAIN"
///     }
///
///     async fn log_in(&self, exchange: &mut SaslExchange<'_>) -> Result<(), Box<dyn Error + Send + Sync>> {
///         let password = tokio::fs::read("/run/secrets/kafka").await?;
///         exchange.send(&[b"\0billing\0", password.trim_ascii_end()].concat()).await?;
///         Ok(())
///     }
/// }
///
/// let sasl = Sasl::custom(PasswordFile);
/// ```
#[doc(alias = "SaslClient")]
pub trait SaslMechanism: Send + Sync + 'static {
    /// The name by which brokers know it, such as `GSSAPI`. It is asked for once.
    fn name(&self) -> &str;

    /// Sends each of the client's messages, and checks the broker's replies.
    ///
    /// The future runs on the client's runtime, so it must not block. It is dropped if it outlasts the
    /// [connect timeout](crate::Config::connect_timeout).
    ///
    /// # Errors
    ///
    /// If a send failed, the login fails with that error, whatever this returns. Any other error counts as an outage
    /// and is tried again, unless it is a [`PermanentError`](super::PermanentError).
    fn log_in(
        &self,
        exchange: &mut SaslExchange<'_>,
    ) -> impl Future<Output = Result<(), Box<dyn StdError + Send + Sync>>> + Send;
}

/// One login to one broker, as a [`SaslMechanism`] sees it.
pub struct SaslExchange<'a> {
    pub(crate) host: &'a str,
    pub(crate) transport: &'a mut dyn SaslTransport,
}

impl SaslExchange<'_> {
    /// The broker's host, as the bootstrap list or the cluster gave it.
    pub fn host(&self) -> &str {
        self.host
    }

    /// Sends a message, and gives the broker's reply. Either may be empty.
    ///
    /// # Errors
    ///
    /// Fails with [`Authentication`](crate::ErrorKind::Authentication) if the broker refuses the mechanism or the
    /// message, and with another kind if the connection fails. Every later send then fails too.
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped before it ends, the login fails.
    pub async fn send(&mut self, message: &[u8]) -> Result<Vec<u8>> {
        self.transport.send(message).await
    }
}

impl fmt::Debug for SaslExchange<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SaslExchange").field("host", &self.host).finish_non_exhaustive()
    }
}

/// The connection under a [`SaslExchange`].
pub(crate) trait SaslTransport: Send {
    fn send<'a>(&'a mut self, message: &'a [u8]) -> BoxFuture<'a, Result<Vec<u8>>>;
}

/// A [`SaslMechanism`] as a trait object.
pub(crate) trait DynMechanism: Send + Sync {
    fn run<'a>(&'a self, exchange: &'a mut SaslExchange<'_>)
    -> BoxFuture<'a, Result<(), BoxError>>;
}

impl<M: SaslMechanism> DynMechanism for M {
    fn run<'a>(
        &'a self,
        exchange: &'a mut SaslExchange<'_>,
    ) -> BoxFuture<'a, Result<(), BoxError>> {
        async move { self.log_in(exchange).await }.boxed()
    }
}

impl fmt::Debug for dyn DynMechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
