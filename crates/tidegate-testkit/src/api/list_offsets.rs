//! ListOffsets.
//!
//! Departures: there is no tiered storage, so the earliest local offset is the earliest, and there
//! is no latest tiered one.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_offsets_request::ListOffsetsPartition;
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};

use super::{Handler, Reply, RequestContext};
use crate::RequestedPartition;
use crate::log::{Log, StoredBatch};
use crate::request_log::RequestSummary;
use crate::state::{State, Topics};

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
const EARLIEST_LOCAL: i64 = -4;

impl Handler for ListOffsetsRequest {
    type Response = ListOffsetsResponse;

    fn summary(&self, _: &Topics) -> RequestSummary {
        RequestSummary::of(self.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|requested| {
                RequestedPartition::new(topic.name.as_str(), requested.partition_index)
                    .at(requested.timestamp)
            })
        }))
    }

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let read_committed = self.isolation_level == 1;
        let topics = self.topics.iter().map(|topic| {
            let list = |requested| {
                list(&mut state.topics, context, &topic.name, requested, read_committed)
            };
            ListOffsetsTopicResponse::default()
                .with_name(topic.name.clone())
                .with_partitions(topic.partitions.iter().map(list).collect())
        });
        Reply::Now(ListOffsetsResponse::default().with_topics(topics.collect()))
    }
}

fn list(
    topics: &mut Topics,
    context: &RequestContext,
    topic: &str,
    requested: &ListOffsetsPartition,
    read_committed: bool,
) -> ListOffsetsPartitionResponse {
    let index = requested.partition_index;
    let response = ListOffsetsPartitionResponse::default().with_partition_index(index);
    let found = context.with_faults_on(topic, index, || {
        let partition = topics.partition(topic, index)?;
        partition.check_leader(context.broker, requested.current_leader_epoch)?;
        let log = &partition.log;
        let found = search(log, requested.timestamp, log.visible_end(read_committed));
        Ok::<_, ResponseError>(found.map(|(offset, time)| (offset, time, log.epoch_at(offset))))
    });
    match found {
        Ok(Some((offset, timestamp, epoch))) => response
            .with_offset(offset)
            .with_timestamp(timestamp)
            .with_leader_epoch(if context.version >= 4 { epoch } else { -1 }),
        Ok(None) => response,
        Err(error) => response.with_error_code(error.code()),
    }
}

/// The offset and timestamp that answer `query`, among the offsets before `end`.
fn search(log: &Log, query: i64, end: i64) -> Option<(i64, i64)> {
    let batches = || log.read(log.start(), end);
    let newest =
        |batch: &StoredBatch| batch.header().filter(|h| !h.is_control()).map(|h| h.max_timestamp);
    let time = match query {
        LATEST => return Some((end, -1)),
        EARLIEST | EARLIEST_LOCAL => return Some((log.start(), -1)),
        MAX_TIMESTAMP => batches().filter_map(newest).max()?,
        ..0 => return None,
        time => time,
    };
    batches()
        .filter(|batch| newest(batch) >= Some(time))
        .flat_map(StoredBatch::records)
        .find(|record| record.timestamp() >= time && record.offset() >= log.start())
        .map(|record| (record.offset(), record.timestamp()))
}
