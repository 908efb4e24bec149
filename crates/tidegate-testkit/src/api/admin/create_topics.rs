//! CreateTopics.
//!
//! Departures: a topic is ready at once. Replicas default to three, or to one on each broker if
//! there are fewer. Unknown settings are stored, not refused.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::create_topics_response::{
    CreatableTopicConfigs, CreatableTopicResult,
};
use kafka_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse};

use super::{code_and_message, config_source, distinct};
use crate::api::{Handler, Reply, RequestContext, text};
use crate::request_log::RequestSummary;
use crate::state::{ApiError, State, Topics};

impl Handler for CreateTopicsRequest {
    type Response = CreateTopicsResponse;

    fn summary(&self, _: &Topics) -> RequestSummary {
        RequestSummary::of_topics(self.topics.iter().map(|topic| topic.name.as_str()))
    }

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let topics =
            distinct(&self.topics, |topic| topic.name.clone()).map(|(requested, named_once)| {
                let created = context.with_faults_on(&requested.name, None, || {
                    named_once?;
                    create(state, requested, self.validate_only)
                });
                let (code, message) = code_and_message(&created);
                let result = created.unwrap_or_default().with_name(requested.name.clone());
                result.with_error_code(code).with_error_message(message)
            });
        Reply::Now(CreateTopicsResponse::default().with_topics(topics.collect()))
    }
}

fn create(
    state: &mut State,
    requested: &CreatableTopic,
    dry_run: bool,
) -> Result<CreatableTopicResult, ApiError> {
    let configs = requested
        .configs
        .iter()
        .filter_map(|c| Some((c.name.to_string(), c.value.as_ref()?.to_string())));
    let mut spec = crate::Topic {
        name: requested.name.to_string(),
        partitions: match requested.num_partitions {
            -1 => state.settings.auto_create.unwrap_or(1),
            count => count,
        },
        replicas: Some(requested.replication_factor).filter(|factor| *factor != -1),
        assignment: None,
        configs: configs.collect(),
    };
    if !requested.assignments.is_empty() {
        spec = spec.assignment(assignment(requested)?);
    }
    let validated = state.validate_topic(&spec)?;
    let id = if dry_run { uuid::Uuid::nil() } else { state.create_topic(&spec)?.id };
    let configs = validated.config.effective.iter().map(|(key, value)| {
        CreatableTopicConfigs::default()
            .with_name(text(key))
            .with_value(Some(text(value)))
            .with_config_source(config_source(&validated.config, key))
    });
    Ok(CreatableTopicResult::default()
        .with_topic_id(id)
        .with_num_partitions(spec.partitions)
        .with_replication_factor(validated.replication as i16)
        .with_configs(Some(configs.collect())))
}

fn assignment(requested: &CreatableTopic) -> Result<Vec<Vec<i32>>, ApiError> {
    if requested.num_partitions != -1 || requested.replication_factor != -1 {
        let why = "give either each partition's replicas or their numbers";
        return Err(ApiError::new(ResponseError::InvalidRequest, why));
    }
    let mut partitions = Vec::from_iter(&requested.assignments);
    partitions.sort_by_key(|partition| partition.partition_index);
    if (0..).zip(&partitions).any(|(index, partition)| partition.partition_index != index) {
        let why = "the partitions must be numbered from 0, each once";
        return Err(ApiError::new(ResponseError::InvalidReplicaAssignment, why));
    }
    Ok(partitions.iter().map(|each| each.broker_ids.iter().map(|id| id.0).collect()).collect())
}
