//! kacrab as a peer in the benchmark.

use std::sync::Arc;

use anyhow::Result;
use bench_shared::peer::{self, POLL};
use bench_shared::{Job, Report};
use bytes::Bytes;
use kacrab::common::TopicPartition;
use kacrab::producer::{ProducerRecord, SendFuture};

/// Its `send` spins on a full buffer. So each time that the senders have sent this much between them, they wait for
/// the lot before it.
const WINDOW_BYTES: usize = 4 << 20;

struct Producer {
    inner: Arc<kacrab::producer::Producer>,
    topic: Arc<str>,
    window: usize,
    sent: usize,
    /// The last record of the window before this one.
    checkpoint: Option<SendFuture>,
}

struct Consumer(kacrab::consumer::Consumer);

fn main() -> Result<()> {
    peer::main::<Producer, Consumer>()
}

impl Producer {
    async fn submit(&mut self, record: ProducerRecord) -> Result<()> {
        let delivery = self.inner.send(record)?;
        self.sent += 1;
        if self.sent >= self.window {
            self.sent = 0;
            if let Some(earlier) = self.checkpoint.replace(delivery) {
                earlier.await?;
            }
        }
        Ok(())
    }
}

impl Clone for Producer {
    fn clone(&self) -> Self {
        Self {
            inner: self.inner.clone(),
            topic: self.topic.clone(),
            window: self.window,
            sent: 0,
            checkpoint: None,
        }
    }
}

impl peer::Producer for Producer {
    async fn connect(job: &Job) -> Result<Self> {
        let inner =
            Arc::new(kacrab::producer::Producer::from_map(peer::producer_properties(job)).await?);
        let window = WINDOW_BYTES / job.value_size / job.senders as usize;
        Ok(Self { inner, topic: job.topic.as_str().into(), window, sent: 0, checkpoint: None })
    }

    async fn send(&mut self, key: &'static [u8], value: Bytes) -> Result<()> {
        self.submit(ProducerRecord::topic_key_value(self.topic.clone(), key, value)).await
    }

    async fn flush(&mut self) -> Result<()> {
        Ok(self.inner.flush().await?)
    }
}

impl peer::Consumer for Consumer {
    async fn connect(job: &Job) -> Result<Self> {
        let mut consumer =
            kacrab::consumer::Consumer::from_map(peer::consumer_properties(job)).await?;
        if job.in_group() {
            consumer.subscribe([&job.topic])?;
        } else {
            consumer.assign((0..job.partitions).map(|at| TopicPartition::new(&job.topic, at)))?;
        }
        Ok(Self(consumer))
    }

    async fn poll(&mut self, mut each: impl FnMut(Option<&[u8]>)) -> Result<()> {
        self.0.poll(POLL).await?.iter().for_each(|record| each(record.value.as_deref()));
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        Ok(self.0.commit_sync().await?)
    }
}

impl peer::Relay<Producer> for Consumer {
    async fn forward(&mut self, to: &mut Producer, report: &mut Report) -> Result<()> {
        for record in self.0.poll(POLL).await? {
            report.count(record.value.as_deref());
            let mut copy = ProducerRecord::new(to.topic.clone(), record.partition);
            (copy.key, copy.value) = (record.key, record.value);
            to.submit(copy).await?;
        }
        Ok(())
    }
}
