//! The partitions that a reader has, as they are added, discovered and removed.

use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use tokio::sync::{Mutex, mpsc};
use tokio::time::timeout_at;

use super::Selection;
use crate::client::Context;
use crate::cluster::{Interest, Watcher};
use crate::error::{Error, ErrorKind, Result};
use crate::fetch::{Fetcher, PartitionSource, SourceControl};
use crate::position::{End, Start};
use crate::topic::TopicPartition;

/// It holds no more than there are partitions, and those that were removed before they were taken.
pub(super) type OfferSender = mpsc::UnboundedSender<PartitionSource>;

#[derive(Debug)]
pub(super) struct Inputs {
    context: Context,
    fetcher: Fetcher,
    pub(super) until: Option<End>,
    watcher: Watcher,
    /// Weak, so that the offers end with the build or the discovery.
    offers: mpsc::WeakUnboundedSender<PartitionSource>,
    /// An async lock, since adding or ending a source runs wakers and loggers. Nothing is awaited under it.
    state: Mutex<State>,
    /// Held through each addition and removal, which would otherwise see half of each other.
    turn: Mutex<()>,
}

#[derive(Debug, Default)]
struct State {
    sources: BTreeMap<TopicPartition, SourceControl>,
    whole_topics: BTreeMap<Arc<str>, WholeTopic>,
}

#[derive(Debug)]
struct WholeTopic {
    /// How many of its partitions have been offered.
    count: usize,
    /// Where a new one starts.
    start: Start,
    _interest: Interest,
}

impl Inputs {
    pub(super) fn new(
        context: &Context,
        fetcher: &Fetcher,
        until: Option<End>,
        offers: &OfferSender,
    ) -> Self {
        Self {
            context: context.clone(),
            fetcher: fetcher.clone(),
            until,
            watcher: context.cluster().watcher(),
            offers: offers.downgrade(),
            state: Mutex::default(),
            turn: Mutex::default(),
        }
    }

    /// Offers the partitions once their starts and ends are known. `starts` has exceptions to `from`.
    pub(super) async fn add(
        &self,
        selection: &Selection,
        from: Start,
        starts: &BTreeMap<TopicPartition, Start>,
    ) -> Result<()> {
        let _turn = self.turn.lock().await;
        let names = selection.topic_names()?;
        let interests = Vec::from_iter(names.iter().map(|name| self.watcher.track(name, false)));
        let topics = self.context.cluster().resolve(&names).await?;
        let partitions = selection.resolve(&topics)?;
        check_starts(starts, &partitions)?;

        let start_of = |partition: &TopicPartition| starts.get(partition).copied().unwrap_or(from);
        let mut state = self.state.lock().await;
        let new =
            partitions.into_iter().filter_map(|it| self.add_source(&mut state, start_of(&it), it));
        let mut sources = Vec::from_iter(new);
        drop(state);
        let deadline = self.context.cluster().operation_deadline();
        for source in &mut sources {
            // Only this start is the same whenever it is looked up.
            let may_wait = self.until.is_none() && start_of(source.partition()) == Start::Earliest;
            if !may_wait
                && timeout_at(deadline, poll_fn(|cx| source.poll_located(cx))).await.is_err()
            {
                return Err(lookup_timeout(source));
            }
        }

        let mut state = self.state.lock().await;
        // All of a new partition came after the reader's start, even what precedes its discovery.
        let start = if matches!(from, Start::Time(_)) { from } else { Start::Earliest };
        for (topic, _interest) in topics.iter().zip(interests) {
            if self.until.is_none() && selection.topics.contains(&topic.name) {
                let whole = WholeTopic { count: topic.partitions.len(), start, _interest };
                state.whole_topics.entry(Arc::clone(&topic.name)).or_insert(whole);
            }
        }
        self.offer(sources);
        self.offer_new_partitions(&mut state);
        Ok(())
    }

    pub(super) async fn remove(&self, selection: &Selection) {
        let _turn = self.turn.lock().await;
        let State { sources, whole_topics } = &mut *self.state.lock().await;
        let mut partitions = selection.partitions.clone();
        for topic in &selection.topics {
            whole_topics.remove(topic);
            let all = TopicPartition::new(topic.clone(), 0)
                ..=TopicPartition::new(topic.clone(), i32::MAX);
            partitions.extend(sources.range(all).map(|(partition, _)| partition.clone()));
        }
        for source in partitions.iter().filter_map(|partition| sources.remove(partition)) {
            source.end();
        }
    }

    /// Offers the partitions that are added to whole topics, until the reader is dropped or the client stops.
    pub(super) async fn discover(self: Arc<Self>, offers: OfferSender) {
        let mut stopped = pin!(self.context.stopped());
        loop {
            if self.watcher.take_changes().is_some() {
                self.offer_new_partitions(&mut *self.state.lock().await);
            }
            tokio::select! {
                () = self.watcher.changed() => {}
                () = offers.closed() => return,
                _ = &mut stopped => return,
            }
        }
    }

    fn offer_new_partitions(&self, state: &mut State) {
        let metadata = self.context.cluster().metadata();
        let mut new = Vec::new();
        for (name, whole) in &mut state.whole_topics {
            let Ok(topic) = metadata.require(name) else { continue };
            // The count falls only when a topic is created anew.
            let old_count = std::mem::replace(&mut whole.count, topic.partitions.len());
            for index in (0..).take(whole.count).skip(old_count) {
                new.push((TopicPartition::new(Arc::clone(name), index), whole.start));
            }
        }
        drop(metadata);
        self.offer(new.into_iter().filter_map(|(it, start)| self.add_source(state, start, it)));
    }

    /// `None` if the partition is being read already.
    fn add_source(
        &self,
        state: &mut State,
        start: Start,
        partition: TopicPartition,
    ) -> Option<PartitionSource> {
        if state.sources.get(&partition).is_some_and(|source| !source.has_ended()) {
            return None;
        }
        let mut source = self.fetcher.add(partition.clone(), self.until);
        source.seek(start);
        state.sources.insert(partition, source.control());
        Some(source)
    }

    fn offer(&self, sources: impl IntoIterator<Item = PartitionSource>) {
        let Some(offers) = self.offers.upgrade() else { return };
        for source in sources {
            // This fails only once the reader is gone.
            _ = offers.send(source);
        }
    }
}

fn check_starts(
    starts: &BTreeMap<TopicPartition, Start>,
    selected: &BTreeSet<TopicPartition>,
) -> Result<()> {
    let Some(partition) = starts.keys().find(|it| !selected.contains(it)) else { return Ok(()) };
    let message = format!("{partition} was given a start, but is not among those selected");
    Err(Error::new(ErrorKind::InvalidInput, message).at_partition(partition.clone()))
}

fn lookup_timeout(source: &PartitionSource) -> Error {
    let partition = source.partition().clone();
    let message = format!("timed out looking up the start or end offset of {partition}");
    Error::new(ErrorKind::Timeout, message)
        .at_partition(partition)
        .caused_by_any(source.last_error())
}
