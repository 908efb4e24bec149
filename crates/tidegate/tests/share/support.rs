use std::time::Duration;

use anyhow::{Context, Result};
use tidegate::share::{Ack, ShareConsumer, ShareConsumerBuilder};
use tidegate::stats::{Event, Events, ShareStats};
use tidegate::{Client, Config, Error, Limit, Message};
use tidegate_testkit::{Cluster, Record};
use tokio::time::timeout;

pub(crate) const GROUP: &str = "workers";
pub(crate) const JOBS: &str = "jobs";
pub(crate) const LOCK: Duration = secs(30);

pub(crate) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) struct Rig {
    pub(crate) cluster: Cluster,
    pub(crate) client: Client,
}

impl Rig {
    /// The partitions are dealt to the brokers in turn, and each holds one batch of `each` records.
    pub(crate) async fn new(brokers: i32, partitions: i32, each: usize) -> Result<Self> {
        let cluster = Cluster::builder().brokers(brokers).topic(JOBS, partitions).latency(ms(4));
        let cluster = cluster.in_memory().start().await?;
        cluster.configure_group(GROUP, "share.auto.offset.reset", "earliest");
        for partition in (0..partitions).filter(|_| each > 0) {
            cluster.append(JOBS, partition, records(each));
        }
        Self::on(cluster).await
    }

    pub(crate) async fn on(cluster: Cluster) -> Result<Self> {
        let config = Config::new(cluster.bootstrap()).dialer(cluster.dialer());
        Ok(Self { client: Client::connect(config).await?, cluster })
    }

    /// The same cluster through another client.
    pub(crate) async fn second(&self) -> Result<Self> {
        Self::on(self.cluster.clone()).await
    }

    pub(crate) fn builder(&self) -> ShareConsumerBuilder {
        self.client.share_consumer(GROUP, JOBS)
    }

    pub(crate) async fn consumer(&self) -> Result<ShareConsumer> {
        Ok(self.builder().build().await?)
    }

    pub(crate) fn stats(&self) -> ShareStats {
        self.client.stats().shares().first().cloned().unwrap_or_default()
    }

    pub(crate) fn start_offset(&self) -> Option<i64> {
        self.cluster.share_start_offset(GROUP, JOBS, 0)
    }

    pub(crate) fn locked(&self) -> usize {
        self.cluster.locked_records(GROUP)
    }
}

pub(crate) fn records(count: usize) -> impl Iterator<Item = Record> {
    (0..count).map(|number| Record::new(number.to_string()))
}

pub(crate) async fn next(jobs: &mut ShareConsumer) -> Result<(Message, Ack)> {
    timeout(secs(20), jobs.recv()).await.context("no record came")??.context("it has ended")
}

/// Exactly this many.
pub(crate) async fn take(jobs: &mut ShareConsumer, count: usize) -> Result<Vec<(Message, Ack)>> {
    let limit = Limit::default().records(count).wait(secs(3600));
    timeout(secs(20), jobs.recv_batch(limit))
        .await
        .context("too few came")??
        .context("it has ended")
}

/// Accepts all that comes until nothing has for a while. Gives each record's offset and delivery count.
pub(crate) async fn drain(jobs: &mut ShareConsumer) -> Result<Vec<(i64, u16)>> {
    let mut received = Vec::new();
    while let Ok(record) = timeout(secs(5), jobs.recv()).await {
        let (message, ack) = record?.context("it has ended")?;
        received.push((message.offset(), ack.delivery_count()));
        ack.accept();
    }
    Ok(received)
}

/// The next report of failed acknowledgements.
pub(crate) async fn failed_acks(events: &mut Events) -> Result<(u64, Error)> {
    loop {
        let event = timeout(secs(60), events.recv()).await.context("nothing was reported")?;
        if let Some(Event::AcknowledgementFailed { records, error, .. }) = event {
            return Ok((records, error));
        }
    }
}
