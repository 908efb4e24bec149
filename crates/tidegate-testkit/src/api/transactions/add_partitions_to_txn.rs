//! AddPartitionsToTxn.
//!
//! Departures: versions 4 and up, which are for brokers, are refused as unauthorized.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};

use super::at_coordinator;
use crate::RequestedPartition;
use crate::api::{Handler, Reply, RequestContext, code};
use crate::request_log::RequestSummary;
use crate::state::{Participant, State, Topics};

impl Handler for AddPartitionsToTxnRequest {
    type Response = AddPartitionsToTxnResponse;

    fn summary(&self, _: &Topics) -> RequestSummary {
        RequestSummary::of(
            requested_partitions(self).map(|(topic, index)| RequestedPartition::new(topic, index)),
        )
    }

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let response = AddPartitionsToTxnResponse::default();
        if context.version >= 4 {
            return Reply::Now(
                response.with_error_code(ResponseError::ClusterAuthorizationFailed.code()),
            );
        }
        let id = &self.v3_and_below_transactional_id;
        let producer = (self.v3_and_below_producer_id.0, self.v3_and_below_producer_epoch);
        let all_exist = requested_partitions(self)
            .all(|(topic, index)| state.topics.partition(topic, index).is_ok());
        let mut add = |topic: &str, index| {
            state.topics.partition(topic, index)?;
            if !all_exist {
                return Err(ResponseError::OperationNotAttempted);
            }
            let partition = Participant::Partition(topic.into(), index);
            at_coordinator(state, context, id, 2, |state| {
                state.add_to_transaction(id, producer, partition)
            })
        };
        let topics = self.v3_and_below_topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|&index| {
                let added = context.with_faults_on(&topic.name, index, || add(&topic.name, index));
                AddPartitionsToTxnPartitionResult::default()
                    .with_partition_index(index)
                    .with_partition_error_code(code(added))
            });
            AddPartitionsToTxnTopicResult::default()
                .with_name(topic.name.clone())
                .with_results_by_partition(partitions.collect())
        });
        Reply::Now(response.with_results_by_topic_v3_and_below(topics.collect()))
    }
}

fn requested_partitions(request: &AddPartitionsToTxnRequest) -> impl Iterator<Item = (&str, i32)> {
    let topics = request.v3_and_below_topics.iter();
    topics.flat_map(|topic| topic.partitions.iter().map(|index| (topic.name.as_str(), *index)))
}
