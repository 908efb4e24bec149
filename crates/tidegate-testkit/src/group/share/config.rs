//! The configs of a share group.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::ResponseError;

use crate::state::{ApiError, millis};

/// Kafka's defaults for the configs that take effect here.
const DEFAULTS: [(&str, &str); 6] = [
    ("share.auto.offset.reset", "latest"),
    ("share.delivery.count.limit", "5"),
    ("share.isolation.level", "read_uncommitted"),
    ("share.partition.max.record.locks", "2000"),
    ("share.record.lock.duration.ms", "30000"),
    ("share.renew.acknowledge.enable", "true"),
];

type Values = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct ShareConfig {
    pub starts_at_earliest: bool,
    pub delivery_limit: i16,
    pub read_committed: bool,
    pub max_record_locks: i64,
    pub lock_duration: Duration,
    pub allows_renewal: bool,
}

impl Default for ShareConfig {
    fn default() -> Self {
        Self::parse(&Values::new()).expect("the defaults are valid")
    }
}

impl ShareConfig {
    /// What the group sets, over the defaults.
    pub(crate) fn effective(overrides: &Values) -> Values {
        let defaults = DEFAULTS.map(|(key, value)| (key.to_owned(), value.to_owned()));
        defaults.into_iter().chain(overrides.clone()).collect()
    }

    pub(crate) fn parse(overrides: &Values) -> Result<Self, ApiError> {
        let values = Self::effective(overrides);
        let invalid = |key: &str, expected: String| {
            let message = format!("{key} must be {expected}, not {:?}", values[key]);
            ApiError::new(ResponseError::InvalidConfig, message)
        };
        let is_first = |key: &str, first: &str, second: &str| match values[key].as_str() {
            value if value == first || value == second => Ok(value == first),
            _ => Err(invalid(key, format!("{first} or {second}"))),
        };
        let number = |key: &str, most: i32| {
            let number = values[key].parse().ok().filter(|number| (1..=most).contains(number));
            number.ok_or_else(|| invalid(key, format!("1 to {most}")))
        };
        Ok(Self {
            starts_at_earliest: is_first("share.auto.offset.reset", "earliest", "latest")?,
            delivery_limit: number("share.delivery.count.limit", 100)? as i16,
            read_committed: is_first(
                "share.isolation.level",
                "read_committed",
                "read_uncommitted",
            )?,
            max_record_locks: number("share.partition.max.record.locks", 1_000_000)?.into(),
            lock_duration: millis(number("share.record.lock.duration.ms", i32::MAX)?),
            allows_renewal: is_first("share.renew.acknowledge.enable", "true", "false")?,
        })
    }
}
