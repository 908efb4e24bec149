//! Logging in.

mod bearer;
mod custom;
#[cfg(feature = "oidc")]
mod oidc;
pub(crate) mod scram;
mod session;
#[cfg(test)]
mod tests;
mod tokens;

use std::time::Duration;

use bytes::Bytes;
use tidegate_wire::protocol::Request;
use tidegate_wire::protocol::messages::sasl_authenticate::SaslAuthenticateRequest;
use tidegate_wire::protocol::messages::sasl_handshake::SaslHandshakeRequest;
use tokio::time::Instant;

pub(super) use self::session::SaslSession;
use super::serial::SerialChannel;
use super::versions::Versions;
use crate::config::security::{Login, Mechanism, PermanentError, Sasl};
use crate::error::{BoxError, Error, ErrorCode, ErrorKind, Result};
use crate::log;
use crate::time::from_millis;

/// After version 0 the messages would go unframed, and a refusal would be a bare hang-up.
const HANDSHAKE_VERSION: i16 = 1;

/// What a client's logins share, since each is costly to make.
#[derive(Debug, Default)]
pub(super) struct LoginCache {
    salted: scram::SaltedPasswordCache,
    tokens: tokens::TokenCache,
}

/// Logs in, if the client is set to. There is a session only if the broker limits its length.
pub(super) async fn log_in(
    channel: SerialChannel<'_>,
    versions: &Versions,
) -> Result<Option<SaslSession>> {
    if channel.connector.config.sasl.is_none() {
        return Ok(None);
    }
    let version = versions.choose(SaslAuthenticateRequest::API, None, channel.peer)?;
    Authenticator::new(channel, version, false).run().await
}

/// One login.
struct Authenticator<'a> {
    channel: SerialChannel<'a>,
    version: i16,
    is_renewal: bool,
    last_sent_at: Instant,
    /// From `last_sent_at`. Zero if the session has no limit.
    session_lifetime: Duration,
}

impl<'a> Authenticator<'a> {
    fn new(channel: SerialChannel<'a>, version: i16, is_renewal: bool) -> Self {
        Self {
            channel,
            version,
            is_renewal,
            last_sent_at: Instant::now(),
            session_lifetime: Duration::ZERO,
        }
    }

    async fn run(mut self) -> Result<Option<SaslSession>> {
        let (connector, peer) = (self.channel.connector, self.channel.peer);
        let Some(sasl) = &connector.config.sasl else { return Ok(None) };
        let outcome = match &sasl.mechanism {
            Mechanism::Plain(login) => self.plain(sasl, login).await,
            Mechanism::Scram(hash, login) => scram::log_in(&mut self, sasl, *hash, login).await,
            Mechanism::OAuthBearer(source) => bearer::log_in(&mut self, sasl, source).await,
            Mechanism::Custom(_, mechanism) => custom::log_in(&mut self, sasl, &**mechanism).await,
        };
        outcome.map_err(|error| {
            error
                .context(format!("cannot log in to {peer} with {}", sasl.name()))
                .at_broker(peer.id)
        })?;
        let session_lifetime = Some(self.session_lifetime).filter(|lifetime| !lifetime.is_zero());
        tracing::debug!(
            target: log::CONNECTION,
            broker = peer.id,
            mechanism = sasl.name(),
            is_renewal = self.is_renewal,
            session_lifetime = session_lifetime.map(tracing::field::debug),
            "logged in"
        );
        if session_lifetime.is_none() {
            return Ok(None);
        }
        Ok(Some(SaslSession::new(
            self.last_sent_at,
            self.session_lifetime,
            self.version,
            self.is_renewal,
        )))
    }

    async fn plain(&mut self, sasl: &Sasl, Login { user, password }: &Login) -> Result<()> {
        self.sasl_handshake(sasl).await?;
        self.sasl_authenticate(format!("\0{user}\0{}", password.expose())).await.map(drop)
    }

    async fn sasl_handshake(&mut self, sasl: &Sasl) -> Result<()> {
        let request = SaslHandshakeRequest { mechanism: sasl.name().to_owned() };
        let reply = self.channel.send(&request, HANDSHAKE_VERSION).await?;
        let problem = match ErrorCode::new(reply.error_code) {
            ErrorCode::UNSUPPORTED_SASL_MECHANISM => {
                format!("the port offers only {}", reply.mechanisms.join(", "))
            }
            ErrorCode::ILLEGAL_SASL_STATE => "the port expects no login".to_owned(),
            _ => "the mechanism was refused".to_owned(),
        };
        Error::check(reply.error_code, None, problem).map_err(final_only_if_refused)
    }

    async fn sasl_authenticate(&mut self, message: impl Into<Bytes>) -> Result<Bytes> {
        let sent_at = Instant::now();
        let request = SaslAuthenticateRequest { auth_bytes: message.into() };
        let reply = self.channel.send(&request, self.version).await?;
        Error::check(
            reply.error_code,
            reply.error_message.as_deref(),
            "the credentials were refused",
        )
        .map_err(final_only_if_refused)?;
        self.last_sent_at = sent_at;
        self.session_lifetime = from_millis(reply.session_lifetime_ms);
        Ok(reply.auth_bytes)
    }
}

/// Any other code is the broker's own trouble, and says nothing against the login.
fn final_only_if_refused(error: Error) -> Error {
    let is_refused = error.kind() == ErrorKind::Authentication;
    error.retriable(!is_refused)
}

fn auth_error(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Authentication, message)
}

/// The failure of a token provider or a mechanism.
fn foreign_error(message: &str, cause: BoxError) -> Error {
    auth_error(message).retriable(!cause.is::<PermanentError>()).caused_by(cause)
}

/// Each extension as `name=value`, after a separator.
fn extensions(sasl: &Sasl, separator: char) -> String {
    sasl.extensions
        .iter()
        .map(|(name, value)| format!("{separator}{name}={}", value.expose()))
        .collect()
}
