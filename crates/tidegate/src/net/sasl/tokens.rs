//! The one token that a client's connections share.

use std::time::{Duration, SystemTime};

use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::failure;
use crate::config::security::{Secret, Token, TokenSource};
use crate::error::{Error, Result};
use crate::net::Connector;
use crate::time::after;

/// How much of a token's life passes before another is fetched. A session ends with its token and is renewed no
/// sooner than this, so the renewal gets a new token rather than an ever shorter session.
const FRESH_SHARE: f64 = 0.8;

/// For how long a source's failure stands for every connection that asks.
const FAILURE_PAUSE: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Tokens {
    /// Held while fetching.
    state: Mutex<State>,
    #[cfg(feature = "oidc")]
    endpoint_tls: crate::net::tls::Cache,
}

#[derive(Debug, Default)]
struct State {
    held: Option<Held>,
    failed: Option<(Instant, Error)>,
}

#[derive(Debug)]
struct Held {
    value: Secret,
    fetched: Instant,
    stale: Instant,
    expires: Instant,
}

impl Tokens {
    /// A token, and whether it was fetched after this call began.
    pub(super) async fn get(
        &self,
        source: &TokenSource,
        connector: &Connector,
    ) -> Result<(Secret, bool)> {
        let asked = Instant::now();
        let mut state = self.state.lock().await;
        let now = Instant::now();
        state.held.take_if(|held| held.expires <= now);
        state.failed.take_if(|(at, _)| *at + FAILURE_PAUSE <= now);

        let mut is_new = false;
        if state.failed.is_none() && state.held.as_ref().is_none_or(|held| held.stale <= now) {
            // With a token in hand, a source that hangs must leave time to log in.
            let patience = if state.held.is_some() {
                connector.config.connect_timeout / 2
            } else {
                Duration::MAX
            };
            let fetched = timeout(patience, self.fetch(source, connector)).await;
            match fetched.unwrap_or_else(|_| Err(failure("no token came in time").retriable(true)))
            {
                Ok(held) => (state.held, is_new) = (Some(held), true),
                Err(error) => {
                    tracing::warn!(%error, "cannot get a token");
                    state.failed = Some((Instant::now(), error));
                }
            }
        }
        match (&state.held, &state.failed) {
            (Some(held), _) => Ok((held.value.clone(), is_new || held.fetched > asked)),
            (None, Some((_, error))) => Err(error.clone()),
            (None, None) => Err(TokenSource::missing()),
        }
    }

    pub(super) async fn discard(&self, refused: &Secret) {
        self.state.lock().await.held.take_if(|held| held.value == *refused);
    }

    #[cfg_attr(not(feature = "oidc"), expect(unused_variables))]
    async fn fetch(&self, source: &TokenSource, connector: &Connector) -> Result<Held> {
        Held::new(match source {
            TokenSource::Provider(provide) => provide().await.map_err(|cause| {
                failure("the token provider failed").retriable(true).caused_by(cause)
            })?,
            #[cfg(feature = "oidc")]
            TokenSource::Oidc(oidc) => {
                super::oidc::fetch(oidc, &self.endpoint_tls, connector).await?
            }
            TokenSource::Missing => return Err(TokenSource::missing()),
        })
    }
}

impl Held {
    fn new(Token { value, expires }: Token) -> Result<Self> {
        if value.expose().is_empty() || !value.expose().bytes().all(|byte| byte.is_ascii_graphic())
        {
            return Err(failure(
                "the token is empty, or holds a space, a line break or something other than ASCII",
            ));
        }
        let life = expires.duration_since(SystemTime::now()).map_err(|late| {
            failure(format!("the new token expired {:.0?} ago; check the clock", late.duration()))
                .retriable(true)
        })?;
        let fetched = Instant::now();
        Ok(Self {
            value,
            fetched,
            stale: after(fetched, life.mul_f64(FRESH_SHARE)),
            expires: after(fetched, life),
        })
    }
}
