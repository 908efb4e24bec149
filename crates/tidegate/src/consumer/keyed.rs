//! Concurrency within a partition.

use std::collections::{HashMap, VecDeque};
use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::Instant;

use super::{Ack, Ending, Partition};
use crate::error::Error;
use crate::fetch::ReadAhead;
use crate::message::Message;

/// Records that may wait for their key, for each handler that may run. More would get past a
/// longer run of one key, and hold more memory.
const LOOKAHEAD: usize = 8;

/// How long the records of one key that have been received may take to handle. A stop or a
/// hand-over waits for them.
const DRAIN_TIME: Duration = Duration::from_secs(5);

/// Records that may wait for a key, for each of its handlers that has begun. A key may be far slower
/// than the others, or than its first handler, so its queue grows only as its pace is proved.
const WAITING_PER_HANDLER: usize = 4;

/// Handlers faster than this would notice the cost of the clock, so only a sample of them is timed.
const FAST_PACE: Duration = Duration::from_micros(100);
const SAMPLE_INTERVAL: u8 = 16;

impl Partition {
    /// Runs up to `limit` handlers at once, and at least one, until the partition ends.
    ///
    /// Records with the same key are handled one after another, in order. Records without a key
    /// wait for nothing. The handlers run within this future, so spawn any that need a core.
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
        let mut start = |key: Option<Bytes>, (message, ack)| {
            handler(message, ack).map(|outcome| outcome.map(|()| key))
        };
        let mut running = FuturesUnordered::new();
        let mut queues = Queues::new(self.stream.source.read_ahead());
        let mut open = true;
        loop {
            let has_room = running.len() < limit
                && queues.waiting < limit.saturating_mul(LOOKAHEAD)
                && queues.full == 0;
            // Other partitions take memory while this one waits. A handler that ends has it look again.
            let next = poll_fn(|cx| {
                if queues.has_memory() { self.stream.poll_next(cx) } else { Poll::Pending }
            });
            tokio::select! {
                biased;
                Some(handled) = running.next() => {
                    let key: Option<Bytes> = handled?;
                    let key = key.filter(|_| lease.ending() != Some(Ending::Lost));
                    if let Some(record) = key.as_ref().and_then(|key| queues.next(key)) {
                        running.push(start(key, record));
                    }
                }
                received = next, if open && has_room => match received? {
                    Some(record) => {
                        // A slice would keep its whole batch for as long as the key is busy.
                        let key = record.0.key().map(Bytes::copy_from_slice);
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
///
/// Each key keeps its handler's place until its queue is empty. So the queues drain side by side,
/// in the time of the slowest.
struct Queues {
    read_ahead: ReadAhead,
    by_key: HashMap<Bytes, Queue>,
    waiting: usize,
    /// How many of the queues are full.
    full: usize,
    /// The recent time of a handler, of any key.
    pace: Option<Duration>,
    sampler: Sampler,
}

#[derive(Default)]
struct Queue {
    records: VecDeque<(Message, Ack)>,
    /// When the running handler began, if it is being timed.
    started: Option<Instant>,
    /// The recent time of this key's handlers.
    pace: Option<Duration>,
    handled: usize,
    is_full: bool,
}

impl Queues {
    fn new(read_ahead: ReadAhead) -> Self {
        let (by_key, sampler) = (HashMap::new(), Sampler::default());
        Self { read_ahead, by_key, waiting: 0, full: 0, pace: None, sampler }
    }

    /// Whether the next record could wait, or is sure not to have to.
    fn has_memory(&self) -> bool {
        self.by_key.is_empty() || self.read_ahead.has_room()
    }

    /// Gives the record back if it may start now.
    fn admit(&mut self, key: Option<&Bytes>, record: (Message, Ack)) -> Option<(Message, Ack)> {
        let Some(key) = key else { return Some(record) };
        let Some(queue) = self.by_key.get_mut(key) else {
            let started = self.sampler.start(self.pace);
            self.by_key.insert(key.clone(), Queue { started, ..Queue::default() });
            return Some(record);
        };
        let (message, ack) = record;
        queue.records.push_back((self.read_ahead.hold(&message), ack));
        self.waiting += 1;
        // A handler that is overdue says more about the pace than those that have ended.
        let running_for = queue.started.map(|started| started.elapsed()).unwrap_or_default();
        let pace = queue.pace.or(self.pace).map(|pace| pace.max(running_for));
        queue.update_fullness(pace, &mut self.full);
        None
    }

    /// The record that follows one that has been handled.
    fn next(&mut self, key: &Bytes) -> Option<(Message, Ack)> {
        let queue = self.by_key.get_mut(key)?;
        if let Some(started) = queue.started {
            let time = started.elapsed();
            queue.pace = Some(blend(queue.pace, time));
            self.pace = Some(blend(self.pace, time));
        }
        // An empty queue is never full.
        let Some(record) = queue.records.pop_front() else {
            self.by_key.remove(key);
            return None;
        };
        self.waiting -= 1;
        self.read_ahead.release(&record.0);
        queue.handled = queue.handled.saturating_add(1);
        queue.started = self.sampler.start(queue.pace);
        queue.update_fullness(queue.pace.or(self.pace), &mut self.full);
        Some(record)
    }
}

impl Queue {
    /// A queue is full if one more record could be too many. There is no telling a record's key
    /// without receiving it, so one may always wait.
    fn update_fullness(&mut self, pace: Option<Duration>, full_queues: &mut usize) {
        let waiting = self.records.len();
        let is_proved = waiting / WAITING_PER_HANDLER <= self.handled;
        // With the one that is running, and the one more.
        let to_drain = u32::try_from(waiting + 2).unwrap_or(u32::MAX);
        let drains = pace.is_some_and(|pace| pace.saturating_mul(to_drain) <= DRAIN_TIME);
        let is_full = waiting > 0 && !(is_proved && drains);
        *full_queues = *full_queues + usize::from(is_full) - usize::from(self.is_full);
        self.is_full = is_full;
    }
}

/// A moving average that rises faster than it falls, since too short a queue is the lesser harm.
fn blend(pace: Option<Duration>, time: Duration) -> Duration {
    match pace {
        Some(pace) if time > pace => pace + (time - pace) / 2,
        Some(pace) => pace - (pace - time) / 8,
        None => time,
    }
}

/// Chooses the handlers to time.
#[derive(Default)]
struct Sampler {
    skipped: u8,
}

impl Sampler {
    /// The time, if a handler that begins now and is expected to take `pace` is to be timed.
    fn start(&mut self, pace: Option<Duration>) -> Option<Instant> {
        if pace.is_some_and(|pace| pace < FAST_PACE) {
            self.skipped = (self.skipped + 1) % SAMPLE_INTERVAL;
            if self.skipped != 0 {
                return None;
            }
        }
        Some(Instant::now())
    }
}
