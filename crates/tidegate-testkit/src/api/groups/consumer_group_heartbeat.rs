//! ConsumerGroupHeartbeat.
//!
//! Departures: a group with classic members refuses to migrate. Regular expressions are resolved at
//! once, in Rust's syntax, which is close to RE2's. The assignors balance as Kafka's do but may
//! choose other partitions, and ignore racks.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use tokio::time::Instant;

use crate::api::{Handler, Reply, RequestContext};
use crate::group::consumer::{
    ASSIGNORS, JOIN_EPOCH, Member, Partitions, STATIC_LEAVE_EPOCH, by_topic, compile_pattern,
};
use crate::state::{ApiError, State};

impl Handler for ConsumerGroupHeartbeatRequest {
    type Response = ConsumerGroupHeartbeatResponse;

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        Reply::Now(context.with_faults(|| heartbeat(self, state, context)).unwrap_or_else(
            |failure| {
                ConsumerGroupHeartbeatResponse::default()
                    .with_error_code(failure.error.code())
                    .with_error_message(failure.message.map(Into::into))
            },
        ))
    }
}

fn heartbeat(
    request: &ConsumerGroupHeartbeatRequest,
    state: &mut State,
    context: &RequestContext,
) -> Result<ConsumerGroupHeartbeatResponse, ApiError> {
    check(request, context.version)?;
    let joining = request.member_epoch == JOIN_EPOCH;
    state.group(context, &request.group_id, joining)?;
    let id = if request.member_id.is_empty() {
        state.new_member_id(&context.client_id)
    } else {
        request.member_id.clone()
    };
    let new_member =
        Member::new(context.client_id.clone(), Instant::now() + state.settings.session_timeout);
    let group = state.groups.entry(request.group_id.to_string()).or_default().consumer(joining)?;
    let (epoch, assigned) = group.heartbeat(&id, request, new_member, &state.topics)?;
    Ok(ConsumerGroupHeartbeatResponse::default()
        .with_member_id(Some(id))
        .with_member_epoch(epoch)
        .with_heartbeat_interval_ms(state.settings.heartbeat_interval.as_millis() as i32)
        .with_assignment(assigned.as_ref().map(assignment)))
}

fn check(request: &ConsumerGroupHeartbeatRequest, version: i16) -> Result<(), ApiError> {
    let joining = request.member_epoch == JOIN_EPOCH;
    let subscribes =
        request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some();
    let owns_nothing = request.topic_partitions.as_ref().is_some_and(Vec::is_empty);
    let rules = [
        (request.group_id.is_empty(), "the group id is empty"),
        (request.member_id.is_empty() && (version > 0 || !joining), "the member id is empty"),
        (request.instance_id.as_deref() == Some(""), "the instance id is empty"),
        (request.rack_id.as_deref() == Some(""), "the rack id is empty"),
        (request.member_epoch < STATIC_LEAVE_EPOCH, "the member epoch is below -2"),
        (
            request.member_epoch == STATIC_LEAVE_EPOCH && request.instance_id.is_none(),
            "epoch -2 needs an instance id",
        ),
        (joining && request.rebalance_timeout_ms < 0, "joining needs a rebalance timeout"),
        (joining && !owns_nothing, "joining needs an empty list of partitions"),
        (joining && !subscribes, "joining needs a subscription"),
    ];
    if let Some((_, why)) = rules.into_iter().find(|(broken, _)| *broken) {
        return Err(ApiError::new(ResponseError::InvalidRequest, why));
    }
    if let Some(name) = request.server_assignor.as_deref().filter(|name| !ASSIGNORS.contains(name))
    {
        let why = format!("there is no assignor {name:?}, only {ASSIGNORS:?}");
        return Err(ApiError::new(ResponseError::UnsupportedAssignor, why));
    }
    match request.subscribed_topic_regex.as_deref().map(compile_pattern) {
        Some(Err(why)) => {
            Err(ApiError::new(ResponseError::InvalidRegularExpression, why.to_string()))
        }
        _ => Ok(()),
    }
}

fn assignment(partitions: &Partitions) -> Assignment {
    let topics = by_topic(partitions).into_iter().map(|(id, partitions)| {
        TopicPartitions::default().with_topic_id(id).with_partitions(partitions)
    });
    Assignment::default().with_topic_partitions(topics.collect())
}
