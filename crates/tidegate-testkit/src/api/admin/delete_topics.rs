//! DeleteTopics.
//!
//! Departures: a topic is gone from every broker at once.

use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse};
use uuid::Uuid;

use super::distinct;
use crate::api::{Handler, Reply, RequestContext, code, text};
use crate::request_log::RequestSummary;
use crate::state::{State, TopicRef, Topics};

impl Handler for DeleteTopicsRequest {
    type Response = DeleteTopicsResponse;

    fn summary(&self, topics: &Topics) -> RequestSummary {
        RequestSummary::of_topics(requested_topics(self).map(|topic| topics.name_of(&topic)))
    }

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let results =
            distinct(requested_topics(self), TopicRef::clone).map(|(topic, named_once)| {
                let name = state.topics.name_of(&topic);
                let deleted = context.with_faults_on(&name, None, || {
                    named_once.map_err(|failure| failure.error)?;
                    state.topics.find(&topic)?;
                    state.delete_topic(&name)
                });
                DeletableTopicResult::default()
                    .with_name(Some(text(&name)))
                    .with_topic_id(topic.id)
                    .with_error_code(code(deleted))
            });
        Reply::Now(DeleteTopicsResponse::default().with_responses(results.collect()))
    }
}

fn requested_topics(request: &DeleteTopicsRequest) -> impl Iterator<Item = TopicRef> {
    let new = request
        .topics
        .iter()
        .map(|t| TopicRef::new(&t.name.clone().unwrap_or_default(), t.topic_id));
    request.topic_names.iter().map(|name| TopicRef::new(name, Uuid::nil())).chain(new)
}
