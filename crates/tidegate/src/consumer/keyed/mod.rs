//! Many handlers at once, in order for each key.

mod attempts;
mod dispatch;
mod partition;
mod queues;

use std::error::Error as StdError;
use std::fmt;
use std::hash::Hash;
use std::time::Duration;

use self::dispatch::Dispatcher;
use self::queues::Key;
use super::Consumer;
use crate::error::Result;
use crate::message::Message;
use crate::producer::Producer;
use crate::time::Backoff;

const DEFAULT_BACKOFF: Duration = Duration::from_millis(100);

/// Work resumes this soon after an outage, however long that has lasted.
const MAX_BACKOFF: Duration = Duration::from_secs(10);

type KeyOf = dyn Fn(&Message) -> Option<Key> + Send + Sync;
type IsPassing<E> = dyn Fn(&E) -> bool + Send + Sync;

/// The settings of [`Consumer::for_each_keyed`], for handlers that fail with `E`.
#[must_use]
#[doc(alias("ParallelConsumer", "DefaultErrorHandler"))]
pub struct Keyed<E> {
    limit: usize,
    key_of: Box<KeyOf>,
    retries: u32,
    backoff: Backoff,
    is_passing: Box<IsPassing<E>>,
    dead_letters: Option<(Producer, String)>,
}

impl<E> Keyed<E> {
    /// Handles up to `limit` records at once, and at least one, over all partitions. A record that is
    /// waiting to be retried counts.
    pub fn new(limit: usize) -> Self {
        Self {
            limit: limit.max(1),
            key_of: Box::new(|message| message.key().map(Key::new)),
            retries: 0,
            backoff: Backoff { min: DEFAULT_BACKOFF, max: MAX_BACKOFF },
            is_passing: Box::new(|_| false),
            dead_letters: None,
        }
    }

    /// Orders records by this in place of their keys. One for which it gives `None` waits for nothing.
    pub fn key_by<K: Hash>(
        mut self,
        key_of: impl Fn(&Message) -> Option<K> + Send + Sync + 'static,
    ) -> Self {
        self.key_of = Box::new(move |message| key_of(message).map(Key::new));
        self
    }

    /// Tries a record that fails up to `times` more, while later ones of its key wait. By default it
    /// is not tried again.
    ///
    /// The waits double from `backoff`, which is at least 1 ms, to 10 s, less up to a quarter at
    /// random. A longer `backoff` stays as it is.
    pub fn retry(mut self, times: u32, backoff: Duration) -> Self {
        self.retries = times;
        let min = backoff.max(Duration::from_millis(1));
        self.backoff = Backoff { min, max: min.max(MAX_BACKOFF) };
        self
    }

    /// Picks out the errors that are no fault of the record, such as those of a service that is down.
    /// They are retried for as long as it takes, use up no [retries](Self::retry), and are never
    /// dead-lettered. Meanwhile the client is not [ready](crate::stats::Health::is_ready).
    ///
    /// Any error counts as passing if the handler had awaited a [`Delivery`](crate::Delivery) that
    /// timed out. The back-off is that of `retry`, or else starts at 100 ms.
    #[doc(alias("transient", "retriable"))]
    pub fn passing(mut self, is_passing: impl Fn(&E) -> bool + Send + Sync + 'static) -> Self {
        self.is_passing = Box::new(is_passing);
        self
    }

    /// Sends a record that has failed for the last time to `topic`, and goes on. It is committed only
    /// once it is stored there.
    ///
    /// It keeps its key, value and headers, and is stamped anew. Further headers, whose names begin
    /// with `__dlq.errors.`, give as text its `topic`, `partition`, `offset` and `timestamp`, the
    /// `group`, the `delivery.count` of attempts, and the last error's `message`, up to 1 KiB.
    #[doc(alias("DLQ", "DeadLetterPublishingRecoverer"))]
    pub fn dead_letters(mut self, producer: &Producer, topic: impl Into<String>) -> Self {
        self.dead_letters = Some((producer.clone(), topic.into()));
        self
    }
}

impl<E> fmt::Debug for Keyed<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keyed")
            .field("limit", &self.limit)
            .field("retries", &self.retries)
            .field("dead_letters", &self.dead_letters.as_ref().map(|(_, topic)| topic))
            .finish_non_exhaustive()
    }
}

impl Consumer {
    /// Runs `handler` for each record as a task on the current runtime, until the client stops or the
    /// consumer reaches its [end](super::ConsumerBuilder::until).
    ///
    /// A partition's records with the same key are handled one after another, in order. Records
    /// without a key wait for nothing. It reads past a busy key as
    /// [`Partition::for_each_keyed`](super::Partition::for_each_keyed) does.
    ///
    /// `Ok` finishes the record, once all that the handler sent is stored: a [`Delivery`](crate::Delivery)
    /// of any producer that its own task drops is given to the record's [`Ack::after`](super::Ack::after).
    ///
    /// At a hand-over or a stop, the records already received are still handled. But a record that fails
    /// then, or is waiting to be retried, gives way: it is left to the next owner, with all behind it.
    /// Of a partition that is lost no more are begun, and if it comes back, it waits for those still running.
    ///
    /// ```no_run
    /// # async fn charge(_: &tidegate::Message) -> std::io::Result<()> { Ok(()) }
    /// # async fn run(consumer: tidegate::consumer::Consumer, output: tidegate::Producer) -> tidegate::Result<()> {
    /// use std::io::{Error, ErrorKind};
    /// use std::time::Duration;
    /// use tidegate::consumer::Keyed;
    ///
    /// let work = Keyed::new(200)
    ///     .retry(3, Duration::from_millis(100))
    ///     .passing(|error: &Error| error.kind() == ErrorKind::ConnectionRefused)
    ///     .dead_letters(&output, "orders.dead");
    /// consumer.for_each_keyed(work, |message| async move { charge(&message).await }).await
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// The first of these ends the call, and cancels the other handlers:
    ///
    /// - A record fails for the last time, and there are no [dead letters](Keyed::dead_letters). The
    ///   kind is [`Handler`](crate::ErrorKind::Handler), and the handler's error is the last cause.
    /// - A receive fails, as [`Merged::recv`](super::Merged::recv) may. That includes an output or a dead letter that
    ///   could not be stored.
    /// - Handlers are still running when the grace of a [stop](crate::Client::stop) is over.
    ///
    /// # Panics
    ///
    /// If a handler does.
    ///
    /// # Cancel safety
    ///
    /// Cancelling cancels the handlers. What they had not finished is not committed.
    pub async fn for_each_keyed<F, Fut, E>(self, work: Keyed<E>, handler: F) -> Result<()>
    where
        F: Fn(Message) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<Box<dyn StdError + Send + Sync>> + Send + 'static,
    {
        Dispatcher::new(&self, work, handler).run(self).await
    }
}
