//! Listing, creating and deleting topics, and adding partitions.

mod create;
mod create_partitions;
mod delete;
mod describe;
mod propagation;

pub use create::NewTopic;
pub use create_partitions::NewPartitions;
pub(super) use describe::DescribeTopic;
pub use describe::{PartitionDescription, TopicDescription, TopicId};

use super::{Admin, Operation, Outcomes, from_names};
use crate::error::Result;

impl Admin {
    /// Every topic that the login may describe, internal ones included, by name. One that the broker
    /// names but cannot describe just then has no partitions.
    ///
    /// # Errors
    ///
    /// Fails if no broker answers in time.
    ///
    /// # Cancel safety
    ///
    /// Cancelling changes nothing.
    #[doc(alias = "listTopics", alias = "fetch_metadata")]
    pub fn list_topics(&self) -> Operation<Result<Vec<TopicDescription>>> {
        self.dispatch_one(describe::ListTopics)
    }

    /// The partitions of these topics and where they live. It never has a topic created.
    ///
    /// # Errors
    ///
    /// A missing topic fails at once, as [`UnknownTopic`](crate::ErrorKind::UnknownTopic).
    ///
    /// # Cancel safety
    ///
    /// Cancelling changes nothing.
    #[doc(alias = "describeTopics", alias = "partitionsFor")]
    pub fn describe_topics(
        &self,
        topics: impl IntoIterator<Item: AsRef<str>>,
    ) -> Operation<Outcomes<String, TopicDescription>> {
        self.dispatch_all(from_names(topics, describe::DescribeTopic))
    }

    /// Creates topics, and waits until every broker that answers knows of them, so that the next
    /// call can use them.
    ///
    /// # Errors
    ///
    /// A name that is taken has the code
    /// [`TOPIC_ALREADY_EXISTS`](crate::ErrorCode::TOPIC_ALREADY_EXISTS). Other refusals carry the
    /// broker's explanation.
    ///
    /// # Cancel safety
    ///
    /// Cancelling ends the retries, but what has been sent may still take effect.
    #[doc(alias = "createTopics")]
    pub fn create_topics(
        &self,
        topics: impl IntoIterator<Item = NewTopic>,
    ) -> Operation<Outcomes<String, ()>> {
        self.change_topics(topics.into_iter().map(create::CreateTopic).collect())
    }

    /// Adds partitions to topics, and waits until every broker that answers knows of them.
    ///
    /// Records stay where they are, so most keys then map to another partition than before.
    ///
    /// # Errors
    ///
    /// A topic that has as many already has the code
    /// [`INVALID_PARTITIONS`](crate::ErrorCode::INVALID_PARTITIONS).
    ///
    /// # Cancel safety
    ///
    /// Cancelling ends the retries, but what has been sent may still take effect.
    #[doc(alias = "createPartitions", alias = "create_partitions")]
    pub fn add_partitions(
        &self,
        topics: impl IntoIterator<Item = NewPartitions>,
    ) -> Operation<Outcomes<String, ()>> {
        self.change_topics(topics.into_iter().map(create_partitions::CreatePartitions).collect())
    }

    /// Deletes topics with all their records, and waits until no broker that answers lists them.
    ///
    /// # Errors
    ///
    /// A missing topic fails as [`UnknownTopic`](crate::ErrorKind::UnknownTopic).
    ///
    /// # Cancel safety
    ///
    /// Cancelling ends the retries, but what has been sent may still take effect.
    #[doc(alias = "deleteTopics")]
    pub fn delete_topics(
        &self,
        topics: impl IntoIterator<Item: AsRef<str>>,
    ) -> Operation<Outcomes<String, ()>> {
        self.change_topics(from_names(topics, delete::DeleteTopic::new))
    }
}
