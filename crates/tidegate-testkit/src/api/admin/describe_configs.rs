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

use super::{TOPIC_RESOURCE, source};
use crate::api::{Call, Handler, Reply, code, text};
use crate::journal::Summary;
use crate::state::{State, Topics};

impl Handler for DescribeConfigsRequest {
    type Response = DescribeConfigsResponse;

    fn summary(&self, _: &Topics) -> Summary {
        let topics = self.resources.iter().filter(|asked| asked.resource_type == TOPIC_RESOURCE);
        Summary::of_topics(topics.map(|asked| asked.resource_name.as_str()))
    }

    fn handle(&self, state: &mut State, call: &Call) -> Reply<Self::Response> {
        let results = self.resources.iter().map(|asked| {
            let configs =
                call.attempt_on(&asked.resource_name, None, || describe(&mut state.topics, asked));
            DescribeConfigsResult::default()
                .with_resource_type(asked.resource_type)
                .with_resource_name(asked.resource_name.clone())
                .with_configs(configs.clone().unwrap_or_default())
                .with_error_code(code(configs))
                .with_error_message(None)
        });
        Reply::Now(DescribeConfigsResponse::default().with_results(results.collect()))
    }
}

fn describe(
    topics: &mut Topics,
    asked: &DescribeConfigsResource,
) -> Result<Vec<DescribeConfigsResourceResult>, ResponseError> {
    if asked.resource_type != TOPIC_RESOURCE {
        return Ok(Vec::new());
    }
    let config = &topics.get(&asked.resource_name)?.config;
    let keys = asked.configuration_keys.as_deref().unwrap_or_default();
    let wanted =
        config.effective.iter().filter(|(key, _)| keys.is_empty() || keys.contains(&text(key)));
    let described = wanted.map(|(key, value)| {
        DescribeConfigsResourceResult::default()
            .with_name(text(key))
            .with_value(Some(text(value)))
            .with_config_source(source(config, key))
            .with_documentation(None)
    });
    Ok(described.collect())
}
