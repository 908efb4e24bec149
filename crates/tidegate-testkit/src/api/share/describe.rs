//! ShareGroupDescribe.
//!
//! Departures: racks and authorized operations are not given.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::share_group_describe_response::{
    Assignment, DescribedGroup, Member, TopicPartitions,
};
use kafka_protocol::messages::{ShareGroupDescribeRequest, ShareGroupDescribeResponse};

use crate::api::admin::CLIENT_HOST;
use crate::api::{Handler, Reply, RequestContext, text};
use crate::group::consumer::by_topic;
use crate::state::State;

impl Handler for ShareGroupDescribeRequest {
    type Response = ShareGroupDescribeResponse;

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let groups = self.group_ids.iter().map(|id| {
            let failed =
                |error: ResponseError| DescribedGroup::default().with_error_code(error.code());
            let described = context.with_faults(|| describe(state, context, id));
            described.unwrap_or_else(failed).with_group_id(id.clone())
        });
        Reply::Now(ShareGroupDescribeResponse::default().with_groups(groups.collect()))
    }
}

fn describe(
    state: &mut State,
    context: &RequestContext,
    id: &str,
) -> Result<DescribedGroup, ResponseError> {
    let (group, topics) = state.share_group(context, id, false)?;
    let members = group.members.iter().map(|(id, member)| {
        let topics = by_topic(&member.assigned).into_iter().map(|(topic, partitions)| {
            TopicPartitions::default()
                .with_topic_id(topic)
                .with_topic_name(text(topics.name_of_id(topic)))
                .with_partitions(partitions)
        });
        Member::default()
            .with_member_id(id.clone())
            .with_member_epoch(member.epoch)
            .with_client_id(member.client_id.clone())
            .with_client_host(CLIENT_HOST.into())
            .with_subscribed_topic_names(member.topics.iter().map(|topic| text(topic)).collect())
            .with_assignment(Assignment::default().with_topic_partitions(topics.collect()))
    });
    Ok(DescribedGroup::default()
        .with_group_state(group.state_name().into())
        .with_group_epoch(group.epoch)
        .with_assignment_epoch(group.epoch)
        .with_assignor_name("simple".into())
        .with_members(members.collect()))
}
