//! Changing configs.

use std::collections::BTreeMap;
use std::fmt;

use tidegate_wire::protocol::messages::alter_configs::{self as legacy, AlterConfigsRequest};
use tidegate_wire::protocol::messages::incremental_alter_configs::{
    AlterConfigsResource, AlterableConfig, IncrementalAlterConfigsRequest,
};

use super::describe::describe;
use super::{ConfigEntry, ConfigResource};
use crate::admin::dispatch::{BrokerConnection, Item, ItemResults, Route};
use crate::error::{Error, Result};

const SET: i8 = 0;
const DELETE: i8 = 1;

/// Changes to the configs of one resource. Of two changes to one name, the later counts.
#[derive(Clone, PartialEq, Eq)]
#[must_use]
#[doc(alias = "AlterConfigOp", alias = "AlterConfig")]
pub struct ConfigChange {
    resource: ConfigResource,
    values: BTreeMap<String, Option<String>>,
}

impl ConfigChange {
    /// No changes yet.
    pub fn new(resource: ConfigResource) -> Self {
        Self { resource, values: BTreeMap::new() }
    }

    /// Sets a config.
    pub fn set(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.values.insert(name.into(), Some(value.into()));
        self
    }

    /// Removes a config, so that the resource inherits it again.
    pub fn unset(mut self, name: impl Into<String>) -> Self {
        self.values.insert(name.into(), None);
        self
    }
}

/// Leaves out the values, which may be passwords.
impl fmt::Debug for ConfigChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConfigChange")
            .field("resource", &self.resource)
            .field("names", &self.values.keys())
            .finish_non_exhaustive()
    }
}

#[derive(PartialEq)]
pub(super) struct AlterConfigs(pub(super) ConfigChange);

impl Item for AlterConfigs {
    type Key = ConfigResource;
    type Value = ();
    const WRITES: bool = true;

    fn key(&self) -> ConfigResource {
        self.0.resource.clone()
    }

    fn action(&self) -> String {
        format!("change the configs of {}", self.0.resource)
    }

    fn route(&self) -> Route<'_> {
        self.0.resource.route(Route::CONTROLLER)
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        if broker.version::<IncrementalAlterConfigsRequest>().is_none() {
            let mut item_results = Vec::new();
            for item in items {
                item_results.push((item.key(), alter_non_incrementally(broker, &item.0).await));
            }
            return Ok(item_results);
        }
        let resources = items.iter().map(|item| incremental_resource(item.0.clone())).collect();
        let request = IncrementalAlterConfigsRequest { resources, validate_only: false };
        let responses = broker.send(request).await?.responses;
        let item_results = responses.into_iter().map(|entry| {
            let resource = ConfigResource { kind: entry.resource_type, name: entry.resource_name };
            (resource, broker.check(entry.error_code, entry.error_message.as_deref()))
        });
        Ok(item_results.collect())
    }
}

fn incremental_resource(ConfigChange { resource, values }: ConfigChange) -> AlterConfigsResource {
    let configs = values.into_iter().map(|(name, value)| {
        let config_operation = if value.is_some() { SET } else { DELETE };
        AlterableConfig { name, config_operation, value }
    });
    AlterConfigsResource {
        resource_type: resource.kind,
        resource_name: resource.name,
        configs: configs.collect(),
    }
}

/// Makes a change on a broker that resets every config that a request leaves out.
async fn alter_non_incrementally(
    broker: &BrokerConnection<'_>,
    change: &ConfigChange,
) -> Result<()> {
    let described = describe(broker, vec![change.resource.clone()]).await;
    let current = described
        .and_then(|mut item_results| {
            item_results.pop().ok_or_else(|| broker.missing_from_reply())?.1
        })
        .map_err(Error::unsent)?;
    let resource = legacy::AlterConfigsResource {
        resource_type: change.resource.kind,
        resource_name: change.resource.name.clone(),
        configs: merged(broker, current, change)?,
    };
    let request = AlterConfigsRequest { resources: vec![resource], validate_only: false };
    let reply = broker.send(request).await?;
    let entry = reply.responses.first().ok_or_else(|| broker.missing_from_reply())?;
    broker.check(entry.error_code, entry.error_message.as_deref())
}

fn merged(
    broker: &BrokerConnection<'_>,
    current: BTreeMap<String, ConfigEntry>,
    change: &ConfigChange,
) -> Result<Vec<legacy::AlterableConfig>> {
    let mut values = change.values.clone();
    for (name, entry) in current {
        if entry.source() != change.resource.own_source() || values.contains_key(&name) {
            continue;
        }
        if entry.is_sensitive() {
            let reason = format!("would lose the secret `{name}`; set it again in the same change");
            return Err(broker.unsupported(&reason));
        }
        values.insert(name, entry.value().map(str::to_owned));
    }
    let set = values.into_iter().filter(|(_, value)| value.is_some());
    Ok(set.map(|(name, value)| legacy::AlterableConfig { name, value }).collect())
}
