//! Making a producer.

use std::sync::Arc;

use super::driver::Driver;
use super::settings::Settings;
use super::shared::Shared;
use super::{Acks, Handle, Producer};
use crate::client::{Client, Context, Role};
use crate::error::Result;

impl Client {
    /// Starts to describe a producer. The defaults suit nearly every use.
    pub fn producer(&self) -> ProducerBuilder {
        ProducerBuilder {
            context: self.context.clone(),
            settings: Settings::new(self.context.config()),
        }
    }
}

/// Describes a [`Producer`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ProducerBuilder {
    context: Context,
    pub(crate) settings: Settings,
}

impl ProducerBuilder {
    /// Which replicas must have a record. Default: [`Acks::All`]. Any other turns idempotence off.
    pub fn acks(mut self, acks: Acks) -> Self {
        self.settings.acks = acks;
        self
    }

    /// Whether brokers drop repeats and enforce order. Default: on with [`Acks::All`], which it needs.
    ///
    /// Without it a retry can store a record twice and, unless [`max_in_flight`](Self::max_in_flight) is 1, out of
    /// order.
    pub fn idempotent(mut self, idempotent: bool) -> Self {
        self.settings.idempotent = Some(idempotent);
        self
    }

    super::setters!();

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
    pub(super) fn start(context: &Context, settings: Settings) -> Result<Self> {
        let limits = settings.check(context.config())?;
        let shutdown_guard = context.shutdown_guard(Role::Output)?;
        let shared = Shared::new(limits.clone());
        context.stats().register(&shared);
        context
            .spawn(Driver::new(context.clone(), Arc::clone(&shared), limits).run(shutdown_guard));
        Ok(Self(Arc::new(Handle(shared))))
    }
}
