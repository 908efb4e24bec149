//! The credentials that the connections of `AWS_MSK_IAM` share. The client does the same for tokens.

use std::time::{Duration, SystemTime};

use reqsign_aws_v4::Credential;
use tidegate::security::PermanentError;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use crate::Result;

/// A session ends with its credentials, and MSK refuses one that would be too short. An instance has new credentials
/// at least this long before the old ones expire.
const MARGIN: Duration = Duration::from_secs(5 * 60);

/// For how long credentials with no expiry are kept. Another program may replace the file that they came from.
const REREAD_AFTER: Duration = Duration::from_secs(10);

/// Credentials are taken to last no longer than this, which is STS's limit.
const MAX_LIFETIME: Duration = Duration::from_secs(36 * 3600);

/// For how long after a failure the source is left alone.
const RETRY_BACKOFF: Duration = Duration::from_secs(1);

/// With credentials in hand, a source that hangs must leave time to log in.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Default)]
pub(super) struct CredentialCache {
    /// Held while loading, so that connections share one request.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    cached: Option<Cached>,
    failure: Option<Failure>,
}

struct Cached {
    credentials: Credential,
    refresh_at: Instant,
    expires: Instant,
}

struct Failure {
    retry_at: Instant,
    message: String,
    is_permanent: bool,
}

impl CredentialCache {
    /// Awaits `load` only if new credentials are due. While that fails, the old ones serve until they expire.
    pub(super) async fn get(
        &self,
        load: impl Future<Output = Result<Credential>>,
    ) -> Result<Credential> {
        let mut state = self.state.lock().await;
        let now = Instant::now();
        state.cached.take_if(|cached| cached.expires <= now);
        state.failure.take_if(|failure| failure.retry_at <= now);
        let is_due = state.cached.as_ref().is_none_or(|cached| cached.refresh_at <= now);
        if is_due && state.failure.is_none() {
            let mut time_limit = Duration::MAX;
            if let Some(cached) = &mut state.cached {
                time_limit = REFRESH_TIMEOUT;
                // This login's own deadline may come first, and the next must not wait too.
                cached.refresh_at = now + REFRESH_TIMEOUT + RETRY_BACKOFF;
            }
            let loaded = timeout(time_limit, load).await;
            state.on_loaded(
                loaded.unwrap_or_else(|_| Err("timed out waiting for AWS credentials".into())),
            );
        }
        match (&state.cached, &state.failure) {
            (Some(cached), _) => Ok(cached.credentials.clone()),
            (None, Some(Failure { message, is_permanent: true, .. })) => {
                Err(PermanentError::new(&**message).into())
            }
            (None, failure) => {
                Err(failure.as_ref().map_or("no AWS credentials", |it| &it.message).into())
            }
        }
    }

    /// They may have been revoked, so the next login looks for others.
    pub(super) async fn on_refused(&self, refused: &Credential) {
        if let Some(cached) = &mut self.state.lock().await.cached
            && cached.credentials.access_key_id == refused.access_key_id
        {
            cached.refresh_at = Instant::now();
        }
    }
}

impl State {
    fn on_loaded(&mut self, loaded: Result<Credential>) {
        match loaded.and_then(Cached::new) {
            Ok(cached) => self.cached = Some(cached),
            Err(error) => {
                tracing::warn!(target: "tidegate::connection", %error, "cannot get AWS credentials");
                self.failure = Some(Failure {
                    retry_at: Instant::now() + RETRY_BACKOFF,
                    message: error.to_string(),
                    is_permanent: error.is::<PermanentError>(),
                });
            }
        }
    }
}

impl Cached {
    fn new(credentials: Credential) -> Result<Self> {
        let now = Instant::now();
        let Some(expires) = credentials.expires_in else {
            return Ok(Self {
                credentials,
                refresh_at: now + REREAD_AFTER,
                expires: now + MAX_LIFETIME,
            });
        };
        let life = expires.as_system_time().duration_since(SystemTime::now()).map_err(|late| {
            format!("the new AWS credentials expired {:.0?} ago; check the clock", late.duration())
        })?;
        let life = life.min(MAX_LIFETIME);
        // A session is renewed after four fifths of its length, and must then find that new credentials are due.
        let margin = (life / 4).max(MARGIN.min(life / 2));
        Ok(Self { credentials, refresh_at: now + life - margin, expires: now + life })
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use reqsign_core::time::Timestamp;
    use tokio::time::sleep;

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    async fn issue(id: &str, minutes: u32) -> Result<Credential> {
        let expires_in = Some(Timestamp::now() + minutes * MINUTE);
        Ok(Credential { access_key_id: id.into(), expires_in, ..Credential::default() })
    }

    async fn id(cache: &CredentialCache, load: impl Future<Output = Result<Credential>>) -> String {
        cache.get(load).await.map_or_else(|error| error.to_string(), |found| found.access_key_id)
    }

    #[deadline::test(start_paused = true)]
    async fn credentials_are_replaced_well_before_they_expire() {
        for (life, kept_for) in [(60, 45), (15, 10), (4, 2)] {
            let cache = CredentialCache::default();
            assert_eq!(id(&cache, issue("old", life)).await, "old");
            sleep(kept_for * MINUTE - MINUTE / 2).await;
            assert_eq!(id(&cache, issue("new", life)).await, "old");
            sleep(MINUTE).await;
            assert_eq!(id(&cache, issue("new", life)).await, "new");
        }
    }

    #[deadline::test(start_paused = true)]
    async fn old_credentials_serve_through_an_outage_until_they_expire() {
        let cache = CredentialCache::default();
        let down = || async { Err("down".into()) };
        id(&cache, issue("old", 60)).await;
        sleep(50 * MINUTE).await;
        assert_eq!(id(&cache, pending()).await, "old");
        sleep(MINUTE).await;
        assert_eq!(id(&cache, down()).await, "old");
        sleep(10 * MINUTE).await;
        assert_eq!(id(&cache, down()).await, "down");
        assert_eq!(id(&cache, issue("new", 60)).await, "down");
        sleep(RETRY_BACKOFF).await;
        assert_eq!(id(&cache, issue("new", 60)).await, "new");
    }

    #[deadline::test(start_paused = true)]
    async fn a_login_that_gives_up_on_a_refresh_spares_the_next_the_wait() {
        let cache = CredentialCache::default();
        id(&cache, issue("old", 60)).await;
        sleep(50 * MINUTE).await;
        let login = || timeout(REFRESH_TIMEOUT / 2, id(&cache, pending()));
        login().await.unwrap_err();
        assert_eq!(login().await.unwrap(), "old");
    }

    #[deadline::test(start_paused = true)]
    async fn refused_credentials_are_replaced_at_once() {
        let cache = CredentialCache::default();
        let old = cache.get(issue("old", 60)).await.unwrap();
        cache.on_refused(&old).await;
        assert_eq!(id(&cache, issue("new", 60)).await, "new");
        cache.on_refused(&old).await;
        assert_eq!(id(&cache, issue("newer", 60)).await, "new");
    }
}
