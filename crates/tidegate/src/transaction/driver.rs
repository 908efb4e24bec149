//! The task that carries things between the machine, the producer and the network.

use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::Fuse;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::exchange::Exchange;
use super::machine::Machine;
use super::shared::{Shared, State};
use crate::client::{Context, ShutdownGuard};
use crate::error::{Error, ErrorKind};
use crate::runtime::shut_down;
use crate::time::{Timer, after};

pub(super) struct Driver {
    pub(super) context: Context,
    pub(super) shared: Arc<Shared>,
    pub(super) exchange: Exchange,
}

impl Driver {
    /// Runs until no transaction can begin and the last is over. `handle` ends with the handle.
    pub(super) async fn run(self, shutdown_guard: ShutdownGuard, handle: oneshot::Receiver<()>) {
        let (shared, close_timeout) = (&self.shared, self.context.config().close_timeout);
        let mut ending = pin!(shutdown_guard.ending().fuse());
        let mut dropped = pin!(handle.map(|_| after(Instant::now(), close_timeout)).fuse());
        let mut attempt = pin!(Fuse::terminated());
        let (mut timer, mut close_timer, mut give_up_at) = (Timer::new(), Timer::new(), None);
        loop {
            let (ask, deadline) = shared.drive(|State { machine, inputs, .. }, now| {
                machine.observe(shared.outlet.progress(), || shared.outlet.delay_cause(), now);
                (machine.ask(now).map(|ask| (ask, Arc::clone(inputs))), machine.deadline(now))
            });
            if shared.read(Machine::is_finished) {
                // A verdict that nobody has asked for by the end is for `close` to tell.
                match shared.unheard_verdict() {
                    None => return,
                    Some(verdict) if give_up_at.is_some() => return shutdown_guard.finish(verdict),
                    Some(_) => {}
                }
            }
            if let Some((ask, inputs)) = ask {
                attempt.set(self.exchange.carry(ask, inputs).fuse());
            }
            let close_by = tokio::select! {
                biased;
                answer = &mut attempt => {
                    shared.drive(|state, now| state.machine.answered(answer, now));
                    continue;
                }
                at = &mut ending => at,
                at = &mut dropped => at,
                () = close_timer.until(give_up_at) => break,
                () = timer.until(deadline) => continue,
                () = shared.bell.0.notified() => continue,
            };
            give_up_at = Some(give_up_at.map_or(close_by, |earlier| close_by.min(earlier)));
            shared.drive(|state, now| state.machine.close(now));
        }
        shutdown_guard.finish(shared.drive(|State { machine, .. }, _| {
            let late = Error::new(ErrorKind::Closed, "the time to close ran out");
            machine.die(late.caused_by(machine.obstacle()));
            machine.verdict()
        }));
    }
}

/// However the task ends, even with its runtime, nobody is left waiting.
impl Drop for Driver {
    fn drop(&mut self) {
        self.shared.drive(|state, _| state.machine.die(shut_down()));
    }
}
