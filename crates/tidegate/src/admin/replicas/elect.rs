//! Electing leaders.

use tidegate_wire::protocol::messages::elect_leaders::{ElectLeadersRequest, TopicPartitions};

use crate::admin::dispatch::{BrokerConnection, Item, ItemResults, Route, by_partition};
use crate::error::{Error, ErrorCode, Result};
use crate::topic::{TopicPartition, by_topic};

/// Before this version of ElectLeaders, every election is of the preferred leader.
const FIRST_VERSION_WITH_TYPES: i16 = 1;

/// Whom [`elect_leaders`](crate::admin::Admin::elect_leaders) makes the leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "ElectionType")]
pub enum Election {
    /// The partition's first replica, if it is in sync. It takes Kafka 2.2.
    Preferred,
    /// For a partition without a leader, any live replica. **The records that it lacks are lost.**
    /// It takes Kafka 2.4.
    Unclean,
}

/// The items of one call all have the same election.
#[derive(PartialEq)]
pub(super) struct ElectLeader {
    pub(super) partition: TopicPartition,
    pub(super) election: Election,
}

impl Item for ElectLeader {
    type Key = TopicPartition;
    type Value = ();
    const WRITES: bool = true;

    fn key(&self) -> TopicPartition {
        self.partition.clone()
    }

    fn action(&self) -> String {
        format!("elect a leader of {}", self.partition)
    }

    fn route(&self) -> Route<'_> {
        Route::CONTROLLER
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let is_unclean = items[0].election == Election::Unclean;
        if is_unclean && broker.version::<ElectLeadersRequest>() < Some(FIRST_VERSION_WITH_TYPES) {
            return Err(broker.unsupported("has no unclean elections, which take Kafka 2.4"));
        }
        let entries = items.iter().map(|item| (&item.partition, item.partition.partition()));
        let topics = by_topic(entries, |topic, partitions| TopicPartitions { topic, partitions });
        let request = ElectLeadersRequest {
            election_type: is_unclean.into(),
            topic_partitions: Some(topics),
            timeout_ms: broker.timeout_ms(),
        };
        let reply = broker.send(request).await?;
        broker.check(reply.error_code, None)?;
        let topics = reply.replica_election_results.into_iter();
        Ok(by_partition(topics.map(|topic| (topic.topic, topic.partition_result)), |entry| {
            let result = broker.check(entry.error_code, entry.error_message.as_deref());
            (entry.partition_id, result.or_else(on_refusal))
        }))
    }
}

/// Kafka counts these codes as retriable, but a replica may take hours to return or catch up.
fn on_refusal(error: Error) -> Result<()> {
    match error.code() {
        Some(ErrorCode::ELECTION_NOT_NEEDED) => Ok(()),
        Some(
            ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE | ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE,
        ) => Err(error.retriable(false)),
        _ => Err(error),
    }
}
