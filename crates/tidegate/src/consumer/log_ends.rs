//! Proving that a partition is idle, so that a merge by time may pass it over.
//!
//! A stream that was at its end a moment ago may have a record on its way. So the merge notes the records that it knows
//! of, and only then asks the brokers where the logs end. Whatever was stored before those records lies before those
//! ends, and once every stream has shown a head or reached its end, the records are cleared.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

use super::Consumer;
use super::stream::PartitionStream;
use crate::admin::Admin;
use crate::client::{self, Client};
use crate::error::Result;
use crate::fetch::{PartitionSource, StreamTimer, TimeMerge, TimedInput};
use crate::message::Peeked;
use crate::position::{Position, Start};
use crate::topic::TopicPartition;

/// Under steady traffic this spares the brokers, at the cost of as much latency.
const MIN_INTERVAL: Duration = Duration::from_millis(100);

/// A log may have been cut short of the end that is waited for. So a merge that stands still asks again this often.
const MAX_AGE: Duration = Duration::from_secs(5);

type Lookup = JoinHandle<Result<Vec<(TopicPartition, Position)>>>;

#[derive(Debug)]
pub(super) struct TimedStream {
    pub(super) stream: PartitionStream,
    /// Its records before this offset need not wait for idle streams.
    cleared: i64,
    /// The same, once the look-up under way is answered.
    noted: i64,
    /// The offset after the last record that it showed.
    peeked: i64,
    /// It is not idle before it has reached this.
    log_end: i64,
}

impl TimedStream {
    pub(super) fn new(stream: PartitionStream) -> Self {
        Self { stream, cleared: 0, noted: 0, peeked: 0, log_end: 0 }
    }

    fn note_known_records(&mut self) {
        let source = &self.stream.source;
        let known = source.position().zip(source.lag());
        let end = known.map(|(at, lag)| at.offset().saturating_add_unsigned(lag));
        self.noted = end.unwrap_or(0).max(self.peeked);
    }
}

impl AsMut<PartitionSource> for TimedStream {
    fn as_mut(&mut self) -> &mut PartitionSource {
        &mut self.stream.source
    }
}

impl TimedInput for TimedStream {
    fn poll_peek(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Peeked>>> {
        let peeked = ready!(self.stream.poll_peek(cx))?;
        self.peeked = peeked.map_or(self.peeked, |it| it.offset.saturating_add(1));
        Poll::Ready(Ok(peeked))
    }

    fn is_interrupted(&self) -> bool {
        self.stream.shared.is_interrupted()
    }

    fn is_idle(&self) -> bool {
        let source = &self.stream.source;
        source.is_drained() && source.position().is_some_and(|at| at.offset() >= self.log_end)
    }

    fn may_resume(&self) -> bool {
        self.stream.at_end
    }
}

#[derive(Debug)]
pub(super) struct LogEnds {
    context: client::Context,
    admin: Admin,
    lookup: Option<Lookup>,
    last_lookup_at: Option<Instant>,
    timer: StreamTimer,
}

impl LogEnds {
    pub(super) fn new(consumer: &Consumer) -> Self {
        let context = consumer.shared().context.clone();
        let admin = Client { context: context.clone() }.admin();
        let admin = admin.isolation(consumer.fetcher.settings().isolation);
        Self { context, admin, lookup: None, last_lookup_at: None, timer: StreamTimer::default() }
    }

    pub(super) fn clears_earliest(merge: &mut TimeMerge<TimedStream>) -> bool {
        merge.earliest().is_some_and(|(input, offset)| offset < input.cleared)
    }

    /// Like [`poll_refresh`](Self::poll_refresh), but only for ends that are old and hold up a record.
    pub(super) fn poll_recheck(
        &mut self,
        cx: &mut Context<'_>,
        merge: &mut TimeMerge<TimedStream>,
    ) -> Poll<()> {
        if self.lookup.is_none() {
            let last = self.last_lookup_at.filter(|_| merge.earliest().is_some());
            let Some(last) = last else { return Poll::Pending };
            ready!(self.timer.poll_until(last + MAX_AGE, cx));
        }
        self.poll_refresh(cx, merge)
    }

    /// Resolves when a look-up has ended, well or not. An error that lasts also fails the partition's own fetches.
    pub(super) fn poll_refresh(
        &mut self,
        cx: &mut Context<'_>,
        merge: &mut TimeMerge<TimedStream>,
    ) -> Poll<()> {
        let lookup = match &mut self.lookup {
            Some(lookup) => lookup,
            None => {
                let lookup = self.start(merge);
                self.lookup.insert(lookup)
            }
        };
        let ends = ready!(Pin::new(lookup).poll(cx));
        self.lookup = None;
        for (partition, end) in ends.ok().and_then(Result::ok).unwrap_or_default() {
            merge.update(&partition, |input| {
                input.cleared = input.noted;
                input.log_end = end.offset();
            });
        }
        Poll::Ready(())
    }

    fn start(&mut self, merge: &mut TimeMerge<TimedStream>) -> Lookup {
        let partitions = Vec::from_iter(merge.iter().map(|it| it.stream.partition().clone()));
        for partition in &partitions {
            merge.update(partition, TimedStream::note_known_records);
        }
        let ends = self.admin.list_offsets(partitions.into_iter().map(|it| (it, Start::Latest)));
        let now = Instant::now();
        let at = self.last_lookup_at.map_or(now, |last| now.max(last + MIN_INTERVAL));
        self.last_lookup_at = Some(at);
        self.context.spawn(async move {
            sleep_until(at).await;
            ends.await.all()
        })
    }
}

impl Drop for LogEnds {
    fn drop(&mut self) {
        if let Some(lookup) = &self.lookup {
            lookup.abort();
        }
    }
}
