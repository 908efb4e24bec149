//! The configs of topics, brokers and groups.

mod alter;
mod describe;
mod resource;

use std::collections::BTreeMap;

pub use alter::ConfigChange;
pub use describe::{ConfigEntry, ConfigSource};
pub use resource::ConfigResource;

use super::{Admin, Operation, Outcomes};

impl Admin {
    /// Every config of these resources, by name, whether it is set there or inherited.
    ///
    /// # Errors
    ///
    /// A missing topic fails as [`UnknownTopic`](crate::ErrorKind::UnknownTopic). A broker speaks
    /// only for itself, so one that is down or does not exist fails at the timeout.
    ///
    /// # Cancel safety
    ///
    /// Cancelling changes nothing.
    #[doc(alias = "describeConfigs")]
    pub fn describe_configs(
        &self,
        resources: impl IntoIterator<Item = ConfigResource>,
    ) -> Operation<Outcomes<ConfigResource, BTreeMap<String, ConfigEntry>>> {
        self.dispatch_all(resources.into_iter().map(describe::DescribeConfigs))
    }

    /// Sets and unsets configs, and leaves the others as they are. Each [`ConfigChange`] takes
    /// effect whole or not at all, and reaches the brokers a moment later.
    ///
    /// Before Kafka 2.3 a broker can only replace all of a resource's configs. They are then read
    /// first and written back, which undoes any change that someone else makes in between.
    ///
    /// # Errors
    ///
    /// An unknown name or a bad value fails with the broker's explanation.
    ///
    /// # Cancel safety
    ///
    /// Cancelling ends the retries, but what has been sent may still take effect.
    #[doc(alias = "incrementalAlterConfigs", alias = "alterConfigs")]
    pub fn alter_configs(
        &self,
        changes: impl IntoIterator<Item = ConfigChange>,
    ) -> Operation<Outcomes<ConfigResource, ()>> {
        self.dispatch_all(changes.into_iter().map(alter::AlterConfigs))
    }
}
