//! OffsetDelete.
//!
//! Departures: offsets in an open transaction are not deleted.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_delete_response::{
    OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};
use kafka_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};

use crate::api::{Handler, Reply, RequestContext, code};
use crate::request_log::{RequestSummary, RequestedPartition};
use crate::state::{State, Topics};

impl Handler for OffsetDeleteRequest {
    type Response = OffsetDeleteResponse;

    fn summary(&self, _: &Topics) -> RequestSummary {
        RequestSummary::of(self.topics.iter().flat_map(|topic| {
            let indexes = topic.partitions.iter().map(|requested| requested.partition_index);
            indexes.map(|index| RequestedPartition::new(topic.name.as_str(), index))
        }))
    }

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        // An error that names no topic is the whole group's.
        let deleted = context.with_faults_on("", None, || {
            state.group(context, &self.group_id, false)?;
            let topics = self.topics.iter().map(|topic| {
                let partitions = topic.partitions.iter().map(|requested| {
                    let deleted =
                        context.with_faults_on(&topic.name, requested.partition_index, || {
                            delete(
                                state,
                                context,
                                &self.group_id,
                                &topic.name,
                                requested.partition_index,
                            )
                        });
                    OffsetDeleteResponsePartition::default()
                        .with_partition_index(requested.partition_index)
                        .with_error_code(code(deleted))
                });
                OffsetDeleteResponseTopic::default()
                    .with_name(topic.name.clone())
                    .with_partitions(partitions.collect())
            });
            Ok::<_, ResponseError>(topics.collect())
        });
        let response = OffsetDeleteResponse::default();
        Reply::Now(match deleted {
            Ok(topics) => response.with_topics(topics),
            Err(error) => response.with_error_code(error.code()),
        })
    }
}

fn delete(
    state: &mut State,
    context: &RequestContext,
    group: &str,
    topic: &str,
    index: i32,
) -> Result<(), ResponseError> {
    state.topics.partition(topic, index)?;
    let group = state.group(context, group, false)?;
    if group.subscribes_to(topic) {
        return Err(ResponseError::GroupSubscribedToTopic);
    }
    group.offsets.committed.remove(&(topic.into(), index));
    Ok(())
}
