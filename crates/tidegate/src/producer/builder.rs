//! Making a producer.

use std::sync::Arc;
use std::time::Duration;

use tracing::Instrument;

use super::driver::Driver;
use super::shared::Shared;
use super::{HandleGuard, Producer};
use crate::client::{Client, Context, Role};
use crate::config::{self, Acks, Compression, Partitioner, ProducerSettings};
use crate::error::Result;
use crate::log;

impl Client {
    /// Starts to describe a producer. The defaults suit nearly every use.
    pub fn producer(&self) -> ProducerBuilder {
        ProducerBuilder {
            context: self.context.clone(),
            settings: ProducerSettings::new(self.context.config()),
        }
    }
}

/// Describes a [`Producer`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ProducerBuilder {
    context: Context,
    pub(crate) settings: ProducerSettings,
}

impl ProducerBuilder {
    config::durability_setters!();
    config::producer_setters!();

    /// Starts the producer. It contacts no broker until it is given a record.
    ///
    /// # Errors
    ///
    /// Fails if a setting is invalid or the client is closed.
    ///
    /// # Cancel safety
    ///
    /// Cancelling leaves nothing running.
    pub async fn build(self) -> Result<Producer> {
        Producer::start(&self.context, self.settings)
    }
}

impl Producer {
    pub(super) fn start(context: &Context, settings: ProducerSettings) -> Result<Self> {
        let limits = settings.check(context.config())?;
        let shutdown_guard = context.shutdown_guard(Role::Output)?;
        let shared = Shared::new(limits.clone());
        context.stats().register(&shared);
        let driver = Driver::new(context.clone(), Arc::clone(&shared), limits);
        let span = tracing::debug_span!(target: log::PRODUCER, parent: None, "producer");
        context.spawn(driver.run(shutdown_guard).instrument(span));
        Ok(Self(Arc::new(HandleGuard(shared))))
    }
}
