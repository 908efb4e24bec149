//! Topic settings.

use std::collections::BTreeMap;
use std::str::FromStr;

use kafka_protocol::ResponseError;

use super::ApiError;

/// Kafka's defaults for the settings that take effect here, and for those that tools look for.
const DEFAULTS: [(&str, &str); 7] = [
    ("cleanup.policy", "delete"),
    ("compression.type", "producer"),
    ("max.message.bytes", "1048588"),
    ("message.timestamp.type", "CreateTime"),
    ("min.insync.replicas", "1"),
    ("retention.bytes", "-1"),
    ("retention.ms", "604800000"),
];

type Values = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub(crate) struct TopicConfig {
    /// What the topic sets itself.
    pub overrides: Values,
    /// That, over the cluster's defaults and Kafka's.
    pub effective: Values,
    pub max_message_bytes: usize,
    pub min_insync_replicas: usize,
    pub retention_bytes: Option<usize>,
    pub log_append_time: bool,
    pub compacted: bool,
}

impl TopicConfig {
    pub(crate) fn new(overrides: Values, cluster_defaults: &Values) -> Result<Self, ApiError> {
        let mut effective = Values::from(DEFAULTS.map(|(key, value)| (key.into(), value.into())));
        effective.extend(cluster_defaults.clone().into_iter().chain(overrides.clone()));
        let log_append_time = match effective["message.timestamp.type"].as_str() {
            "CreateTime" => false,
            "LogAppendTime" => true,
            _ => {
                let expected = "CreateTime or LogAppendTime";
                return Err(invalid(&effective, "message.timestamp.type", expected));
            }
        };
        Ok(Self {
            max_message_bytes: number(&effective, "max.message.bytes")?,
            min_insync_replicas: number(&effective, "min.insync.replicas")?,
            retention_bytes: number::<i64>(&effective, "retention.bytes")?.try_into().ok(),
            compacted: effective["cleanup.policy"].contains("compact"),
            log_append_time,
            overrides,
            effective,
        })
    }
}

fn number<T: FromStr>(values: &Values, key: &str) -> Result<T, ApiError> {
    values[key].parse().map_err(|_| invalid(values, key, "a number in its range"))
}

fn invalid(values: &Values, key: &str, expected: &str) -> ApiError {
    let message = format!("{key} must be {expected}, not {:?}", values[key]);
    ApiError::new(ResponseError::InvalidConfig, message)
}
