//! krafka as a peer in the benchmark.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bench_shared::peer::{self, BATCH_BYTES, POLL};
use bench_shared::{Codec, Job, Report, Work};
use bytes::Bytes;
use krafka::auth::{AuthConfig, TlsConfig};
use krafka::consumer::{AutoOffsetReset, GroupProtocol, IsolationLevel};
use krafka::{Compression, Kafka, Record};

/// Its defaults of 500 make it fetch and decode the same data many times.
const RECORD_LIMIT: i32 = 1_000_000;

#[derive(Clone)]
struct Producer {
    inner: Arc<krafka::producer::Producer>,
    topic: String,
}

struct Consumer(krafka::consumer::Consumer);

fn main() -> Result<()> {
    peer::main::<Producer, Consumer>()
}

async fn connect(job: &Job) -> Result<Kafka> {
    let security = job.trust.as_ref().map_or_else(AuthConfig::plaintext, |trust| {
        AuthConfig::ssl(TlsConfig::new().with_ca_cert(trust.to_string_lossy()))
    });
    Ok(Kafka::builder(&job.bootstrap).security(security).connect().await?)
}

impl peer::Producer for Producer {
    async fn connect(job: &Job) -> Result<Self> {
        let kafka = connect(job).await?;
        let builder = kafka.producer().compression(match job.codec {
            Codec::None => Compression::None,
            Codec::Lz4 => Compression::Lz4,
            Codec::Zstd => Compression::Zstd,
        });
        let builder = match job.work {
            Work::EndToEnd => builder.linger(Duration::ZERO),
            Work::Paced => builder,
            _ => builder.batch_size(BATCH_BYTES),
        };
        Ok(Self { inner: Arc::new(builder.build().await?), topic: job.topic.clone() })
    }

    async fn send(&mut self, key: &'static [u8], value: Bytes) -> Result<()> {
        drop(self.inner.enqueue(Record::new(&self.topic, value).key(key)).await?);
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        Ok(self.inner.flush().await?)
    }
}

impl peer::Consumer for Consumer {
    async fn connect(job: &Job) -> Result<Self> {
        let kafka = connect(job).await?;
        let builder = if job.in_group() {
            kafka.consumer(&job.group).group_protocol(GroupProtocol::Consumer)
        } else {
            kafka.consumer_without_group()
        };
        let consumer = builder
            .enable_auto_commit(job.work == Work::Group)
            .auto_offset_reset(AutoOffsetReset::Earliest)
            .isolation_level(IsolationLevel::ReadCommitted)
            .max_poll_records(RECORD_LIMIT)
            .max_buffered_records(RECORD_LIMIT)
            .build()
            .await?;
        if job.in_group() {
            consumer.subscribe([&job.topic]).await?;
        } else {
            consumer.assign(&job.topic, job.healthy_partitions()).await?;
        }
        Ok(Self(consumer))
    }

    async fn poll(&mut self, mut each: impl FnMut(Option<&[u8]>)) -> Result<()> {
        self.0.poll(POLL).await?.into_iter().for_each(|record| each(record.value.as_deref()));
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        Ok(self.0.commit().await?)
    }
}

impl peer::Relay<Producer> for Consumer {
    async fn forward(&mut self, to: &mut Producer, report: &mut Report) -> Result<()> {
        for record in self.0.poll(POLL).await? {
            report.count(record.value.as_deref());
            let mut copy = Record::new(&to.topic, Bytes::new()).partition(record.partition);
            (copy.key, copy.value) = (record.key, record.value);
            drop(to.inner.enqueue(copy).await?);
        }
        Ok(())
    }
}
