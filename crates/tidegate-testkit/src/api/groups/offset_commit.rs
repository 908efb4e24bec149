//! OffsetCommit.
//!
//! Departures: a request's own retention time is ignored. A consumer-protocol member must give its
//! current epoch, as in Kafka 4.1; later releases accept an older one for partitions held since then.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_commit_request::OffsetCommitRequestPartition;
use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};
use kafka_protocol::protocol::StrBytes;

use crate::RequestedPartition;
use crate::api::{Handler, Reply, RequestContext, code};
use crate::group::{MemberIdentity, OffsetAndMetadata};
use crate::request_log::RequestSummary;
use crate::state::{State, Topics};

/// Kafka's default `offset.metadata.max.bytes`.
const MAX_METADATA: usize = 4096;

impl Handler for OffsetCommitRequest {
    type Response = OffsetCommitResponse;

    fn summary(&self, _: &Topics) -> RequestSummary {
        RequestSummary::of(self.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|p| {
                RequestedPartition::new(topic.name.as_str(), p.partition_index)
                    .at(p.committed_offset)
            })
        }))
    }

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let topics = self.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|requested| {
                let result = context.with_faults_on(&topic.name, requested.partition_index, || {
                    commit(self, state, context, &topic.name, requested)
                });
                OffsetCommitResponsePartition::default()
                    .with_partition_index(requested.partition_index)
                    .with_error_code(code(result))
            });
            OffsetCommitResponseTopic::default()
                .with_name(topic.name.clone())
                .with_partitions(partitions.collect())
        });
        Reply::Now(OffsetCommitResponse::default().with_topics(topics.collect()))
    }
}

fn commit(
    request: &OffsetCommitRequest,
    state: &mut State,
    context: &RequestContext,
    topic: &str,
    requested: &OffsetCommitRequestPartition,
) -> Result<(), ResponseError> {
    state.topics.partition(topic, requested.partition_index)?;
    let epoch = request.generation_id_or_member_epoch;
    let group = match state.group(context, &request.group_id, epoch < 0) {
        Err(ResponseError::GroupIdNotFound) if context.version < 9 => {
            Err(ResponseError::IllegalGeneration)
        }
        found => found,
    }?;
    group.check_commit(
        MemberIdentity::new(&request.member_id, &request.group_instance_id, epoch),
        context.version,
    )?;
    let offset = checked_offset(
        requested.committed_offset,
        requested.committed_leader_epoch,
        &requested.committed_metadata,
    )?;
    group.offsets.committed.insert((topic.into(), requested.partition_index), offset);
    Ok(())
}

pub(in crate::api) fn checked_offset(
    offset: i64,
    leader_epoch: i32,
    metadata: &Option<StrBytes>,
) -> Result<OffsetAndMetadata, ResponseError> {
    let metadata = metadata.clone().unwrap_or_default();
    if metadata.len() > MAX_METADATA {
        return Err(ResponseError::OffsetMetadataTooLarge);
    }
    Ok(OffsetAndMetadata { leader_epoch, metadata, ..OffsetAndMetadata::at(offset) })
}
