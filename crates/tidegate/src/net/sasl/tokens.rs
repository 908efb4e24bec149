//! The one token that a client's connections share.

use std::time::{Duration, SystemTime};

use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::{auth_error, foreign_error};
use crate::config::Address;
use crate::config::security::{Secret, Token, TokenSource};
use crate::error::{Error, Result};
use crate::log;
use crate::net::Connector;
use crate::runtime::catch_panic;
use crate::time::after;

/// How much of a token's life passes before another is fetched. A session ends with its token and is renewed no
/// sooner than this, so the renewal gets a new token rather than an ever shorter session.
const REFRESH_FACTOR: f64 = 0.8;

/// For how long after a failure connections are given its error, and the source is left alone.
const RETRY_BACKOFF: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct TokenCache {
    /// Held while fetching, so that connections share one token. Waiting for it blocks no thread.
    state: Mutex<State>,
    #[cfg(feature = "oidc")]
    endpoint_tls: crate::net::tls::TlsCache,
}

#[derive(Debug, Default)]
struct State {
    token: Option<CachedToken>,
    failed: Option<(Instant, Error)>,
}

#[derive(Debug)]
struct CachedToken {
    value: Secret,
    fetched: Instant,
    refresh_at: Instant,
    expires: Instant,
}

impl TokenCache {
    /// A token, and whether it was fetched after this call began.
    pub(super) async fn get(
        &self,
        source: &TokenSource,
        connector: &Connector,
    ) -> Result<(Secret, bool)> {
        let called_at = Instant::now();
        let mut state = self.state.lock().await;
        let now = Instant::now();
        state.token.take_if(|token| token.expires <= now);
        state.failed.take_if(|(at, _)| *at + RETRY_BACKOFF <= now);

        let mut is_new = false;
        let mut failure = None;
        if state.failed.is_none()
            && state.token.as_ref().is_none_or(|token| token.refresh_at <= now)
        {
            // With a token in hand, a source that hangs must leave time to log in.
            let time_limit = if state.token.is_some() {
                connector.config.connect_timeout / 2
            } else {
                Duration::MAX
            };
            let fetched = timeout(time_limit, self.fetch(source, connector)).await;
            match fetched.unwrap_or_else(|_| {
                Err(auth_error("timed out waiting for a token").retriable(true))
            }) {
                Ok(token) => {
                    state.token = Some(token);
                    is_new = true;
                }
                Err(error) => {
                    state.failed = Some((Instant::now(), error.clone()));
                    failure = Some(error);
                }
            }
        }
        let outcome = match (&state.token, &state.failed) {
            (Some(token), _) => Ok((token.value.clone(), is_new || token.fetched > called_at)),
            (None, Some((_, error))) => Err(error.clone()),
            (None, None) => Err(TokenSource::missing()),
        };
        drop(state);
        if let Some(error) = failure {
            tracing::warn!(target: log::CONNECTION, %error, "cannot get a token");
        } else if is_new {
            tracing::debug!(target: log::CONNECTION, "got a new token");
        }
        outcome
    }

    pub(super) async fn discard(&self, refused: &Secret) {
        self.state.lock().await.token.take_if(|token| token.value == *refused);
    }

    async fn fetch(&self, source: &TokenSource, connector: &Connector) -> Result<CachedToken> {
        CachedToken::new(match source {
            TokenSource::Provider(provide) => {
                let bootstrap = Address::parse_list(&connector.config.bootstrap.0)?;
                let host =
                    bootstrap.first().map(|first| first.host.to_string()).unwrap_or_default();
                // The call is inside the future, since the provider may panic before it returns its own.
                let provided =
                    catch_panic("the token provider", async { provide(host).await }).await?;
                provided.map_err(|cause| foreign_error("the token provider failed", cause))?
            }
            #[cfg(feature = "oidc")]
            TokenSource::Oidc(oidc) => {
                super::oidc::fetch(oidc, &self.endpoint_tls, connector).await?
            }
            TokenSource::Missing => return Err(TokenSource::missing()),
        })
    }
}

impl CachedToken {
    fn new(Token { value, expires }: Token) -> Result<Self> {
        if value.expose().is_empty() || !value.expose().bytes().all(|byte| byte.is_ascii_graphic())
        {
            return Err(auth_error(
                "the token is empty, or holds a space, a line break or something other than ASCII",
            ));
        }
        let life = expires.duration_since(SystemTime::now()).map_err(|late| {
            auth_error(format!(
                "the new token expired {:.0?} ago; check the clock",
                late.duration()
            ))
            .retriable(true)
        })?;
        let fetched = Instant::now();
        Ok(Self {
            value,
            fetched,
            refresh_at: after(fetched, life.mul_f64(REFRESH_FACTOR)),
            expires: after(fetched, life),
        })
    }
}
