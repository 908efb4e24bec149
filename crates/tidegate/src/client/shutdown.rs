//! The order of shutting down. Inputs end first, because their Acks may be waiting for outputs.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::{OnceCell, watch};
use tokio::time::{Instant, timeout_at};

use crate::error::{Error, ErrorKind, Result};
use crate::time::after;

/// How long past the deadline a driver may take to report. It has only to wake up, so this is rarely used up.
const REPORTING_TIME: Duration = Duration::from_secs(1);

/// Reports that are kept for `close`. Any more are only counted.
const REPORT_LIMIT: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// A reader or consumer. It winds down at `stop`.
    Input,
    /// A producer. It winds down at `close`, once the inputs have.
    Output,
}

#[derive(Debug, Default)]
pub(super) struct Shutdown {
    state: watch::Sender<State>,
    stopped: AtomicBool,
    outcome: OnceCell<Result<()>>,
}

#[derive(Debug, Default)]
struct State {
    /// For each role, when it must be done. `None` until it is told to wind down.
    deadlines: [Option<Instant>; 2],
    guards: [usize; 2],
    undone: Vec<Error>,
    undone_count: usize,
}

impl Shutdown {
    pub(super) fn shutdown_guard(&self, role: Role) -> Result<ShutdownGuard> {
        let mut open = false;
        self.state.send_if_modified(|state| {
            open = state.deadlines[Role::Output as usize].is_none();
            state.guards[role as usize] += usize::from(open);
            false
        });
        open.then(|| ShutdownGuard { state: self.state.clone(), role }).ok_or_else(Error::closed)
    }

    /// The first call sets the deadline.
    pub(super) fn stop(&self, grace: Duration) {
        self.wind_down(Role::Input, after(Instant::now(), grace));
    }

    #[inline]
    pub(super) fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Acquire)
    }

    pub(super) async fn close(&self, timeout: Duration) -> Result<()> {
        self.outcome.get_or_init(|| self.close_once(timeout)).await.clone()
    }

    async fn close_once(&self, timeout: Duration) -> Result<()> {
        let now = Instant::now();
        let grace = self.state.borrow().deadlines[Role::Input as usize];
        let deadline = grace.filter(|&end| end > now).unwrap_or(after(now, timeout));

        for (role, name) in [(Role::Input, "a consumer"), (Role::Output, "a producer")] {
            self.wind_down(role, deadline);
            let mut state = self.state.subscribe();
            let gone = state.wait_for(|state| state.guards[role as usize] == 0);
            if timeout_at(after(deadline.max(Instant::now()), REPORTING_TIME), gone).await.is_err()
            {
                let late = Error::new(ErrorKind::Timeout, format!("{name} did not finish in time"));
                self.state.send_modify(|state| state.report(late));
            }
        }
        self.state.borrow().outcome()
    }

    fn wind_down(&self, role: Role, deadline: Instant) {
        self.state.send_modify(|state| _ = state.deadlines[role as usize].get_or_insert(deadline));
        self.stopped.store(true, Ordering::Release);
    }
}

impl State {
    fn report(&mut self, undone: Error) {
        self.undone_count += 1;
        if self.undone.len() < REPORT_LIMIT {
            self.undone.push(undone);
        }
    }

    fn outcome(&self) -> Result<()> {
        let Some((last, others)) = self.undone.split_last() else { return Ok(()) };
        let mut message = match self.undone_count {
            1 => "closed with work undone".to_owned(),
            count => format!("closed with work undone in {count} places"),
        };
        for (separator, other) in std::iter::once(": ").chain(std::iter::repeat("; ")).zip(others) {
            message += &format!("{separator}{other}");
        }
        if !others.is_empty() {
            message += "; and";
        }
        Err(Error::new(ErrorKind::Incomplete, message).caused_by(last.clone()))
    }
}

/// A driver's promise to finish when it is told to. `close` waits until this is finished or dropped.
#[derive(Debug)]
pub(crate) struct ShutdownGuard {
    state: watch::Sender<State>,
    role: Role,
}

impl ShutdownGuard {
    /// Resolves when this driver must wind down, with the time by which it must have finished.
    pub(crate) fn ending(&self) -> impl Future<Output = Instant> + Send + use<> {
        self.told(self.role)
    }

    /// Resolves when input stops. From then on an output should not linger, since Acks may be waiting for it.
    pub(crate) fn stopping(&self) -> impl Future<Output = Instant> + Send + use<> {
        self.told(Role::Input)
    }

    fn told(&self, role: Role) -> impl Future<Output = Instant> + Send + use<> {
        let mut state = self.state.subscribe();
        async move {
            let told = state.wait_for(|state| state.deadlines[role as usize].is_some()).await;
            // With the client and this guard both gone, it is high time.
            told.ok().and_then(|state| state.deadlines[role as usize]).unwrap_or_else(Instant::now)
        }
    }

    /// Releases the guard. An error is what `close` will report as left undone, even if it is called much later.
    pub(crate) fn finish(self, outcome: Result<()>) {
        if let Err(error) = outcome {
            tracing::warn!(%error, "work was left undone");
            self.state.send_modify(|state| state.report(error));
        }
    }
}

impl Drop for ShutdownGuard {
    fn drop(&mut self) {
        self.state.send_modify(|state| state.guards[self.role as usize] -= 1);
    }
}
