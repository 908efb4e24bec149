//! Riding out brokers that refuse a client which they have accepted before.
//!
//! A rate limit on logins, a password that is being replaced and a broker that has not yet loaded its credentials all
//! look like a wrong password. So once a handshake has worked, a refusal is final only when it has lasted.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::sync::MutexGuard;
use tokio::time::{Instant, sleep_until, timeout};

use crate::config::{Address, Config};
use crate::error::{Error, ErrorKind, Result};
use crate::machine::Pacer;
use crate::time::after;

/// A refusal that nobody retries for this long, beyond the back-off, says nothing about the next.
const FORGET_AFTER: Duration = Duration::from_secs(10);

/// Shared by all of a client's connections.
#[derive(Debug, Default)]
pub(super) struct Refusals {
    state: Mutex<State>,
    /// Held for the back-off and the handshake of an attempt on an address that has refused.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Debug, Default)]
struct State {
    has_worked: bool,
    /// The addresses whose last handshake was refused, and why. Others need no turn, so one that hangs holds it once.
    refusing: BTreeMap<Address, Error>,
    /// The refusals since a handshake last worked, on any broker.
    streak: Option<Streak>,
    pacer: Pacer,
    rng: Rng,
}

#[derive(Clone, Copy, Debug)]
struct Streak {
    first_at: Instant,
    last_at: Instant,
}

impl Refusals {
    /// Runs `handshake` when its turn has come, and makes a refusal retriable if it may yet pass.
    pub(super) async fn attempt<T>(
        &self,
        address: &Address,
        config: &Config,
        handshake: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.state.lock().forget_old_streak(config, Instant::now());
        let _turn = self.wait_for_turn(address, config).await?;
        let outcome = handshake.await;

        let mut state = self.state.lock();
        let replaced = state.refusing.remove(address);
        let refusal = outcome.as_ref().err().filter(|error| state.has_worked && is_refusal(error));
        if let Some(refusal) = refusal {
            state.on_refusal(address, refusal, config, Instant::now());
        } else if outcome.is_ok() {
            state.on_success();
        }
        let may_pass = refusal.is_some() && state.may_pass(config, Instant::now());
        // Dropping an error may run the code of its cause.
        drop(state);
        drop(replaced);
        outcome.map_err(|error| if may_pass { error.retriable(true) } else { error })
    }

    /// If the turn does not come within the connect timeout, the address's last refusal is this attempt's too.
    async fn wait_for_turn(
        &self,
        address: &Address,
        config: &Config,
    ) -> Result<Option<MutexGuard<'_, ()>>> {
        let last_refusal = || self.state.lock().refusing.get(address).cloned();
        if last_refusal().is_none() {
            return Ok(None);
        }
        let turn = timeout(config.connect_timeout, self.turn.lock()).await;
        let Some(refusal) = last_refusal() else { return Ok(None) };
        let Ok(turn) = turn else {
            let may_pass = self.state.lock().may_pass(config, Instant::now());
            return Err(refusal.retriable(may_pass));
        };
        let not_before = self.state.lock().pacer.deadline(Instant::now());
        if let Some(not_before) = not_before {
            sleep_until(not_before).await;
        }
        Ok(Some(turn))
    }
}

impl State {
    fn forget_old_streak(&mut self, config: &Config, now: Instant) {
        let backoff = config.backoff.max.saturating_add(config.reconnect_backoff().max);
        let pause = backoff.saturating_add(FORGET_AFTER);
        if self.streak.take_if(|streak| after(streak.last_at, pause) < now).is_some() {
            self.pacer.reset_backoff();
        }
    }

    fn on_refusal(&mut self, address: &Address, refusal: &Error, config: &Config, now: Instant) {
        self.refusing.insert(address.clone(), refusal.clone());
        self.pacer.on_failure(now, config.reconnect_backoff(), &mut self.rng);
        let first_at = self.streak.map_or(now, |streak| streak.first_at);
        self.streak = Some(Streak { first_at, last_at: now });
    }

    fn on_success(&mut self) {
        self.has_worked = true;
        self.streak = None;
        self.pacer.reset_backoff();
    }

    fn may_pass(&self, config: &Config, now: Instant) -> bool {
        self.streak.is_none_or(|streak| now < after(streak.first_at, config.operation_timeout))
    }
}

/// Whether the far end, or the source of tokens, said no: to the login, to a certificate, or in another protocol.
fn is_refusal(error: &Error) -> bool {
    !error.is_retriable() && !matches!(error.kind(), ErrorKind::Closed | ErrorKind::Handler)
}
