use std::time::Duration;

use harness::{Kafka, Protocol, Resource, Result, Topic, unique};
use tidegate::consumer::{self, Assignor, ConsumerBuilder, Topics};
use tidegate::stats::GroupStats;
use tidegate::{Client, Record, Start};

/// A new group on a new topic.
#[derive(Clone, Debug)]
pub(crate) struct Setup {
    pub(crate) bootstrap: String,
    pub(crate) protocol: Protocol,
    pub(crate) group: String,
    pub(crate) topic: String,
    pub(crate) partitions: usize,
    pub(crate) session: Duration,
}

impl Setup {
    pub(crate) async fn new(kafka: &Kafka, protocol: Protocol, partitions: usize) -> Result<Self> {
        let topic = Topic::unique("consumed").partitions(partitions);
        Ok(Self {
            bootstrap: kafka.bootstrap().to_owned(),
            protocol,
            group: unique("group"),
            topic: kafka.admin().create_topic(topic).await?,
            partitions,
            session: Duration::from_secs(10),
        })
    }

    /// Sets the session timeout, which under KIP-848 is the broker's to choose.
    pub(crate) async fn session(self, kafka: &Kafka, session: Duration) -> Result<Self> {
        if self.protocol == Protocol::Consumer {
            let (group, name) = (Resource::Group(&self.group), "consumer.session.timeout.ms");
            kafka.admin().set_config(group, name, session.as_millis()).await?;
        }
        Ok(Self { session, ..self })
    }

    pub(crate) async fn client(&self) -> Result<Client> {
        Ok(Client::connect(&self.bootstrap).await?)
    }

    pub(crate) fn consumer(&self, client: &Client) -> ConsumerBuilder {
        self.consumer_of(client, &self.topic)
    }

    pub(crate) fn consumer_of(
        &self,
        client: &Client,
        topics: impl Into<Topics>,
    ) -> ConsumerBuilder {
        let builder = client
            .consumer(&self.group, topics, Start::Earliest)
            .session_timeout(self.session)
            .heartbeat_interval(Duration::from_millis(200))
            .commit_interval(Duration::from_millis(50));
        match self.protocol {
            Protocol::Consumer => builder.protocol(consumer::Protocol::Consumer),
            Protocol::CooperativeSticky => builder.assignor(Assignor::CooperativeSticky),
            Protocol::Range => builder.assignor(Assignor::Range),
            Protocol::RoundRobin => builder.assignor(Assignor::RoundRobin),
        }
    }

    /// Adds this many records to each partition.
    pub(crate) async fn fill(&self, each: usize) -> Result<()> {
        let client = self.client().await?;
        let producer = client.producer().batch_bytes(16 << 10).build().await?;
        for partition in (0..).take(self.partitions) {
            let record = Record::to(&self.topic).partition(partition).value("record");
            producer.send_all(std::iter::repeat_n(record, each)).await?;
        }
        Ok(client.close().await?)
    }

    pub(crate) async fn committed(&self, kafka: &Kafka) -> Result<Vec<i64>> {
        let committed = kafka.admin().committed(&self.group, &self.topic).await?;
        Ok((0..).take(self.partitions).map(|it| committed.get(&it).copied().unwrap_or(0)).collect())
    }
}

pub(crate) fn membership(client: &Client) -> GroupStats {
    client.stats().groups().first().cloned().unwrap_or_default()
}

pub(crate) async fn eventually(mut condition: impl FnMut() -> bool) {
    let mut ticks = tokio::time::interval(Duration::from_millis(10));
    while !condition() {
        ticks.tick().await;
    }
}
