//! OffsetCommit.
//!
//! Departures: offsets never expire. A consumer-protocol member must give its current epoch, as in
//! Kafka 4.1; later releases accept an older one for partitions held since then.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_commit_request::OffsetCommitRequestPartition;
use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};
use kafka_protocol::protocol::StrBytes;

use crate::RequestedPartition;
use crate::api::{Call, Handler, Reply, code};
use crate::group::{MemberIdentity, OffsetAndMetadata};
use crate::journal::Summary;
use crate::state::{State, Topics};

/// Kafka's default `offset.metadata.max.bytes`.
const MAX_METADATA: usize = 4096;

impl Handler for OffsetCommitRequest {
    type Response = OffsetCommitResponse;

    fn summary(&self, _: &Topics) -> Summary {
        Summary::of(self.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|p| {
                RequestedPartition::new(topic.name.as_str(), p.partition_index)
                    .at(p.committed_offset)
            })
        }))
    }

    fn handle(&self, state: &mut State, call: &Call) -> Reply<Self::Response> {
        let topics = self.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|asked| {
                let commit = || commit(self, state, call, &topic.name, asked);
                OffsetCommitResponsePartition::default()
                    .with_partition_index(asked.partition_index)
                    .with_error_code(code(call.attempt_on(
                        &topic.name,
                        asked.partition_index,
                        commit,
                    )))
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
    call: &Call,
    topic: &str,
    asked: &OffsetCommitRequestPartition,
) -> Result<(), ResponseError> {
    state.topics.partition(topic, asked.partition_index)?;
    let epoch = request.generation_id_or_member_epoch;
    let group = match state.group(call, &request.group_id, epoch < 0) {
        Err(ResponseError::GroupIdNotFound) if call.version < 9 => {
            Err(ResponseError::IllegalGeneration)
        }
        found => found,
    }?;
    group.check_commit(
        MemberIdentity::new(&request.member_id, &request.group_instance_id, epoch),
        call.version,
    )?;
    let offset = checked_offset(
        asked.committed_offset,
        asked.committed_leader_epoch,
        &asked.committed_metadata,
    )?;
    group.offsets.committed.insert((topic.into(), asked.partition_index), offset);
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
    Ok(OffsetAndMetadata { offset, leader_epoch, metadata })
}
