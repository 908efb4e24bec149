//! OffsetFetch.
//!
//! Departures: version 1 has no field for an error of the whole group, and gets no partitions.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse};

use crate::RequestedPartition;
use crate::api::{Handler, Reply, RequestContext, text};
use crate::group::{Group, MemberIdentity, OffsetAndMetadata, Offsets};
use crate::request_log::RequestSummary;
use crate::state::{State, Topics};

impl Handler for OffsetFetchRequest {
    type Response = OffsetFetchResponse;

    fn summary(&self, _: &Topics) -> RequestSummary {
        let groups = self.groups.iter().cloned().chain([single_group(self)]);
        RequestSummary::of(groups.filter_map(|group| group.topics).flatten().flat_map(|topic| {
            let named = move |index| RequestedPartition::new(topic.name.as_str(), index);
            topic.partition_indexes.into_iter().map(named)
        }))
    }

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let mut fetch_group = |requested: &OffsetFetchRequestGroup| {
            let group =
                OffsetFetchResponseGroup::default().with_group_id(requested.group_id.clone());
            match fetch(state, context, requested, self.require_stable) {
                Ok(topics) => group.with_topics(topics),
                Err(error) => group.with_error_code(error.code()),
            }
        };
        let response = OffsetFetchResponse::default();
        if context.version >= 8 {
            return Reply::Now(response.with_groups(self.groups.iter().map(fetch_group).collect()));
        }
        let group = fetch_group(&single_group(self));
        let topics = group.topics.into_iter().map(in_old_layout).collect();
        Reply::Now(response.with_error_code(group.error_code).with_topics(topics))
    }
}

/// What a request before version 8 asks, in the later layout.
fn single_group(request: &OffsetFetchRequest) -> OffsetFetchRequestGroup {
    let topics = request.topics.clone().map(|topics| {
        let topics = topics.into_iter().map(|topic| {
            OffsetFetchRequestTopics::default()
                .with_name(topic.name)
                .with_partition_indexes(topic.partition_indexes)
        });
        topics.collect()
    });
    OffsetFetchRequestGroup::default().with_group_id(request.group_id.clone()).with_topics(topics)
}

fn fetch(
    state: &mut State,
    context: &RequestContext,
    requested: &OffsetFetchRequestGroup,
    require_stable: bool,
) -> Result<Vec<OffsetFetchResponseTopics>, ResponseError> {
    context.check_top_level_error(|error| error != ResponseError::UnstableOffsetCommit)?;
    let absent = Group::default();
    let group = match state.group(context, &requested.group_id, false) {
        Err(ResponseError::GroupIdNotFound) => &absent,
        found => found?,
    };
    let member_id = requested.member_id.clone().unwrap_or_default();
    group.check_fetch(MemberIdentity::new(&member_id, &None, requested.member_epoch))?;
    let topics =
        partitions_to_fetch(requested, &group.offsets).into_iter().map(|(topic, indexes)| {
            let partitions = indexes.into_iter().map(|index| {
                let key = (topic.to_string(), index);
                let found = context.with_faults_on(topic, index, || {
                    if require_stable && group.offsets.is_unstable(&key) {
                        Err(ResponseError::UnstableOffsetCommit)
                    } else {
                        Ok(group.offsets.committed.get(&key).cloned())
                    }
                });
                partition(index, found)
            });
            OffsetFetchResponseTopics::default()
                .with_name(text(topic))
                .with_partitions(partitions.collect())
        });
    Ok(topics.collect())
}

/// The partitions named, or else all that have an offset.
fn partitions_to_fetch<'a>(
    requested: &'a OffsetFetchRequestGroup,
    offsets: &'a Offsets,
) -> BTreeMap<&'a str, Vec<i32>> {
    let mut partitions_to_fetch = BTreeMap::<&str, Vec<i32>>::new();
    for topic in requested.topics.iter().flatten() {
        partitions_to_fetch.entry(&topic.name).or_default().extend(&topic.partition_indexes);
    }
    for (topic, index) in offsets.committed.keys().filter(|_| requested.topics.is_none()) {
        partitions_to_fetch.entry(topic).or_default().push(*index);
    }
    partitions_to_fetch
}

fn partition(
    index: i32,
    found: Result<Option<OffsetAndMetadata>, ResponseError>,
) -> OffsetFetchResponsePartitions {
    let error_code = found.as_ref().err().map_or(0, ResponseError::code);
    let committed = found.ok().flatten().unwrap_or(OffsetAndMetadata::at(-1));
    OffsetFetchResponsePartitions::default()
        .with_partition_index(index)
        .with_error_code(error_code)
        .with_committed_offset(committed.offset)
        .with_committed_leader_epoch(committed.leader_epoch)
        .with_metadata(Some(committed.metadata))
}

fn in_old_layout(topic: OffsetFetchResponseTopics) -> OffsetFetchResponseTopic {
    let partitions = topic.partitions.into_iter().map(|new| {
        OffsetFetchResponsePartition::default()
            .with_partition_index(new.partition_index)
            .with_error_code(new.error_code)
            .with_committed_offset(new.committed_offset)
            .with_committed_leader_epoch(new.committed_leader_epoch)
            .with_metadata(new.metadata)
    });
    OffsetFetchResponseTopic::default().with_name(topic.name).with_partitions(partitions.collect())
}
