//! Reading as a member of a group: see [`Client::consumer`](crate::Client::consumer).
//!
//! Every record comes with an [`Ack`], and an offset is committed only when its record and all
//! before it are done. Membership, commits and hand-overs run in the background, whether or not
//! anything is being received.
//!
//! ```no_run
//! use tidegate::{Client, Record, Start};
//!
//! # async fn run() -> tidegate::Result<()> {
//! let client = Client::connect("localhost:9092").await?;
//! let output = client.producer().build().await?;
//! let mut input = client.consumer("copy", "in", Start::Earliest).build().await?.merged();
//!
//! while let Some((message, mut ack)) = input.recv().await? {
//!     let copy = Record::to("out").value(message.value().unwrap_or_default());
//!     ack.after(output.send(copy).await?);
//!     ack.done();
//! }
//! # client.close().await }
//! ```

mod ack;
mod bounds;
mod builder;
mod by_time;
mod chunk;
mod control;
mod driver;
mod gathering;
mod keyed;
mod lease;
mod log_ends;
mod machine;
mod merged;
mod merging;
mod partition;
mod shared;
mod stats;
mod stream;
mod txn_offsets;

use std::error::Error as StdError;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

pub use ack::Ack;
pub use builder::ConsumerBuilder;
pub use by_time::ByTime;
pub use chunk::{Chunk, ChunkAck, ChunkEnd};
pub use control::Control;
pub use keyed::Keyed;
pub use lease::{Ending, Lease};
pub use merged::Merged;
pub use partition::{Assigned, Partition};
use shared::{HandleGuard, Shared};
pub(crate) use txn_offsets::{TxnOffsets, TxnOutcome};

use crate::error::Result;
use crate::fetch::{self, Fetcher};
pub use crate::group::{Assignor, Protocol, Topics};

/// A member of a consumer group, which offers each partition that the group gives it.
///
/// When it and every [`Assigned`] and [`Partition`] from it have been dropped, it waits for their
/// Acks, commits and leaves, all in the background. Until then it remains a member, so keep taking
/// its partitions: one that is not taken is read by nobody.
#[derive(Debug)]
#[doc(alias("KafkaConsumer", "StreamConsumer", "ConsumerGroup"))]
pub struct Consumer {
    guard: Arc<HandleGuard>,
    fetcher: Fetcher,
    control: Control,
}

impl Consumer {
    /// Waits for a partition: one that was gained, or one whose [`Partition`] was dropped while it
    /// was still owned. The earlier stream of a partition has always ended by then.
    ///
    /// Returns `None` once the client has stopped, or at the consumer's
    /// [end](ConsumerBuilder::until). It has no deadline: a group may have nothing for this member.
    ///
    /// # Errors
    ///
    /// Fails for good if the group refuses this member: it lacks a permission, its settings do not
    /// suit the group, or another process has [taken](crate::ErrorKind::Fenced) its instance id.
    ///
    /// Fails once in each [operation timeout](crate::Config::operation_timeout) for which a named
    /// topic has been missing, or the coordinator has denied access to one. The consumer goes on.
    ///
    /// # Cancel safety
    ///
    /// Cancelling loses no partition.
    pub async fn next(&mut self) -> Result<Option<Assigned>> {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    /// Reads all partitions not yet taken, present and future, as one stream.
    #[doc(alias("stream", "poll"))]
    pub fn merged(self) -> Merged {
        Merged::new(self)
    }

    /// Reads all partitions not yet taken, present and future, as one stream in the order of their
    /// timestamps. With [`co_partitioned`](ConsumerBuilder::co_partitioned), that is the input of a join.
    pub fn merged_by_time(self) -> ByTime {
        ByTime::new(self)
    }

    /// A handle that changes the topics while this consumer is running, in any of its shapes.
    pub fn control(&self) -> Control {
        self.control.clone()
    }

    /// Runs `handler` for each partition as a task on the current runtime, until
    /// [`next`](Self::next) would return `None` and every task has ended.
    ///
    /// # Errors
    ///
    /// As for [`next`](Self::next). Besides, the first handler to fail ends the others. Its error is
    /// returned as it is if it is one of Tidegate's, and otherwise as the last cause of an
    /// [`ErrorKind::Handler`](crate::ErrorKind::Handler).
    ///
    /// # Panics
    ///
    /// If a handler does.
    ///
    /// # Cancel safety
    ///
    /// Cancelling aborts every task. What they had not finished is not committed.
    pub async fn for_each_partition<F, Fut>(mut self, handler: F) -> Result<()>
    where
        F: FnMut(Partition) -> Fut,
        Fut: Future<Output = Result<(), Box<dyn StdError + Send + Sync>>> + Send + 'static,
    {
        let resume = |assigned: Assigned| (assigned.topic_partition().clone(), assigned.resume());
        fetch::for_each(|cx| self.poll_next(cx).map_ok(|next| next.map(resume)), handler).await
    }

    #[inline]
    fn shared(&self) -> &Shared {
        &self.guard.0
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Assigned>>> {
        while let Some(stream) = ready!(self.shared().poll_offer(cx))? {
            if let Some(assigned) = Assigned::new(stream, &self.guard) {
                return Poll::Ready(Ok(Some(assigned)));
            }
        }
        Poll::Ready(Ok(None))
    }
}
