//! The offsets that a broker can look up besides those at which a reader can start.

use tidegate_wire::protocol::messages::list_offsets::ListOffsetsRequest;

use super::dispatch::{BrokerConnection, Item, ItemResults, Route};
use super::offsets::ListedOffsets;
use super::{Admin, Operation, Outcomes};
use crate::error::Result;
use crate::topic::TopicPartition;

impl Admin {
    /// The offset that an [`OffsetSpec`] describes in each partition, where there is one.
    /// [`list_offsets`](Self::list_offsets) finds the ends of a log, and offsets by time.
    ///
    /// # Errors
    ///
    /// A missing topic or partition fails at once, as
    /// [`UnknownTopic`](crate::ErrorKind::UnknownTopic).
    ///
    /// # Cancel safety
    ///
    /// Cancelling changes nothing.
    #[doc(alias = "listOffsets")]
    pub fn find_offsets(
        &self,
        spec: OffsetSpec,
        partitions: impl IntoIterator<Item = TopicPartition>,
    ) -> Operation<Outcomes<TopicPartition, Option<FoundOffset>>> {
        self.dispatch_all(partitions.into_iter().map(|partition| FindOffset { partition, spec }))
    }
}

/// An offset for [`Admin::find_offsets`] to look up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OffsetSpec {
    /// The record with the highest timestamp, which need not be the last. It takes Kafka 3.0.
    MaxTimestamp,
    /// The oldest record on the leader's own disk. Older ones are in tiered storage alone. It takes
    /// Kafka 3.5.
    EarliestLocal,
    /// The newest record in tiered storage. It takes Kafka 3.9.
    LatestTiered,
    /// The oldest record that has yet to be copied to tiered storage. It takes Kafka 4.2.
    EarliestPendingUpload,
}

impl OffsetSpec {
    /// The timestamp that stands for it, and the first version of ListOffsets that knows that.
    fn timestamp_and_version(self) -> (i64, i16) {
        match self {
            Self::MaxTimestamp => (-3, 7),
            Self::EarliestLocal => (-4, 8),
            Self::LatestTiered => (-5, 9),
            Self::EarliestPendingUpload => (-6, 11),
        }
    }
}

/// What [`Admin::find_offsets`] found in one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(alias = "ListOffsetsResultInfo")]
pub struct FoundOffset {
    offset: i64,
    timestamp: Option<i64>,
}

impl FoundOffset {
    /// The record's offset.
    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// For [`OffsetSpec::MaxTimestamp`], that timestamp, in milliseconds since the Unix epoch.
    pub fn timestamp(&self) -> Option<i64> {
        self.timestamp
    }
}

/// The items of one call all have the same spec.
#[derive(PartialEq)]
struct FindOffset {
    partition: TopicPartition,
    spec: OffsetSpec,
}

impl Item for FindOffset {
    type Key = TopicPartition;
    type Value = Option<FoundOffset>;
    const WRITES: bool = false;

    fn key(&self) -> TopicPartition {
        self.partition.clone()
    }

    fn action(&self) -> String {
        format!("look up an offset in {}", self.partition)
    }

    fn route(&self) -> Route<'_> {
        Route::Leader(&self.partition)
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let spec = items[0].spec;
        let (timestamp, version) = spec.timestamp_and_version();
        // An older broker would search for that time, and answer with the oldest record.
        if broker.version::<ListOffsetsRequest>() < Some(version) {
            return Err(broker.unsupported(&format!("is too old to look up {spec:?}")));
        }
        let queries = items.iter().map(|item| (&item.partition, timestamp)).collect();
        let listed = ListedOffsets::fetch(broker, broker.isolation(), queries).await?;
        let find = |partition: &TopicPartition| {
            let (offset, timestamp) = listed.get_with_timestamp(partition)?;
            let timestamp = Some(timestamp).filter(|timestamp| *timestamp >= 0);
            Ok((offset >= 0).then_some(FoundOffset { offset, timestamp }))
        };
        Ok(items.iter().map(|item| (item.key(), find(&item.partition))).collect())
    }
}
