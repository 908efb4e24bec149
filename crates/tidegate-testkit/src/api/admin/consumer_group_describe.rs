//! ConsumerGroupDescribe.
//!
//! Departures: there are no authorized operations, and no group is ever seen `Assigning`.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::consumer_group_describe_response::{
    Assignment, DescribedGroup, Member, TopicPartitions,
};
use kafka_protocol::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse};

use super::CLIENT_HOST;
use crate::api::{Handler, Reply, RequestContext, text};
use crate::group::consumer::{Partitions, by_topic};
use crate::state::{State, Topics};

const CONSUMER_PROTOCOL: i8 = 1;

impl Handler for ConsumerGroupDescribeRequest {
    type Response = ConsumerGroupDescribeResponse;

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let groups = self.group_ids.iter().map(|id| {
            context
                .with_faults(|| describe(state, context, id))
                .unwrap_or_else(|error| DescribedGroup::default().with_error_code(error.code()))
                .with_group_id(id.clone())
        });
        Reply::Now(ConsumerGroupDescribeResponse::default().with_groups(groups.collect()))
    }
}

fn describe(
    state: &mut State,
    context: &RequestContext,
    id: &str,
) -> Result<DescribedGroup, ResponseError> {
    let group_state = state.group(context, id, false)?.state_name();
    let group = state.groups.entry(id.into()).or_default().consumer(false)?;
    let members = group.members.iter().map(|(id, member)| {
        Member::default()
            .with_member_id(id.clone())
            .with_instance_id(member.instance_id.clone())
            .with_rack_id(member.rack.clone())
            .with_member_epoch(member.epoch)
            .with_client_id(member.client_id.clone())
            .with_client_host(CLIENT_HOST.into())
            .with_subscribed_topic_names(member.topics.clone())
            .with_subscribed_topic_regex(member.pattern.as_ref().map(|(source, _)| source.clone()))
            .with_assignment(assignment(&member.assigned, &state.topics))
            .with_target_assignment(assignment(&member.target, &state.topics))
            .with_member_type(CONSUMER_PROTOCOL)
    });
    Ok(DescribedGroup::default()
        .with_group_state(group_state.into())
        .with_group_epoch(group.epoch)
        .with_assignment_epoch(group.epoch)
        .with_assignor_name(group.assignor().into())
        .with_members(members.collect()))
}

fn assignment(partitions: &Partitions, topics: &Topics) -> Assignment {
    let topics = by_topic(partitions).into_iter().map(|(id, partitions)| {
        TopicPartitions::default()
            .with_topic_id(id)
            .with_topic_name(text(topics.name_of_id(id)))
            .with_partitions(partitions)
    });
    Assignment::default().with_topic_partitions(topics.collect())
}
