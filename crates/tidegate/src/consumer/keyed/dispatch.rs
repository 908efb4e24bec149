//! Starts a task for each record of a consumer, as the limit and the keys allow.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use rustc_hash::FxHashMap;
use tokio::task::{JoinError, JoinSet};
use tokio::time::sleep_until;

use super::Keyed;
use super::attempts::{Handled, Work};
use super::queues::{Key, Queues};
use crate::consumer::merged::Streams;
use crate::consumer::shared::{Shared, SharedPartition};
use crate::consumer::stream::{PartitionStream, Received};
use crate::consumer::{Ack, Consumer, Ending};
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::fetch::Fetcher;
use crate::message::Message;
use crate::runtime;
use crate::topic::TopicPartition;

pub(super) struct Dispatcher<F, E> {
    work: Arc<Work<F, E>>,
    fetcher: Fetcher,
    tasks: JoinSet<Result<Joined>>,
    /// The latest assignment of each partition that has given a record.
    assignments: Assignments,
}

type Assignments = FxHashMap<TopicPartition, AssignmentWork>;

struct AssignmentWork {
    shared: Arc<SharedPartition>,
    queues: Queues,
    running: usize,
    /// The stream's, while it waits for a handler to end.
    waker: Option<Waker>,
    /// The least offset that was left to the next owner, who will repeat all behind it.
    gave_way_at: Option<i64>,
}

struct Joined {
    partition: TopicPartition,
    key: Option<Key>,
    handled: Handled,
}

impl<F, Fut, E> Dispatcher<F, E>
where
    F: Fn(Message) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<(), E>> + Send + 'static,
    E: Into<BoxError> + Send + 'static,
{
    pub(super) fn new(consumer: &Consumer, settings: Keyed<E>, handler: F) -> Self {
        Self {
            work: Arc::new(Work { settings, handler }),
            fetcher: consumer.fetcher.clone(),
            tasks: JoinSet::new(),
            assignments: FxHashMap::default(),
        }
    }

    pub(super) async fn run(mut self, consumer: Consumer) -> Result<()> {
        let shared = Arc::clone(&consumer.guard.0);
        let mut cut_short = pin!(cut_short(&shared));
        let mut streams = Streams::new(consumer);
        let limit = self.work.settings.limit;
        // It is asked again after each handler, since a rebalance may bring back what that gave up.
        let mut is_at_end = false;
        loop {
            let may_receive = !is_at_end && self.tasks.len() < limit;
            let next = poll_fn(|cx| {
                streams.poll(cx, |stream, cx| poll_stream(&mut self.assignments, limit, stream, cx))
            });
            tokio::select! {
                biased;
                Some(joined) = self.tasks.join_next() => {
                    self.on_joined(runtime::joined(joined)??);
                    is_at_end = false;
                }
                received = next, if may_receive => match received {
                    Ok(Some(record)) => self.on_received(record),
                    Ok(None) if self.tasks.is_empty() => return Ok(()),
                    Ok(None) => is_at_end = true,
                    Err(error) => return self.cancel_handlers().await.and(Err(error)),
                },
                error = &mut cut_short, if !self.tasks.is_empty() => return Err(error),
            }
        }
    }

    /// A task that fails or panics drops its Ack before it can be joined. Its own error says more than the stream's.
    async fn cancel_handlers(&mut self) -> Result<()> {
        self.tasks.abort_all();
        while let Some(joined) = self.tasks.join_next().await {
            if !joined.as_ref().is_err_and(JoinError::is_cancelled) {
                runtime::joined(joined)??;
            }
        }
        Ok(())
    }

    fn on_received(&mut self, (message, ack): (Message, Ack)) {
        let key = (self.work.settings.key_of)(&message);
        let assignment = match self.assignments.get_mut(ack.topic_partition()) {
            Some(assignment) if Arc::ptr_eq(&assignment.shared, &ack.shared) => assignment,
            _ => self.add_assignment(&ack.shared),
        };
        if let Some(record) = assignment.queues.admit(key, (message, ack)) {
            assignment.running += 1;
            self.spawn(key, record);
        }
    }

    #[cold]
    fn add_assignment(&mut self, shared: &Arc<SharedPartition>) -> &mut AssignmentWork {
        // Pruning only when the map would grow keeps a large hand-over linear.
        if self.assignments.len() == self.assignments.capacity() {
            self.assignments.retain(|_, it| it.running > 0 || it.shared.lease.ending().is_none());
        }
        let assignment = AssignmentWork {
            shared: Arc::clone(shared),
            queues: Queues::new(self.fetcher.read_ahead()),
            running: 0,
            waker: None,
            gave_way_at: None,
        };
        self.assignments.entry(shared.partition.clone()).insert_entry(assignment).into_mut()
    }

    fn on_joined(&mut self, Joined { partition, key, handled }: Joined) {
        let Some(assignment) = self.assignments.get_mut(&partition) else { return };
        if let Handled::GaveWay(offset) = handled {
            assignment.gave_way_at =
                Some(assignment.gave_way_at.map_or(offset, |at| at.min(offset)));
        }
        if let Some(waker) = assignment.waker.take() {
            waker.wake();
        }
        match key.and_then(|key| assignment.next(key)) {
            Some(record) => self.spawn(key, record),
            None => assignment.running -= 1,
        }
    }

    fn spawn(&mut self, key: Option<Key>, (message, ack): (Message, Ack)) {
        let (work, partition) = (Arc::clone(&self.work), ack.topic_partition().clone());
        self.tasks.spawn(async move {
            Ok(Joined { partition, key, handled: work.handle(message, ack).await? })
        });
    }
}

impl AssignmentWork {
    /// A later assignment of the partition waits for this one's handlers, or a key could be handled twice at once.
    fn blocks(&self, stream: &PartitionStream, limit: usize) -> bool {
        if Arc::ptr_eq(&self.shared, &stream.shared) {
            !self.queues.has_room(limit)
        } else {
            self.running > 0
        }
    }

    /// The key's next record that can still be committed. Those that cannot are dropped.
    fn next(&mut self, key: Key) -> Option<(Message, Ack)> {
        loop {
            let (message, ack) = self.queues.next(key)?;
            let is_repeated = self.gave_way_at.is_some_and(|at| at < message.offset());
            if !is_repeated && self.shared.lease.ending() != Some(Ending::Lost) {
                return Some((message, ack));
            }
        }
    }
}

/// A partition that is blocked is left out of the merge, so that the others go on. One that is interrupted gives
/// no record, and must be heard.
fn poll_stream(
    assignments: &mut Assignments,
    limit: usize,
    stream: &mut PartitionStream,
    cx: &mut Context<'_>,
) -> Received<Message> {
    if let Some(assignment) = assignments.get_mut(stream.partition())
        && assignment.blocks(stream, limit)
        && !stream.shared.is_interrupted()
    {
        assignment.waker = Some(cx.waker().clone());
        return Poll::Pending;
    }
    stream.poll_next(cx)
}

/// Resolves when there is no point in waiting for handlers any longer.
async fn cut_short(consumer: &Shared) -> Error {
    let grace = async { sleep_until(consumer.context.stopped().await).await };
    tokio::select! {
        biased;
        error = poll_fn(|cx| consumer.poll_failure(cx)) => error,
        () = grace => {
            Error::new(ErrorKind::Timeout, "handlers were still running when the stop's grace was over")
        }
    }
}
