//! The machine under its lock, between the handles and the driver.

use std::sync::Arc;
use std::task::Wake;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::machine::{Command, TransactionMachine};
use crate::consumer::TxnOffsets;
use crate::error::Result;
use crate::machine::Machine;
use crate::producer::TxnProducer;

/// Its lock is taken before the producer's or a consumer's. What those would wake or log waits until it is released.
#[derive(Debug)]
pub(super) struct Shared {
    pub(super) producer: TxnProducer,
    pub(super) driver_waker: Arc<DriverWaker>,
    state: Mutex<State>,
    /// Notified whenever the driver has moved the machine.
    progress: Notify,
}

#[derive(Debug)]
pub(super) struct State {
    pub(super) machine: TransactionMachine,
    /// The Acks of the latest transaction that was asked to commit.
    pub(super) inputs: Arc<TxnOffsets>,
    /// Whether the user has yet to learn how that commit ended.
    pub(super) is_unreported: bool,
}

/// Wakes the driver.
#[derive(Debug, Default)]
pub(super) struct DriverWaker(pub(super) Notify);

impl Wake for DriverWaker {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

impl Shared {
    pub(super) fn new(machine: TransactionMachine, producer: TxnProducer) -> Arc<Self> {
        let state = Mutex::new(State { machine, inputs: Arc::default(), is_unreported: false });
        Arc::new(Self { producer, driver_waker: Arc::default(), state, progress: Notify::new() })
    }

    /// Gives the machine an event from a handle.
    pub(super) fn update_from_handle<T>(&self, event: impl FnOnce(&mut State, Instant) -> T) -> T {
        let output = self.update(event);
        self.driver_waker.0.notify_one();
        output
    }

    /// Gives the machine an event from the driver.
    pub(super) fn update_from_driver<T>(&self, event: impl FnOnce(&mut State, Instant) -> T) -> T {
        let output = self.update(event);
        self.progress.notify_waiters();
        output
    }

    /// Waits until `probe` yields something.
    pub(super) async fn until<T>(
        &self,
        mut probe: impl FnMut(&mut TransactionMachine, Instant) -> Option<T>,
    ) -> T {
        loop {
            let progress = self.progress.notified();
            if let Some(found) = self.update(|state, now| probe(&mut state.machine, now)) {
                return found;
            }
            progress.await;
        }
    }

    pub(super) fn read<T>(&self, question: impl FnOnce(&TransactionMachine) -> T) -> T {
        question(&self.state.lock().machine)
    }

    pub(super) fn unreported_outcome(&self) -> Option<Result<()>> {
        let state = self.state.lock();
        state.is_unreported.then(|| state.machine.outcome())
    }

    fn update<T>(&self, event: impl FnOnce(&mut State, Instant) -> T) -> T {
        let mut state = self.state.lock();
        let output = event(&mut state, Instant::now());
        let mut effects = state.machine.take_effects();
        while let Some(command) = state.machine.next_command() {
            match command {
                Command::Begin(identity) => self.producer.begin(
                    identity,
                    Arc::clone(&self.driver_waker).into(),
                    &mut effects,
                ),
                Command::PartitionsAdded(count) => {
                    self.producer.on_partitions_added(count, &mut effects)
                }
                Command::Flush => self.producer.flush(&mut effects),
                Command::FailBatches => self.producer.fail_batches(&mut effects),
                Command::Settle(settlement) => state.inputs.on_txn_ended(&settlement, &mut effects),
            }
        }
        drop(state);
        effects.run();
        output
    }
}
