//! DescribeConfigs.
//!
//! Departures: a topic or group has only a few default settings, and other resources have none. There are
//! no synonyms, types or documentation.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult,
};
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};

use super::{DEFAULT_SOURCE, GROUP_RESOURCE, GROUP_SOURCE, TOPIC_RESOURCE, config_source};
use crate::api::{Handler, Reply, RequestContext, code, text};
use crate::group::share::ShareConfig;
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
            let configs = context
                .with_faults_on(&requested.resource_name, None, || describe(state, requested));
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
    state: &mut State,
    requested: &DescribeConfigsResource,
) -> Result<Vec<DescribeConfigsResourceResult>, ResponseError> {
    let name = &requested.resource_name;
    let configs: Vec<_> = match requested.resource_type {
        TOPIC_RESOURCE => {
            let config = &state.topics.get(name)?.config;
            let configs = config.effective.clone().into_iter();
            configs.map(|(key, value)| (config_source(config, &key), key, value)).collect()
        }
        GROUP_RESOURCE => {
            let overrides = state.group_overrides(name);
            let source =
                |key: &str| if overrides.contains_key(key) { GROUP_SOURCE } else { DEFAULT_SOURCE };
            let configs = ShareConfig::effective(&overrides).into_iter();
            configs.map(|(key, value)| (source(&key), key, value)).collect()
        }
        _ => Vec::new(),
    };
    let keys = requested.configuration_keys.as_deref().unwrap_or_default();
    let wanted =
        configs.into_iter().filter(|(_, key, _)| keys.is_empty() || keys.contains(&text(key)));
    let described = wanted.map(|(source, key, value)| {
        DescribeConfigsResourceResult::default()
            .with_name(text(&key))
            .with_value(Some(text(&value)))
            .with_config_source(source)
            .with_documentation(None)
    });
    Ok(described.collect())
}
