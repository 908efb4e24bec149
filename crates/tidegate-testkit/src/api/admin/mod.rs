//! The APIs of administrative tools.

mod alter_configs;
mod consumer_group_describe;
mod create_partitions;
mod create_topics;
mod delete_groups;
mod delete_records;
mod delete_topics;
mod describe_cluster;
mod describe_configs;
mod describe_groups;
mod incremental_alter_configs;
mod list_groups;
mod offset_delete;

use std::hash::Hash;

use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;

use crate::state::{ApiError, TopicConfig};

const TOPIC_RESOURCE: i8 = 2;
const GROUP_RESOURCE: i8 = 32;
const TOPIC_SOURCE: i8 = 1;
const DEFAULT_SOURCE: i8 = 5;
const GROUP_SOURCE: i8 = 8;
/// Every client is on this machine, and Java prints its addresses so.
pub(super) const CLIENT_HOST: &str = "/127.0.0.1";

/// Each item once, with the error that Kafka gives it if the request names it more often.
fn distinct<T, K: Hash + Eq>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> impl Iterator<Item = (T, Result<(), ApiError>)> {
    let mut found = IndexMap::<K, (T, Result<(), ApiError>)>::new();
    for item in items {
        let repeated =
            || ApiError::new(ResponseError::InvalidRequest, "the request names it twice");
        let entry = found.entry(key(&item));
        entry.and_modify(|(_, named_once)| *named_once = Err(repeated())).or_insert((item, Ok(())));
    }
    found.into_values()
}

/// The error code and message that report `result`.
fn code_and_message<T>(result: &Result<T, ApiError>) -> (i16, Option<StrBytes>) {
    match result {
        Ok(_) => (0, None),
        Err(failure) => (failure.error.code(), failure.message.clone().map(Into::into)),
    }
}

/// Kafka's number for where a setting comes from: the topic itself, or a default.
fn config_source(config: &TopicConfig, key: &str) -> i8 {
    if config.overrides.contains_key(key) { TOPIC_SOURCE } else { DEFAULT_SOURCE }
}
