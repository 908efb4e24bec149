//! Tidegate behind the traits for which paced work is written.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use bench_shared::{Job, exit_on_error, peer};
use bytes::Bytes;
use tidegate::reader::Merged;
use tidegate::{Delivery, Producer, Record};
use tokio::sync::mpsc;

use crate::{produce, read};

/// More than a second of the fastest paced work.
const MAX_UNAWAITED: usize = 1 << 18;

#[derive(Clone)]
pub(crate) struct Sender {
    producer: Producer,
    topic: Arc<str>,
    /// The way to a task that awaits each delivery, if the job asks for one.
    deliveries: Option<mpsc::Sender<Delivery>>,
}

pub(crate) struct Receiver(Merged);

impl peer::Producer for Sender {
    async fn connect(job: &Job) -> Result<Self> {
        let deliveries = job.awaited.then(|| {
            let (sender, receiver) = mpsc::channel(MAX_UNAWAITED);
            tokio::spawn(async { exit_on_error(await_each(receiver).await) });
            sender
        });
        let producer = produce::producer(job).await?;
        Ok(Self { producer, topic: job.topic.as_str().into(), deliveries })
    }

    async fn send(&mut self, key: &'static [u8], value: Bytes) -> Result<()> {
        let delivery = self.producer.send(Record::to(&*self.topic).key(key).value(value)).await?;
        if let Some(deliveries) = &self.deliveries {
            deliveries.send(delivery).await?;
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        Ok(self.producer.flush().await?)
    }
}

impl peer::Consumer for Receiver {
    async fn connect(job: &Job) -> Result<Self> {
        Ok(Self(read::reader(job).await?.merged()))
    }

    async fn poll(&mut self, mut each: impl FnMut(Option<&[u8]>)) -> Result<()> {
        each(self.0.recv().await?.context(read::ENDED)?.value());
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        bail!("a reader has no group to commit to")
    }
}

async fn await_each(mut deliveries: mpsc::Receiver<Delivery>) -> Result<()> {
    while let Some(delivery) = deliveries.recv().await {
        delivery.await?;
    }
    Ok(())
}
