//! Tidegate behind the traits for which paced work is written.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use bench_shared::{Job, peer};
use bytes::Bytes;
use tidegate::reader::Merged;
use tidegate::{Producer, Record};

use crate::{produce, read};

#[derive(Clone)]
pub(crate) struct Sender {
    producer: Producer,
    topic: Arc<str>,
}

pub(crate) struct Receiver(Merged);

impl peer::Producer for Sender {
    async fn connect(job: &Job) -> Result<Self> {
        Ok(Self { producer: produce::producer(job).await?, topic: job.topic.as_str().into() })
    }

    async fn send(&mut self, key: &'static [u8], value: Bytes) -> Result<()> {
        self.producer.send(Record::to(&*self.topic).key(key).value(value)).await?;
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
