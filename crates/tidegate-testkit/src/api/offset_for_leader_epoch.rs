//! OffsetForLeaderEpoch.
//!
//! Departures: the log remembers every epoch, even one that wrote nothing or was truncated away,
//! so the reply's epoch is always the one asked for.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_for_leader_epoch_request::OffsetForLeaderPartition;
use kafka_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use kafka_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};

use super::{Handler, Reply, RequestContext};
use crate::RequestedPartition;
use crate::request_log::RequestSummary;
use crate::state::{State, Topics};

impl Handler for OffsetForLeaderEpochRequest {
    type Response = OffsetForLeaderEpochResponse;

    fn summary(&self, _: &Topics) -> RequestSummary {
        RequestSummary::of(self.topics.iter().flat_map(|requested| {
            requested
                .partitions
                .iter()
                .map(|p| RequestedPartition::new(requested.topic.as_str(), p.partition))
        }))
    }

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let topics = self.topics.iter().map(|requested| {
            let ends = requested
                .partitions
                .iter()
                .map(|p| end(&mut state.topics, context, &requested.topic, p));
            OffsetForLeaderTopicResult::default()
                .with_topic(requested.topic.clone())
                .with_partitions(ends.collect())
        });
        Reply::Now(OffsetForLeaderEpochResponse::default().with_topics(topics.collect()))
    }
}

fn end(
    topics: &mut Topics,
    context: &RequestContext,
    topic: &str,
    requested: &OffsetForLeaderPartition,
) -> EpochEndOffset {
    let found = context.with_faults_on(topic, requested.partition, || {
        let partition = topics.partition(topic, requested.partition)?;
        partition.check_leader(context.broker, requested.current_leader_epoch)?;
        Ok::<_, ResponseError>(partition.log.end_of_epoch(requested.leader_epoch))
    });
    let response = EpochEndOffset::default().with_partition(requested.partition);
    match found {
        Ok(Some(end)) => response.with_leader_epoch(requested.leader_epoch).with_end_offset(end),
        Ok(None) => response,
        Err(error) => response.with_error_code(error.code()),
    }
}
