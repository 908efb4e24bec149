use std::ops::Range;
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use tidegate::reader::{Partition, ReaderBuilder};
use tidegate::stats::{InputPartitionStats, InputStats};
use tidegate::{Client, Config, Error, Message, Result, TopicPartition};
use tidegate_testkit::{Cluster, ClusterBuilder, Record};
use tidegate_wire::batch::{self, Codec, Compression, Compressor, NewRecord, Stamp};
use tokio::time::{sleep, timeout};

pub(crate) const KIB: usize = 1 << 10;
pub(crate) const SECOND: Duration = Duration::from_secs(1);

pub(crate) trait MessageStream: Stream<Item = Result<Message>> + Unpin {}

impl<S: Stream<Item = Result<Message>> + Unpin> MessageStream for S {}

/// Brokers in memory with a topic `t`, whose partition `p` is led by broker `p % brokers + 1`.
pub(crate) fn cluster_builder(brokers: i32, partitions: i32) -> ClusterBuilder {
    Cluster::builder().brokers(brokers).topic("t", partitions).in_memory()
}

pub(crate) async fn setup(brokers: i32, partitions: i32) -> (Cluster, Client) {
    setup_with(cluster_builder(brokers, partitions), |config| config).await
}

pub(crate) async fn setup_with(
    cluster: ClusterBuilder,
    configure: impl FnOnce(Config) -> Config,
) -> (Cluster, Client) {
    let cluster = cluster.start().await.unwrap();
    let config = configure(Config::new(cluster.bootstrap()).dialer(cluster.dialer()));
    let client = Client::connect(config).await.unwrap();
    (cluster, client)
}

pub(crate) fn t(partition: i32) -> TopicPartition {
    TopicPartition::new("t", partition)
}

/// Appends one batch of `count` small records.
pub(crate) fn append(cluster: &Cluster, partition: i32, count: usize) {
    cluster.append("t", partition, (0..count).map(|_| Record::new("value")));
}

/// Appends `batches` batches, each of one record of `size` bytes.
pub(crate) fn append_batches(cluster: &Cluster, partition: i32, batches: usize, size: usize) {
    for _ in 0..batches {
        cluster.append("t", partition, [Record::new(vec![0; size])]);
    }
}

/// A batch of `count` records of `size` zeroes.
pub(crate) fn encode_batch(count: usize, size: usize, codec: Codec, stamp: Stamp) -> Vec<u8> {
    let value = vec![0; size];
    let new_record = NewRecord::new(0, None, Some(&value), []);
    let mut builder = batch::Builder::new(Vec::new());
    builder.grow_to(count * (size + 20) + batch::HEADER_SIZE);
    for _ in 0..count {
        builder.push(&new_record).unwrap();
    }
    let mut batch = builder.finish();
    batch.compress(Compression::new(codec, None).unwrap(), &mut Compressor::default()).unwrap();
    batch.stamp(stamp).bytes().to_vec()
}

/// Builds the reader, and resumes its first `N` partitions.
pub(crate) async fn open_partitions<const N: usize>(builder: ReaderBuilder) -> [Partition; N] {
    let mut reader = builder.build().await.unwrap();
    let mut partitions = Vec::new();
    for _ in 0..N {
        partitions.push(with_timeout(reader.next()).await.unwrap().unwrap().resume());
    }
    partitions.try_into().unwrap()
}

/// Fails the test, instead of hanging it, if `future` does not resolve.
pub(crate) async fn with_timeout<T>(future: impl Future<Output = T>) -> T {
    timeout(600 * SECOND, future).await.expect("nothing happened for ten minutes")
}

/// Lets everything happen that is going to, short of timeouts and periodic work.
pub(crate) async fn run_until_idle() {
    sleep(SECOND).await;
}

pub(crate) async fn next_message(stream: &mut impl MessageStream) -> Message {
    with_timeout(stream.next()).await.expect("the stream has ended").unwrap()
}

pub(crate) async fn next_error(stream: &mut impl MessageStream) -> Error {
    with_timeout(stream.next()).await.expect("the stream has ended").unwrap_err()
}

pub(crate) async fn assert_next(stream: &mut impl MessageStream, offsets: Range<i64>) {
    for offset in offsets {
        assert_eq!(next_message(stream).await.offset(), offset);
    }
}

pub(crate) async fn assert_no_message(stream: &mut impl MessageStream) {
    let received = timeout(20 * SECOND, stream.next()).await;
    assert!(received.is_err(), "received {received:?}");
}

/// The partition and offset of every record up to the end.
pub(crate) async fn read_to_end(stream: &mut impl MessageStream) -> Vec<(i32, i64)> {
    let mut all = Vec::new();
    while let Some(message) = with_timeout(stream.next()).await.transpose().unwrap() {
        all.push((message.partition(), message.offset()));
    }
    all
}

pub(crate) async fn offsets_to_end(stream: &mut impl MessageStream) -> Vec<i64> {
    read_to_end(stream).await.into_iter().map(|(_, offset)| offset).collect()
}

pub(crate) fn input_stats(client: &Client) -> InputStats {
    client.stats().inputs()[0].clone()
}

pub(crate) fn partition_stats(client: &Client, partition: usize) -> InputPartitionStats {
    input_stats(client).partitions()[partition].clone()
}

/// Kafka's error codes, as faults take them.
pub(crate) fn error_fault(code: tidegate::ErrorCode) -> tidegate_testkit::Fault {
    tidegate_testkit::Fault::error(code.get())
}
