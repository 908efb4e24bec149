//! Transactions against the in-process cluster, on tokio's paused clock.

/// Makes two tests of each function, one for each version of the protocol.
macro_rules! under_both_versions {
    ($(async fn $name:ident($rig:ident: Rig) $body:block)*) => {$(
        mod $name {
            use super::*;

            async fn run($rig: Rig) $body

            #[deadline::test(start_paused = true)]
            async fn v1() {
                bounded(run(Rig::new(cluster(1)).await)).await;
            }

            #[deadline::test(start_paused = true)]
            async fn v2() {
                bounded(run(Rig::new(cluster(2)).await)).await;
            }
        }
    )*};
}

#[path = "../common/blocking_pool.rs"]
mod blocking_pool;
#[path = "../common/callbacks.rs"]
mod callbacks;
mod cancelling;
mod deliveries;
mod inputs;
mod logs;
mod outcomes;
mod plain_commits;
mod records;
mod reentrancy;
mod versions;

use std::time::Duration;

use tidegate::consumer::{Ack, ConsumerBuilder, Merged};
use tidegate::{
    Client, Config, End, ErrorCode, ErrorKind, Limit, Record, Result, Start, Transaction,
    TransactionalProducer,
};
use tidegate_testkit::{self as testkit, Api, Cluster, ClusterBuilder, Fault};
use tokio::time::{Instant, sleep, timeout};

const ID: &str = "id";
const GROUP: &str = "group";

fn cluster(version: i16) -> ClusterBuilder {
    let cluster = Cluster::builder().brokers(3).topic("in", 1).topic("out", 2).in_memory();
    cluster.transaction_version(version).heartbeat_interval(ms(200))
}

/// Fails a test that would otherwise hang.
async fn bounded(test: impl Future<Output = ()>) {
    timeout(secs(3600), Box::pin(test)).await.expect("the test hung");
}

struct Rig {
    cluster: Cluster,
    client: Client,
}

impl Rig {
    async fn new(cluster: ClusterBuilder) -> Self {
        let cluster = cluster.start().await.unwrap();
        Self { client: connect(&cluster).await, cluster }
    }

    async fn output(&self) -> TransactionalProducer {
        self.client.transactional(ID).build().await.unwrap()
    }

    /// A consumer of `in`, which is given the numbers below `count`.
    fn consumer(&self, count: u32) -> ConsumerBuilder {
        for number in 0..count {
            self.cluster.append("in", 0, [testkit::Record::new(number.to_string())]);
        }
        self.client.consumer(GROUP, "in", Start::Earliest)
    }

    async fn input(&self, count: u32) -> Merged {
        self.consumer(count).build().await.unwrap().merged()
    }

    /// What a read-committed reader finds in a partition of `out`.
    fn visible(&self, partition: i32) -> Vec<u32> {
        let records = self.cluster.committed_records("out", partition);
        records.iter().map(|record| record.text().trim().parse().unwrap()).collect()
    }

    fn offset(&self) -> Option<i64> {
        self.cluster.committed_offset(GROUP, "in", 0)
    }

    fn refuse(&self, api: Api, code: ErrorCode, times: usize) -> testkit::Injected {
        self.cluster.inject(Fault::error(code.get()).api(api).times(times))
    }

    /// The producer id, epoch and first sequence of each batch that was sent.
    fn sequences(&self) -> Vec<(i64, i16, i32)> {
        let requests = self.cluster.requests_of(Api::Produce);
        requests.iter().flat_map(|it| it.partitions()).filter_map(|it| it.sequence()).collect()
    }
}

async fn connect(cluster: &Cluster) -> Client {
    Client::connect(Config::new(cluster.bootstrap()).dialer(cluster.dialer())).await.unwrap()
}

fn numbered(partition: i32, number: u32) -> Record<'static> {
    Record::to("out").partition(partition).value(number.to_string())
}

/// A transaction in which `number` has been written to partition 0.
async fn with_record(output: &mut TransactionalProducer, number: u32) -> Transaction<'_> {
    let transaction = output.begin().await.unwrap();
    transaction.send(numbered(0, number)).await.unwrap().await.unwrap();
    transaction
}

async fn write(output: &mut TransactionalProducer, number: u32) -> Result<()> {
    let transaction = output.begin().await?;
    transaction.send(numbered(0, number)).await?;
    transaction.commit().await
}

async fn next(input: &mut Merged) -> (u32, Ack) {
    let (message, ack) = input.recv().await.unwrap().unwrap();
    (message.offset() as u32, ack)
}

/// A transaction that has copied the next record of `input`.
async fn with_copied_record<'a>(
    input: &mut Merged,
    output: &'a mut TransactionalProducer,
) -> Transaction<'a> {
    let (number, ack) = next(input).await;
    let mut transaction = with_record(output, number).await;
    transaction.include(ack);
    transaction
}

/// The loop that the documentation gives, over partition 0 of `out`.
async fn pipeline(input: &mut Merged, output: &mut TransactionalProducer) -> Result<()> {
    while let Some((batch, ack)) = input.recv_batch(Limit::default().records(3)).await? {
        let mut transaction = output.begin().await?;
        transaction.include(ack);
        for message in &batch {
            transaction.send(Record::to("out").partition(0).value(message.value())).await?;
        }
        match transaction.commit().await {
            Err(error) if error.kind() == ErrorKind::Aborted => {}
            outcome => outcome?,
        }
    }
    Ok(())
}

#[track_caller]
fn kind<T>(result: Result<T>) -> ErrorKind {
    result.map(drop).unwrap_err().kind()
}

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}
