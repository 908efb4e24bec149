//! Describing groups. Each protocol has a request of its own, which denies the other's groups.

use std::collections::BTreeMap;

use tidegate_wire::protocol::Embedded;
use tidegate_wire::protocol::messages::consumer_group_describe::{
    self as consumer, ConsumerGroupDescribeRequest,
};
use tidegate_wire::protocol::messages::consumer_protocol::ConsumerProtocolAssignment;
use tidegate_wire::protocol::messages::describe_groups::{self as classic, DescribeGroupsRequest};

use super::{GroupDescription, GroupState, GroupType, Member};
use crate::admin::dispatch::{Answers, Exchange, Item, Route, by_partition};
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

    async fn ask(broker: &Exchange<'_>, items: &[&Self]) -> Result<Answers<Self>> {
        let (mut answers, mut groups) = (Vec::new(), Self::keys(items));
        if broker.version::<ConsumerGroupDescribeRequest>().is_some() {
            let group_ids = std::mem::take(&mut groups);
            let request = ConsumerGroupDescribeRequest { group_ids, ..Default::default() };
            for told in broker.send(request).await?.groups {
                match ErrorCode::new(told.error_code) {
                    ErrorCode::GROUP_ID_NOT_FOUND | ErrorCode::UNSUPPORTED_VERSION => {
                        groups.push(told.group_id);
                    }
                    _ => answers.push((told.group_id.clone(), consumer_group(broker, told))),
                }
            }
        }
        if !groups.is_empty() {
            let request = DescribeGroupsRequest { groups, ..Default::default() };
            for told in broker.send(request).await?.groups {
                answers.push((told.group_id.clone(), classic_group(broker, told)));
            }
        }
        Ok(answers)
    }
}

fn consumer_group(
    broker: &Exchange<'_>,
    told: consumer::DescribedGroup,
) -> Result<GroupDescription> {
    broker.check(told.error_code, told.error_message.as_deref())?;
    let partitions = |assignment: consumer::Assignment| {
        in_order(assignment.topic_partitions.into_iter().map(|t| (t.topic_name, t.partitions)))
    };
    let members = told.members.into_iter().map(|member| Member {
        id: member.member_id,
        instance_id: member.instance_id,
        client_id: member.client_id,
        host: member.client_host,
        assignment: partitions(member.assignment),
        target_assignment: Some(partitions(member.target_assignment)),
    });
    Ok(GroupDescription {
        id: told.group_id,
        group_type: GroupType::Consumer,
        protocol_type: CONSUMER.into(),
        state: GroupState::parse(&told.group_state),
        assignor: told.assignor_name,
        coordinator: broker.id(),
        members: by_id(members),
    })
}

fn classic_group(broker: &Exchange<'_>, told: classic::DescribedGroup) -> Result<GroupDescription> {
    broker.check(told.error_code, told.error_message.as_deref())?;
    let state = GroupState::parse(&told.group_state);
    if state == GroupState::Dead {
        // This is how brokers before Kafka 4.0 say that there is no such group.
        broker.check(ErrorCode::GROUP_ID_NOT_FOUND.get(), None)?;
    }
    let consumers = told.protocol_type == CONSUMER;
    let members = told.members.into_iter().map(|member| {
        // These bytes are another client's. If they make no sense, the rest is still worth showing.
        let assigned = ConsumerProtocolAssignment::from_bytes(&member.member_assignment).ok();
        let topics = assigned.filter(|_| consumers).into_iter();
        let topics = topics.flat_map(|(assigned, _)| assigned.assigned_partitions);
        Member {
            id: member.member_id,
            instance_id: member.group_instance_id,
            client_id: member.client_id,
            host: member.client_host,
            assignment: in_order(topics.map(|topic| (topic.topic, topic.partitions))),
            target_assignment: None,
        }
    });
    Ok(GroupDescription {
        id: told.group_id,
        group_type: GroupType::Classic,
        protocol_type: told.protocol_type,
        state,
        assignor: told.protocol_data,
        coordinator: broker.id(),
        members: by_id(members),
    })
}

fn in_order(topics: impl Iterator<Item = (String, Vec<i32>)>) -> Vec<TopicPartition> {
    let partitions: BTreeMap<_, _> = by_partition(topics, |index| (index, ()));
    partitions.into_keys().collect()
}

fn by_id(members: impl Iterator<Item = Member>) -> Vec<Member> {
    let mut members = Vec::from_iter(members);
    members.sort_by(|a, b| a.id.cmp(&b.id));
    members
}
