//! confluent-kafka as a peer in the benchmark.

use std::sync::Arc;

use anyhow::Result;
use bench_shared::peer::{self, POLL};
use bench_shared::{Job, Report};
use bytes::Bytes;
use confluent_kafka::common::TopicPartition;
use confluent_kafka::common::serialization::{ByteArraySerializer, BytesDeserializer};
use confluent_kafka::consumer::{Consumer as _, ConsumerConfig, KafkaConsumer};
use confluent_kafka::producer::{KafkaProducer, Producer as _, ProducerConfig, ProducerRecord};

#[derive(Clone)]
struct Producer {
    inner: Arc<KafkaProducer<Vec<u8>, Vec<u8>>>,
    topic: String,
}

struct Consumer(KafkaConsumer<Bytes, Bytes>);

fn main() -> Result<()> {
    peer::main::<Producer, Consumer>()
}

impl peer::Producer for Producer {
    async fn connect(job: &Job) -> Result<Self> {
        let config = ProducerConfig::new(&peer::producer_properties(job).into_iter().collect())?;
        let inner =
            KafkaProducer::new(config, ByteArraySerializer::new(), ByteArraySerializer::new())?;
        Ok(Self { inner: Arc::new(inner), topic: job.topic.clone() })
    }

    async fn send(&mut self, key: &'static [u8], value: Bytes) -> Result<()> {
        // The form of `send` that takes slices skips the serializers and their copies.
        let record = ProducerRecord::with_key(self.topic.clone(), Some(key), Some(&value[..]));
        KafkaProducer::send(&self.inner, record, None).await?;
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        Ok(self.inner.flush().await?)
    }
}

impl peer::Consumer for Consumer {
    async fn connect(job: &Job) -> Result<Self> {
        let config = ConsumerConfig::new(&peer::consumer_properties(job).into_iter().collect())?;
        let mut consumer =
            KafkaConsumer::new(config, BytesDeserializer::new(), BytesDeserializer::new())?;
        let partitions =
            (0..job.partitions).map(|partition| TopicPartition::new(job.topic.as_str(), partition));
        if job.in_group() {
            consumer.subscribe_with_topics(vec![job.topic.clone()]).await?;
        } else {
            consumer.assign(partitions.collect()).await?;
        }
        Ok(Self(consumer))
    }

    async fn poll(&mut self, mut each: impl FnMut(Option<&[u8]>)) -> Result<()> {
        for record in &self.0.poll(POLL).await? {
            each(record.value().map(Bytes::as_ref));
        }
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        Ok(self.0.commit_sync().await?)
    }
}

impl peer::Relay<Producer> for Consumer {
    async fn forward(&mut self, to: &mut Producer, report: &mut Report) -> Result<()> {
        for record in &self.0.poll(POLL).await? {
            let (key, value) = (record.key().map(|k| &k[..]), record.value().map(|v| &v[..]));
            report.count(value);
            let partition = Some(record.partition());
            let copy = ProducerRecord::with_partition_key(to.topic.clone(), partition, key, value)?;
            KafkaProducer::send(&to.inner, copy, None).await?;
        }
        Ok(())
    }
}
