//! The Acks of one transaction.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::time::Instant;

use super::Ack;
use super::shared::{Check, SharedPartition};
use crate::error::{Error, ErrorKind, Result};
use crate::group::GroupMetadata;
use crate::machine::Effects;
use crate::position::Position;
use crate::producer::TxnPromise;
use crate::topic::TopicPartition;

/// The positions that a transaction commits, by the member that it commits them for.
pub(crate) type OffsetsByMember = BTreeMap<GroupMetadata, Vec<(TopicPartition, Position)>>;

/// The partitions that a transaction has Acks of. It grows with them, not with the Acks.
#[derive(Debug, Default)]
pub(crate) struct TxnOffsets {
    /// For the Acks that only wait for its records.
    pub(crate) promise: Arc<TxnPromise>,
    partitions: Vec<Arc<SharedPartition>>,
}

/// How a transaction has ended.
#[derive(Clone, Debug)]
pub(crate) enum TxnOutcome {
    Committed,
    Aborted,
    /// That will never be learned.
    Unknown(Error),
}

impl TxnOffsets {
    /// Fails if the transaction must not commit.
    #[inline]
    pub(crate) fn include(&mut self, ack: Ack) -> Result<()> {
        self.partitions.extend(ack.include_in(self.promise.id)?);
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.partitions.is_empty()
    }

    /// Fixes the positions, and waits for commits of the consumers' own that could overwrite them.
    pub(crate) async fn prepare(&self, deadline: Instant) -> Result<()> {
        self.check()?;
        for shared in &self.partitions {
            let sent = shared.update(|assignment| assignment.sent_revision());
            shared.wait_for_commit(sent, deadline).await?;
            shared.consumer.check_no_stray_commit(&shared.partition)?;
        }
        Ok(())
    }

    /// Fails unless every Ack still counts, and none has an unfinished one before it.
    pub(crate) fn check(&self) -> Result<()> {
        for shared in &self.partitions {
            self.position(shared)?;
        }
        Ok(())
    }

    pub(crate) fn offsets(&self) -> Result<OffsetsByMember> {
        let mut offsets = OffsetsByMember::new();
        for shared in &self.partitions {
            // In this order, so that the epoch is never one in which the partition was another's.
            let member = shared.consumer.member.get();
            let position = self.position(shared)?;
            offsets.entry(member).or_default().push((shared.partition.clone(), position));
        }
        Ok(offsets)
    }

    pub(crate) fn on_txn_ended(&self, outcome: &TxnOutcome, effects: &mut Effects) {
        for shared in &self.partitions {
            shared.update_deferred(effects, |assignment| {
                assignment.on_txn_ended(self.promise.id, outcome)
            });
        }
        let result = || match outcome {
            TxnOutcome::Committed => Ok(()),
            TxnOutcome::Aborted => {
                Err(Error::new(ErrorKind::Aborted, "its transaction was aborted"))
            }
            TxnOutcome::Unknown(error) => Err(error.clone()),
        };
        self.promise.resolve(result, effects);
    }

    fn position(&self, shared: &SharedPartition) -> Result<Position> {
        shared.update_after(Check::All, |assignment| assignment.prepare_txn(self.promise.id))
    }
}
