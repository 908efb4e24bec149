//! Keeping a valid ticket-granting ticket in the cache.

use std::error::Error;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use libgssapi::credential::{Cred, CredUsage};
use libgssapi::name::Name;
use libgssapi::oid::{GSS_MECH_KRB5, GSS_NT_KRB5_PRINCIPAL, OidSet};
use tidegate::security::PermanentError;
use tokio::sync::Mutex;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{Instant, sleep, timeout};

use super::{Kerberos, Keytab, kinit};
use crate::Result;

/// How much of a ticket's life passes before a keytab is used for another.
const REFRESH_FACTOR: f64 = 0.8;

/// A ticket that was in the cache from the start is replaced if it has less left than this.
const MIN_INHERITED_LIFE: Duration = Duration::from_secs(300);

/// For how long the KDC is left alone after a refusal or a failure, if the old ticket still serves.
const RETRY_BACKOFF: Duration = Duration::from_secs(5);

/// With a ticket in hand, a KDC that hangs must leave time to log in.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(4);

/// For `kinit -R`, which no login waits for.
const RENEW_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Tickets {
    settings: Kerberos,
    /// Held while the library or `kinit` runs, so that a KDC that hangs ties up one thread.
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// If none is given, the cache's default at the first login. Any `kinit` can change that default.
    principal: Option<String>,
    /// With a keytab, when the next ticket is due. `None` until the first login.
    refresh_at: Option<Instant>,
    /// Without one, the task that renews the ticket. Dropping the set ends it.
    renewer: JoinSet<()>,
}

impl Tickets {
    pub(super) fn new(settings: Kerberos) -> Self {
        let state = State { principal: settings.principal.clone(), ..State::default() };
        Self { settings, state: Arc::new(Mutex::new(state)) }
    }

    /// Runs `work`, which may block, once the cache holds a valid ticket.
    pub(super) async fn with_credential<T: Send + 'static>(
        &self,
        work: impl FnOnce(Cred) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut state = Arc::clone(&self.state).lock_owned().await;
        if state.principal.is_none() {
            state.principal = Some(spawn_blocking(default_principal).await??);
        }
        let principal = state.principal.clone();
        match &self.settings.keytab {
            Some(keytab) => self.refresh(keytab, &mut state).await?,
            None => {
                state.renewer.try_join_next();
                if state.renewer.is_empty() {
                    state.renewer.spawn(keep_renewing(principal.clone()));
                }
            }
        }
        spawn_blocking(move || {
            // The library cannot be cancelled, so the lock lasts as long as the call.
            let _state = state;
            work(acquire(principal.as_deref())?.0)
        })
        .await?
    }

    /// The ticket may be for a key that the broker no longer has, and a new one empties the cache of it.
    pub(super) async fn on_refused(&self) {
        if let Some(due) = &mut self.state.lock().await.refresh_at {
            *due = (*due).min(Instant::now() + RETRY_BACKOFF);
        }
    }

    async fn refresh(&self, keytab: &Keytab, state: &mut State) -> Result<()> {
        let principal = &self.settings.principal;
        let left = life_left(principal.clone()).await;
        let now = Instant::now();
        match (left, state.refresh_at) {
            (Some(_), Some(due)) if now < due => return Ok(()),
            (Some(left), None) if left >= MIN_INHERITED_LIFE => {
                state.refresh_at = Some(now + left.mul_f64(REFRESH_FACTOR));
                return Ok(());
            }
            (None, _) if life_left(None).await.is_some() => {
                kinit::check_cache_takes_another().await?
            }
            _ => {}
        }
        let mut time_limit = Duration::MAX;
        if left.is_some() {
            time_limit = REFRESH_TIMEOUT;
            // This login's own deadline may come first, and the next must not wait too.
            state.refresh_at = Some(now + REFRESH_TIMEOUT + RETRY_BACKOFF);
        }
        let outcome = timeout(time_limit, kinit::with_keytab(keytab, principal.as_deref())).await;
        let wait = match outcome.unwrap_or_else(|_| Err("kinit timed out".into())) {
            Ok(()) => {
                life_left(principal.clone()).await.unwrap_or_default().mul_f64(REFRESH_FACTOR)
            }
            Err(error) if left.is_none() => return Err(error),
            Err(error) => {
                tracing::warn!(target: "tidegate::connection", %error, "cannot get a new Kerberos ticket");
                RETRY_BACKOFF
            }
        };
        state.refresh_at = Some(Instant::now() + wait);
        Ok(())
    }
}

/// An expired ticket cannot be renewed, so this cannot wait for a login. It ends when the ticket does.
async fn keep_renewing(principal: Option<String>) {
    while let Some(left) = life_left(principal.clone()).await {
        sleep(left / 2).await;
        if let Ok(Err(error)) = timeout(RENEW_TIMEOUT, kinit::renew(principal.as_deref())).await {
            // Many tickets are not renewable, and another program replaces them.
            tracing::debug!(target: "tidegate::connection", %error, "cannot renew the Kerberos ticket");
        }
    }
}

/// `None` if there is no valid ticket.
async fn life_left(principal: Option<String>) -> Option<Duration> {
    let found = spawn_blocking(move || acquire(principal.as_deref()).ok()).await;
    Some(found.ok()??.1)
}

/// It blocks.
fn default_principal() -> Result<String> {
    let name = acquire(None)?.0.name().and_then(|name| name.display_name());
    let name = name.map_err(|error| failure("cannot read the ticket's principal", error))?;
    Ok(String::from_utf8_lossy(&name).into_owned())
}

/// The principal's ticket, or the cache's default one, and how long it has left. It blocks.
fn acquire(principal: Option<&str>) -> Result<(Cred, Duration)> {
    const WHAT: &str = "there is no valid Kerberos ticket; run kinit, or give a keytab";

    let acquire = || {
        let name = principal
            .map(|name| Name::new(name.as_bytes(), Some(GSS_NT_KRB5_PRINCIPAL)))
            .transpose()?;
        let kerberos = OidSet::singleton(GSS_MECH_KRB5)?;
        let credential = Cred::acquire(name.as_ref(), None, CredUsage::Initiate, Some(&kerberos))?;
        let left = credential.lifetime()?;
        Ok::<_, libgssapi::error::Error>((credential, left))
    };
    match acquire().map_err(|error| failure(WHAT, error))? {
        (_, Duration::ZERO) => Err(failure(WHAT, "the ticket has expired")),
        valid => Ok(valid),
    }
}

/// Only a KDC out of reach is an outage. To go on trying a key that it refuses could lock the account.
///
/// The library keeps an error's text for the thread that met it, so this must be called there.
pub(super) fn failure(what: &str, cause: impl Display) -> Box<dyn Error + Send + Sync> {
    let message = format!("{what}: {cause}");
    let is_outage =
        ["any KDC", "resolve network address"].iter().any(|words| message.contains(words));
    if is_outage { message.into() } else { PermanentError::new(message).into() }
}
