//! The task that carries out the machine's actions, and gives it their results and the producer's progress.

use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::Fuse;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::machine::TransactionMachine;
use super::requests::Requests;
use super::shared::{Shared, State};
use crate::client::{Context, ShutdownGuard};
use crate::error::{Error, ErrorKind};
use crate::machine::Machine;
use crate::runtime::shut_down;
use crate::time::{Timer, after};

pub(super) struct Driver {
    pub(super) context: Context,
    pub(super) shared: Arc<Shared>,
    pub(super) requests: Requests,
}

impl Driver {
    /// Runs until no transaction can begin and the last is over. `handle` resolves when the
    /// [`TransactionalProducer`](super::TransactionalProducer) is dropped.
    pub(super) async fn run(self, shutdown_guard: ShutdownGuard, handle: oneshot::Receiver<()>) {
        let shared = &self.shared;
        let close_timeout = self.context.config().close_timeout;
        let mut ending = pin!(shutdown_guard.ending().fuse());
        let mut dropped = pin!(handle.map(|_| after(Instant::now(), close_timeout)).fuse());
        let mut attempt = pin!(Fuse::terminated());
        let mut timer = Timer::new();
        let mut close_timer = Timer::new();
        let mut close_deadline = None;
        loop {
            let (action, deadline) = shared.update_from_driver(|state, now| {
                let State { machine, inputs, .. } = state;
                let producer = &shared.producer;
                machine.on_progress(producer.progress(), || producer.delay_cause(), now);
                let action = machine.poll(now).map(|action| (action, Arc::clone(inputs)));
                (action, machine.deadline(now))
            });
            if shared.read(TransactionMachine::is_finished) {
                // `close` reports an outcome that the user has not asked for by then.
                match shared.unreported_outcome() {
                    None => return,
                    Some(outcome) if close_deadline.is_some() => {
                        shutdown_guard.finish(outcome);
                        return;
                    }
                    Some(_) => {}
                }
            }
            if let Some((action, inputs)) = action {
                attempt.set(self.requests.perform(action, inputs).fuse());
            }
            let close_by = tokio::select! {
                biased;
                response = &mut attempt => {
                    shared.update_from_driver(|state, now| state.machine.on_response(response, now));
                    continue;
                }
                at = &mut ending => at,
                at = &mut dropped => at,
                () = close_timer.until(close_deadline) => break,
                () = timer.until(deadline) => continue,
                () = shared.driver_waker.0.notified() => continue,
            };
            close_deadline = Some(close_deadline.map_or(close_by, |earlier| close_by.min(earlier)));
            shared.update_from_driver(|state, now| state.machine.close(now));
        }
        shutdown_guard.finish(shared.update_from_driver(|State { machine, .. }, _| {
            let late = Error::new(ErrorKind::Closed, "closing timed out");
            machine.on_fatal_error(late.caused_by(machine.delay_cause()));
            machine.outcome()
        }));
    }
}

/// However the task ends, even with its runtime, nobody is left waiting.
impl Drop for Driver {
    fn drop(&mut self) {
        self.shared.update_from_driver(|state, _| state.machine.on_fatal_error(shut_down()));
    }
}
