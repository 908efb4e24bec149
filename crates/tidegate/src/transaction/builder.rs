//! Making a transactional producer.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tokio::sync::oneshot;
use tracing::Instrument;

use super::TransactionalProducer;
use super::driver::Driver;
use super::machine::TransactionMachine;
use super::requests::Requests;
use super::shared::Shared;
use crate::client::{Client, Context, Role};
use crate::config::{self, Compression, Partitioner, ProducerSettings, TransactionSettings};
use crate::error::{Error, Result};
use crate::log;
use crate::producer::TxnProducer;

impl Client {
    /// Starts to describe a transactional producer.
    ///
    /// Give each instance of a program an `id` of its own, and the same one after a restart: that is
    /// how the cluster ends what the last run left open.
    pub fn transactional(&self, id: &str) -> TransactionalBuilder {
        let config = self.context.config();
        TransactionalBuilder {
            context: self.context.clone(),
            id: id.into(),
            transaction: config.transaction.clone(),
            settings: ProducerSettings::new(config),
        }
    }
}

/// Describes a [`TransactionalProducer`]. It is always idempotent, with [`Acks::All`](crate::Acks::All).
#[derive(Clone, Debug)]
#[must_use]
pub struct TransactionalBuilder {
    context: Context,
    id: Arc<str>,
    transaction: TransactionSettings,
    settings: ProducerSettings,
}

impl TransactionalBuilder {
    config::transaction_setters!();
    config::producer_setters!();

    /// Takes over the transactional id. That fences any earlier producer with it, and aborts the
    /// transaction which that one left open.
    ///
    /// # Errors
    ///
    /// Fails if a setting is invalid, if the coordinator refuses, or if it has not answered within
    /// the [operation timeout](crate::Config::operation_timeout).
    ///
    /// # Cancel safety
    ///
    /// Cancelling leaves nothing running, but the earlier producer may have been fenced.
    pub async fn build(self) -> Result<TransactionalProducer> {
        let Self { context, id, transaction, settings } = self;
        if !(1..=i16::MAX as usize).contains(&id.len()) {
            return Err(Error::config("a transactional id must have 1 to 32,767 bytes"));
        }
        transaction.check()?;
        let timeout = transaction.transaction_timeout;
        let machine =
            TransactionMachine::new(Arc::clone(&id), timeout, context.config().backoff, Rng::new());
        let shared = Shared::new(machine, TxnProducer::start(&context, settings)?);
        let shutdown_guard = context.shutdown_guard(Role::Output)?;
        let requests =
            Requests { cluster: context.cluster().clone(), id: Arc::clone(&id), timeout };
        let driver = Driver { context: context.clone(), shared: Arc::clone(&shared), requests };
        let (_alive, handle) = oneshot::channel();
        let span =
            tracing::debug_span!(target: log::TRANSACTION, parent: None, "transactional", %id);
        context.spawn(driver.run(shutdown_guard, handle).instrument(span));

        let operation_timeout = context.config().operation_timeout;
        let producer = TransactionalProducer { id, shared, operation_timeout, _alive };
        producer.until_ready("take over", |machine, now| machine.readiness(now)).await?;
        Ok(producer)
    }
}
