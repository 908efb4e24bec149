//! AlterConfigs, which replaces all of a resource's settings.
//!
//! Departures: only topics and groups can be altered. Unknown settings are stored, not refused.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_configs_request::AlterConfigsResource;
use kafka_protocol::messages::alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{AlterConfigsRequest, AlterConfigsResponse};

use super::{GROUP_RESOURCE, TOPIC_RESOURCE, code_and_message, distinct};
use crate::api::{Handler, Reply, RequestContext};
use crate::request_log::RequestSummary;
use crate::state::{ApiError, GroupConfig, State, TopicConfig, Topics};

type Values = BTreeMap<String, String>;

impl Handler for AlterConfigsRequest {
    type Response = AlterConfigsResponse;

    fn summary(&self, _: &Topics) -> RequestSummary {
        let topics =
            self.resources.iter().filter(|requested| requested.resource_type == TOPIC_RESOURCE);
        RequestSummary::of_topics(topics.map(|requested| requested.resource_name.as_str()))
    }

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let resources = distinct(&self.resources, |r| (r.resource_type, r.resource_name.clone()));
        let results = resources.map(|(requested, named_once)| {
            let name = requested.resource_name.as_str();
            let (code, message) = code_and_message(&context.with_faults_on(name, None, || {
                named_once?;
                let resource = (requested.resource_type, name);
                replace(state, resource, self.validate_only, |_, _| values(requested))
            }));
            AlterConfigsResourceResponse::default()
                .with_resource_type(requested.resource_type)
                .with_resource_name(requested.resource_name.clone())
                .with_error_code(code)
                .with_error_message(message)
        });
        Reply::Now(AlterConfigsResponse::default().with_responses(results.collect()))
    }
}

fn values(requested: &AlterConfigsResource) -> Result<Values, ApiError> {
    let mut values = Values::new();
    for config in &requested.configs {
        let value = config.value.as_ref().ok_or_else(|| invalid("a setting needs a value"))?;
        if values.insert(config.name.to_string(), value.to_string()).is_some() {
            return Err(invalid("the request names a setting twice"));
        }
    }
    Ok(values)
}

/// Gives a resource the settings that `change` makes of its own and of those in effect.
pub(super) fn replace(
    state: &mut State,
    (resource_type, name): (i8, &str),
    dry_run: bool,
    change: impl FnOnce(Values, &Values) -> Result<Values, ApiError>,
) -> Result<(), ApiError> {
    match resource_type {
        TOPIC_RESOURCE => {
            let topic = state.topics.get(name)?;
            let overrides = change(topic.config.overrides.clone(), &topic.config.effective)?;
            let config = TopicConfig::new(overrides, &state.settings.topic_defaults)?;
            if !dry_run {
                topic.config = config;
            }
        }
        GROUP_RESOURCE => {
            let overrides = state.group_overrides(name);
            let config = GroupConfig::new(change(overrides.clone(), &overrides)?)?;
            if !dry_run {
                state.group_configs.insert(name.into(), config);
            }
        }
        _ => return Err(invalid("the test cluster has settings for topics and groups only")),
    }
    Ok(())
}

pub(super) fn invalid(why: &str) -> ApiError {
    ApiError::new(ResponseError::InvalidRequest, why)
}
