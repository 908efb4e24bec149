//! Keyed work within one partition, in the caller's own task.

use std::future::poll_fn;
use std::task::Poll;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use super::queues::{Key, Queues};
use crate::consumer::{Ack, Ending, Partition};
use crate::error::Error;
use crate::message::Message;

impl Partition {
    /// Runs up to `limit` handlers at once, and at least one, until the partition ends.
    ///
    /// Records with the same key are handled one after another, in order. Records without a key
    /// wait for nothing. The handlers run within this future, so spawn any that need a core.
    /// [`Consumer::for_each_keyed`](crate::consumer::Consumer::for_each_keyed) does that, with one limit for
    /// all partitions, retries and dead letters.
    ///
    /// It reads past records that wait for their key, as long as it can handle them in about five
    /// seconds at the handlers' recent pace, and those of all partitions take no more than an
    /// eighth of the budget. Beyond that, a hot key holds up the partition.
    ///
    /// When the partition is revoked or stopped, every record already received is still handled, so
    /// that the next owner repeats none. When it is [lost](Ending::Lost), no more are begun.
    ///
    /// ```no_run
    /// # async fn store(_: &tidegate::Message) -> std::io::Result<()> { Ok(()) }
    /// # async fn run(consumer: tidegate::consumer::Consumer) -> tidegate::Result<()> {
    /// consumer.for_each_partition(|partition| {
    ///     partition.for_each_keyed(32, |message, ack| async move {
    ///         store(&message).await?;
    ///         ack.done();
    ///         Ok(())
    ///     })
    /// }).await
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// Returns the first error of a handler or of [`recv`](Self::recv), and cancels the other handlers.
    ///
    /// # Cancel safety
    ///
    /// Cancelling cancels the handlers. What they had not finished is not committed.
    pub async fn for_each_keyed<F, Fut, E>(mut self, limit: usize, mut handler: F) -> Result<(), E>
    where
        F: FnMut(Message, Ack) -> Fut,
        Fut: Future<Output = Result<(), E>>,
        E: From<Error>,
    {
        let (limit, lease) = (limit.max(1), self.lease());
        let mut start = |key: Option<Key>, (message, ack)| {
            handler(message, ack).map(move |outcome| outcome.map(|()| key))
        };
        let mut running = FuturesUnordered::new();
        let mut queues = Queues::new(self.stream.source.read_ahead());
        let mut open = true;
        loop {
            // Other partitions take memory while this one waits, so this is asked at each poll.
            let next = poll_fn(|cx| {
                if queues.has_room(limit) { self.stream.poll_next(cx) } else { Poll::Pending }
            });
            tokio::select! {
                biased;
                Some(handled) = running.next() => {
                    let key: Option<Key> = handled?;
                    let key = key.filter(|_| lease.ending() != Some(Ending::Lost));
                    if let Some(record) = key.and_then(|key| queues.next(key)) {
                        running.push(start(key, record));
                    }
                }
                received = next, if open && running.len() < limit => match received? {
                    Some(record) => {
                        let key = record.0.key().map(Key::new);
                        if let Some(record) = queues.admit(key, record) {
                            running.push(start(key, record));
                        }
                    }
                    None => open = false,
                },
                else => return Ok(()),
            }
        }
    }
}
