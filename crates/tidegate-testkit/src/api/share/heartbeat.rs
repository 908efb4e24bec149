//! ShareGroupHeartbeat.
//!
//! Departures: a topic is assigned at once. The assignor balances each topic by itself, and is not sticky. A group may
//! be of any size.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::share_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::{ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse};
use tokio::time::Instant;

use crate::api::{Handler, Reply, RequestContext};
use crate::group::consumer::{JOIN_EPOCH, LEAVE_EPOCH, Partitions, by_topic};
use crate::group::share::ShareMember;
use crate::state::State;

impl Handler for ShareGroupHeartbeatRequest {
    type Response = ShareGroupHeartbeatResponse;

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let failed = |error: ResponseError| Self::Response::default().with_error_code(error.code());
        Reply::Now(context.with_faults(|| heartbeat(self, state, context)).unwrap_or_else(failed))
    }
}

fn heartbeat(
    request: &ShareGroupHeartbeatRequest,
    state: &mut State,
    context: &RequestContext,
) -> Result<ShareGroupHeartbeatResponse, ResponseError> {
    let ShareGroupHeartbeatRequest { group_id, member_id: id, member_epoch: epoch, .. } = request;
    let (joining, topics) = (*epoch == JOIN_EPOCH, request.subscribed_topic_names.as_ref());
    if group_id.is_empty()
        || id.is_empty()
        || *epoch < LEAVE_EPOCH
        || (joining && topics.is_none_or(Vec::is_empty))
    {
        return Err(ResponseError::InvalidRequest);
    }
    let response = ShareGroupHeartbeatResponse::default()
        .with_member_id(Some(id.clone()))
        .with_heartbeat_interval_ms(state.settings.heartbeat_interval.as_millis() as i32);
    let deadline = Instant::now() + state.settings.session_timeout;
    let (group, all_topics) = state.share_group(context, group_id, joining)?;
    if *epoch == LEAVE_EPOCH {
        group.members.remove(id).ok_or(ResponseError::UnknownMemberId)?;
        return Ok(response.with_member_epoch(LEAVE_EPOCH));
    }
    if joining {
        let (client_id, topics, assigned) =
            (context.client_id.clone(), [].into(), Partitions::new());
        let member =
            ShareMember { client_id, topics, epoch: 0, previous_epoch: 0, assigned, deadline };
        group.members.insert(id.clone(), member);
    }
    let member = group.members.get_mut(id).ok_or(ResponseError::UnknownMemberId)?;
    if ![member.epoch, member.previous_epoch].contains(epoch) {
        return Err(ResponseError::FencedMemberEpoch);
    }
    member.deadline = deadline;
    if let Some(topics) = topics {
        member.topics = topics.iter().map(|topic| topic.to_string()).collect();
    }

    let target = group.target(id, all_topics);
    let member = group.members.get_mut(id).ok_or(ResponseError::UnknownMemberId)?;
    let is_changed = joining || target != member.assigned;
    if is_changed {
        group.epoch += 1;
        member.previous_epoch = std::mem::replace(&mut member.epoch, group.epoch);
        member.assigned = target;
    }
    let assignment = (is_changed || topics.is_some()).then(|| {
        let topics = by_topic(&member.assigned).into_iter().map(|(id, partitions)| {
            TopicPartitions::default().with_topic_id(id).with_partitions(partitions)
        });
        Assignment::default().with_topic_partitions(topics.collect())
    });
    Ok(response.with_member_epoch(member.epoch).with_assignment(assignment))
}
