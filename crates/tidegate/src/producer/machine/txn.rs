//! What is different for the records of a transaction.
//!
//! The producer id and epoch come from the transaction, and hold for all of it. Under version 1 a
//! partition sends nothing until AddPartitionsToTxn has succeeded. Once one record has failed, every
//! other fails as soon as it is seen.

use std::mem::{replace, take};
use std::sync::Arc;
use std::task::Waker;

use tokio::time::Instant;

use super::ProducerMachine;
use super::queue::QueueId;
use super::sequence::{ProducerIdAndEpoch, ProducerIdState};
use crate::error::{Error, ErrorKind};
use crate::topic::TopicPartition;

/// What every request of a transaction carries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TxnIdentity {
    pub(crate) transactional_id: Arc<str>,
    pub(crate) producer: ProducerIdAndEpoch,
    pub(crate) is_v2: bool,
}

/// How the records of a transaction stand.
#[derive(Clone, Debug, Default)]
pub(crate) struct TxnProgress {
    /// Whether any has been admitted.
    pub(crate) started: bool,
    /// Whether any has been sent.
    pub(crate) sent: bool,
    /// Whether any has yet to be written or to fail.
    pub(crate) pending: bool,
    /// Whether a request is unanswered, even one whose records have failed.
    pub(crate) in_flight: bool,
    /// Partitions that wait to be added to the transaction. Each is reported once.
    pub(crate) new_partitions: Vec<TopicPartition>,
    /// Why the first to fail did.
    pub(crate) failure: Option<Error>,
}

#[derive(Debug)]
pub(super) struct CurrentTxn {
    identity: TxnIdentity,
    serial: u64,
    /// Woken when the progress changes. It is the client's own, so it may be dropped under the lock.
    waker: Waker,
    progress: TxnProgress,
    /// The queues that wait to be added, in the order in which they were reported.
    pending_queues: Vec<QueueId>,
    /// Whether somebody waits for the records to end.
    ending: bool,
    /// Why every batch fails, once the transaction cannot commit.
    abort_reason: Option<Error>,
}

impl CurrentTxn {
    pub(super) fn on_send(&mut self) -> TxnIdentity {
        self.progress.sent = true;
        self.identity.clone()
    }

    fn fail_batches(&mut self) {
        self.ending = true;
        self.abort_reason
            .get_or_insert_with(|| Error::new(ErrorKind::Aborted, "its transaction was aborted"));
    }
}

impl ProducerMachine {
    /// Begins a transaction. All that can be left of the one before was admitted after its abort.
    pub(in crate::producer) fn begin_txn(
        &mut self,
        identity: TxnIdentity,
        waker: Waker,
        now: Instant,
    ) {
        if !self.unresolved.is_empty() {
            self.fail_txn_batches(now);
        }
        self.producer_id = ProducerIdState::Current(identity.producer);
        let serial = self.txn.as_ref().map_or(1, |last| last.serial + 1);
        self.txn = Some(CurrentTxn {
            identity,
            serial,
            waker,
            progress: TxnProgress::default(),
            pending_queues: Vec::new(),
            ending: false,
            abort_reason: None,
        });
    }

    pub(in crate::producer) fn is_transactional(&self) -> bool {
        self.txn.is_some()
    }

    pub(in crate::producer) fn txn_progress(&mut self) -> TxnProgress {
        let Some(txn) = &mut self.txn else { return TxnProgress::default() };
        TxnProgress {
            new_partitions: take(&mut txn.progress.new_partitions),
            pending: !self.unresolved.is_empty(),
            in_flight: txn.abort_reason.is_some()
                && self.nodes.values().any(|node| node.in_flight > 0),
            ..txn.progress.clone()
        }
    }

    /// The coordinator has added the `count` partitions that have waited longest.
    pub(in crate::producer) fn on_partitions_added(&mut self, count: usize, now: Instant) {
        let Some(txn) = &mut self.txn else { return };
        for id in Vec::from_iter(txn.pending_queues.drain(..count)) {
            self.queues[id].awaits_add_to_txn = false;
            self.reschedule(id, now);
        }
    }

    /// Sends what is left without lingering.
    pub(in crate::producer) fn flush_txn(&mut self, now: Instant) {
        if let Some(txn) = &mut self.txn {
            txn.ending = true;
        }
        self.end_all_linger(now);
    }

    /// Fails every record of the transaction, now and later.
    pub(in crate::producer) fn fail_txn_batches(&mut self, now: Instant) {
        if let Some(txn) = &mut self.txn {
            txn.fail_batches();
        }
        for id in (0..self.queues.len()).map(QueueId) {
            if !self.queues[id].batches.is_empty() {
                self.on_timer(id, now);
            }
        }
    }

    /// Why some record has not been written yet, if one has not.
    pub(in crate::producer) fn txn_delay_cause(&self) -> Option<Error> {
        let waiting = self.queues.iter().position(|queue| !queue.batches.is_empty())?;
        Some(self.delay_cause(QueueId(waiting)))
    }

    pub(super) fn abort_reason(&self) -> Option<&Error> {
        self.txn.as_ref()?.abort_reason.as_ref()
    }

    /// Takes a queue into the transaction, once it has records and somewhere to send them.
    pub(super) fn add_to_txn(&mut self, id: QueueId) {
        let queue = &mut self.queues[id];
        let Some(txn) = self.txn.as_mut().filter(|_| !queue.batches.is_empty()) else { return };
        let mut has_changed = !replace(&mut txn.progress.started, true);
        if let Some((partition, _)) = queue.partition.zip(queue.leader)
            && replace(&mut queue.transaction, txn.serial) != txn.serial
        {
            if queue.sequence.take_if(|old| old.producer != txn.identity.producer).is_some() {
                queue.gap = false;
                queue.remembered_until = None;
            }
            queue.awaits_add_to_txn = !txn.identity.is_v2;
            if queue.awaits_add_to_txn {
                let topic = Arc::clone(&self.topics[queue.topic].name);
                txn.progress.new_partitions.push(TopicPartition::new(topic, partition));
                txn.pending_queues.push(id);
                has_changed = true;
            }
        }
        if has_changed {
            self.effects.wake(txn.waker.clone());
        }
    }

    pub(super) fn on_txn_batch_failed(&mut self, error: &Error) {
        if let Some(txn) = &mut self.txn {
            txn.progress.failure.get_or_insert_with(|| error.clone());
            txn.fail_batches();
            self.effects.wake(txn.waker.clone());
        }
    }

    pub(super) fn wake_txn_if_drained(&mut self) {
        if let Some(txn) = &self.txn
            && txn.ending
            && self.unresolved.is_empty()
        {
            self.effects.wake(txn.waker.clone());
        }
    }
}
