//! CreateTopics.
//!
//! Departures: a topic is ready at once. Replicas cannot be placed by hand, and default to three,
//! or to one on each broker if there are fewer. Unknown settings are stored, not refused.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::create_topics_response::{
    CreatableTopicConfigs, CreatableTopicResult,
};
use kafka_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse};

use super::{source, verdict};
use crate::api::{Call, Handler, Reply, text};
use crate::journal::Summary;
use crate::state::{ApiError, State, Topics};

impl Handler for CreateTopicsRequest {
    type Response = CreateTopicsResponse;

    fn summary(&self, _: &Topics) -> Summary {
        Summary::of_topics(self.topics.iter().map(|topic| topic.name.as_str()))
    }

    fn handle(&self, state: &mut State, call: &Call) -> Reply<Self::Response> {
        let topics = self.topics.iter().map(|asked| {
            let created =
                call.attempt_on(&asked.name, None, || create(state, asked, self.validate_only));
            let (code, message) = verdict(&created);
            let result = created.unwrap_or_default().with_name(asked.name.clone());
            result.with_error_code(code).with_error_message(message)
        });
        Reply::Now(CreateTopicsResponse::default().with_topics(topics.collect()))
    }
}

fn create(
    state: &mut State,
    asked: &CreatableTopic,
    dry_run: bool,
) -> Result<CreatableTopicResult, ApiError> {
    if !asked.assignments.is_empty() {
        let why = "the test cluster places replicas itself: give a partition count instead";
        return Err(ApiError::new(ResponseError::InvalidReplicaAssignment, why));
    }
    let configs = asked
        .configs
        .iter()
        .filter_map(|c| Some((c.name.to_string(), c.value.as_ref()?.to_string())));
    let spec = crate::Topic {
        name: asked.name.to_string(),
        partitions: match asked.num_partitions {
            -1 => state.settings.auto_create.unwrap_or(1),
            count => count,
        },
        replicas: Some(asked.replication_factor).filter(|factor| *factor != -1),
        configs: configs.collect(),
    };
    let validated = state.validate_topic(&spec)?;
    let id = if dry_run { uuid::Uuid::nil() } else { state.create_topic(&spec)?.id };
    let configs = validated.config.effective.iter().map(|(key, value)| {
        CreatableTopicConfigs::default()
            .with_name(text(key))
            .with_value(Some(text(value)))
            .with_config_source(source(&validated.config, key))
    });
    Ok(CreatableTopicResult::default()
        .with_topic_id(id)
        .with_num_partitions(spec.partitions)
        .with_replication_factor(validated.replication as i16)
        .with_configs(Some(configs.collect())))
}
