//! Reading a fetch's partitions under its byte limits.

use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::FetchPartition;
use kafka_protocol::messages::fetch_response::{AbortedTransaction, PartitionData};
use kafka_protocol::protocol::StrBytes;
use tokio::sync::Notify;

use super::session::PartitionKey;
use crate::api::RequestContext;
use crate::log::Log;
use crate::state::{Brokers, Partition, State};

/// Kafka's default `fetch.max.bytes`, which caps what a client asks for.
const MAX_RESPONSE_BYTES: i32 = 55 << 20;

pub(super) struct Reader {
    pub context: RequestContext,
    min_bytes: usize,
    max_bytes: usize,
    read_committed: bool,
    rack: StrBytes,
}

/// What was read from one partition. Its batches are joined only when the reply is sent.
#[derive(Default)]
pub(super) struct PartitionResult {
    pub data: PartitionData,
    pub size: usize,
    batches: Vec<Bytes>,
}

/// What is left of the reply's limit.
#[derive(Clone, Copy)]
struct ResponseLimit {
    bytes: usize,
    /// The reply's first batch is sent whole, whatever the limits.
    is_first: bool,
}

impl PartitionResult {
    /// Whether the response must go out at once, even without records.
    pub(super) fn must_respond(&self) -> bool {
        self.data.error_code != 0
            || self.data.preferred_read_replica.0 >= 0
            || self.data.diverging_epoch.epoch >= 0
    }

    pub(super) fn into_data(self) -> PartitionData {
        let records = match self.batches.as_slice() {
            [only] => only.clone(),
            batches => batches.concat().into(),
        };
        self.data.with_records(Some(records))
    }
}

impl Reader {
    pub(super) fn new(request: &FetchRequest, context: &RequestContext) -> Self {
        let max_bytes = request.max_bytes.clamp(0, MAX_RESPONSE_BYTES);
        Self {
            context: context.clone(),
            min_bytes: request.min_bytes.min(max_bytes.max(1)).max(0) as usize,
            max_bytes: max_bytes as usize,
            read_committed: request.isolation_level == 1,
            rack: request.rack_id.clone(),
        }
    }

    pub(super) fn is_satisfied(&self, results: &[PartitionResult]) -> bool {
        results.is_empty()
            || results.iter().any(PartitionResult::must_respond)
            || results.iter().map(|result| result.size).sum::<usize>() >= self.min_bytes
    }

    /// Reads each partition in turn, and has it notify `changed` of whatever happens next.
    pub(super) fn read(
        &self,
        state: &mut State,
        partitions: &[(PartitionKey, FetchPartition)],
        changed: &Arc<Notify>,
    ) -> Vec<PartitionResult> {
        let mut remaining = ResponseLimit { bytes: self.max_bytes, is_first: true };
        let results = partitions.iter().map(|((topic, index), requested)| {
            let name = state.topics.name_of(topic);
            let mut partition = state.topics.find(topic).and_then(|topic| topic.partition(*index));
            let read = self.context.with_faults_on(&name, *index, || {
                let partition = partition.as_mut().map_err(|error| *error)?;
                partition.log.watch(changed);
                self.read_partition(partition, &state.brokers, requested, remaining)
            });
            let mut result =
                read.unwrap_or_else(|error| self.failed(error, partition.ok().as_deref()));
            result.data.partition_index = *index;
            remaining.bytes = remaining.bytes.saturating_sub(result.size);
            remaining.is_first &= result.size == 0;
            result
        });
        results.collect()
    }

    fn failed(&self, error: ResponseError, partition: Option<&Partition>) -> PartitionResult {
        let mut data =
            PartitionData::default().with_error_code(error.code()).with_high_watermark(-1);
        let hint = partition.and_then(|partition| partition.leader_hint(error));
        if let Some((leader, epoch)) = hint.filter(|_| self.context.version >= 16) {
            data.current_leader.leader_id = leader.into();
            data.current_leader.leader_epoch = epoch;
        }
        PartitionResult { data, ..PartitionResult::default() }
    }

    fn read_partition(
        &self,
        partition: &Partition,
        brokers: &Brokers,
        requested: &FetchPartition,
        remaining: ResponseLimit,
    ) -> Result<PartitionResult, ResponseError> {
        match self.context.version {
            ..11 => partition.check_leader(self.context.broker, requested.current_leader_epoch)?,
            _ => partition.check_replica(self.context.broker, requested.current_leader_epoch)?,
        }
        let log = &partition.log;
        let data = PartitionData::default()
            .with_high_watermark(log.end())
            .with_last_stable_offset(log.visible_end(true))
            .with_log_start_offset(log.start())
            .with_aborted_transactions(None);
        let mut result = PartitionResult { data, ..PartitionResult::default() };
        let epoch_end = (requested.last_fetched_epoch >= 0)
            .then(|| {
                log.end_of_epoch(requested.last_fetched_epoch)
                    .ok_or(ResponseError::OffsetOutOfRange)
            })
            .transpose()?;
        if let Some(end) = epoch_end.filter(|end| *end < requested.fetch_offset) {
            result.data.diverging_epoch.epoch = requested.last_fetched_epoch;
            result.data.diverging_epoch.end_offset = end;
        } else if !(log.start()..=log.end()).contains(&requested.fetch_offset) {
            return Err(ResponseError::OffsetOutOfRange);
        } else if let Some(replica) = self.preferred_replica(partition, brokers) {
            result.data.preferred_read_replica = replica.into();
        } else {
            self.take_batches(log, requested, remaining, &mut result)?;
        }
        Ok(result)
    }

    /// A follower in the client's rack, if this broker leads from another.
    fn preferred_replica(&self, partition: &Partition, brokers: &Brokers) -> Option<i32> {
        let in_rack =
            |id: &i32| brokers[*id].running && brokers[*id].rack.as_ref() == Some(&self.rack);
        partition.leader.filter(|leader| *leader == self.context.broker && !in_rack(leader))?;
        partition.replicas.iter().copied().find(in_rack)
    }

    fn take_batches(
        &self,
        log: &Log,
        requested: &FetchPartition,
        remaining: ResponseLimit,
        result: &mut PartitionResult,
    ) -> Result<(), ResponseError> {
        let limit = remaining.bytes.min(requested.partition_max_bytes.max(0) as usize);
        let mut end = requested.fetch_offset;
        for batch in log.read(requested.fetch_offset, log.visible_end(self.read_committed)) {
            if self.context.version < 10 && batch.header().is_some_and(|header| header.is_zstd()) {
                return Err(ResponseError::UnsupportedCompressionType);
            }
            let len = batch.bytes.len();
            // A partition's first batch is whole or absent; only a later one is cut at the limit.
            let take = match result.size {
                0 if remaining.is_first || len <= limit => len,
                0 => 0,
                size => len.min(limit.saturating_sub(size)),
            };
            if take == 0 {
                break;
            }
            result.batches.push(batch.bytes.slice(..take));
            result.size += take;
            end = batch.end;
        }
        if self.read_committed {
            let aborted = log.producers.aborted(requested.fetch_offset, end).map(|transaction| {
                AbortedTransaction::default()
                    .with_producer_id(transaction.producer_id.into())
                    .with_first_offset(transaction.first_offset)
            });
            result.data.aborted_transactions = Some(aborted.filter(|_| result.size > 0).collect());
        }
        Ok(())
    }
}
