//! Notices partitions that are added to a reader's topics.

use std::pin::pin;
use std::sync::Arc;

use tokio::sync::{mpsc, watch};

use crate::cluster::{Interest, Metadata, Topic};
use crate::fetch::{Fetcher, PartitionSource};
use crate::position::Start;
use crate::topic::TopicPartition;

pub(super) struct Discovery {
    fetcher: Fetcher,
    /// Each topic, and how many of its partitions have been offered.
    offered: Vec<(Arc<str>, usize)>,
    start: Start,
    offer: mpsc::UnboundedSender<PartitionSource>,
    _interests: Vec<Interest>,
}

impl Discovery {
    pub(super) fn new<'a>(
        fetcher: Fetcher,
        topics: impl Iterator<Item = &'a Arc<Topic>>,
        from: Start,
        interests: Vec<Interest>,
        offer: mpsc::UnboundedSender<PartitionSource>,
    ) -> Self {
        // All of a new partition came after the reader's start, even what precedes its discovery.
        let start = if matches!(from, Start::Time(_)) { from } else { Start::Earliest };
        let offered =
            topics.map(|topic| (Arc::clone(&topic.name), topic.partitions.len())).collect();
        Self { fetcher, offered, start, offer, _interests: interests }
    }

    /// Runs until the reader is dropped or the client stops.
    pub(super) async fn run(
        mut self,
        mut metadata: watch::Receiver<Arc<Metadata>>,
        stopping: impl Future,
    ) {
        let mut stopping = pin!(stopping);
        loop {
            let latest = Arc::clone(&metadata.borrow_and_update());
            self.offer_new(&latest);
            tokio::select! {
                Ok(()) = metadata.changed() => {}
                () = self.offer.closed() => return,
                _ = &mut stopping => return,
            }
        }
    }

    fn offer_new(&mut self, metadata: &Metadata) {
        for (name, offered) in &mut self.offered {
            let Ok(topic) = metadata.require(name) else { continue };
            // The count falls only when a topic is created anew.
            let before = std::mem::replace(offered, topic.partitions.len());
            for number in (0..).take(*offered).skip(before) {
                let mut source =
                    self.fetcher.add(TopicPartition::new(Arc::clone(name), number), None);
                source.seek(self.start);
                _ = self.offer.send(source);
            }
        }
    }
}
