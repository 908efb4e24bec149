//! The user's handle to an open transaction.

use std::fmt;
use std::mem::{replace, take};
use std::sync::Arc;

use super::TransactionalProducer;
use crate::consumer::{Ack, TxnOffsets, TxnOutcome};
use crate::error::{Error, ErrorKind, Result};
use crate::machine::Effects;
use crate::producer::Delivery;
use crate::record::Record;

/// Records and input offsets that take effect together or not at all.
///
/// **Dropping it aborts it**, in the background. Its inputs go back at once.
#[must_use = "a transaction is aborted unless it is committed"]
pub struct Transaction<'a> {
    producer: &'a mut TransactionalProducer,
    inputs: TxnOffsets,
}

impl<'a> Transaction<'a> {
    pub(super) fn new(producer: &'a mut TransactionalProducer) -> Self {
        Self { producer, inputs: TxnOffsets::default() }
    }

    /// Makes the commit of this Ack's offset part of the transaction. Do it before anything that
    /// can fail, since an Ack that is dropped fails its stream.
    ///
    /// The Ack settles with the transaction's outcome, so a hand-over of its partition waits for that.
    /// After an abort the partition is read again from its first unfinished record, and its other Acks
    /// are void. Included Acks take no memory, and no room in their partition's window.
    ///
    /// The transaction is aborted if the Ack is void, if its assignment is lost before the commit,
    /// or if an earlier Ack of the partition is then neither finished nor in this transaction. It
    /// is also aborted, once, if a commit of the consumer's own went unanswered and might undo it.
    #[inline]
    #[doc(alias("sendOffsetsToTransaction", "send_offsets_to_transaction", "TxnOffsetCommit"))]
    pub fn include(&mut self, ack: Ack) {
        if let Err(error) = self.inputs.include(ack) {
            self.force_abort(error);
        }
    }

    /// [Includes](Self::include) each of these, such as the Acks of a [chunk](crate::consumer::ChunkAck).
    pub fn include_all(&mut self, acks: impl IntoIterator<Item = Ack>) {
        for ack in acks {
            self.include(ack);
        }
    }

    /// Waits until there is room for the record, and puts it in the buffer, as
    /// [`Producer::send`](crate::Producer::send) does.
    ///
    /// If any record fails, whether or not its [`Delivery`] is awaited, the transaction is aborted.
    /// Later records are then taken and fail unsent, so [`commit`](Self::commit) is the one place
    /// to handle an abort.
    ///
    /// Awaited, the delivery means written, not committed. Given to [`Ack::after`], it holds that Ack
    /// until the transaction has committed.
    ///
    /// # Errors
    ///
    /// Fails at once if the record can never be sent or the client is closed. That too aborts the
    /// transaction.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the record is no part of the transaction, which goes on without it.
    #[inline]
    #[doc(alias = "produce")]
    pub async fn send(&self, record: Record<'_>) -> Result<Delivery> {
        let admitted = self.producer.shared.producer.send(record).await;
        let mut delivery = admitted.inspect_err(|error| self.force_abort(error.clone()))?;
        delivery.txn = Some(Arc::clone(&self.inputs.promise));
        Ok(delivery)
    }

    /// Waits until every record is written, and commits them with the offsets of the included Acks.
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::Aborted`]: nothing took effect and the inputs have gone back, so the work can
    ///   be done again. The last cause says why.
    /// - [`ErrorKind::OutcomeUnknown`]: the coordinator has not confirmed it within the
    ///   [operation timeout](crate::Config::operation_timeout), or can no longer be asked. While it
    ///   can, the commit is retried in the background: see [`TransactionalProducer::verdict`].
    /// - Any other, such as [`ErrorKind::Fenced`]: nothing took effect, and the producer cannot go on.
    ///
    /// # Cancel safety
    ///
    /// Once polled, the commit goes on in the background, and the next
    /// [`begin`](TransactionalProducer::begin) waits for its outcome. Failing that,
    /// [`Client::close`](crate::Client::close) reports it. Dropped before it is polled, it aborts.
    #[doc(alias("commitTransaction", "commit_transaction", "EndTransaction", "EndTxn"))]
    pub async fn commit(mut self) -> Result<()> {
        let inputs = Arc::new(take(&mut self.inputs));
        let previous = self.producer.shared.update_from_handle(|state, now| {
            state.machine.on_commit(!inputs.is_empty(), now);
            state.is_unreported = true;
            replace(&mut state.inputs, inputs)
        });
        // Not under the lock, since they may be the last to hold their consumer and its wakers.
        drop(previous);
        self.producer.verdict().await
    }

    /// Aborts the transaction, and waits until the coordinator has confirmed that.
    ///
    /// # Errors
    ///
    /// Fails if the producer cannot go on, or if there is no confirmation within the
    /// [operation timeout](crate::Config::operation_timeout). Nothing takes effect in any case.
    ///
    /// # Cancel safety
    ///
    /// The abort goes on in the background.
    #[doc(alias("abortTransaction", "abort_transaction", "rollback"))]
    pub async fn abort(self) -> Result<()> {
        self.start_abort();
        self.producer.until_complete().await;
        self.producer.shared.read(|machine| match machine.outcome() {
            _ if !machine.is_complete() => {
                Err(machine.delay_cause().context("the abort is unconfirmed"))
            }
            Err(error) if error.kind() != ErrorKind::Aborted => Err(error),
            _ => Ok(()),
        })
    }

    #[cold]
    fn force_abort(&self, cause: Error) {
        self.producer.shared.update_from_handle(|state, now| state.machine.force_abort(cause, now));
    }

    fn start_abort(&self) {
        self.producer.shared.update_from_handle(|state, _| state.machine.on_abort());
        let mut effects = Effects::default();
        self.inputs.on_txn_ended(&TxnOutcome::Aborted, &mut effects);
        effects.run();
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.start_abort();
    }
}

impl fmt::Debug for Transaction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").field("id", &self.producer.id).finish_non_exhaustive()
    }
}
