//! Produce.
//!
//! Departures: replication takes no time, so `acks=all` is as quick as `acks=1`. A batch is stored
//! as it came and, except in a compacted topic, its records are not opened: malformed ones, and
//! timestamps far in the future, are accepted. Replicas share their producer state, so
//! a restart expires it only in the partitions that the broker then leads.

use std::collections::BTreeSet;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_request::PartitionProduceData;
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, LeaderIdAndEpoch, NodeEndpoint, PartitionProduceResponse,
    TopicProduceResponse,
};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};

use super::{Handler, Reply, RequestContext, code, endpoint};
use crate::log::{Batch, Header, Log, unpack};
use crate::request_log::RequestSummary;
use crate::state::{Participant, State, TopicConfig, TopicRef, Topics};
use crate::{Release, RequestedPartition};

/// From this version a transactional write adds its own partition to the transaction.
const FIRST_TRANSACTION_V2_VERSION: i16 = 12;

impl Handler for ProduceRequest {
    type Response = ProduceResponse;

    fn summary(&self, topics: &Topics) -> RequestSummary {
        RequestSummary::of(self.topic_data.iter().flat_map(|topic| {
            let name = topics.name_of(&TopicRef::new(&topic.name, topic.topic_id));
            topic.partition_data.iter().map(move |data| {
                let batch = data.records.as_deref().unwrap_or_default();
                let header = Header::parse(batch);
                let idempotent = header.filter(|header| header.producer_id >= 0);
                RequestedPartition {
                    bytes: batch.len(),
                    records: header.map_or(0, |header| header.count.max(0) as usize),
                    sequence: idempotent
                        .map(|h| (h.producer_id, h.producer_epoch, h.base_sequence)),
                    ..RequestedPartition::new(name.clone(), data.index)
                }
            })
        }))
    }

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let topics = self.topic_data.iter().map(|data| {
            let topic = TopicRef::new(&data.name, data.topic_id);
            let name = state.topics.name_of(&topic);
            let writes = data.partition_data.iter().map(|data| {
                PartitionWrite { request: self, context, topic: &topic, name: &name, data }
                    .respond(state)
            });
            TopicProduceResponse::default()
                .with_name(data.name.clone())
                .with_topic_id(data.topic_id)
                .with_partition_responses(writes.collect())
        });
        let topics: Vec<_> = topics.collect();
        let mut partitions = topics.iter().flat_map(|topic| &topic.partition_responses);
        if self.acks == 0 {
            // Hanging up is the only way to tell a client that expects no reply.
            return if partitions.any(|p| p.error_code != 0) {
                Reply::Close
            } else {
                Reply::Nothing
            };
        }
        let leaders: BTreeSet<i32> =
            partitions.map(|p| p.current_leader.leader_id.0).filter(|id| *id >= 0).collect();
        let endpoints = leaders
            .into_iter()
            .map(|id| endpoint!(NodeEndpoint, state.brokers[id]).with_node_id(id.into()))
            .collect();
        Reply::Now(ProduceResponse::default().with_responses(topics).with_node_endpoints(endpoints))
    }
}

/// One partition's part of a request.
struct PartitionWrite<'a> {
    request: &'a ProduceRequest,
    context: &'a RequestContext,
    topic: &'a TopicRef,
    name: &'a str,
    data: &'a PartitionProduceData,
}

