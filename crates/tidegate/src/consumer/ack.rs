use std::fmt;
use std::mem::replace;
use std::sync::Arc;

use tokio::time::Instant;

use super::Lease;
use super::machine::{AckId, TxnId};
use super::shared::SharedPartition;
use crate::error::Result;
use crate::producer::Delivery;
use crate::topic::TopicPartition;

/// The duty to say when a record, or a batch, has been dealt with.
///
/// Acks may finish in any order and on any task. An offset is committed only when its Ack and all
/// earlier ones of the partition have finished.
///
/// **Dropping it is a failure.** Nothing from its offset on is committed, and the partition's
/// receive fails with [`ErrorKind::Unacknowledged`](crate::ErrorKind::Unacknowledged) until a seek.
/// Once the partition is being handed over or the client has stopped, dropping it only leaves the
/// record to the next owner.
///
/// After a seek, or once the partition has gone, it is void: whatever is done with it has no effect.
#[must_use = "a record is not committed until `done` is called on its Ack"]
#[doc(alias("Acknowledgment", "enable.auto.commit", "enable.auto.offset.store"))]
pub struct Ack {
    pub(super) shared: Arc<SharedPartition>,
    id: AckId,
}

/// The id of an Ack that was done or included. A third field would slow down every receive.
const SPENT: AckId = AckId::MAX;

impl Ack {
    #[inline]
    pub(super) fn new(shared: &Arc<SharedPartition>, id: AckId) -> Self {
        Self { shared: Arc::clone(shared), id }
    }

    /// Makes this Ack finish only once that record has been written as well. It does not wait, and
    /// it may be called for any number of deliveries.
    ///
    /// A delivery that fails counts as a dropped Ack, with its error as the cause. If a seek voids
    /// the Ack before a receive has returned that, the failure goes to the producer instead.
    ///
    /// A transaction's delivery holds the Ack until the transaction has committed, and fails if it does
    /// not. Meanwhile the Ack takes no room in the window. That is at least once. For exactly once, give the Ack to
    /// [`Transaction::include`](crate::Transaction::include).
    #[inline]
    pub fn after(&mut self, delivery: Delivery) {
        self.shared.add_delivery(self.id, delivery);
    }

    /// Says that the work is done, apart from any deliveries given to [`after`](Self::after).
    #[inline]
    #[doc(alias("commit", "store_offset", "acknowledge", "MarkCommitRecords"))]
    pub fn done(mut self) {
        let id = replace(&mut self.id, SPENT);
        self.shared.update(|assignment| assignment.on_ack_done(id));
    }

    /// Like dropping it, but the error that the partition's receive fails with says `why`.
    #[doc(alias("nack", "reject"))]
    pub fn fail(mut self, why: impl fmt::Display) {
        // The alternate form is the one in which `anyhow` gives its causes.
        self.on_failed(&format!("{why:#}"));
    }

    /// The partition that the record was read from.
    pub fn topic_partition(&self) -> &TopicPartition {
        &self.shared.partition
    }

    /// Whether it counts for nothing any more, after a seek, an abort or the loss of its partition.
    /// Its records may then be received again, here or by another member.
    pub fn is_void(&self) -> bool {
        self.shared.update(|assignment| assignment.is_void(self.id))
    }

    /// The assignment that the record was received under.
    pub fn lease(&self) -> Lease {
        self.shared.lease.clone()
    }

    /// Leaves it to a transaction. Gives its partition if that transaction has no other Ack of it.
    #[inline]
    pub(super) fn include_in(mut self, txn: TxnId) -> Result<Option<Arc<SharedPartition>>> {
        let id = replace(&mut self.id, SPENT);
        let is_first = self.shared.update(|assignment| assignment.include(id, txn))?;
        Ok(is_first.then(|| Arc::clone(&self.shared)))
    }

    /// Tells the health that the client keeps it on purpose until then.
    pub(super) fn delay_until(&self, until: Instant) {
        self.shared.update(|assignment| assignment.delay_ack(self.id, until));
    }

    /// Takes the latest Ack of its partition into a chunk. `None` if the chunk's earlier Ack now stands for it.
    pub(super) fn gather(mut self) -> Option<Self> {
        if self.shared.update(|assignment| assignment.gather(self.id)) {
            self.id = SPENT;
            return None;
        }
        Some(self)
    }

    /// False if it is void.
    pub(super) fn end_gathering(&self, now: Instant) -> bool {
        self.delay_until(now);
        self.shared.update(|assignment| assignment.end_gathering(self.id))
    }

    /// True if the stream must go back to its first record.
    pub(super) fn undo_gathering(mut self) -> bool {
        self.delay_until(Instant::now());
        let id = replace(&mut self.id, SPENT);
        self.shared.update(|assignment| assignment.undo_gathering(id))
    }

    #[cold]
    fn on_failed(&mut self, why: &str) {
        let id = replace(&mut self.id, SPENT);
        let is_stopping = self.shared.consumer.outcome().is_some();
        self.shared.update(|assignment| assignment.on_ack_failed(id, why, is_stopping));
    }
}

impl Drop for Ack {
    #[inline]
    fn drop(&mut self) {
        if self.id != SPENT {
            self.on_failed(
                "its Ack was dropped; call `done` on every Ack, or `rewind` to read it again",
            );
        }
    }
}

impl fmt::Debug for Ack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ack").field("partition", &self.shared.partition).finish_non_exhaustive()
    }
}
