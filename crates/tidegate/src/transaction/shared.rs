//! The machine under its lock, between the handles and the driver.

use std::sync::Arc;
use std::task::Wake;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::machine::{Effect, Machine};
use crate::consumer::Inputs;
use crate::error::Result;
use crate::machine::Effects;
use crate::producer::TxnProducer;

/// Its lock is taken before the producer's or a consumer's.
#[derive(Debug)]
pub(super) struct Shared {
    pub(super) outlet: TxnProducer,
    pub(super) bell: Arc<Bell>,
    state: Mutex<State>,
    /// Told whenever the driver has moved the machine.
    progress: Notify,
}

#[derive(Debug)]
pub(super) struct State {
    pub(super) machine: Machine,
    /// Those of the latest transaction that was asked to commit.
    pub(super) inputs: Arc<Inputs>,
    /// Whether the user has yet to learn how that commit ended.
    pub(super) unheard: bool,
}

/// Wakes the driver.
#[derive(Debug, Default)]
pub(super) struct Bell(pub(super) Notify);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

impl Shared {
    pub(super) fn new(machine: Machine, outlet: TxnProducer) -> Arc<Self> {
        let state = Mutex::new(State { machine, inputs: Arc::default(), unheard: false });
        Arc::new(Self { outlet, bell: Arc::default(), state, progress: Notify::new() })
    }

    /// Gives the machine an event from a handle.
    pub(super) fn tell<T>(&self, event: impl FnOnce(&mut State, Instant) -> T) -> T {
        let output = self.update(event);
        self.bell.0.notify_one();
        output
    }

    /// Gives the machine an event from the driver.
    pub(super) fn drive<T>(&self, event: impl FnOnce(&mut State, Instant) -> T) -> T {
        let output = self.update(event);
        self.progress.notify_waiters();
        output
    }

    /// Waits until `probe` yields something.
    pub(super) async fn until<T>(&self, mut probe: impl FnMut(&mut Machine) -> Option<T>) -> T {
        loop {
            let progress = self.progress.notified();
            if let Some(found) = self.update(|state, _| probe(&mut state.machine)) {
                return found;
            }
            progress.await;
        }
    }

    pub(super) fn read<T>(&self, question: impl FnOnce(&Machine) -> T) -> T {
        question(&self.state.lock().machine)
    }

    pub(super) fn unheard_verdict(&self) -> Option<Result<()>> {
        let state = self.state.lock();
        state.unheard.then(|| state.machine.verdict())
    }

    fn update<T>(&self, event: impl FnOnce(&mut State, Instant) -> T) -> T {
        let mut state = self.state.lock();
        let output = event(&mut state, Instant::now());
        let mut effects = Effects::default();
        while let Some(effect) = state.machine.effects.pop_front() {
            match effect {
                Effect::Open(terms) => self.outlet.begin(terms, Arc::clone(&self.bell).into()),
                Effect::Listed(count) => self.outlet.on_partitions_added(count),
                Effect::Flush => self.outlet.flush(),
                Effect::Condemn => self.outlet.fail_batches(),
                Effect::Settle(settlement) => state.inputs.settle(&settlement, &mut effects),
            }
        }
        drop(state);
        effects.run();
        output
    }
}
