//! DeleteRecords.
//!
//! Departures: it works on compacted topics too.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_records_request::DeleteRecordsPartition;
use kafka_protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};

use crate::api::{Handler, Reply, RequestContext, code};
use crate::request_log::{RequestSummary, RequestedPartition};
use crate::state::{State, Topics};

const HIGH_WATERMARK: i64 = -1;

impl Handler for DeleteRecordsRequest {
    type Response = DeleteRecordsResponse;

    fn summary(&self, _: &Topics) -> RequestSummary {
        RequestSummary::of(self.topics.iter().flat_map(|topic| {
            let indexes = topic.partitions.iter().map(|requested| requested.partition_index);
            indexes.map(|index| RequestedPartition::new(topic.name.as_str(), index))
        }))
    }

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let topics = self.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|requested| {
                let start = context.with_faults_on(&topic.name, requested.partition_index, || {
                    delete(&mut state.topics, context.broker, &topic.name, requested)
                });
                DeleteRecordsPartitionResult::default()
                    .with_partition_index(requested.partition_index)
                    .with_low_watermark(start.unwrap_or(-1))
                    .with_error_code(code(start))
            });
            DeleteRecordsTopicResult::default()
                .with_name(topic.name.clone())
                .with_partitions(partitions.collect())
        });
        Reply::Now(DeleteRecordsResponse::default().with_topics(topics.collect()))
    }
}

/// Returns the log's new start.
fn delete(
    topics: &mut Topics,
    broker: i32,
    topic: &str,
    requested: &DeleteRecordsPartition,
) -> Result<i64, ResponseError> {
    let partition = topics.partition(topic, requested.partition_index)?;
    partition.check_leader(broker, -1)?;
    let log = &mut partition.log;
    match requested.offset {
        HIGH_WATERMARK => log.delete_before(log.end()),
        offset if (0..=log.end()).contains(&offset) => log.delete_before(offset),
        _ => return Err(ResponseError::OffsetOutOfRange),
    }
    Ok(log.start())
}
