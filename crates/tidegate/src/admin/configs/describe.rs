//! Reading configs.

use std::collections::BTreeMap;

use tidegate_wire::protocol::messages::describe_configs::{
    DescribeConfigsRequest, DescribeConfigsResource, DescribeConfigsResourceResult,
};

use super::ConfigResource;
use crate::admin::codes::codes;
use crate::admin::dispatch::{BrokerConnection, Item, ItemResults, Route};
use crate::error::Result;

/// The value of one config, and where it comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigEntry {
    value: Option<String>,
    source: ConfigSource,
    read_only: bool,
    sensitive: bool,
}

impl ConfigEntry {
    /// The value in force, unless there is none or it is [sensitive](Self::is_sensitive).
    pub fn value(&self) -> Option<&str> {
        self.value.as_deref()
    }

    /// Where the value was set.
    pub fn source(&self) -> ConfigSource {
        self.source
    }

    /// Whether changing it takes a restart of the broker.
    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    /// Whether it is a secret, which brokers do not reveal.
    pub fn is_sensitive(&self) -> bool {
        self.sensitive
    }
}

codes! {
    /// Where a config's value was set.
    ConfigSource {
        /// On the topic.
        TOPIC = 1,
        /// On one broker, while it ran.
        BROKER = 2,
        /// On all brokers, while they ran.
        BROKER_DEFAULTS = 3,
        /// In the broker's properties file.
        STATIC_BROKER = 4,
        /// Nowhere: it is Kafka's own default.
        DEFAULT = 5,
        /// On the group.
        GROUP = 8,
    }
}

#[derive(PartialEq)]
pub(super) struct DescribeConfigs(pub(super) ConfigResource);

impl Item for DescribeConfigs {
    type Key = ConfigResource;
    type Value = BTreeMap<String, ConfigEntry>;
    const WRITES: bool = false;

    fn key(&self) -> ConfigResource {
        self.0.clone()
    }

    fn action(&self) -> String {
        format!("read the configs of {}", self.0)
    }

    fn route(&self) -> Route<'_> {
        self.0.route(Route::ANY)
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        describe(broker, Self::keys(items)).await
    }
}

pub(super) async fn describe(
    broker: &BrokerConnection<'_>,
    resources: Vec<ConfigResource>,
) -> Result<ItemResults<DescribeConfigs>> {
    let resources = resources.into_iter().map(|resource| DescribeConfigsResource {
        resource_type: resource.kind,
        resource_name: resource.name,
        configuration_keys: None,
    });
    let request = DescribeConfigsRequest { resources: resources.collect(), ..Default::default() };
    let results = broker.send(request).await?.results;
    let item_results = results.into_iter().map(|entry| {
        let resource = ConfigResource { kind: entry.resource_type, name: entry.resource_name };
        let result = broker.check(entry.error_code, entry.error_message.as_deref());
        (resource, result.map(|()| entry.configs.into_iter().map(config_entry).collect()))
    });
    Ok(item_results.collect())
}

fn config_entry(entry: DescribeConfigsResourceResult) -> (String, ConfigEntry) {
    let config_entry = ConfigEntry {
        value: entry.value,
        source: ConfigSource(entry.config_source),
        read_only: entry.read_only,
        sensitive: entry.is_sensitive,
    };
    (entry.name, config_entry)
}
