//! The transaction coordinator.

use std::collections::BTreeSet;
use std::time::Duration;

use kafka_protocol::ResponseError;
use tokio::time::Instant;

use super::State;
use crate::log::Batch;

pub(crate) type ProducerIdAndEpoch = (i64, i16);

#[derive(Debug)]
pub(crate) struct TransactionMetadata {
    producer: ProducerIdAndEpoch,
    /// The id and epoch before the last bump, if the producer may not have heard of that bump.
    previous: Option<ProducerIdAndEpoch>,
    timeout: Duration,
    state: TransactionState,
    participants: BTreeSet<Participant>,
    updated: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum TransactionState {
    Empty,
    Ongoing { deadline: Instant },
    Ended { committed: bool },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Participant {
    Partition(String, i32),
    Group(String),
}

impl TransactionMetadata {
    /// When the open transaction times out, if one is open.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        match self.state {
            TransactionState::Ongoing { deadline } => Some(deadline),
            TransactionState::Empty | TransactionState::Ended { .. } => None,
        }
    }

    pub(super) fn is_expired(&self, limit: Duration) -> bool {
        self.deadline().is_none() && self.updated.elapsed() >= limit
    }

    fn check_producer(&self, (id, epoch): ProducerIdAndEpoch) -> Result<(), ResponseError> {
        if id != self.producer.0 {
            Err(ResponseError::InvalidProducerIdMapping)
        } else if epoch != self.producer.1 {
            Err(ResponseError::ProducerFenced)
        } else {
            Ok(())
        }
    }
}

/// Producer ids up to this one are left to `Cluster::append_transactional`.
const RESERVED_PRODUCER_IDS: i64 = 1_000_000;

impl State {
    pub(crate) fn new_producer(&mut self) -> ProducerIdAndEpoch {
        self.ids.producer += 1;
        (RESERVED_PRODUCER_IDS + self.ids.producer, self.settings.first_producer_epoch)
    }

    /// Gives a transactional id its next epoch. `current` is the id and epoch of a producer that is
    /// recovering, as opposed to a new one.
    pub(crate) fn init_producer_id(
        &mut self,
        id: &str,
        timeout: Duration,
        current: Option<ProducerIdAndEpoch>,
    ) -> Result<ProducerIdAndEpoch, ResponseError> {
        let producer = match self.transactions.get(id) {
            None => self.new_producer(),
            Some(old)
                if current.is_some() && current == old.previous && old.deadline().is_none() =>
            {
                old.producer
            }
            // Kafka compares epochs only once no transaction is open, so a producer that has been
            // fenced can still abort its successor's.
            Some(old)
                if old.deadline().is_some()
                    && current.is_none_or(|current| current.0 == old.producer.0) =>
            {
                self.force_abort(id);
                return Err(ResponseError::ConcurrentTransactions);
            }
            Some(old) if current.is_some_and(|current| current != old.producer) => {
                return Err(ResponseError::ProducerFenced);
            }
            Some(old) => self.bump_epoch(old.producer),
        };
        let transaction = TransactionMetadata {
            producer,
            previous: current,
            timeout,
            state: TransactionState::Empty,
            participants: BTreeSet::new(),
            updated: Instant::now(),
        };
        self.transactions.insert(id.into(), transaction);
        Ok(producer)
    }

    /// Adds to the open transaction, or opens one.
    pub(crate) fn add_to_transaction(
        &mut self,
        id: &str,
        producer: ProducerIdAndEpoch,
        participant: Participant,
    ) -> Result<(), ResponseError> {
        let transaction = self.transaction(id)?;
        transaction.check_producer(producer)?;
        transaction.participants.insert(participant);
        if transaction.deadline().is_none() {
            transaction.state =
                TransactionState::Ongoing { deadline: Instant::now() + transaction.timeout };
            self.deadlines_changed.notify_one();
        }
        Ok(())
    }

    /// Checks that a write belongs to the transaction. Under version 2 the write itself adds its partition or group.
    pub(crate) fn verify_transactional_write(
        &mut self,
        id: &str,
        producer: ProducerIdAndEpoch,
        participant: Participant,
        version_2: bool,
    ) -> Result<(), ResponseError> {
        let transaction = self.transaction(id)?;
        match transaction.check_producer(producer) {
            Err(ResponseError::ProducerFenced) => Err(ResponseError::InvalidProducerEpoch),
            Err(error) => Err(error),
            Ok(()) if transaction.participants.contains(&participant) => Ok(()),
            Ok(()) if version_2 => self.add_to_transaction(id, producer, participant),
            Ok(()) => Err(ResponseError::TransactionAbortable),
        }
    }

    /// Returns the id and epoch for the next transaction. Version 2 bumps the epoch.
    pub(crate) fn end_transaction(
        &mut self,
        id: &str,
        producer: ProducerIdAndEpoch,
        commit: bool,
        version_2: bool,
    ) -> Result<ProducerIdAndEpoch, ResponseError> {
        let transaction = self.transaction(id)?;
        let ended = matches!(transaction.state, TransactionState::Ended { .. });
        let sent_as = if version_2 { transaction.previous } else { Some(transaction.producer) };
        if ended && sent_as == Some(producer) {
            let same = transaction.state == TransactionState::Ended { committed: commit };
            return if same {
                Ok(transaction.producer)
            } else {
                Err(ResponseError::InvalidTxnState)
            };
        }
        transaction.check_producer(producer)?;
        // A version 2 producer cannot know whether its failed write opened a transaction.
        if transaction.deadline().is_none() && (commit || !version_2) {
            return Err(ResponseError::InvalidTxnState);
        }
        self.complete_transaction(id, commit, version_2, version_2)
    }

    /// Aborts under a new epoch, which fences the producer. Under version 2 it can recover.
    pub(crate) fn force_abort(&mut self, id: &str) {
        // An unknown id has nothing to abort.
        let _ = self.complete_transaction(id, false, true, self.settings.transaction_version >= 2);
    }

    fn complete_transaction(
        &mut self,
        id: &str,
        commit: bool,
        bump: bool,
        recoverable: bool,
    ) -> Result<ProducerIdAndEpoch, ResponseError> {
        let producer = self.transaction(id)?.producer;
        let next = if bump { self.bump_epoch(producer) } else { producer };
        let transaction = self.transaction(id)?;
        transaction.state = TransactionState::Ended { committed: commit };
        transaction.updated = Instant::now();
        transaction.producer = next;
        transaction.previous = recoverable.then_some(producer);
        let marker_producer = (producer.0, producer.1.saturating_add(bump.into()));
        for participant in std::mem::take(&mut transaction.participants) {
            match participant {
                Participant::Partition(topic, index) => {
                    if let Ok(partition) = self.topics.partition(&topic, index) {
                        partition.log.append(Batch::marker(
                            marker_producer,
                            commit,
                            self.clock.now_ms(),
                        ));
                    }
                }
                Participant::Group(group) => {
                    self.groups
                        .entry(group)
                        .and_modify(|g| g.offsets.on_transaction_end(producer.0, commit));
                }
            }
        }
        Ok(next)
    }

    /// The last epoch is kept for fencing, so the id changes one before it.
    fn bump_epoch(&mut self, (id, epoch): ProducerIdAndEpoch) -> ProducerIdAndEpoch {
        if epoch < i16::MAX - 1 { (id, epoch + 1) } else { (self.new_producer().0, 0) }
    }

    fn transaction(&mut self, id: &str) -> Result<&mut TransactionMetadata, ResponseError> {
        self.transactions.get_mut(id).ok_or(ResponseError::InvalidProducerIdMapping)
    }
}
