//! Transactions, and the producers that partitions remember.

mod abort;
mod describe;
mod list;
mod producers;

pub use describe::TransactionDescription;
pub use list::TransactionListing;
pub use producers::ProducerState;

use super::codes::name_enum;
use super::{Admin, Operation, Outcomes, from_names};
use crate::error::Result;
use crate::topic::TopicPartition;

impl Admin {
    /// Every transactional id that the login may describe, in order. It takes Kafka 3.0 or later.
    ///
    /// # Errors
    ///
    /// Each broker knows only its own ids, so this fails, naming the broker, if a live one does not
    /// answer in time. It never gives part of the list.
    ///
    /// # Cancel safety
    ///
    /// Cancelling changes nothing.
    #[doc(alias = "listTransactions")]
    pub fn list_transactions(&self) -> Operation<Result<Vec<TransactionListing>>> {
        self.dispatch_one(list::ListTransactions)
    }

    /// What their coordinators know of these transactional ids. It takes Kafka 3.0 or later.
    ///
    /// # Errors
    ///
    /// A missing id has the code
    /// [`TRANSACTIONAL_ID_NOT_FOUND`](crate::ErrorCode::TRANSACTIONAL_ID_NOT_FOUND).
    ///
    /// # Cancel safety
    ///
    /// Cancelling changes nothing.
    #[doc(alias = "describeTransactions")]
    pub fn describe_transactions(
        &self,
        transactional_ids: impl IntoIterator<Item: AsRef<str>>,
    ) -> Operation<Outcomes<String, TransactionDescription>> {
        self.dispatch_all(from_names(transactional_ids, describe::DescribeTransaction))
    }

    /// The idempotent and transactional producers that each partition's leader remembers, by id. It
    /// takes Kafka 2.8 or later.
    ///
    /// # Errors
    ///
    /// A missing topic or partition fails at once, as
    /// [`UnknownTopic`](crate::ErrorKind::UnknownTopic).
    ///
    /// # Cancel safety
    ///
    /// Cancelling changes nothing.
    #[doc(alias = "describeProducers")]
    pub fn describe_producers(
        &self,
        partitions: impl IntoIterator<Item = TopicPartition>,
    ) -> Operation<Outcomes<TopicPartition, Vec<ProducerState>>> {
        self.dispatch_all(partitions.into_iter().map(producers::DescribeProducers))
    }

    /// Fences the producers that have these transactional ids, as a successor would, and waits until
    /// their open transactions have been aborted. One that is being committed is committed.
    ///
    /// An id that does not exist is created.
    ///
    /// # Errors
    ///
    /// Fails if the login may not write with the id.
    ///
    /// # Cancel safety
    ///
    /// Cancelling ends the retries, but what has been sent may still take effect.
    #[doc(alias = "fenceProducers", alias = "forceTerminateTransaction")]
    pub fn fence_producers(
        &self,
        transactional_ids: impl IntoIterator<Item: AsRef<str>>,
    ) -> Operation<Outcomes<String, ()>> {
        self.dispatch_all(from_names(transactional_ids, abort::FenceProducer))
    }

    /// Aborts transactions that hang: they are open in a partition, and no coordinator will end
    /// them. Each is given by the partition and its
    /// [first offset](ProducerState::transaction_start_offset) there. It takes Kafka 2.8 or later.
    ///
    /// **The coordinator is not told.** If it still has the transaction, that can commit without its
    /// records in this partition. Abort such a one with [`fence_producers`](Self::fence_producers).
    ///
    /// # Errors
    ///
    /// Fails as [`InvalidInput`](crate::ErrorKind::InvalidInput) if no open transaction starts at
    /// the offset.
    ///
    /// # Cancel safety
    ///
    /// Cancelling ends the retries, but what has been sent may still take effect.
    #[doc(alias = "abortTransaction", alias = "WriteTxnMarkers")]
    pub fn abort_hanging_transactions(
        &self,
        transactions: impl IntoIterator<Item = (TopicPartition, i64)>,
    ) -> Operation<Outcomes<(TopicPartition, i64), ()>> {
        let abort = |(partition, start_offset)| abort::AbortTransaction { partition, start_offset };
        self.dispatch_all(transactions.into_iter().map(abort))
    }
}

name_enum! {
    /// How far the latest transaction of a transactional id has got.
    TransactionState {
        /// The producer has not begun one.
        Empty,
        /// It is open.
        Ongoing,
        /// It will be committed, once every partition has its marker.
        PrepareCommit,
        /// It will be aborted, once every partition has its marker.
        PrepareAbort,
        /// It is about to be aborted, because its producer is being fenced.
        PrepareEpochFence,
        /// It was committed.
        CompleteCommit,
        /// It was aborted.
        CompleteAbort,
    }
}
