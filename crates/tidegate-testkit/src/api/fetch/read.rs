//! Reading a fetch's partitions under its byte limits.

use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::FetchPartition;
use kafka_protocol::messages::fetch_response::{AbortedTransaction, PartitionData};
use kafka_protocol::protocol::StrBytes;
use tokio::sync::Notify;

use super::session::Key;
use crate::api::Call;
use crate::log::Log;
use crate::state::{Brokers, Partition, State};

/// Kafka's default `fetch.max.bytes`, which caps what a client asks for.
const MAX_REPLY: i32 = 55 << 20;

pub(super) struct Reader {
    pub call: Call,
    min_bytes: usize,
    max_bytes: usize,
    read_committed: bool,
    rack: StrBytes,
}

/// What one partition has to say. Its batches are joined only when the reply is sent.
#[derive(Default)]
pub(super) struct Found {
    pub data: PartitionData,
    pub size: usize,
    batches: Vec<Bytes>,
}

/// What is left of the reply's limit.
#[derive(Clone, Copy)]
struct Room {
    bytes: usize,
    /// The reply's first batch is sent whole, whatever the limits.
    first: bool,
}

impl Found {
    /// Whether the client must hear of this at once, even without records.
    pub(super) fn is_urgent(&self) -> bool {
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
    pub(super) fn new(request: &FetchRequest, call: &Call) -> Self {
        let max_bytes = request.max_bytes.clamp(0, MAX_REPLY);
        Self {
            call: call.clone(),
            min_bytes: request.min_bytes.min(max_bytes.max(1)).max(0) as usize,
            max_bytes: max_bytes as usize,
            read_committed: request.isolation_level == 1,
            rack: request.rack_id.clone(),
        }
    }

    pub(super) fn suffices(&self, found: &[Found]) -> bool {
        found.is_empty()
            || found.iter().any(Found::is_urgent)
            || found.iter().map(|found| found.size).sum::<usize>() >= self.min_bytes
    }

    /// Reads each partition in turn, and has it notify `changed` of whatever happens next.
    pub(super) fn read(
        &self,
        state: &mut State,
        wanted: &[(Key, FetchPartition)],
        changed: &Arc<Notify>,
    ) -> Vec<Found> {
        let mut room = Room { bytes: self.max_bytes, first: true };
        let found = wanted.iter().map(|((topic, index), asked)| {
            let name = state.topics.name_of(topic);
            let mut partition = state.topics.find(topic).and_then(|topic| topic.partition(*index));
            let read = self.call.attempt_on(&name, *index, || {
                let partition = partition.as_mut().map_err(|error| *error)?;
                partition.log.watch(changed);
                self.read_partition(partition, &state.brokers, asked, room)
            });
            let mut found =
                read.unwrap_or_else(|error| self.failed(error, partition.ok().as_deref()));
            found.data.partition_index = *index;
            room.bytes = room.bytes.saturating_sub(found.size);
            room.first &= found.size == 0;
            found
        });
        found.collect()
    }

    fn failed(&self, error: ResponseError, partition: Option<&Partition>) -> Found {
        let mut data =
            PartitionData::default().with_error_code(error.code()).with_high_watermark(-1);
        let hint = partition.and_then(|partition| partition.leader_hint(error));
        if let Some((leader, epoch)) = hint.filter(|_| self.call.version >= 16) {
            data.current_leader.leader_id = leader.into();
            data.current_leader.leader_epoch = epoch;
        }
        Found { data, ..Found::default() }
    }

    fn read_partition(
        &self,
        partition: &Partition,
        brokers: &Brokers,
        asked: &FetchPartition,
        room: Room,
    ) -> Result<Found, ResponseError> {
        match self.call.version {
            ..11 => partition.check_leader(self.call.broker, asked.current_leader_epoch)?,
            _ => partition.check_replica(self.call.broker, asked.current_leader_epoch)?,
        }
        let log = &partition.log;
        let data = PartitionData::default()
            .with_high_watermark(log.end())
            .with_last_stable_offset(log.visible_end(true))
            .with_log_start_offset(log.start())
            .with_aborted_transactions(None);
        let mut found = Found { data, ..Found::default() };
        let epoch_end = (asked.last_fetched_epoch >= 0)
            .then(|| {
                log.end_of_epoch(asked.last_fetched_epoch).ok_or(ResponseError::OffsetOutOfRange)
            })
            .transpose()?;
        if let Some(end) = epoch_end.filter(|end| *end < asked.fetch_offset) {
            found.data.diverging_epoch.epoch = asked.last_fetched_epoch;
            found.data.diverging_epoch.end_offset = end;
        } else if !(log.start()..=log.end()).contains(&asked.fetch_offset) {
            return Err(ResponseError::OffsetOutOfRange);
        } else if let Some(replica) = self.nearer_replica(partition, brokers) {
            found.data.preferred_read_replica = replica.into();
        } else {
            self.take_batches(log, asked, room, &mut found)?;
        }
        Ok(found)
    }

    /// A follower in the client's rack, if this broker leads from another.
    fn nearer_replica(&self, partition: &Partition, brokers: &Brokers) -> Option<i32> {
        let near =
            |id: &i32| brokers[*id].running && brokers[*id].rack.as_ref() == Some(&self.rack);
        partition.leader.filter(|leader| *leader == self.call.broker && !near(leader))?;
        partition.replicas.iter().copied().find(near)
    }

    fn take_batches(
        &self,
        log: &Log,
        asked: &FetchPartition,
        room: Room,
        found: &mut Found,
    ) -> Result<(), ResponseError> {
        let limit = room.bytes.min(asked.partition_max_bytes.max(0) as usize);
        let mut end = asked.fetch_offset;
        for batch in log.read(asked.fetch_offset, log.visible_end(self.read_committed)) {
            if self.call.version < 10 && batch.header().is_some_and(|header| header.is_zstd()) {
                return Err(ResponseError::UnsupportedCompressionType);
            }
            let len = batch.bytes.len();
            // A partition's first batch is whole or absent; only a later one is cut at the limit.
            let take = match found.size {
                0 if room.first || len <= limit => len,
                0 => 0,
                size => len.min(limit.saturating_sub(size)),
            };
            if take == 0 {
                break;
            }
            found.batches.push(batch.bytes.slice(..take));
            found.size += take;
            end = batch.end;
        }
        if self.read_committed {
            let aborted = log.producers.aborted(asked.fetch_offset, end).map(|transaction| {
                AbortedTransaction::default()
                    .with_producer_id(transaction.producer_id.into())
                    .with_first_offset(transaction.first_offset)
            });
            found.data.aborted_transactions = Some(aborted.filter(|_| found.size > 0).collect());
        }
        Ok(())
    }
}
