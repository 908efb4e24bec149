//! Many handlers at once, with a back-off that keeps an outage from using up attempts.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;
use futures_util::future::try_join_all;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::shared::Shared;
use super::{Ack, ShareConsumer};
use crate::error::{BoxError, Result};
use crate::log;
use crate::message::{Limit, Message};
use crate::producer::{Delivery, Sends};
use crate::runtime::joined;

impl ShareConsumer {
    /// Runs `handler` on each record and its delivery count, on up to `max_in_progress` tasks at
    /// once, until the client stops. A record is acquired only when a handler is free for it.
    ///
    /// `Ok` accepts the record, once all that the handler sent is stored. After an error the record
    /// stays locked for the [back-off](super::ShareConsumerBuilder::failure_backoff), and is then
    /// released. A failed last attempt is logged with its error, and counted.
    ///
    /// ```no_run
    /// # async fn resize(_: Option<&[u8]>) -> std::io::Result<()> { Ok(()) }
    /// # async fn run(client: tidegate::Client) -> tidegate::Result<()> {
    /// let mut jobs = client.share_consumer("workers", ["jobs"]).max_in_progress(16).build().await?;
    /// jobs.for_each(|job, _attempt| async move { resize(job.value()).await }).await
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// Fails as [`recv`](Self::recv) does, once the handlers that were running have ended. A
    /// handler's error does not end it.
    ///
    /// # Panics
    ///
    /// If a handler panics.
    ///
    /// # Cancel safety
    ///
    /// Cancelling ends the handlers, and releases their records.
    pub async fn for_each<F, Fut, E>(&mut self, handler: F) -> Result<()>
    where
        F: Fn(Message, u16) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        let shared = Arc::clone(&self.shared);
        let work = Arc::new(Work { handler, shared, failures_in_a_row: AtomicUsize::new(0) });
        let limit = Limit::default().records(usize::MAX).bytes(usize::MAX);
        let mut tasks = JoinSet::new();
        let outcome = loop {
            let mut receive = pin!(self.recv_batch(limit));
            let received = loop {
                tokio::select! {
                    biased;
                    Some(task) = tasks.join_next() => joined(task)?,
                    received = &mut receive => break received,
                }
            };
            let Ok(Some(records)) = received else { break received.map(drop) };
            for (message, ack) in records {
                tasks.spawn(Arc::clone(&work).handle(message, ack));
            }
        };
        while let Some(task) = tasks.join_next().await {
            joined(task)?;
        }
        outcome
    }
}

struct Work<F> {
    handler: F,
    shared: Arc<Shared>,
    failures_in_a_row: AtomicUsize,
}

impl<F, Fut, E> Work<F>
where
    F: Fn(Message, u16) -> Fut,
    Fut: Future<Output = Result<(), E>>,
    E: Into<BoxError>,
{
    async fn handle(self: Arc<Self>, message: Message, ack: Ack) {
        match self.attempt(message, ack.delivery_count()).await {
            Ok(()) => {
                self.failures_in_a_row.store(0, Ordering::Relaxed);
                ack.accept();
            }
            // Boxed, to keep small the task of a record that does not fail.
            Err(cause) => Box::pin(self.back_off(ack, cause)).await,
        }
    }

    async fn attempt(&self, message: Message, delivery_count: u16) -> Result<(), BoxError> {
        let handling = async { (self.handler)(message, delivery_count).await.map_err(Into::into) };
        let (outcome, sends) = Sends::of(handling).await;
        // What a failed attempt sent may fail too, since the next sends it again.
        let stored = try_join_all(sends.unawaited.into_iter().map(Delivery::stored));
        outcome?;
        stored.await?;
        Ok(())
    }

    /// The record keeps its place meanwhile, so an outage costs the attempts of `max_in_progress` records at a time.
    async fn back_off(&self, mut ack: Ack, cause: BoxError) {
        let settings = &self.shared.settings;
        let failures = self.failures_in_a_row.fetch_add(1, Ordering::Relaxed);
        let rounds = u32::try_from(1 + failures / settings.max_in_progress).unwrap_or(u32::MAX);
        let attempts = ack.delivery_count();
        let delay = settings.failure_backoff.delay(rounds.max(attempts.into()), &mut Rng::new());
        let group = &*settings.group;
        tracing::debug!(target: log::SHARE, group, attempts, ?delay, %cause, "a handler failed");
        _ = timeout(delay, self.shared.context.stopped()).await;
        ack.fail(&cause);
    }
}
