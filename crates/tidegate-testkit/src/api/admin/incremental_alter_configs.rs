//! IncrementalAlterConfigs.
//!
//! Departures: only topics and groups can be altered. Unknown settings are stored, not refused, and any
//! setting can be treated as a list.

use std::collections::BTreeMap;

use kafka_protocol::messages::incremental_alter_configs_request::AlterConfigsResource;
use kafka_protocol::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};

use super::alter_configs::{invalid, replace};
use super::{TOPIC_RESOURCE, code_and_message, distinct};
use crate::api::{Handler, Reply, RequestContext};
use crate::request_log::RequestSummary;
use crate::state::{ApiError, State, Topics};

const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

impl Handler for IncrementalAlterConfigsRequest {
    type Response = IncrementalAlterConfigsResponse;

    fn summary(&self, _: &Topics) -> RequestSummary {
        let topics =
            self.resources.iter().filter(|requested| requested.resource_type == TOPIC_RESOURCE);
        RequestSummary::of_topics(topics.map(|requested| requested.resource_name.as_str()))
    }

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let resources = distinct(&self.resources, |r| (r.resource_type, r.resource_name.clone()));
        let results = resources.map(|(requested, named_once)| {
            let (code, message) =
                code_and_message(&context.with_faults_on(&requested.resource_name, None, || {
                    named_once?;
                    let resource = (requested.resource_type, requested.resource_name.as_str());
                    replace(state, resource, self.validate_only, |own, effective| {
                        changed(requested, own, effective)
                    })
                }));
            AlterConfigsResourceResponse::default()
                .with_resource_type(requested.resource_type)
                .with_resource_name(requested.resource_name.clone())
                .with_error_code(code)
                .with_error_message(message)
        });
        Reply::Now(IncrementalAlterConfigsResponse::default().with_responses(results.collect()))
    }
}

fn changed(
    requested: &AlterConfigsResource,
    mut overrides: BTreeMap<String, String>,
    effective: &BTreeMap<String, String>,
) -> Result<BTreeMap<String, String>, ApiError> {
    for change in &requested.configs {
        let key = change.name.to_string();
        let current = effective.get(&key).map_or("", String::as_str);
        let without = |given: &str| -> Vec<&str> {
            let kept =
                |item: &&str| !item.is_empty() && given.split(',').all(|other| other != *item);
            current.split(',').filter(kept).collect()
        };
        match (change.config_operation, change.value.as_deref()) {
            (DELETE, _) => overrides.remove(&key),
            (SET, Some(value)) => overrides.insert(key, value.into()),
            (APPEND, Some(value)) => {
                overrides.insert(key, [without(value), vec![value]].concat().join(","))
            }
            (SUBTRACT, Some(value)) => overrides.insert(key, without(value).join(",")),
            _ => return Err(invalid("a change needs a known operation and a value")),
        };
    }
    Ok(overrides)
}
