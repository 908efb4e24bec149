//! Making a producer.

use std::sync::Arc;
use std::time::Duration;

use super::driver::Driver;
use super::settings::Settings;
use super::shared::Shared;
use super::{Acks, Compression, Handle, Partitioner, Producer};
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

    /// How batches are compressed. Default: not at all.
    pub fn compression(mut self, compression: Compression) -> Self {
        // A level belongs to the codec that it was given for, perhaps by the client's properties.
        if ![compression, Compression::None].contains(&self.settings.compression) {
            self.settings.compression_level = None;
        }
        self.settings.compression = compression;
        self
    }

    /// The level of [`Compression::Gzip`] or [`Compression::Zstd`].
    pub fn compression_level(mut self, level: i32) -> Self {
        self.settings.compression_level = Some(level);
        self
    }

    /// Makes every batch wait this long for more records, unless it fills, a flush comes or the buffer runs short.
    ///
    /// By default a batch leaves at once if its broker is idle, and otherwise within 5 ms.
    pub fn linger(mut self, linger: Duration) -> Self {
        self.settings.linger = Some(linger);
        self
    }

    /// The size at which a batch is full, before compression. A larger record travels alone.
    /// Default: 1,000,000. It is held to an eighth of the buffer, and to what fits a request.
    pub fn batch_bytes(mut self, bytes: usize) -> Self {
        self.settings.batch_bytes = bytes;
        self
    }

    /// The memory for batches that are queued, in flight or waiting to be retried. Default: 32 MiB.
    ///
    /// One partition can take about half of it and one broker about three quarters, so that one that stalls leaves
    /// room for the others.
    pub fn buffer_bytes(mut self, bytes: usize) -> Self {
        self.settings.buffer_bytes = bytes;
        self
    }

    /// The largest request, and so the largest record, before compression. Default: 1,046,528.
    pub fn max_request_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_request_bytes = bytes;
        self
    }

    /// How many requests each broker may have unanswered. Default: 5.
    ///
    /// It may be higher with idempotence too: each partition still keeps to five batches.
    pub fn max_in_flight(mut self, requests: usize) -> Self {
        self.settings.max_in_flight = requests;
        self
    }

    /// How long after its admission a record fails, if it has not been written. Default: 2 minutes.
    ///
    /// The records of a batch share the deadline of its first.
    pub fn delivery_timeout(mut self, timeout: Duration) -> Self {
        self.settings.delivery_timeout = timeout;
        self
    }

    /// Replaces the delivery timeout, if it is shorter, for a topic or partition that the cluster says does not
    /// exist and that this producer has never seen. Default: 15 seconds, since it may be about to appear.
    pub fn missing_topic_timeout(mut self, timeout: Duration) -> Self {
        self.settings.missing_topic_timeout = timeout;
        self
    }

    /// Whether a broker may create a missing topic, if its `auto.create.topics.enable` is on. Default: yes.
    pub fn create_topics(mut self, create: bool) -> Self {
        self.settings.create_topics = create;
        self
    }

    /// How a record's partition is chosen. Default: [`KeyHash::Murmur2`](crate::KeyHash::Murmur2), as in Java.
    pub fn partitioner(mut self, partitioner: impl Partitioner) -> Self {
        self.settings.partitioner = Arc::new(partitioner);
        self
    }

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
        let Self { context, settings } = self;
        let limits = settings.check(context.config())?;
        let enlistment = context.enlist(Role::Output)?;
        let shared = Shared::new(limits.clone());
        context.stats().register(&shared);
        context.spawn(Driver::new(context.clone(), Arc::clone(&shared), limits).run(enlistment));
        Ok(Producer(Arc::new(Handle(shared))))
    }
}
