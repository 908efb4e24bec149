//! DescribeShareGroupOffsets, AlterShareGroupOffsets and DeleteShareGroupOffsets.
//!
//! Departures: a partition is described only from its first fetch on, and a start offset never trails.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_share_group_offsets_response::{
    AlterShareGroupOffsetsResponsePartition, AlterShareGroupOffsetsResponseTopic,
};
use kafka_protocol::messages::delete_share_group_offsets_response::DeleteShareGroupOffsetsResponseTopic;
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup;
use kafka_protocol::messages::describe_share_group_offsets_response::{
    DescribeShareGroupOffsetsResponseGroup, DescribeShareGroupOffsetsResponsePartition,
    DescribeShareGroupOffsetsResponseTopic,
};
use kafka_protocol::messages::{
    self as earlier, AlterShareGroupOffsetsRequest, AlterShareGroupOffsetsResponse,
    DeleteShareGroupOffsetsRequest, DeleteShareGroupOffsetsResponse,
};

use super::messages::{DescribeShareGroupOffsetsRequest, DescribeShareGroupOffsetsResponse};
use crate::api::{Handler, Reply, RequestContext, code, text};
use crate::group::share::{ShareGroup, SharePartition};
use crate::state::{State, Topics};

impl Handler for DescribeShareGroupOffsetsRequest {
    type Response = DescribeShareGroupOffsetsResponse;

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let mut lags = Vec::new();
        let groups = self.earlier.groups.iter().map(|requested| {
            let found =
                context.with_faults(|| state.share_group(context, &requested.group_id, false));
            let described = DescribeShareGroupOffsetsResponseGroup::default()
                .with_group_id(requested.group_id.clone())
                .with_error_message(None);
            match found {
                Ok((group, topics)) => {
                    described.with_topics(describe(requested, group, topics, &mut lags))
                }
                Err(ResponseError::GroupIdNotFound) => described,
                Err(error) => described.with_error_code(error.code()),
            }
        });
        let earlier =
            earlier::DescribeShareGroupOffsetsResponse::default().with_groups(groups.collect());
        Reply::Now(DescribeShareGroupOffsetsResponse { earlier, lags })
    }
}

fn describe(
    requested: &DescribeShareGroupOffsetsRequestGroup,
    group: &ShareGroup,
    topics: &Topics,
    lags: &mut Vec<i64>,
) -> Vec<DescribeShareGroupOffsetsResponseTopic> {
    let described = topics.iter().map(|topic| {
        let is_wanted = |index| {
            let mut named = requested.topics.iter().flatten();
            requested.topics.is_none()
                || named.any(|it| *it.topic_name.0 == *topic.name && it.partitions.contains(&index))
        };
        let partitions = (0..).zip(&topic.partitions).filter_map(|(index, partition)| {
            let share = group.partitions.get(&(topic.id, index)).filter(|_| is_wanted(index))?;
            lags.push(share.lag(partition.log.end()));
            let described = DescribeShareGroupOffsetsResponsePartition::default()
                .with_partition_index(index)
                .with_start_offset(share.start)
                .with_leader_epoch(partition.log.epoch())
                .with_error_message(None);
            Some(described)
        });
        DescribeShareGroupOffsetsResponseTopic::default()
            .with_topic_name(text(&topic.name))
            .with_topic_id(topic.id)
            .with_partitions(partitions.collect())
    });
    described.filter(|topic| !topic.partitions.is_empty()).collect()
}

impl Handler for AlterShareGroupOffsetsRequest {
    type Response = AlterShareGroupOffsetsResponse;

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let (group, topics) =
            match context.with_faults(|| find_empty(state, context, &self.group_id, true)) {
                Ok(found) => found,
                Err(error) => {
                    return Reply::Now(Self::Response::default().with_error_code(error.code()));
                }
            };
        let responses = self.topics.iter().map(|requested| {
            let id = topics.get(&requested.topic_name).map(|topic| topic.id).unwrap_or_default();
            let partitions = requested.partitions.iter().map(|requested_partition| {
                let (index, start) =
                    (requested_partition.partition_index, requested_partition.start_offset);
                let altered = topics.partition(&requested.topic_name, index).map(|_| {
                    group.partitions.insert((id, index), SharePartition::at(start.max(0)))
                });
                AlterShareGroupOffsetsResponsePartition::default()
                    .with_partition_index(index)
                    .with_error_code(code(altered))
            });
            AlterShareGroupOffsetsResponseTopic::default()
                .with_topic_name(requested.topic_name.clone())
                .with_topic_id(id)
                .with_partitions(partitions.collect())
        });
        Reply::Now(Self::Response::default().with_responses(responses.collect()))
    }
}

impl Handler for DeleteShareGroupOffsetsRequest {
    type Response = DeleteShareGroupOffsetsResponse;

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let (group, topics) =
            match context.with_faults(|| find_empty(state, context, &self.group_id, false)) {
                Ok(found) => found,
                Err(error) => {
                    return Reply::Now(Self::Response::default().with_error_code(error.code()));
                }
            };
        let responses = self.topics.iter().map(|requested| {
            let id = topics.get(&requested.topic_name).map(|topic| topic.id);
            group.partitions.retain(|(topic, _), _| Ok(*topic) != id);
            DeleteShareGroupOffsetsResponseTopic::default()
                .with_topic_name(requested.topic_name.clone())
                .with_topic_id(id.unwrap_or_default())
                .with_error_code(code(id))
        });
        Reply::Now(Self::Response::default().with_responses(responses.collect()))
    }
}

fn find_empty<'a>(
    state: &'a mut State,
    context: &RequestContext,
    id: &str,
    create: bool,
) -> Result<(&'a mut ShareGroup, &'a mut Topics), ResponseError> {
    let (group, topics) = state.share_group(context, id, create)?;
    if group.members.is_empty() { Ok((group, topics)) } else { Err(ResponseError::NonEmptyGroup) }
}
