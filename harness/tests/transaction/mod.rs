//! Transactions against Apache Kafka. What they made visible is read with the Java client.

mod brokers;
mod outcomes;
mod pipelines;

use std::time::Duration;

use harness::{Api, Isolation, Kafka, Peer, PeerKind, Proxy, Result, Topic, unique};
use tidegate::consumer::Protocol;
use tidegate::{Client, Config, ErrorKind, Record, Transaction, TransactionalProducer};
use tokio::time::timeout;

const TIMEOUT: Duration = Duration::from_secs(300);

#[tokio::test]
#[ignore = "needs Kafka"]
async fn transactions_hold_under_version_1() -> Result<()> {
    everything_holds(1).await
}

#[tokio::test]
#[ignore = "needs Kafka"]
async fn transactions_hold_under_version_2() -> Result<()> {
    everything_holds(2).await
}

#[tokio::test]
#[ignore = "needs Kafka"]
async fn transactions_hold_on_brokers_that_do_not_verify_them() -> Result<()> {
    let kafka = Kafka::builder().version("3.5.2").start().await?;
    timeout(TIMEOUT, Fixture::new(&kafka, 1).await?.check(&[Protocol::Classic])).await?
}

/// The checks share a cluster, which the last of them harms.
async fn everything_holds(version: u16) -> Result<()> {
    let (mut cluster, mut protocols) = (Kafka::builder().brokers(3), vec![Protocol::Classic]);
    if harness::is_on_kafka_4() {
        cluster = cluster.feature("transaction.version", version);
        protocols.push(Protocol::Consumer);
    }
    let kafka = cluster.start().await?;
    let fixture = Fixture::new(&kafka, version).await?;
    timeout(TIMEOUT, fixture.check(&protocols)).await??;
    timeout(TIMEOUT, brokers::a_commit_outlives_its_coordinator(&fixture, &kafka)).await?
}

struct Fixture<'a> {
    kafka: &'a Kafka,
    java: Peer,
    version: u16,
}

/// A client behind a proxy, with a topic and a transactional id of its own.
struct Case {
    proxy: Proxy,
    client: Client,
    topic: String,
    id: String,
}

impl<'a> Fixture<'a> {
    async fn new(kafka: &'a Kafka, version: u16) -> Result<Self> {
        Ok(Self { java: kafka.peer(PeerKind::Java).await?, kafka, version })
    }

    async fn check(&self, protocols: &[Protocol]) -> Result<()> {
        outcomes::only_committed_records_are_visible(self).await?;
        outcomes::a_failed_record_aborts_and_a_large_batch_does_not(self).await?;
        outcomes::a_successor_fences(self).await?;
        outcomes::a_late_end_cannot_end_the_next_transaction(self).await?;
        outcomes::a_timeout_at_the_coordinator_is_never_a_commit(self).await?;
        pipelines::aborts_and_lost_replies_repeat_nothing(self).await?;
        pipelines::a_hand_over_waits_for_the_commit(self, protocols).await
    }

    async fn case(&self, topic: Topic) -> Result<Case> {
        let proxy = Proxy::new();
        let config = Config::new(self.kafka.bootstrap()).dialer(proxy.dialer());
        let topic = self.kafka.admin().create_topic(topic).await?;
        Ok(Case { client: Client::connect(config).await?, proxy, topic, id: unique("id") })
    }

    /// The committed numbers in a topic, by partition and offset, once no transaction is open on it.
    async fn visible(&self, topic: &str) -> Result<Vec<u32>> {
        let admin = self.kafka.admin();
        while admin.stable_offsets(topic).await? != admin.end_offsets(topic).await? {}
        let records = self.java.consume(topic, Isolation::ReadCommitted).await?;
        let texts = records.into_iter().map(|it| String::from_utf8(it.value.unwrap_or_default()));
        texts.map(|text| Ok(text?.trim().parse()?)).collect()
    }
}

impl Case {
    async fn output(&self) -> tidegate::Result<TransactionalProducer> {
        self.client.transactional(&self.id).build().await
    }

    fn numbered(&self, number: u32) -> Record<'_> {
        Record::to(&self.topic).partition(0).value(format!("{number:200}"))
    }

    /// A transaction in which `number` has been written.
    async fn holding<'a>(
        &self,
        output: &'a mut TransactionalProducer,
        number: u32,
    ) -> Result<Transaction<'a>> {
        let transaction = output.begin().await?;
        transaction.send(self.numbered(number)).await?.await?;
        Ok(transaction)
    }

    async fn write(&self, output: &mut TransactionalProducer, number: u32) -> tidegate::Result<()> {
        let transaction = output.begin().await?;
        transaction.send(self.numbered(number)).await?;
        transaction.commit().await
    }
}

fn kind<T>(result: tidegate::Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}
