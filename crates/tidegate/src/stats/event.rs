use std::fmt;
use std::time::Duration;

use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;

use crate::error::Error;
use crate::log;
use crate::topic::TopicPartition;

/// Something that the client dealt with by itself, and that whoever runs it may want to know.
///
/// Every event also goes to `tracing`.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[doc(alias = "ClientContext", alias = "Hook")]
pub enum Event {
    /// A broker throttled the client, because of a quota.
    #[non_exhaustive]
    #[doc(alias = "throttle_cb")]
    Throttled {
        /// The broker's id.
        broker: i32,
        /// For how long.
        duration: Duration,
    },
    /// An open connection broke. Its requests are tried again.
    #[non_exhaustive]
    #[doc(alias = "error_cb")]
    ConnectionLost {
        /// Which broker it led to, and why it broke.
        error: Error,
    },
    /// A partition's position was moved under its reset policy, so records were skipped or will be read again.
    #[non_exhaustive]
    Reset {
        /// The partition.
        partition: TopicPartition,
        /// The offset that could not be read.
        from: i64,
        /// The error that a reader without a policy would have met.
        reason: Error,
    },
    /// The application has made no progress on a partition for the stall timeout.
    #[non_exhaustive]
    Stalled {
        /// The partition.
        partition: TopicPartition,
    },
    /// A consumer gained or gave up partitions.
    #[non_exhaustive]
    #[doc(alias = "rebalance_cb")]
    AssignmentChanged {
        /// The consumer's group.
        group: String,
        /// Partitions that it now owns.
        gained: Vec<TopicPartition>,
        /// Partitions that it handed over in good order.
        revoked: Vec<TopicPartition>,
        /// Partitions that were taken from it, without a last commit.
        lost: Vec<TopicPartition>,
    },
    /// A share consumer's acknowledgements failed, or their outcome is unknown. The records may be delivered again.
    #[non_exhaustive]
    #[doc(alias = "AcknowledgementCommitCallback")]
    AcknowledgementFailed {
        /// The share group.
        group: String,
        /// The partition.
        partition: TopicPartition,
        /// How many records.
        records: u64,
        /// Why, for the last of them.
        error: Error,
    },
    /// This subscription fell behind, and missed some events.
    #[non_exhaustive]
    Missed {
        /// How many.
        count: u64,
    },
}

impl Event {
    pub(super) fn log(&self) {
        match self {
            Self::Throttled { broker, .. } => {
                tracing::info!(target: log::CONNECTION, broker, "{self}");
            }
            Self::ConnectionLost { error } => {
                tracing::warn!(target: log::CONNECTION, broker = error.broker(), "{self}");
            }
            Self::Reset { partition, .. } | Self::Stalled { partition } => {
                let TopicPartition { topic, partition } = partition;
                tracing::warn!(target: log::FETCH, %topic, partition, "{self}");
            }
            Self::AssignmentChanged { group, .. } => {
                tracing::info!(target: log::CONSUMER, group, "{self}");
            }
            Self::AcknowledgementFailed { group, .. } => {
                tracing::warn!(target: log::SHARE, group, "{self}");
            }
            Self::Missed { .. } => tracing::warn!(target: log::CLIENT, "{self}"),
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Throttled { broker, duration } => {
                write!(f, "broker {broker} throttles for {duration:?}")
            }
            Self::ConnectionLost { error } => write!(f, "lost a connection: {error}"),
            Self::Reset { partition, from, reason } => {
                write!(f, "{partition} was reset from offset {from}: {reason}")
            }
            Self::Stalled { partition } => write!(f, "{partition} is stalled"),
            Self::AssignmentChanged { group, gained, revoked, lost } => {
                write!(
                    f,
                    "in group `{group}`: gained {gained:?}, handed over {revoked:?}, lost {lost:?}"
                )
            }
            Self::AcknowledgementFailed { group, partition, records, error } => {
                write!(
                    f,
                    "in group `{group}`: {records} records of {partition} may be delivered again: {error}"
                )
            }
            Self::Missed { count } => write!(f, "missed {count} events"),
        }
    }
}

/// A subscription to a client's events, from [`Client::events`](crate::Client::events).
///
/// It never holds the client up: one that falls 256 events behind loses the oldest, and gets [`Event::Missed`].
#[derive(Debug)]
pub struct Events(Receiver<Event>);

impl Events {
    pub(super) fn new(receiver: Receiver<Event>) -> Self {
        Self(receiver)
    }

    /// Waits for the next event. Returns `None` once the client and all its handles are gone.
    ///
    /// # Cancel safety
    ///
    /// Cancelling loses no event.
    pub async fn recv(&mut self) -> Option<Event> {
        match self.0.recv().await {
            Ok(event) => Some(event),
            Err(RecvError::Lagged(count)) => Some(Event::Missed { count }),
            Err(RecvError::Closed) => None,
        }
    }
}
