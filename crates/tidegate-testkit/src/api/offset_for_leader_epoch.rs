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

use super::{Call, Handler, Reply};
use crate::RequestedPartition;
use crate::journal::Summary;
use crate::state::{State, Topics};

impl Handler for OffsetForLeaderEpochRequest {
    type Response = OffsetForLeaderEpochResponse;

    fn summary(&self, _: &Topics) -> Summary {
        Summary::of(self.topics.iter().flat_map(|asked| {
            asked
                .partitions
                .iter()
                .map(|p| RequestedPartition::new(asked.topic.as_str(), p.partition))
        }))
    }

    fn handle(&self, state: &mut State, call: &Call) -> Reply<Self::Response> {
        let topics = self.topics.iter().map(|asked| {
            let ends =
                asked.partitions.iter().map(|p| end(&mut state.topics, call, &asked.topic, p));
            OffsetForLeaderTopicResult::default()
                .with_topic(asked.topic.clone())
                .with_partitions(ends.collect())
        });
        Reply::Now(OffsetForLeaderEpochResponse::default().with_topics(topics.collect()))
    }
}

fn end(
    topics: &mut Topics,
    call: &Call,
    topic: &str,
    asked: &OffsetForLeaderPartition,
) -> EpochEndOffset {
    let found = call.attempt_on(topic, asked.partition, || {
        let partition = topics.partition(topic, asked.partition)?;
        partition.check_leader(call.broker, asked.current_leader_epoch)?;
        Ok::<_, ResponseError>(partition.log.end_of_epoch(asked.leader_epoch))
    });
    let answer = EpochEndOffset::default().with_partition(asked.partition);
    match found {
        Ok(Some(end)) => answer.with_leader_epoch(asked.leader_epoch).with_end_offset(end),
        Ok(None) => answer,
        Err(error) => answer.with_error_code(error.code()),
    }
}
