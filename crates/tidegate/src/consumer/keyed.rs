//! Concurrency within a partition. It uses nothing but the public API.

use std::collections::{HashMap, VecDeque};

use bytes::Bytes;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use super::{Ack, Ending, Partition};
use crate::error::Error;
use crate::message::Message;

/// Records that may wait for their key, for each handler that may run. More would get past a
/// longer run of one key, and make a hand-over wait longer for it.
const LOOKAHEAD: usize = 8;

impl Partition {
    /// Runs up to `limit` handlers at once, and at least one, until the partition ends.
    ///
    /// Records with the same key are handled one after another, in order. Records without a key
    /// wait for nothing. The handlers run within this future, so spawn any that need a core.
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
        let mut start = |key: Option<Bytes>, (message, ack)| {
            handler(message, ack).map(|outcome| outcome.map(|()| key))
        };
        let mut running = FuturesUnordered::new();
        let mut queues = Queues::default();
        let mut open = true;
        loop {
            let has_room =
                running.len() < limit && queues.waiting < limit.saturating_mul(LOOKAHEAD);
            tokio::select! {
                biased;
                Some(handled) = running.next() => {
                    let key: Option<Bytes> = handled?;
                    let key = key.filter(|_| lease.ending() != Some(Ending::Lost));
                    if let Some(record) = key.as_ref().and_then(|key| queues.next(key)) {
                        running.push(start(key, record));
                    }
                }
                received = self.recv(), if open && has_room => match received? {
                    Some(record) => {
                        let key = record.0.key_bytes();
                        if let Some(record) = queues.admit(key.as_ref(), record) {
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

/// For each key that is being handled, the records that wait behind it.
#[derive(Default)]
struct Queues {
    by_key: HashMap<Bytes, VecDeque<(Message, Ack)>>,
    waiting: usize,
}

impl Queues {
    /// Gives the record back if it may start now.
    fn admit(&mut self, key: Option<&Bytes>, record: (Message, Ack)) -> Option<(Message, Ack)> {
        let Some(key) = key else { return Some(record) };
        let Some(queue) = self.by_key.get_mut(key) else {
            self.by_key.insert(key.clone(), VecDeque::new());
            return Some(record);
        };
        queue.push_back(record);
        self.waiting += 1;
        None
    }

    /// The record that follows one that has been handled.
    fn next(&mut self, key: &Bytes) -> Option<(Message, Ack)> {
        let record = self.by_key.get_mut(key)?.pop_front();
        if record.is_some() {
            self.waiting -= 1;
        } else {
            self.by_key.remove(key);
        }
        record
    }
}