impl PartitionWrite<'_> {
    fn respond(&self, state: &mut State) -> PartitionProduceResponse {
        let index = self.data.index;
        let mut response =
            PartitionProduceResponse::default().with_index(index).with_base_offset(-1);
        let result =
            self.context.with_faults_on(self.name, index, || self.store(state, &mut response));
        let Ok(partition) = state.topics.find(self.topic).and_then(|t| t.partition(index)) else {
            return response.with_error_code(code(result));
        };
        response.log_start_offset = partition.log.start();
        match result {
            Ok((offset, time)) => response.with_base_offset(offset).with_log_append_time_ms(time),
            Err(error) => {
                let hint = partition.leader_hint(error).filter(|_| self.context.version >= 10);
                let (leader, epoch) = hint.unwrap_or((-1, -1));
                response.with_error_code(error.code()).with_current_leader(
                    LeaderIdAndEpoch::default()
                        .with_leader_id(leader.into())
                        .with_leader_epoch(epoch),
                )
            }
        }
    }

    /// Returns the batch's offset and log append time. Notes any records at fault in `response`.
    fn store(
        &self,
        state: &mut State,
        response: &mut PartitionProduceResponse,
    ) -> Result<(i64, i64), ResponseError> {
        let bytes = self.data.records.clone().unwrap_or_default();
        self.check_destination(state, bytes.len())?;
        let header = check_format(&bytes, self.context.version)?;
        if header.is_transactional() {
            self.verify_transaction(state, &header)?;
        }
        let topic = state.topics.find(self.topic)?;
        if topic.config.compacted {
            check_keys(&header, &bytes, response)?;
        }
        let log = &topic.partition(self.data.index)?.log;
        if let Some(duplicate) = log.producers.find_duplicate(&header) {
            return Ok((duplicate.base_offset, duplicate.max_timestamp));
        }
        self.check_sequence(log, &header, state.settings.release)?;
        // A copy, so that the log does not keep the whole request alive.
        topic.append(self.data.index, Batch { header, bytes: bytes.to_vec() }, state.clock)
    }

    fn verify_transaction(&self, state: &mut State, header: &Header) -> Result<(), ResponseError> {
        let id = self.request.transactional_id.as_ref();
        let id = id.ok_or(ResponseError::TransactionalIdAuthorizationFailed)?;
        let producer = (header.producer_id, header.producer_epoch);
        let partition = Participant::Partition(self.name.into(), self.data.index);
        match state.verify_transactional_write(
            id,
            producer,
            partition,
            self.context.version >= FIRST_TRANSACTION_V2_VERSION,
        ) {
            Err(ResponseError::TransactionAbortable) if self.context.version < 11 => {
                Err(ResponseError::InvalidTxnState)
            }
            verified => verified,
        }
    }

    fn check_sequence(
        &self,
        log: &Log,
        header: &Header,
        release: Release,
    ) -> Result<(), ResponseError> {
        let starts_midway = header.base_sequence > 0 && !log.producers.contains(header.producer_id);
        if starts_midway && release == Release::Kafka2_1 {
            Err(ResponseError::UnknownProducerId)
        } else if starts_midway
            && header.is_transactional()
            && self.context.version >= FIRST_TRANSACTION_V2_VERSION
        {
            Err(ResponseError::OutOfOrderSequenceNumber)
        } else {
            log.producers.check(header)
        }
    }

    fn check_destination(&self, state: &mut State, size: usize) -> Result<(), ResponseError> {
        if !(-1..=1).contains(&self.request.acks) {
            return Err(ResponseError::InvalidRequiredAcks);
        }
        let topic = state.topics.find(self.topic)?;
        let TopicConfig { min_insync_replicas, max_message_bytes, .. } = topic.config;
        let partition = topic.partition(self.data.index)?;
        partition.check_leader(self.context.broker, -1)?;
        let in_sync = partition.replicas.iter().filter(|id| state.brokers[**id].running).count();
        if self.request.acks == -1 && in_sync < min_insync_replicas {
            Err(ResponseError::NotEnoughReplicas)
        } else if size > max_message_bytes {
            Err(ResponseError::MessageTooLarge)
        } else {
            Ok(())
        }
    }
}

/// A partition's data must be exactly one intact batch in format 2.
fn check_format(bytes: &[u8], version: i16) -> Result<Header, ResponseError> {
    let header = Header::parse(bytes).filter(|header| header.size == bytes.len() as i64);
    let header = header.ok_or(ResponseError::InvalidRecord)?;
    if header.is_zstd() && version < 7 {
        Err(ResponseError::UnsupportedCompressionType)
    } else if !header.checksum_matches(bytes) {
        Err(ResponseError::CorruptMessage)
    } else if header.count < 1
        || header.last_offset_delta != header.count - 1
        || header.base_offset != 0
        || header.is_control()
        || (header.producer_id >= 0 && header.base_sequence < 0)
    {
        Err(ResponseError::InvalidRecord)
    } else {
        Ok(header)
    }
}

fn check_keys(
    header: &Header,
    bytes: &Bytes,
    response: &mut PartitionProduceResponse,
) -> Result<(), ResponseError> {
    let records = unpack(header, bytes).ok_or(ResponseError::InvalidRecord)?;
    let keyless = (0..).zip(records).filter(|(_, record)| record.key().is_none());
    response.record_errors.extend(keyless.map(|(index, _)| {
        BatchIndexAndErrorMessage::default()
            .with_batch_index(index)
            .with_batch_index_error_message(Some("a compacted topic needs a key".into()))
    }));
    if response.record_errors.is_empty() { Ok(()) } else { Err(ResponseError::InvalidRecord) }
}
