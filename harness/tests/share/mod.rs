//! Share groups on Apache Kafka.

mod admin;
mod members;
mod records;

use std::time::Duration;

use anyhow::Context;
use harness::{Kafka, Resource, Result, Topic, unique};
use tidegate::share::{Ack, ShareConsumer, ShareConsumerBuilder};
use tidegate::stats::ShareStats;
use tidegate::{Client, Limit, Message, Record};

/// A new group that starts at the beginning of a new topic.
struct Setup {
    kafka: Kafka,
    client: Client,
    group: String,
    topic: String,
}

impl Setup {
    async fn new(topic: Topic) -> Result<Self> {
        let kafka = Kafka::shared()?;
        let topic = kafka.admin().create_topic(topic).await?;
        let client = Client::connect(kafka.bootstrap()).await?;
        let setup = Self { kafka, client, group: unique("workers"), topic };
        setup.configure("share.auto.offset.reset", "earliest").await?;
        Ok(setup)
    }

    /// The topic has one partition, which holds this many records.
    async fn with_records(count: usize) -> Result<Self> {
        let setup = Self::new(Topic::unique("jobs").partitions(1)).await?;
        setup.fill(0, count).await?;
        Ok(setup)
    }

    async fn configure(&self, name: &str, value: &str) -> Result<()> {
        self.kafka.admin().set_config(Resource::Group(&self.group), name, value).await
    }

    async fn fill(&self, partition: i32, count: usize) -> Result<()> {
        let producer = self.client.producer().build().await?;
        let record =
            |number: usize| Record::to(&self.topic).partition(partition).value(number.to_string());
        producer.send_all((0..count).map(record)).await?;
        Ok(producer.flush().await?)
    }

    fn builder(&self) -> ShareConsumerBuilder {
        self.client.share_consumer(&self.group, &self.topic)
    }

    async fn other_member(&self) -> Result<ShareConsumer> {
        let client = Client::connect(self.kafka.bootstrap()).await?;
        Ok(client.share_consumer(&self.group, &self.topic).build().await?)
    }

    fn stats(&self) -> ShareStats {
        self.client.stats().shares().first().cloned().unwrap_or_default()
    }

    async fn await_caught_up(&self) -> Result<()> {
        let mut ticks = tokio::time::interval(Duration::from_millis(50));
        while !self.client.admin().lag([&self.group]).await.single()?.is_caught_up() {
            ticks.tick().await;
        }
        Ok(())
    }
}

/// Exactly this many.
async fn take(jobs: &mut ShareConsumer, count: usize) -> Result<Vec<(Message, Ack)>> {
    let limit = Limit::default().records(count).wait(Duration::MAX);
    jobs.recv_batch(limit).await?.context("it has ended")
}

async fn next(jobs: &mut ShareConsumer) -> Result<(Message, Ack)> {
    Ok(take(jobs, 1).await?.remove(0))
}

/// Gives each record's offset and delivery count, once the broker has confirmed them all.
async fn accept(records: Vec<(Message, Ack)>) -> Result<Vec<(i64, u16)>> {
    let mut seen =
        Vec::from_iter(records.iter().map(|(it, ack)| (it.offset(), ack.delivery_count())));
    for confirmation in Vec::from_iter(records.into_iter().map(|(_, ack)| ack.accept())) {
        confirmation.await?;
    }
    seen.sort_unstable();
    Ok(seen)
}

fn first_deliveries(offsets: impl IntoIterator<Item = i64>) -> Vec<(i64, u16)> {
    offsets.into_iter().map(|offset| (offset, 1)).collect()
}
