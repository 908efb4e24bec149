//! Fetch.
//!
//! Departures: followers are never behind. A reply can span what would be several segments. A full
//! session cache evicts its oldest session, however busy. Replica fetches are not served.

mod read;
mod session;

use std::collections::BTreeSet;
use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, NodeEndpoint};
use kafka_protocol::messages::{FetchRequest, FetchResponse};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use self::read::{PartitionResult, Reader};
pub(crate) use self::session::FetchSessions;
use self::session::{FetchContext, PartitionKey};
use super::{Handler, Reply, RequestContext, endpoint};
use crate::RequestedPartition;
use crate::request_log::RequestSummary;
use crate::state::{State, TopicRef, Topics, millis};

const SESSION_ERRORS: [ResponseError; 3] = [
    ResponseError::FetchSessionIdNotFound,
    ResponseError::InvalidFetchSessionEpoch,
    ResponseError::FetchSessionTopicIdError,
];

impl Handler for FetchRequest {
    type Response = FetchResponse;

    fn summary(&self, topics: &Topics) -> RequestSummary {
        let requested_partitions = self.topics.iter().flat_map(|topic| {
            let name = topics.name_of(&TopicRef::new(&topic.topic, topic.topic_id));
            topic.partitions.iter().map(move |requested| RequestedPartition {
                bytes: requested.partition_max_bytes.max(0) as usize,
                ..RequestedPartition::new(name.clone(), requested.partition)
                    .at(requested.fetch_offset)
            })
        });
        let forgotten = session::forgotten(self)
            .map(|(topic, index)| RequestedPartition::new(topics.name_of(&topic), index));
        RequestSummary {
            forgotten: forgotten.collect(),
            session: Some((self.session_id, self.session_epoch)),
            max_wait: Some(millis(self.max_wait_ms)),
            ..RequestSummary::of(requested_partitions)
        }
    }

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let fetch = context
            .check_top_level_error(|error| SESSION_ERRORS.contains(&error))
            .and_then(|()| session::new_context(state, context.broker, self));
        let response = FetchResponse::default();
        match fetch {
            Err(error) => Reply::Now(response.with_error_code(error.code())),
            Ok(fetch) if context.throttle().is_some() => {
                let session_id = if fetch.incremental { fetch.id } else { 0 };
                Reply::Now(response.with_session_id(session_id))
            }
            Ok(fetch) => {
                let deadline = Instant::now() + millis(self.max_wait_ms);
                Reply::Later(Box::pin(long_poll(Reader::new(self, context), fetch, deadline)))
            }
        }
    }
}

/// Reads, and again whenever one of the partitions changes, until there is enough or time is up.
async fn long_poll(reader: Reader, fetch: FetchContext, deadline: Instant) -> FetchResponse {
    let changed = Arc::new(Notify::new());
    loop {
        {
            let state = &mut *reader.context.shared.lock();
            let results = reader.read(state, &fetch.partitions, &changed);
            if reader.is_satisfied(&results) || Instant::now() >= deadline {
                return respond(state, reader.context.broker, fetch, results);
            }
        }
        let _ = timeout_at(deadline, changed.notified()).await;
    }
}

fn respond(
    state: &mut State,
    broker: i32,
    fetch: FetchContext,
    results: Vec<PartitionResult>,
) -> FetchResponse {
    let response = FetchResponse::default().with_session_id(fetch.id);
    let updates = state.brokers[broker].sessions.filter_response(fetch, results);
    let leaders: BTreeSet<i32> =
        updates.iter().map(|(_, result)| result.data.current_leader.leader_id.0).collect();
    let endpoints = leaders
        .into_iter()
        .filter(|id| *id >= 0)
        .map(|id| endpoint!(NodeEndpoint, state.brokers[id]).with_node_id(id.into()));
    response.with_node_endpoints(endpoints.collect()).with_responses(by_topic(updates))
}

/// Groups neighbours only, so that the order in which partitions were read is kept.
fn by_topic(updates: Vec<(PartitionKey, PartitionResult)>) -> Vec<FetchableTopicResponse> {
    let mut topics: Vec<FetchableTopicResponse> = Vec::new();
    for ((topic, _), result) in updates {
        match topics.last_mut() {
            Some(last) if last.topic == topic.name && last.topic_id == topic.id => {
                last.partitions.push(result.into_data());
            }
            _ => topics.push(
                FetchableTopicResponse::default()
                    .with_topic(topic.name)
                    .with_topic_id(topic.id)
                    .with_partitions(vec![result.into_data()]),
            ),
        }
    }
    topics
}
