//! Deleting groups, or some of their offsets.

use std::sync::Arc;

use tidegate_wire::protocol::messages::delete_groups::DeleteGroupsRequest;
use tidegate_wire::protocol::messages::offset_delete::{
    OffsetDeleteRequest, OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};

use crate::admin::dispatch::{BrokerConnection, Item, ItemResults, Route, by_partition};
use crate::error::Result;
use crate::topic::{TopicPartition, by_topic};

#[derive(PartialEq)]
pub(super) struct DeleteGroup(pub(super) String);

impl Item for DeleteGroup {
    type Key = String;
    type Value = ();
    const WRITES: bool = true;

    fn key(&self) -> String {
        self.0.clone()
    }

    fn action(&self) -> String {
        format!("delete group `{}`", self.0)
    }

    fn route(&self) -> Route<'_> {
        Route::coordinator(&self.0)
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let request = DeleteGroupsRequest { groups_names: Self::keys(items) };
        let results = broker.send(request).await?.results;
        let item_results = results.into_iter().map(|entry| {
            (entry.group_id, broker.check(entry.error_code, entry.error_message.as_deref()))
        });
        Ok(item_results.collect())
    }
}

/// The items of one call all have the same group.
#[derive(PartialEq)]
pub(super) struct OffsetDelete {
    pub(super) group: Arc<str>,
    pub(super) partition: TopicPartition,
}

impl Item for OffsetDelete {
    type Key = TopicPartition;
    type Value = ();
    const WRITES: bool = true;

    fn key(&self) -> TopicPartition {
        self.partition.clone()
    }

    fn action(&self) -> String {
        format!("delete the offset of group `{}` in {}", self.group, self.partition)
    }

    fn route(&self) -> Route<'_> {
        Route::coordinator(&self.group)
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let entries = items.iter().map(|Self { partition, .. }| {
            (partition, OffsetDeleteRequestPartition { partition_index: partition.partition() })
        });
        let topics =
            by_topic(entries, |name, partitions| OffsetDeleteRequestTopic { name, partitions });
        let request = OffsetDeleteRequest { group_id: items[0].group.to_string(), topics };
        let reply = broker.send(request).await?;
        broker.check(reply.error_code, None)?;
        let topics = reply.topics.into_iter().map(|topic| (topic.name, topic.partitions));
        Ok(by_partition(topics, |entry| {
            (entry.partition_index, broker.check(entry.error_code, None))
        }))
    }
}
