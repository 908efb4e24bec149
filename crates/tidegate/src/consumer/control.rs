use std::sync::Weak;

use tokio::sync::oneshot;

use super::Topics;
use super::shared::{DriverMessage, Shared};
use crate::error::{Error, ErrorKind, Result};
use crate::group::Subscription;

/// Changes the topics of a running [`Consumer`](super::Consumer), from any task. It does not keep the
/// consumer in its group.
#[derive(Clone, Debug)]
pub struct Control {
    pub(super) shared: Weak<Shared>,
    pub(super) has_end: bool,
    pub(super) is_co_partitioned: bool,
}

impl Control {
    /// Replaces the consumer's topics. It stays a member, and a rebalance follows in the background:
    /// the partitions of a topic that is left out are handed over as usual, and those of a new one start
    /// as on a first run if the group has never committed them.
    ///
    /// # Errors
    ///
    /// Fails for the topics that [`build`](super::ConsumerBuilder::build) refuses, and then changes
    /// nothing. It also fails if the consumer has an [end](super::ConsumerBuilder::until), or has
    /// stopped, failed or been dropped.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the topics have either been replaced or not.
    pub async fn subscribe(&self, topics: impl Into<Topics>) -> Result<()> {
        let closed = || Error::new(ErrorKind::Closed, "the consumer has ended");
        if self.has_end {
            let message = "a consumer that has an end cannot change its topics";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let shared = self.shared.upgrade().ok_or_else(closed)?;
        let cluster = shared.context.cluster();
        let subscription = Subscription::open(cluster, topics.into()).await?;
        if self.is_co_partitioned {
            subscription.metadata(&cluster.metadata(), []).check_equal_counts()?;
        }
        let (done, is_done) = oneshot::channel();
        _ = shared.driver.send(DriverMessage::Subscribe(Box::new(subscription), done));
        is_done.await.map_err(|_| shared.outcome().and_then(Result::err).unwrap_or_else(closed))
    }
}
