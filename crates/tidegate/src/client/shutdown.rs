//! The order of shutting down. Inputs end first, because their Acks may be waiting for outputs.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::{OnceCell, watch};
use tokio::time::{Instant, timeout_at};

use crate::error::{Error, ErrorKind, Result};
use crate::log;
use crate::time::after;

/// How long past the deadline a driver may take to report. It has only to wake up, so this is rarely used up.
const DEADLINE_SLACK: Duration = Duration::from_secs(1);

/// Errors that are kept for `close`. Any more are only counted.
const MAX_ERRORS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// A reader or consumer. It shuts down at `stop`.
    Input,
    /// A producer. It shuts down at `close`, once the inputs have.
    Output,
}

#[derive(Debug, Default)]
pub(super) struct Shutdown {
    state: watch::Sender<State>,
    stopped: AtomicBool,
    outcome: OnceCell<Result<()>>,
}

#[derive(Clone, Debug, Default)]
struct State {
    /// For each role, when it must be done. `None` until it is told to shut down.
    deadlines: [Option<Instant>; 2],
    guards: [usize; 2],
    errors: Vec<Error>,
    error_count: usize,
}

impl Shutdown {
    pub(super) fn shutdown_guard(&self, role: Role) -> Result<ShutdownGuard> {
        let mut is_open = false;
        self.state.send_if_modified(|state| {
            is_open = state.deadlines[Role::Output as usize].is_none();
            if is_open {
                state.guards[role as usize] += 1;
            }
            false
        });
        if !is_open {
            return Err(Error::closed());
        }
        Ok(ShutdownGuard { state: self.state.clone(), role })
    }

    /// The first call sets the deadline.
    pub(super) fn stop(&self, grace: Duration) {
        self.begin_shutdown(Role::Input, after(Instant::now(), grace));
        tracing::debug!(target: log::CLIENT, ?grace, "stopping input");
    }

    #[inline]
    pub(super) fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Acquire)
    }

    pub(super) fn stopped(&self) -> impl Future<Output = Instant> + Send + use<> {
        deadline_of(&self.state, Role::Input)
    }

    pub(super) async fn close(&self, timeout: Duration) -> Result<()> {
        self.outcome.get_or_init(|| self.close_once(timeout)).await.clone()
    }

    async fn close_once(&self, timeout: Duration) -> Result<()> {
        let now = Instant::now();
        let grace = self.state.borrow().deadlines[Role::Input as usize];
        let deadline = grace.filter(|&end| end > now).unwrap_or(after(now, timeout));
        tracing::debug!(target: log::CLIENT, timeout = ?(deadline - now), "closing the client");

        for (role, name) in [(Role::Input, "a consumer"), (Role::Output, "a producer")] {
            self.begin_shutdown(role, deadline);
            let mut state = self.state.subscribe();
            let finished = state.wait_for(|state| state.guards[role as usize] == 0);
            if timeout_at(after(deadline.max(Instant::now()), DEADLINE_SLACK), finished)
                .await
                .is_err()
            {
                let late = Error::new(ErrorKind::Timeout, format!("{name} did not finish in time"));
                self.state.send_modify(|state| state.record_error(&late));
            }
        }
        // A copy, since formatting an error runs the code of its cause, which may be the application's.
        let state = self.state.borrow().clone();
        let outcome = state.outcome();
        let error = outcome.as_ref().err().map(tracing::field::display);
        tracing::debug!(target: log::CLIENT, error, "the client is closed");
        outcome
    }

    fn begin_shutdown(&self, role: Role, deadline: Instant) {
        self.state.send_modify(|state| {
            state.deadlines[role as usize].get_or_insert(deadline);
            // Under the lock, so that whoever sees either of the two also sees the other.
            self.stopped.store(true, Ordering::Release);
        });
    }
}

impl State {
    /// Borrows the error, so that one that is not kept is not dropped under the lock.
    fn record_error(&mut self, error: &Error) {
        self.error_count += 1;
        if self.errors.len() < MAX_ERRORS {
            self.errors.push(error.clone());
        }
    }

    fn outcome(&self) -> Result<()> {
        let Some((last, others)) = self.errors.split_last() else { return Ok(()) };
        let mut message = match self.error_count {
            1 => "closed with work undone".to_owned(),
            count => format!("closed with work undone in {count} places"),
        };
        if !others.is_empty() {
            let others = Vec::from_iter(others.iter().map(Error::to_string));
            message += &format!(": {}; and", others.join("; "));
        }
        Err(Error::new(ErrorKind::Incomplete, message).caused_by(last.clone()))
    }
}

/// Tells a driver when to shut down. `close` waits until this is finished or dropped.
#[derive(Debug)]
pub(crate) struct ShutdownGuard {
    state: watch::Sender<State>,
    role: Role,
}

impl ShutdownGuard {
    /// Resolves when this driver must shut down, with the time by which it must have finished.
    pub(crate) fn ending(&self) -> impl Future<Output = Instant> + Send + use<> {
        deadline_of(&self.state, self.role)
    }

    /// Resolves when input stops. From then on an output should not linger, since Acks may be waiting for it.
    pub(crate) fn stopping(&self) -> impl Future<Output = Instant> + Send + use<> {
        deadline_of(&self.state, Role::Input)
    }

    /// Releases the guard. An error is what `close` will report as left undone, even if it is called much later.
    pub(crate) fn finish(self, outcome: Result<()>) {
        if let Err(error) = outcome {
            tracing::warn!(target: log::CLIENT, %error, "work was left undone");
            self.state.send_modify(|state| state.record_error(&error));
        }
    }
}

fn deadline_of(
    state: &watch::Sender<State>,
    role: Role,
) -> impl Future<Output = Instant> + Send + use<> {
    let mut state = state.subscribe();
    async move {
        let state = state.wait_for(|state| state.deadlines[role as usize].is_some()).await;
        // If the client and its guards are all gone, the deadline is now.
        state.ok().and_then(|state| state.deadlines[role as usize]).unwrap_or_else(Instant::now)
    }
}

impl Drop for ShutdownGuard {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let error = Error::new(ErrorKind::Incomplete, "one of the client's tasks panicked");
            self.state.send_modify(|state| state.record_error(&error));
        }
        // Every driver watches this state, and only the last guard's end is waited for.
        self.state.send_if_modified(|state| {
            state.guards[self.role as usize] -= 1;
            state.guards[self.role as usize] == 0
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[deadline::test(start_paused = true)]
    async fn close_reports_a_driver_that_panicked() {
        let shutdown = Shutdown::default();
        let guard = shutdown.shutdown_guard(Role::Output).unwrap();
        let driver = tokio::spawn(async move {
            let _guard = guard;
            panic!("on purpose");
        });
        driver.await.unwrap_err();
        let error = shutdown.close(Duration::from_secs(1)).await.unwrap_err();
        assert!(error.to_string().contains("panicked"), "{error}");
    }
}
