//! Where a partition starts if the group has never committed it, and where it ends.

use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::mem::take;
use std::sync::Arc;

use tidegate_wire::protocol::Uuid;
use tokio::time::timeout_at;

use crate::client::Context;
use crate::cluster::Metadata;
use crate::error::{Error, ErrorKind, Result};
use crate::fetch::Fetcher;
use crate::group::SubscriptionMetadata;
use crate::position::{End, Position, Start};
use crate::topic::TopicPartition;

#[derive(Debug)]
pub(super) struct Bounds {
    pub(super) first_run: Start,
    /// The topics that start at their beginning, whatever the group has committed.
    pub(super) replayed: BTreeSet<Arc<str>>,
    /// The id of each topic, and its number of partitions, when the consumer subscribed to it.
    pub(super) original: BTreeMap<Arc<str>, (Uuid, i32)>,
    /// Where each of those partitions ends, if the consumer has an end.
    pub(super) ends: Option<BTreeMap<TopicPartition, Position>>,
}

impl Bounds {
    /// `was_included` picks out the topics of the last subscription, which keep what is known of them.
    pub(super) fn subscribe(
        &mut self,
        new: &SubscriptionMetadata,
        was_included: impl Fn(&str) -> bool,
    ) {
        let mut old = take(&mut self.original);
        let original = new.subscribed_topics().filter_map(|(topic, now)| {
            let then = if was_included(topic) { old.remove(topic)? } else { now };
            Some((Arc::clone(topic), then))
        });
        self.original = original.collect();
    }

    /// All of a partition that is newer than the subscription was written after it began.
    pub(super) fn start(&self, partition: &TopicPartition, current: &Metadata) -> Start {
        let applies =
            self.is_original(partition, current) || matches!(self.first_run, Start::Time(_));
        if applies && !self.replayed.contains(partition.topic()) {
            self.first_run
        } else {
            Start::Earliest
        }
    }

    pub(super) fn end(&self, partition: &TopicPartition, current: &Metadata) -> Option<End> {
        let end =
            self.ends.as_ref()?.get(partition).filter(|_| self.is_original(partition, current));
        Some(End::At(end.copied().unwrap_or(Position::new(0))))
    }

    /// Whether the partition existed then, in this topic rather than an earlier one of its name.
    fn is_original(&self, partition: &TopicPartition, current: &Metadata) -> bool {
        let Some(&(id, count)) = self.original.get(partition.topic()) else { return false };
        let is_same =
            id == Uuid::ZERO || current.topic(partition.topic()).is_none_or(|now| now.id == id);
        is_same && partition.partition() < count
    }
}

/// Looks each end up as if it were a start, in sources that are never opened.
pub(super) async fn find_ends(
    context: &Context,
    fetcher: &Fetcher,
    partitions: &BTreeSet<TopicPartition>,
    end: End,
) -> Result<BTreeMap<TopicPartition, Position>> {
    let start = match end {
        End::Latest => Start::Latest,
        End::Time(time) => Start::Time(time),
        End::At(at) => return Ok(partitions.iter().map(|it| (it.clone(), at)).collect()),
    };
    let mut sources = Vec::new();
    for partition in partitions {
        let mut source = fetcher.add(partition.clone(), None);
        source.seek(start);
        sources.push(source);
    }

    let deadline = context.cluster().operation_deadline();
    let mut ends = BTreeMap::new();
    for mut source in sources {
        let in_time = timeout_at(deadline, poll_fn(|cx| source.poll_located(cx))).await.is_ok();
        let partition = source.partition().clone();
        match source.position() {
            Some(position) => {
                ends.insert(partition, position);
            }
            None if context.is_stopped() => break,
            None => {
                fetcher.check_runtime()?;
                let cause = source.last_error();
                let kind =
                    cause.as_ref().filter(|_| in_time).map_or(ErrorKind::Timeout, Error::kind);
                let error = Error::new(kind, format!("cannot find the end of {partition}"));
                return Err(error.at_partition(partition).caused_by_any(cause));
            }
        }
    }
    Ok(ends)
}
