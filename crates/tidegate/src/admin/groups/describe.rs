//! Describing groups. Each protocol has a request of its own, which does not find the other's groups.

use std::collections::BTreeMap;

use tidegate_wire::protocol::Embedded;
use tidegate_wire::protocol::messages::consumer_group_describe::{
    self as consumer, ConsumerGroupDescribeRequest,
};
use tidegate_wire::protocol::messages::consumer_protocol::ConsumerProtocolAssignment;
use tidegate_wire::protocol::messages::describe_groups::{self as classic, DescribeGroupsRequest};
use tidegate_wire::protocol::messages::share_group_describe::{
    self as share, ShareGroupDescribeRequest,
};

use super::{GroupDescription, GroupState, GroupType, Member};
use crate::admin::dispatch::{BrokerConnection, Item, ItemResults, Route, by_partition};
use crate::error::{ErrorCode, Result};
use crate::topic::TopicPartition;

/// The protocol type of groups whose assignments are partitions.
const CONSUMER: &str = "consumer";

#[derive(PartialEq)]
pub(super) struct DescribeGroup(pub(super) String);

impl Item for DescribeGroup {
    type Key = String;
    type Value = GroupDescription;
    const WRITES: bool = false;

    fn key(&self) -> String {
        self.0.clone()
    }

    fn action(&self) -> String {
        format!("describe group `{}`", self.0)
    }

    fn route(&self) -> Route<'_> {
        Route::coordinator(&self.0)
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let mut item_results = consumer_groups(broker, Self::keys(items)).await?;
        let mut groups = Self::keys(items);
        groups.retain(|group| !item_results.contains_key(group));
        if !groups.is_empty() {
            let request = DescribeGroupsRequest { groups, ..Default::default() };
            for group in broker.send(request).await?.groups {
                item_results.insert(group.group_id.clone(), classic_group(broker, group));
            }
        }
        item_results.extend(share_groups(broker, not_found(&item_results)).await?);
        // A classic group becomes a consumer group when such a member joins, perhaps just now.
        item_results.extend(consumer_groups(broker, not_found(&item_results)).await?);
        Ok(item_results.into_iter().collect())
    }
}

type Described = BTreeMap<String, Result<GroupDescription>>;

fn not_found(described: &Described) -> Vec<String> {
    let missing = described.iter().filter(|(_, result)| is_not_found(result));
    missing.map(|(group, _)| group.clone()).collect()
}

/// Whether the answer to one protocol's request leaves a group to the others.
fn is_of_another_type(code: i16) -> bool {
    matches!(ErrorCode::new(code), ErrorCode::GROUP_ID_NOT_FOUND | ErrorCode::UNSUPPORTED_VERSION)
}

/// Those of these groups that speak the consumer protocol.
async fn consumer_groups(
    broker: &BrokerConnection<'_>,
    group_ids: Vec<String>,
) -> Result<Described> {
    if group_ids.is_empty() || broker.version::<ConsumerGroupDescribeRequest>().is_none() {
        return Ok(Described::new());
    }
    let request = ConsumerGroupDescribeRequest { group_ids, ..Default::default() };
    let mut groups = broker.send(request).await?.groups;
    name_topics(broker, &mut groups).await?;
    let groups = groups.into_iter().filter(|group| !is_of_another_type(group.error_code));
    Ok(groups.map(|group| (group.group_id.clone(), consumer_group(broker, group))).collect())
}

/// Those of these groups that are share groups.
async fn share_groups(broker: &BrokerConnection<'_>, group_ids: Vec<String>) -> Result<Described> {
    if group_ids.is_empty() || broker.version::<ShareGroupDescribeRequest>().is_none() {
        return Ok(Described::new());
    }
    let request = ShareGroupDescribeRequest { group_ids, ..Default::default() };
    let groups = broker.send(request).await?.groups.into_iter();
    let groups = groups.filter(|group| !is_of_another_type(group.error_code));
    Ok(groups.map(|group| (group.group_id.clone(), share_group(broker, group))).collect())
}

fn is_not_found(result: &Result<GroupDescription>) -> bool {
    result.as_ref().is_err_and(|error| error.code() == Some(ErrorCode::GROUP_ID_NOT_FOUND))
}

