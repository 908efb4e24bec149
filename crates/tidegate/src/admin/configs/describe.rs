//! Reading configs.

use std::collections::BTreeMap;

use tidegate_wire::protocol::messages::describe_configs::{
    DescribeConfigsRequest, DescribeConfigsResource, DescribeConfigsResourceResult,
};

use super::ConfigResource;
use crate::admin::codes::codes;
use crate::admin::dispatch::{Answers, Exchange, Item, Route};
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

    async fn ask(broker: &Exchange<'_>, items: &[&Self]) -> Result<Answers<Self>> {
        describe(broker, Self::keys(items)).await
    }
}

pub(super) async fn describe(
    broker: &Exchange<'_>,
    resources: Vec<ConfigResource>,
) -> Result<Answers<DescribeConfigs>> {
    let resources = resources.into_iter().map(|resource| DescribeConfigsResource {
        resource_type: resource.kind,
        resource_name: resource.name,
        configuration_keys: None,
    });
    let request = DescribeConfigsRequest { resources: resources.collect(), ..Default::default() };
    let results = broker.send(request).await?.results;
    let answers = results.into_iter().map(|told| {
        let resource = ConfigResource { kind: told.resource_type, name: told.resource_name };
        let verdict = broker.check(told.error_code, told.error_message.as_deref());
        (resource, verdict.map(|()| told.configs.into_iter().map(entry).collect()))
    });
    Ok(answers.collect())
}

fn entry(told: DescribeConfigsResourceResult) -> (String, ConfigEntry) {
    let entry = ConfigEntry {
        value: told.value,
        source: ConfigSource(told.config_source),
        read_only: told.read_only,
        sensitive: told.is_sensitive,
    };
    (told.name, entry)
}
