//! Notices partitions that are added to a reader's topics.

use std::pin::pin;
use std::sync::Arc;

use tokio::sync::mpsc;

use crate::cluster::{Cluster, Interest, Metadata, Topic, Watcher};
use crate::fetch::{Fetcher, PartitionSource};
use crate::position::Start;
use crate::topic::TopicPartition;

pub(super) struct Discovery {
    fetcher: Fetcher,
    /// Each topic, and how many of its partitions have been offered.
    partition_counts: Vec<(Arc<str>, usize)>,
    start: Start,
    offer_sender: mpsc::UnboundedSender<PartitionSource>,
    _interests: Vec<Interest>,
}

impl Discovery {
    pub(super) fn new<'a>(
        fetcher: Fetcher,
        topics: impl Iterator<Item = &'a Arc<Topic>>,
        from: Start,
        interests: Vec<Interest>,
        offer_sender: mpsc::UnboundedSender<PartitionSource>,
    ) -> Self {
        // All of a new partition came after the reader's start, even what precedes its discovery.
        let start = if matches!(from, Start::Time(_)) { from } else { Start::Earliest };
        let partition_counts =
            topics.map(|topic| (Arc::clone(&topic.name), topic.partitions.len())).collect();
        Self { fetcher, partition_counts, start, offer_sender, _interests: interests }
    }

    /// Runs until the reader is dropped or the client stops.
    pub(super) async fn run(mut self, cluster: Cluster, watcher: Watcher, stopping: impl Future) {
        let mut stopping = pin!(stopping);
        loop {
            if watcher.take_changes().is_some() {
                self.offer_new_partitions(&cluster.metadata());
            }
            tokio::select! {
                () = watcher.changed() => {}
                () = self.offer_sender.closed() => return,
                _ = &mut stopping => return,
            }
        }
    }

    fn offer_new_partitions(&mut self, metadata: &Metadata) {
        for (name, count) in &mut self.partition_counts {
            let Ok(topic) = metadata.require(name) else { continue };
            // The count falls only when a topic is created anew.
            let old_count = std::mem::replace(count, topic.partitions.len());
            for index in (0..).take(*count).skip(old_count) {
                let partition = TopicPartition::new(Arc::clone(name), index);
                let mut source = self.fetcher.add(partition, None);
                source.seek(self.start);
                // This fails only once the reader is gone, which ends the loop in `run`.
                _ = self.offer_sender.send(source);
            }
        }
    }
}
