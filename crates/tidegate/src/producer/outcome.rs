//! How a record ended.

use std::fmt;
use std::sync::{Arc, OnceLock};

use tidegate_wire::batch::Sealed;

use super::encoding::{DecodedBatch, ExplicitPartitions};
use crate::error::Error;
use crate::record::Record;
use crate::topic::TopicPartition;

/// Where a record was written.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias("RecordMetadata", "ProduceResult"))]
pub struct Receipt {
    pub(super) partition: TopicPartition,
    pub(super) offset: Option<i64>,
    pub(super) append_time: Option<i64>,
}

impl Receipt {
    /// The topic.
    pub fn topic(&self) -> &str {
        self.partition.topic()
    }

    /// The partition's number.
    pub fn partition(&self) -> i32 {
        self.partition.partition()
    }

    /// The record's offset. There is none with [`Acks::None`](crate::Acks::None), or if the broker said only that
    /// it had the record already.
    pub fn offset(&self) -> Option<i64> {
        self.offset
    }

    /// The timestamp that the broker gave the record, if its topic uses `LogAppendTime`.
    #[doc(alias("LogAppendTime", "timestamp"))]
    pub fn append_time(&self) -> Option<i64> {
        self.append_time
    }

    /// The receipt of the record `index` places behind this one.
    pub(super) fn nth(&self, index: u32) -> Self {
        Self {
            offset: self.offset.and_then(|first| first.checked_add(index.into())),
            ..self.clone()
        }
    }
}

/// What is known of a record that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias("rd_kafka_msg_status_t", "PersistenceStatus"))]
pub enum Outcome {
    /// It is not in the log and never will be. Sending it again cannot repeat it.
    NotWritten,
    /// It may be in the log, or may still get there. Sending it again may repeat it.
    Unknown,
}

/// Why a record failed, whether it may have been written all the same, and the record itself.
///
/// It keeps the record's whole batch in memory. To keep less, take [`Record::into_owned`] of the record.
#[derive(Clone)]
pub struct DeliveryError {
    pub(super) failure: Arc<Failure>,
    pub(super) index: u32,
}

impl DeliveryError {
    /// Whether the record may have been written.
    pub fn outcome(&self) -> Outcome {
        self.failure.outcome
    }

    /// Why it failed.
    pub fn error(&self) -> &Error {
        self.failure.error(self.index)
    }

    /// The record, ready to be sent again. Its timestamp is filled in.
    pub fn record(&self) -> Record<'_> {
        let Failure { topic, batch, explicit_partitions, decoded, .. } = &*self.failure;
        decoded
            .get_or_init(|| DecodedBatch::read(Arc::clone(topic), batch))
            .record(self.index, explicit_partitions)
    }
}

impl From<DeliveryError> for Error {
    fn from(failed: DeliveryError) -> Self {
        failed.error().clone()
    }
}

impl fmt::Display for DeliveryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self.error(), f)
    }
}

impl fmt::Debug for DeliveryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.error(), f)
    }
}

impl std::error::Error for DeliveryError {}

/// A batch that failed.
#[derive(Debug)]
pub(super) struct Failure {
    pub(super) outcome: Outcome,
    /// One for each record, or one for all.
    pub(super) errors: Vec<Error>,
    pub(super) topic: Arc<str>,
    pub(super) batch: Sealed,
    pub(super) explicit_partitions: ExplicitPartitions,
    pub(super) decoded: OnceLock<DecodedBatch>,
}

impl Failure {
    pub(super) fn error(&self, index: u32) -> &Error {
        self.errors.get(index as usize).unwrap_or(&self.errors[0])
    }

    pub(super) fn count(&self) -> u32 {
        self.batch.header().count
    }
}
