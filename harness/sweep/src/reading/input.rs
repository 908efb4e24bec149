//! Readers and consumers, and their streams, behind one interface.

use std::vec;

use anyhow::Result;
use tidegate::consumer::{self, Ack, Consumer, Protocol, Topics};
use tidegate::reader::{self, Reader, Selection};
use tidegate::{Batch, Client, End, Limit, Message, Start};

use crate::heap::outside;
use crate::layout::Layout;
use crate::shape::{Group, Receive, Shape, Way};

pub(crate) const GROUP: &str = "sweep";

pub(crate) enum Input {
    Reader(Reader),
    Consumer(Consumer),
}

pub(crate) enum Stream {
    Partition(reader::Partition),
    Merged(reader::Merged),
    ByTime(reader::ByTime),
    GroupPartition(consumer::Partition),
    GroupMerged(consumer::Merged),
    GroupByTime(consumer::ByTime),
    /// With what is left of the last chunk.
    GroupChunks(consumer::Merged, vec::IntoIter<(Batch, Ack)>),
}

impl Input {
    pub(crate) async fn build(client: &Client, shape: &Shape, layout: &Layout) -> Result<Self> {
        let protocol = match shape.group {
            Group::None => {
                let topics = Selection::from_iter(&layout.topics);
                let mut reader = client.reader(topics, Start::Earliest);
                if shape.way == Way::MergedByTime {
                    // Otherwise it waits for more in the first partition that runs out.
                    reader = reader.until(End::Latest);
                }
                return Ok(Self::Reader(reader.budget(shape.budget).build().await?));
            }
            Group::Consumer => Protocol::Consumer,
            Group::Classic => Protocol::Classic,
        };
        let mut consumer = client
            .consumer(GROUP, Topics::from_iter(&layout.topics), Start::Earliest)
            .protocol(protocol)
            .budget(shape.budget);
        if shape.way == Way::Merged && shape.stalled > 0 {
            consumer = consumer.ack_window(shape.stall_after.max(1));
        }
        Ok(Self::Consumer(consumer.build().await?))
    }

    /// The next partition's index, and its stream.
    pub(crate) async fn next(&mut self, layout: &Layout) -> Result<Option<(usize, Stream)>> {
        let index = |it: &tidegate::TopicPartition| layout.index(it.topic(), it.partition());
        Ok(match self {
            Self::Reader(reader) => reader.next().await?.map(|assigned| {
                (index(assigned.topic_partition()), Stream::Partition(assigned.resume()))
            }),
            Self::Consumer(consumer) => consumer.next().await?.map(|assigned| {
                (index(assigned.topic_partition()), Stream::GroupPartition(assigned.resume()))
            }),
        })
    }

    pub(crate) fn merge(self, shape: &Shape) -> Stream {
        let way = shape.way;
        match self {
            Self::Reader(reader) if way == Way::MergedByTime => {
                Stream::ByTime(reader.merged_by_time())
            }
            Self::Reader(reader) => Stream::Merged(reader.merged()),
            Self::Consumer(consumer) if way == Way::MergedByTime => {
                Stream::GroupByTime(consumer.merged_by_time())
            }
            Self::Consumer(consumer) if shape.receive == Receive::Chunk => {
                Stream::GroupChunks(consumer.merged(), vec::IntoIter::default())
            }
            Self::Consumer(consumer) => Stream::GroupMerged(consumer.merged()),
        }
    }
}

impl Stream {
    pub(crate) async fn recv(&mut self) -> Result<Option<(Message, Option<Ack>)>> {
        Ok(match self {
            Self::Partition(stream) => without_ack(stream.recv().await?),
            Self::Merged(stream) => without_ack(stream.recv().await?),
            Self::ByTime(stream) => without_ack(stream.recv().await?),
            Self::GroupPartition(stream) => with_ack(stream.recv().await?),
            Self::GroupMerged(stream) | Self::GroupChunks(stream, _) => {
                with_ack(stream.recv().await?)
            }
            Self::GroupByTime(stream) => with_ack(stream.recv().await?),
        })
    }

    pub(crate) async fn recv_batch(
        &mut self,
        limit: Limit,
    ) -> Result<Option<(Batch, Option<Ack>)>> {
        Ok(match self {
            Self::Partition(stream) => without_ack(stream.recv_batch(limit).await?),
            Self::Merged(stream) => without_ack(stream.recv_batch(limit).await?),
            Self::ByTime(_) | Self::GroupByTime(_) => {
                anyhow::bail!("the merge by time has no `recv_batch`")
            }
            Self::GroupPartition(stream) => with_ack(stream.recv_batch(limit).await?),
            Self::GroupMerged(stream) => with_ack(stream.recv_batch(limit).await?),
            Self::GroupChunks(stream, rest) => {
                if rest.len() == 0
                    && let Some((chunk, ack)) = stream.recv_chunk(limit).await?
                {
                    *rest = outside(|| Vec::from_iter(chunk.batches().iter().cloned().zip(ack)))
                        .into_iter();
                }
                with_ack(rest.next())
            }
        })
    }
}

fn without_ack<T>(received: Option<T>) -> Option<(T, Option<Ack>)> {
    received.map(|item| (item, None))
}

fn with_ack<T>(received: Option<(T, Ack)>) -> Option<(T, Option<Ack>)> {
    received.map(|(item, ack)| (item, Some(ack)))
}
