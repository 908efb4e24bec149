//! Moving replicas between the log directories of one broker.

use std::collections::BTreeMap;

use tidegate_wire::protocol::messages::alter_replica_log_dirs::{
    AlterReplicaLogDir, AlterReplicaLogDirTopic, AlterReplicaLogDirsRequest,
};

use crate::admin::dispatch::{BrokerConnection, Item, ItemResults, Route, by_partition};
use crate::cluster::Target;
use crate::error::Result;
use crate::topic::{TopicPartition, by_topic};

#[derive(PartialEq)]
pub(super) struct MoveToLogDir {
    pub(super) broker: i32,
    pub(super) partition: TopicPartition,
    pub(super) path: String,
}

impl Item for MoveToLogDir {
    type Key = TopicPartition;
    type Value = ();
    const WRITES: bool = true;

    fn key(&self) -> TopicPartition {
        self.partition.clone()
    }

    fn action(&self) -> String {
        format!("move {} to `{}` on broker {}", self.partition, self.path, self.broker)
    }

    fn route(&self) -> Route<'_> {
        Route::To(Target::Broker(self.broker))
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let mut by_path = BTreeMap::<_, Vec<_>>::new();
        for Self { partition, path, .. } in items {
            by_path.entry(path).or_default().push((partition, partition.partition()));
        }
        let dirs = by_path.into_iter().map(|(path, entries)| AlterReplicaLogDir {
            path: path.clone(),
            topics: by_topic(entries, |name, partitions| AlterReplicaLogDirTopic {
                name,
                partitions,
            }),
        });
        let request = AlterReplicaLogDirsRequest { dirs: dirs.collect() };
        let reply = broker.send(request).await?;
        let topics = reply.results.into_iter().map(|topic| (topic.topic_name, topic.partitions));
        Ok(by_partition(topics, |entry| {
            // No other broker can answer, and neither a missing replica nor a failed disk soon passes.
            let result = broker.check(entry.error_code, None);
            (entry.partition_index, result.map_err(|error| error.retriable(false)))
        }))
    }
}
