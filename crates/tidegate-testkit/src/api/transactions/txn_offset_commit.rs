//! TxnOffsetCommit.
//!
//! Departures: at the commit these offsets replace the group's, even ones committed in between.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::txn_offset_commit_request::TxnOffsetCommitRequestPartition;
use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kafka_protocol::messages::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};

use crate::RequestedPartition;
use crate::api::groups::checked_offset;
use crate::api::{Handler, Reply, RequestContext, code};
use crate::group::MemberIdentity;
use crate::request_log::RequestSummary;
use crate::state::{Participant, State, Topics};

impl Handler for TxnOffsetCommitRequest {
    type Response = TxnOffsetCommitResponse;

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
                    add_pending_offset(self, state, context, &topic.name, requested)
                });
                TxnOffsetCommitResponsePartition::default()
                    .with_partition_index(requested.partition_index)
                    .with_error_code(code(result))
            });
            TxnOffsetCommitResponseTopic::default()
                .with_name(topic.name.clone())
                .with_partitions(partitions.collect())
        });
        Reply::Now(TxnOffsetCommitResponse::default().with_topics(topics.collect()))
    }
}

fn add_pending_offset(
    request: &TxnOffsetCommitRequest,
    state: &mut State,
    context: &RequestContext,
    topic: &str,
    requested: &TxnOffsetCommitRequestPartition,
) -> Result<(), ResponseError> {
    state.topics.partition(topic, requested.partition_index)?;
    state.group(context, &request.group_id, true)?;
    let producer = (request.producer_id.0, request.producer_epoch);
    let participant = Participant::Group(request.group_id.to_string());
    match state.verify_transactional_write(
        &request.transactional_id,
        producer,
        participant,
        context.version >= 5,
    ) {
        Err(ResponseError::TransactionAbortable) if context.version < 4 => {
            Err(ResponseError::InvalidTxnState)
        }
        verified => verified,
    }?;
    let group = state.group(context, &request.group_id, true)?;
    let identity =
        MemberIdentity::new(&request.member_id, &request.group_instance_id, request.generation_id);
    group.check_transactional_commit(identity)?;
    let offset = checked_offset(
        requested.committed_offset,
        requested.committed_leader_epoch,
        &requested.committed_metadata,
    )?;
    let pending = group.offsets.pending.entry(producer.0).or_default();
    pending.insert((topic.into(), requested.partition_index), offset);
    Ok(())
}
