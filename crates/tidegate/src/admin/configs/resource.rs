//! The things that have configs.

use std::fmt;

use super::ConfigSource;
use crate::admin::dispatch::Route;
use crate::cluster::Target;

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const GROUP: i8 = 32;

/// Something that has configs.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[doc(alias = "ResourceSpecifier")]
pub struct ConfigResource {
    pub(super) kind: i8,
    pub(super) name: String,
}

impl ConfigResource {
    /// A topic.
    pub fn topic(name: impl Into<String>) -> Self {
        Self { kind: TOPIC, name: name.into() }
    }

    /// One broker.
    pub fn broker(id: i32) -> Self {
        Self { kind: BROKER, name: id.to_string() }
    }

    /// The defaults that all brokers share. Only those that have been set are described.
    pub fn broker_defaults() -> Self {
        Self { kind: BROKER, name: String::new() }
    }

    /// A group, since Kafka 4.0.
    pub fn group(id: impl Into<String>) -> Self {
        Self { kind: GROUP, name: id.into() }
    }

    /// The topic's name, or the broker's or group's id. Empty for the brokers' defaults.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The broker itself for a broker's configs, and `otherwise` for any other resource.
    pub(super) fn route(&self, otherwise: Route<'static>) -> Route<'static> {
        match self.name.parse() {
            Ok(id) if self.kind == BROKER => Route::To(Target::Broker(id)),
            _ => otherwise,
        }
    }

    /// The source of the configs that are set on this very resource.
    pub(super) fn own_source(&self) -> ConfigSource {
        match self.kind {
            TOPIC => ConfigSource::TOPIC,
            GROUP => ConfigSource::GROUP,
            _ if self.name.is_empty() => ConfigSource::BROKER_DEFAULTS,
            _ => ConfigSource::BROKER,
        }
    }
}

impl fmt::Display for ConfigResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            TOPIC => write!(f, "topic `{}`", self.name),
            GROUP => write!(f, "group `{}`", self.name),
            _ if self.name.is_empty() => f.write_str("all brokers"),
            _ => write!(f, "broker {}", self.name),
        }
    }
}

impl fmt::Debug for ConfigResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
