use bytes::Bytes;
pub(crate) use kafka_protocol::ResponseError::*;
use tidegate_testkit::{Cluster, ClusterBuilder, Socket};
use tidegate_wire::batch::{self, Batches, Codec, Compression, NewRecord, Stamp};
use tidegate_wire::protocol::messages::{fetch, metadata, offset_commit, offset_fetch, produce};
use tidegate_wire::protocol::{self, Request};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

pub(crate) const TOPIC: &str = "t";
pub(crate) const GROUP: &str = "g";

/// A message with the given fields, and defaults for the rest.
macro_rules! message {
    ($($type:ident)::+ { $($field:ident $(: $value:expr)?),* $(,)? }) => {
        $($type)::+ { $($field $(: $value)?,)* ..Default::default() }
    };
}
pub(crate) use message;

/// In memory, with a topic of two partitions.
pub(crate) fn builder() -> ClusterBuilder {
    Cluster::builder().in_memory().topic(TOPIC, 2)
}

/// The cluster, and a connection to broker 1.
pub(crate) async fn start(builder: ClusterBuilder) -> (Cluster, RawClient) {
    let cluster = builder.start().await.unwrap();
    let client = RawClient::to(&cluster, 1).await;
    (cluster, client)
}

pub(crate) struct RawClient(pub Socket);

impl RawClient {
    pub(crate) async fn to(cluster: &Cluster, broker: i32) -> Self {
        Self::dial(cluster, &cluster.address(broker)).await.unwrap()
    }

    pub(crate) async fn dial(cluster: &Cluster, address: &str) -> Option<Self> {
        let (host, port) = address.split_once(':').unwrap();
        cluster.dialer()(host.into(), port.parse().unwrap()).await.ok().map(Self)
    }

    pub(crate) async fn send(&mut self, request: &impl Request, version: i16) {
        let frame = protocol::encode(request, version, "test").unwrap();
        self.0.write_all(&frame.into_chunks(7).concat()).await.unwrap();
    }

    /// `None` if the broker hangs up.
    pub(crate) async fn reply<R: Request>(&mut self, version: i16) -> Option<R::Response> {
        let mut reply = vec![0; self.0.read_u32().await.ok()? as usize];
        self.0.read_exact(&mut reply).await.unwrap();
        Some(protocol::decode::<R>(reply.into(), version).unwrap())
    }

    pub(crate) async fn call<R: Request>(&mut self, request: &R, version: i16) -> R::Response {
        self.send(request, version).await;
        self.reply::<R>(version).await.expect("the broker hung up")
    }

    /// The error code and offset of a write to partition 0.
    pub(crate) async fn write(&mut self, batch: Bytes) -> (i16, i64) {
        let written = written(self.call(&produce([batch]), 11).await);
        (written.error_code, written.base_offset)
    }

    pub(crate) async fn read(
        &mut self,
        request: &fetch::FetchRequest,
    ) -> Vec<fetch::PartitionData> {
        fetched(self.call(request, 12).await)
    }

    pub(crate) async fn metadata(
        &mut self,
        topic: &str,
        create: bool,
    ) -> metadata::MetadataResponse {
        let topics =
            Some(vec![message!(metadata::MetadataRequestTopic { name: Some(topic.into()) })]);
        self.call(
            &message!(metadata::MetadataRequest { topics, allow_auto_topic_creation: create }),
            13,
        )
        .await
    }

    /// Commits offset 5 of partition 0, and returns the error code.
    pub(crate) async fn commit(&mut self, member: &str, epoch: i32) -> i16 {
        let partitions =
            vec![message!(offset_commit::OffsetCommitRequestPartition { committed_offset: 5 })];
        let request = message!(offset_commit::OffsetCommitRequest {
            group_id: GROUP.into(),
            member_id: member.into(),
            generation_id_or_member_epoch: epoch,
            topics: vec![message!(offset_commit::OffsetCommitRequestTopic {
                name: TOPIC.into(),
                partitions
            })],
        });
        self.call(&request, 9).await.topics[0].partitions[0].error_code
    }

    /// The error code and stable committed offset of partition 0.
    pub(crate) async fn committed(&mut self) -> (i16, i64) {
        let topic = offset_fetch::OffsetFetchRequestTopic {
            name: TOPIC.into(),
            partition_indexes: vec![0],
        };
        let request = message!(offset_fetch::OffsetFetchRequest {
            group_id: GROUP.into(),
            topics: Some(vec![topic]),
            require_stable: true,
        });
        let found = self.call(&request, 7).await.topics.remove(0).partitions.remove(0);
        (found.error_code, found.committed_offset)
    }
}

pub(crate) fn batch_in(codec: Codec, values: &[&str], stamp: Stamp) -> Bytes {
    let mut builder = batch::Builder::new(Vec::with_capacity(1 << 18));
    for value in values {
        builder
            .push(&NewRecord::new(1000, None, Some(value.as_bytes()), [] as [batch::Header; 0]))
            .unwrap();
    }
    let mut batch = builder.finish();
    batch.compress(Compression::new(codec, None).unwrap(), &mut Default::default()).unwrap();
    batch.stamp(stamp).bytes().clone()
}

pub(crate) fn plain(values: &[&str]) -> Bytes {
    batch_in(Codec::None, values, Stamp::NONE)
}

/// One batch for each partition, from 0 up.
pub(crate) fn produce(batches: impl IntoIterator<Item = Bytes>) -> produce::ProduceRequest {
    let data = (0..)
        .zip(batches)
        .map(|(index, batch)| produce::PartitionProduceData { index, records: Some(batch) });
    let topic =
        message!(produce::TopicProduceData { name: TOPIC.into(), partition_data: data.collect() });
    message!(produce::ProduceRequest { acks: -1, timeout_ms: 10_000, topic_data: vec![topic] })
}

pub(crate) fn written(mut response: produce::ProduceResponse) -> produce::PartitionProduceResponse {
    response.responses.remove(0).partition_responses.remove(0)
}

/// One offset for each partition, from 0 up.
pub(crate) fn fetch(offsets: &[i64], partition_max_bytes: i32) -> fetch::FetchRequest {
    let partitions = (0..).zip(offsets).map(|(partition, &fetch_offset)| {
        message!(fetch::FetchPartition { partition, fetch_offset, partition_max_bytes })
    });
    let topic =
        message!(fetch::FetchTopic { topic: TOPIC.into(), partitions: partitions.collect() });
    message!(fetch::FetchRequest { min_bytes: 1, topics: vec![topic] })
}

pub(crate) fn fetched(response: fetch::FetchResponse) -> Vec<fetch::PartitionData> {
    response.responses.into_iter().flat_map(|topic| topic.partitions).collect()
}

/// The first offset of each whole batch, all of which must be intact.
pub(crate) fn base_offsets(data: &fetch::PartitionData) -> Vec<i64> {
    let batches = Batches::new(data.records.as_deref().unwrap()).map(Result::unwrap);
    batches.inspect(|batch| batch.verify().unwrap()).map(|batch| batch.header.base_offset).collect()
}

pub(crate) fn texts(cluster: &Cluster, partition: i32) -> Vec<String> {
    cluster.records(TOPIC, partition).iter().map(|record| record.text()).collect()
}
