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

use self::read::{Found, Reader};
pub(crate) use self::session::Sessions;
use self::session::{Context, Key};
use super::{Call, Handler, Reply, endpoint};
use crate::RequestedPartition;
use crate::journal::Summary;
use crate::state::{State, TopicRef, Topics, millis};

const SESSION_ERRORS: [ResponseError; 3] = [
    ResponseError::FetchSessionIdNotFound,
    ResponseError::InvalidFetchSessionEpoch,
    ResponseError::FetchSessionTopicIdError,
];

impl Handler for FetchRequest {
    type Response = FetchResponse;

    fn summary(&self, topics: &Topics) -> Summary {
        let named = self.topics.iter().flat_map(|topic| {
            let name = topics.name_of(&TopicRef::new(&topic.topic, topic.topic_id));
            topic.partitions.iter().map(move |asked| RequestedPartition {
                bytes: asked.partition_max_bytes.max(0) as usize,
                ..RequestedPartition::new(name.clone(), asked.partition).at(asked.fetch_offset)
            })
        });
        let forgotten = session::forgotten(self)
            .map(|(topic, index)| RequestedPartition::new(topics.name_of(&topic), index));
        Summary {
            forgotten: forgotten.collect(),
            session: Some((self.session_id, self.session_epoch)),
            max_wait: Some(millis(self.max_wait_ms)),
            ..Summary::of(named)
        }
    }

    fn handle(&self, state: &mut State, call: &Call) -> Reply<Self::Response> {
        let context = call
            .check_whole(|error| SESSION_ERRORS.contains(&error))
            .and_then(|()| session::enter(state, call.broker, self));
        let response = FetchResponse::default();
        match context {
            Err(error) => Reply::Now(response.with_error_code(error.code())),
            Ok(context) if call.throttle().is_some() => {
                Reply::Now(response.with_session_id(if context.incremental {
                    context.id
                } else {
                    0
                }))
            }
            Ok(context) => {
                let deadline = Instant::now() + millis(self.max_wait_ms);
                Reply::Later(Box::pin(poll(Reader::new(self, call), context, deadline)))
            }
        }
    }
}

/// Reads, and again whenever one of the partitions changes, until there is enough or time is up.
async fn poll(reader: Reader, context: Context, deadline: Instant) -> FetchResponse {
    let changed = Arc::new(Notify::new());
    loop {
        {
            let state = &mut *reader.call.shared.lock();
            let found = reader.read(state, &context.wanted, &changed);
            if reader.suffices(&found) || Instant::now() >= deadline {
                return respond(state, reader.call.broker, context, found);
            }
        }
        let _ = timeout_at(deadline, changed.notified()).await;
    }
}

fn respond(state: &mut State, broker: i32, context: Context, found: Vec<Found>) -> FetchResponse {
    let response = FetchResponse::default().with_session_id(context.id);
    let news = state.brokers[broker].sessions.leave(context, found);
    let leaders: BTreeSet<i32> =
        news.iter().map(|(_, found)| found.data.current_leader.leader_id.0).collect();
    let endpoints = leaders
        .into_iter()
        .filter(|id| *id >= 0)
        .map(|id| endpoint!(NodeEndpoint, state.brokers[id]).with_node_id(id.into()));
    response.with_node_endpoints(endpoints.collect()).with_responses(by_topic(news))
}

/// Groups neighbours only, so that the order in which partitions were read is kept.
fn by_topic(news: Vec<(Key, Found)>) -> Vec<FetchableTopicResponse> {
    let mut topics: Vec<FetchableTopicResponse> = Vec::new();
    for ((topic, _), found) in news {
        match topics.last_mut() {
            Some(last) if last.topic == topic.name && last.topic_id == topic.id => {
                last.partitions.push(found.into_data());
            }
            _ => topics.push(
                FetchableTopicResponse::default()
                    .with_topic(topic.name)
                    .with_topic_id(topic.id)
                    .with_partitions(vec![found.into_data()]),
            ),
        }
    }
    topics
}
