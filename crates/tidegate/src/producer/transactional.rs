//! The producer's interface for the transactions that it writes.

use std::task::Waker;

use super::{Acks, Delivery, Producer, TxnIdentity, TxnProgress};
use crate::client::Context;
use crate::config::ProducerSettings;
use crate::error::{Error, Result};
use crate::machine::Effects;
use crate::record::Record;

/// Apart from `send`, it is called under the transaction's lock, so it leaves wake-ups and logs in `effects`.
#[derive(Debug)]
pub(crate) struct TxnProducer {
    producer: Producer,
}

impl TxnProducer {
    pub(crate) fn start(context: &Context, settings: ProducerSettings) -> Result<Self> {
        let settings = ProducerSettings { acks: Acks::All, idempotent: Some(true), ..settings };
        Ok(Self { producer: Producer::start(context, settings)? })
    }

    /// Begins a transaction. `waker` is woken when its [`progress`](Self::progress) changes.
    pub(crate) fn begin(&self, txn_identity: TxnIdentity, waker: Waker, effects: &mut Effects) {
        self.producer
            .shared()
            .update_deferred(effects, |machine, now| machine.begin_txn(txn_identity, waker, now));
    }

    /// Must be called only between [`begin`](Self::begin) and the transaction's end.
    #[inline]
    pub(crate) fn send(&self, record: Record<'_>) -> impl Future<Output = Result<Delivery>> {
        self.producer.send(record)
    }

    pub(crate) fn progress(&self) -> TxnProgress {
        self.producer.shared().state.lock().machine.txn_progress()
    }

    pub(crate) fn delay_cause(&self) -> Option<Error> {
        self.producer.shared().state.lock().machine.txn_delay_cause()
    }

    pub(crate) fn on_partitions_added(&self, count: usize, effects: &mut Effects) {
        self.producer
            .shared()
            .update_deferred(effects, |machine, now| machine.on_partitions_added(count, now));
    }

    pub(crate) fn flush(&self, effects: &mut Effects) {
        self.producer.shared().update_deferred(effects, |machine, now| machine.flush_txn(now));
    }

    pub(crate) fn fail_batches(&self, effects: &mut Effects) {
        self.producer
            .shared()
            .update_deferred(effects, |machine, now| machine.fail_txn_batches(now));
    }
}
