//! DescribeConfigs.
//!
//! Departures: a topic has only a few default settings, and other resources have none. There are
//! no synonyms, types or documentation.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult,
};
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};

use super::{TOPIC_RESOURCE, config_source};
use crate::api::{Handler, Reply, RequestContext, code, text};
use crate::request_log::RequestSummary;
use crate::state::{State, Topics};

impl Handler for DescribeConfigsRequest {
    type Response = DescribeConfigsResponse;

    fn summary(&self, _: &Topics) -> RequestSummary {
        let topics =
            self.resources.iter().filter(|requested| requested.resource_type == TOPIC_RESOURCE);
        RequestSummary::of_topics(topics.map(|requested| requested.resource_name.as_str()))
    }

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let results = self.resources.iter().map(|requested| {
            let configs = context.with_faults_on(&requested.resource_name, None, || {
                describe(&mut state.topics, requested)
            });
            DescribeConfigsResult::default()
                .with_resource_type(requested.resource_type)
                .with_resource_name(requested.resource_name.clone())
                .with_configs(configs.clone().unwrap_or_default())
                .with_error_code(code(configs))
                .with_error_message(None)
        });
        Reply::Now(DescribeConfigsResponse::default().with_results(results.collect()))
    }
}

fn describe(
    topics: &mut Topics,
    requested: &DescribeConfigsResource,
) -> Result<Vec<DescribeConfigsResourceResult>, ResponseError> {
    if requested.resource_type != TOPIC_RESOURCE {
        return Ok(Vec::new());
    }
    let config = &topics.get(&requested.resource_name)?.config;
    let keys = requested.configuration_keys.as_deref().unwrap_or_default();
    let wanted =
        config.effective.iter().filter(|(key, _)| keys.is_empty() || keys.contains(&text(key)));
    let described = wanted.map(|(key, value)| {
        DescribeConfigsResourceResult::default()
            .with_name(text(key))
            .with_value(Some(text(value)))
            .with_config_source(config_source(config, key))
            .with_documentation(None)
    });
    Ok(described.collect())
}
