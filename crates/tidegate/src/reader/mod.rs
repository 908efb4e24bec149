//! Reading without a group: see [`Client::reader`](crate::Client::reader).
//!
//! A [`Reader`] offers its partitions in three shapes: a [`Partition`] each, to move to any task;
//! [`Merged`], taking them in turn; or [`ByTime`], in the order of their timestamps.
//!
//! ```no_run
//! use tidegate::{Client, End, Start};
//!
//! # async fn run() -> tidegate::Result<()> {
//! let client = Client::connect("localhost:9092").await?;
//! let reader = client.reader("orders", Start::Earliest).until(End::Latest).build().await?;
//! let mut orders = reader.merged();
//! while let Some(message) = orders.recv().await? {
//!     println!("{:?} at offset {}", message.value(), message.offset());
//! }
//! # client.close().await }
//! ```

mod builder;
mod by_time;
mod control;
mod inputs;
mod merged;
mod partition;
mod selection;

use std::error::Error as StdError;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::sync::mpsc;

pub use builder::ReaderBuilder;
pub use by_time::ByTime;
pub use control::Control;
use inputs::Inputs;
pub use merged::Merged;
pub use partition::{Assigned, Partition};
pub use selection::Selection;

use crate::error::{Error, ErrorKind, Result};
use crate::fetch::{self, Fetcher, PartitionSource};
use crate::topic::TopicPartition;

/// How often a merge that never has to wait checks for new partitions.
const POLLS_PER_OFFER_CHECK: u8 = u8::MAX;

/// The partitions that a [`ReaderBuilder`] selected. They share one memory budget.
///
/// A partition that has been taken from it goes on working when the reader is dropped.
#[doc(alias("KafkaConsumer", "BaseConsumer", "PartitionClient"))]
#[derive(Debug)]
pub struct Reader {
    fetcher: Fetcher,
    inputs: Arc<Inputs>,
    /// Partitions not yet taken. It closes when no more can come.
    offers: mpsc::UnboundedReceiver<PartitionSource>,
    polls_until_offer_check: u8,
    /// Whether a merge has read every partition to its end.
    is_finished: bool,
}

impl Reader {
    /// Waits for a partition that has not been offered yet: first those that were there at the
    /// start, in order, and then any that are added to the selected topics, or by its
    /// [`control`](Self::control).
    ///
    /// Returns `None` once the client has stopped. A reader with an [end](ReaderBuilder::until)
    /// looks for no new partitions, and returns `None` after the last.
    ///
    /// # Errors
    ///
    /// Fails if the runtime that the client ran on has shut down. A partition's errors surface when
    /// it is read.
    ///
    /// # Cancel safety
    ///
    /// Cancelling loses no partition.
    #[doc(alias = "assignment")]
    pub async fn next(&mut self) -> Result<Option<Assigned>> {
        Ok(poll_fn(|cx| self.poll_offer(cx)).await?.map(Assigned::new))
    }

    /// A handle that adds and removes partitions while this reader, or a merge of it, is running.
    pub fn control(&self) -> Control {
        Control(Arc::downgrade(&self.inputs))
    }

    /// Reads the partitions not yet taken as one stream, giving each its turn.
    #[doc(alias("stream", "poll"))]
    pub fn merged(self) -> Merged {
        Merged::new(self)
    }

    /// Reads the partitions not yet taken as one stream, in the order of their timestamps.
    pub fn merged_by_time(self) -> ByTime {
        ByTime::new(self)
    }

    /// Runs `handler` for each partition as a task on the current runtime, until [`next`](Self::next)
    /// would return `None` and every task has ended.
    ///
    /// # Errors
    ///
    /// The first handler to fail ends the others. Its error is returned as it is if it is one of
    /// Tidegate's, and otherwise as the last cause of an [`ErrorKind::Handler`].
    ///
    /// # Panics
    ///
    /// If a handler does.
    ///
    /// # Cancel safety
    ///
    /// Cancelling aborts every task.
    pub async fn for_each_partition<F, Fut>(mut self, handler: F) -> Result<()>
    where
        F: FnMut(Partition) -> Fut,
        Fut: Future<Output = Result<(), Box<dyn StdError + Send + Sync>>> + Send + 'static,
    {
        let next_partition = |cx: &mut Context<'_>| {
            let Some(source) = ready!(self.poll_offer(cx))? else { return Poll::Ready(Ok(None)) };
            let partition = Assigned::new(source).resume();
            Poll::Ready(Ok(Some((partition.topic_partition().clone(), partition))))
        };
        fetch::for_each(next_partition, handler).await
    }

    fn poll_offer(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<PartitionSource>>> {
        loop {
            let offer = ready!(self.offers.poll_recv(cx));
            if !self.is_finished {
                self.fetcher.check_runtime()?;
            }
            if !offer.as_ref().is_some_and(PartitionSource::has_ended) {
                return Poll::Ready(Ok(offer));
            }
        }
    }

    /// Whether a merge has lost partitions that may have had more records, or has yet to take some up.
    fn is_incomplete(&self) -> bool {
        !self.is_finished && (self.fetcher.is_stopped() || !self.offers.is_empty())
    }

    /// Opens and gives the partitions that are on offer now.
    fn open_offers(&mut self) -> impl Iterator<Item = PartitionSource> {
        std::iter::from_fn(|| self.offers.try_recv().ok()).map(open_source)
    }

    /// Polls a merge of this reader's partitions, and feeds it those that are added.
    #[inline]
    fn poll_merge<M, T>(
        &mut self,
        cx: &mut Context<'_>,
        merge: &mut M,
        insert: impl Fn(&mut M, PartitionSource),
        mut poll: impl FnMut(&mut M, &mut Context<'_>) -> Poll<Result<Option<T>>>,
    ) -> Poll<Result<Option<T>>> {
        loop {
            if self.polls_until_offer_check == 0 {
                self.polls_until_offer_check = POLLS_PER_OFFER_CHECK;
                for source in self.open_offers() {
                    insert(merge, source);
                }
            }
            self.polls_until_offer_check -= 1;
            let idle = match poll(merge, cx) {
                idle @ (Poll::Pending | Poll::Ready(Ok(None))) => idle,
                received => return received,
            };
            let Some(source) = ready!(self.poll_offer(cx))? else {
                self.is_finished |= idle.is_ready() && !self.fetcher.is_stopped();
                return idle;
            };
            insert(merge, open_source(source));
        }
    }
}

fn open_source(mut source: PartitionSource) -> PartitionSource {
    source.open();
    source
}

fn not_in_merge_error(partition: &TopicPartition) -> Error {
    let message = format!("{partition} is not in this merge, or has ended");
    Error::new(ErrorKind::InvalidInput, message).at_partition(partition.clone())
}
