//! ShareAcknowledge.
//!
//! Departures: there are no dead letters. A reply never names the new leader.

use kafka_protocol::ResponseError;
use kafka_protocol::messages as earlier;
use kafka_protocol::messages::share_acknowledge_response::{
    LeaderIdAndEpoch, PartitionData, ShareAcknowledgeTopicResponse,
};
use uuid::Uuid;

use super::messages::{ShareAcknowledgeRequest, ShareAcknowledgeResponse};
use super::{CLOSE_EPOCH, OPEN_EPOCH};
use crate::RequestedPartition;
use crate::api::{Handler, Reply, RequestContext, code};
use crate::group::share::RENEW;
use crate::request_log::RequestSummary;
use crate::state::{ShareSessionKey, State, Topics};

impl Handler for ShareAcknowledgeRequest {
    type Response = ShareAcknowledgeResponse;

    fn summary(&self, topics: &Topics) -> RequestSummary {
        RequestSummary::of(self.earlier.topics.iter().flat_map(|topic| {
            let name = topics.name_of_id(topic.topic_id);
            topic.partitions.iter().map(move |it| RequestedPartition::new(name, it.partition_index))
        }))
    }

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let request = &self.earlier;
        let response = earlier::ShareAcknowledgeResponse::default().with_error_message(None);
        let session = match request.share_session_epoch {
            OPEN_EPOCH => Err(ResponseError::InvalidShareSessionEpoch),
            epoch => {
                state.enter_share_session(context, (&request.group_id, &request.member_id), epoch)
            }
        };
        let session = match session {
            Ok(session) => session,
            Err(error) => {
                let earlier = response.with_error_code(error.code());
                return Reply::Now(ShareAcknowledgeResponse { earlier, lock_duration_ms: 0 });
            }
        };
        let topics = request.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|partition| {
                let batches = partition.acknowledgement_batches.iter();
                let batches =
                    batches.map(|it| (it.first_offset, it.last_offset, &it.acknowledge_types[..]));
                let key = (topic.topic_id, partition.partition_index);
                let result = acknowledge(
                    state,
                    context,
                    &session,
                    key,
                    &Vec::from_iter(batches),
                    self.is_renew_ack,
                );
                let leader = LeaderIdAndEpoch::default().with_leader_id(-1).with_leader_epoch(-1);
                PartitionData::default()
                    .with_partition_index(key.1)
                    .with_error_code(code(result))
                    .with_current_leader(leader)
            });
            ShareAcknowledgeTopicResponse::default()
                .with_topic_id(topic.topic_id)
                .with_partitions(partitions.collect())
        });
        let earlier = response.with_responses(topics.collect());
        if request.share_session_epoch == CLOSE_EPOCH {
            state.close_share_session(&session);
        }
        let lock_duration_ms = state.share_config(&session.group).lock_duration.as_millis() as i32;
        Reply::Now(ShareAcknowledgeResponse { earlier, lock_duration_ms })
    }
}

pub(super) fn acknowledge(
    state: &mut State,
    context: &RequestContext,
    session: &ShareSessionKey,
    partition: (Uuid, i32),
    batches: &[(i64, i64, &[i8])],
    may_renew: bool,
) -> Result<(), ResponseError> {
    let topic = state.topics.name_of_id(partition.0).to_owned();
    context.with_faults_on(&topic, partition.1, || {
        if !may_renew && batches.iter().any(|(.., types)| types.contains(&RENEW)) {
            return Err(ResponseError::InvalidRequest);
        }
        let config = state.share_config(&session.group);
        let (share, log) = state.share_partition(session, partition, &config)?;
        share.acknowledge(&session.member, batches, &config)?;
        log.wake();
        Ok(())
    })
}
