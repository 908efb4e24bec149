//! Transactions against Apache Kafka. What they made visible is read with the Java client.

/// Makes a test of each function for each cluster that a [`Fixture`] can have.
macro_rules! on_each_cluster {
    ($($test:ident),+) => {$(
        mod $test {
            on_each_cluster!(@tests $test: version_1, version_2, on_kafka_3_5);
        }
    )+};
    (@tests $test:ident: $($cluster:ident),+) => {$(
        #[deadline::test]
        #[ignore = "needs Kafka"]
        async fn $cluster() -> harness::Result<()> {
            super::$test(super::Fixture::$cluster().await?).await
        }
    )+};
}

mod brokers;
mod expiry;
mod outcomes;
mod pipelines;

use std::time::Duration;

use harness::{
    Api, Builder, Isolation, Kafka, Peer, PeerKind, PrivateKafka, Proxy, Result, Topic, unique,
};
use tidegate::consumer::Protocol;
use tidegate::{Client, Config, ErrorKind, Record, Transaction, TransactionalProducer};
use tokio::sync::OnceCell;
use tokio::time::{sleep, timeout};

/// A cluster, and the Java client that reads it. The first test to ask for one starts it.
struct Fixture {
    kafka: Kafka,
    java: Peer,
    /// The level of `transaction.version`.
    version: u16,
    has_kip_848: bool,
    /// Absent for the cluster that all tests share.
    _private: Option<PrivateKafka>,
}

/// A client behind a proxy, with a topic and a transactional id of its own.
struct Case {
    proxy: Proxy,
    client: Client,
    topic: String,
    id: String,
}

fn three_brokers(version: u16) -> Builder {
    let cluster = Kafka::builder().brokers(3);
    if harness::is_on_kafka_4() { cluster.feature("transaction.version", version) } else { cluster }
}

impl Fixture {
    async fn version_1() -> Result<&'static Self> {
        static SHARED: OnceCell<Fixture> = OnceCell::const_new();
        let start = async || {
            Self::on_private(three_brokers(1).one_process().start_out_of_turn().await?, 1).await
        };
        SHARED.get_or_try_init(start).await
    }

    async fn version_2() -> Result<&'static Self> {
        static SHARED: OnceCell<Fixture> = OnceCell::const_new();
        SHARED.get_or_try_init(async || Self::on(Kafka::shared()?, 2).await).await
    }

    /// Its broker does not verify that a partition was added to the transaction.
    async fn on_kafka_3_5() -> Result<&'static Self> {
        static SHARED: OnceCell<Fixture> = OnceCell::const_new();
        let start = async || {
            let kafka = Kafka::builder().version("3.5.2").start_out_of_turn().await?;
            Ok(Self { has_kip_848: false, ..Self::on_private(kafka, 1).await? })
        };
        SHARED.get_or_try_init(start).await
    }

    async fn on_private(kafka: PrivateKafka, version: u16) -> Result<Self> {
        let fixture = Self::on(Kafka::clone(&kafka), version).await?;
        Ok(Self { _private: Some(kafka), ..fixture })
    }

    async fn on(kafka: Kafka, version: u16) -> Result<Self> {
        let java = kafka.peer(PeerKind::Java).await?;
        Ok(Self { kafka, java, version, has_kip_848: harness::is_on_kafka_4(), _private: None })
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
        while admin.stable_offsets(topic).await? != admin.end_offsets(topic).await? {
            sleep(Duration::from_millis(50)).await;
        }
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