/// Kafka names the topics of an assignment, but some other servers give only their ids.
async fn name_topics(
    broker: &BrokerConnection<'_>,
    groups: &mut [consumer::DescribedGroup],
) -> Result<()> {
    let mut unnamed = Vec::new();
    for member in groups.iter_mut().flat_map(|group| &mut group.members) {
        for assignment in [&mut member.assignment, &mut member.target_assignment] {
            unnamed.extend(
                assignment.topic_partitions.iter_mut().filter(|topic| topic.topic_name.is_empty()),
            );
        }
    }
    if unnamed.is_empty() {
        return Ok(());
    }
    let topics = broker.metadata(None).await?.topics;
    let names = BTreeMap::from_iter(topics.into_iter().map(|topic| (topic.topic_id, topic.name)));
    for topic in unnamed {
        topic.topic_name = names.get(&topic.topic_id).cloned().flatten().unwrap_or_default();
    }
    Ok(())
}

fn consumer_group(
    broker: &BrokerConnection<'_>,
    group: consumer::DescribedGroup,
) -> Result<GroupDescription> {
    broker.check(group.error_code, group.error_message.as_deref())?;
    let partitions = |assignment: consumer::Assignment| {
        // A topic that is still without a name has been deleted.
        let named = assignment.topic_partitions.into_iter().filter(|t| !t.topic_name.is_empty());
        sorted_partitions(named.map(|topic| (topic.topic_name, topic.partitions)))
    };
    let members = group.members.into_iter().map(|member| Member {
        id: member.member_id,
        instance_id: member.instance_id,
        client_id: member.client_id,
        host: member.client_host,
        assignment: partitions(member.assignment),
        target_assignment: Some(partitions(member.target_assignment)),
    });
    Ok(GroupDescription {
        id: group.group_id,
        group_type: GroupType::Consumer,
        protocol_type: CONSUMER.into(),
        state: GroupState::parse(&group.group_state),
        assignor: group.assignor_name,
        coordinator: broker.id(),
        members: sorted_by_id(members),
    })
}

fn share_group(
    broker: &BrokerConnection<'_>,
    group: share::DescribedGroup,
) -> Result<GroupDescription> {
    broker.check(group.error_code, group.error_message.as_deref())?;
    let members = group.members.into_iter().map(|member| {
        let topics = member.assignment.topic_partitions.into_iter();
        let named = topics.filter(|topic| !topic.topic_name.is_empty());
        Member {
            id: member.member_id,
            instance_id: None,
            client_id: member.client_id,
            host: member.client_host,
            assignment: sorted_partitions(named.map(|topic| (topic.topic_name, topic.partitions))),
            target_assignment: None,
        }
    });
    Ok(GroupDescription {
        id: group.group_id,
        group_type: GroupType::Share,
        protocol_type: "share".into(),
        state: GroupState::parse(&group.group_state),
        assignor: group.assignor_name,
        coordinator: broker.id(),
        members: sorted_by_id(members),
    })
}

fn classic_group(
    broker: &BrokerConnection<'_>,
    group: classic::DescribedGroup,
) -> Result<GroupDescription> {
    broker.check(group.error_code, group.error_message.as_deref())?;
    let state = GroupState::parse(&group.group_state);
    if state == GroupState::Dead {
        // This is how brokers before Kafka 4.0 say that there is no such group.
        broker.check(ErrorCode::GROUP_ID_NOT_FOUND.get(), None)?;
    }
    let is_consumer_group = group.protocol_type == CONSUMER;
    let members = group.members.into_iter().map(|member| {
        // These bytes are another client's. If they make no sense, the rest is still worth showing.
        let assigned = ConsumerProtocolAssignment::from_bytes(&member.member_assignment).ok();
        let topics = assigned.filter(|_| is_consumer_group).into_iter();
        let topics = topics.flat_map(|(assigned, _)| assigned.assigned_partitions);
        Member {
            id: member.member_id,
            instance_id: member.group_instance_id,
            client_id: member.client_id,
            host: member.client_host,
            assignment: sorted_partitions(topics.map(|topic| (topic.topic, topic.partitions))),
            target_assignment: None,
        }
    });
    Ok(GroupDescription {
        id: group.group_id,
        group_type: GroupType::Classic,
        protocol_type: group.protocol_type,
        state,
        assignor: group.protocol_data,
        coordinator: broker.id(),
        members: sorted_by_id(members),
    })
}

fn sorted_partitions(topics: impl Iterator<Item = (String, Vec<i32>)>) -> Vec<TopicPartition> {
    let partitions: BTreeMap<_, _> = by_partition(topics, |index| (index, ()));
    partitions.into_keys().collect()
}

fn sorted_by_id(members: impl Iterator<Item = Member>) -> Vec<Member> {
    let mut members = Vec::from_iter(members);
    members.sort_by(|a, b| a.id.cmp(&b.id));
    members
}
