//! An application that reads. It keeps no record while it waits, but for those that it counts as held.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures_util::{TryFutureExt, stream};
use parking_lot::Mutex;
use tidegate::consumer::{self, Ack, Keyed};
use tidegate::{Limit, Message, TopicPartition};
use tokio::time::sleep;

use super::input::{Input, Stream};
use super::log::Log;
use super::order::MergeOrder;
use crate::heap::outside;
use crate::layout::{Layout, Role};
use crate::meter::Meter;
use crate::shape::{KIB, RECORD_OVERHEAD, Receive, Shape, Way};
use crate::tasks::{self, Task};

pub(crate) const BATCH_RECORDS: usize = 500;
pub(crate) const BATCH_BYTES: usize = 256 * KIB;
const BATCH_WAIT: Duration = Duration::from_millis(20);

/// A slow partition sleeps at most this often in a batch.
const SLEEPS_PER_BATCH: usize = 16;

pub(crate) struct Application {
    pub shape: Shape,
    pub layout: Layout,
    pub log: Log,
    pub meter: Meter,
    pub state: Mutex<State>,
}

pub(crate) struct State {
    /// For each partition, the offset after the last that was received.
    pub positions: Vec<usize>,
    /// With the unpacked size of each one's batch.
    pub held: Vec<(Message, usize)>,
    /// Those of a merge's stalled partitions.
    pub unfinished: Vec<Ack>,
    pub order: MergeOrder,
}

/// What one receive gave.
#[derive(Clone, Copy)]
struct Received {
    index: usize,
    offset: usize,
    records: usize,
    bytes: usize,
}

impl Application {
    pub(crate) fn task(self: &Arc<Self>, input: Input) -> Task {
        let this = Arc::clone(self);
        tasks::task(&self.shape, 0, async move {
            match this.shape.way {
                Way::Streams => this.read_streams(input).await,
                Way::ConsumerKeyed => this.handle_all(input).await,
                way if way.merges() => this.read(input.merge(&this.shape), None).await,
                _ => this.read_each(input).await,
            }
        })
    }

    async fn read_streams(self: Arc<Self>, input: Input) -> Result<()> {
        let streams = stream::try_unfold((input, Arc::clone(&self)), |(mut input, this)| async {
            let next = input.next(&this.layout).await?;
            let task = next.map(|(index, stream)| this.stream_task(index, stream));
            anyhow::Ok(task.map(|task| (task, (input, this))))
        });
        tasks::run_all(self.shape.order, 1, streams).await
    }

    async fn read_each(self: Arc<Self>, input: Input) -> Result<()> {
        match input {
            Input::Reader(reader) => {
                let reading = reader.for_each_partition(|partition| {
                    let index = self.index(partition.topic_partition());
                    self.stream_task(index, Stream::Partition(partition)).err_into()
                });
                Ok(reading.await?)
            }
            Input::Consumer(consumer) => {
                let reading = consumer.for_each_partition(|partition| {
                    let index = self.index(partition.topic_partition());
                    let task = match self.shape.way {
                        Way::ForEachKeyed => self.keyed_task(index, partition),
                        _ => self.stream_task(index, Stream::GroupPartition(partition)),
                    };
                    task.err_into()
                });
                Ok(reading.await?)
            }
        }
    }

    fn stream_task(self: &Arc<Self>, index: usize, stream: Stream) -> Task {
        let this = Arc::clone(self);
        tasks::task(&self.shape, index, async move { this.read(stream, Some(index)).await })
    }

    /// Reads a partition's own stream, or a merge.
    async fn read(&self, mut stream: Stream, partition: Option<usize>) -> Result<()> {
        let is_stalled = partition.is_some_and(|index| self.role(index) == Role::Stalled);
        let mut count = 0;
        while !is_stalled || count < self.shape.stall_after {
            // A stream that ends too soon is found as a standstill.
            let Some(received) = self.receive(&mut stream).await? else { break };
            let Received { index, offset, records, bytes } = received;
            count += records;
            self.meter.moved(index, records, bytes).await;
            if self.role(index) == Role::Slow {
                self.dawdle(offset, records).await;
            }
        }
        pending().await
    }

    async fn receive(&self, stream: &mut Stream) -> Result<Option<Received>> {
        let limit = Limit::default().records(BATCH_RECORDS).bytes(BATCH_BYTES);
        let (received, ack) = if self.shape.receive == Receive::Record {
            let Some((message, ack)) = stream.recv().await? else { return Ok(None) };
            (self.take(message), ack)
        } else {
            let waits = self.shape.receive != Receive::Batch;
            let limit = if waits { limit.wait(BATCH_WAIT) } else { limit };
            let Some((batch, ack)) = stream.recv_batch(limit).await? else { return Ok(None) };
            let received = Received {
                index: self.index(batch.topic_partition()),
                offset: batch.first_offset() as usize,
                records: batch.len(),
                bytes: batch.iter().map(|message| size(message.value())).sum(),
            };
            (received, ack)
        };
        let Received { index, offset, records, .. } = received;
        let mut state = self.state.lock();
        let position = std::mem::replace(&mut state.positions[index], offset + records);
        ensure!(offset == position, "partition {index} went from offset {position} to {offset}");
        state.order.on_received(index, offset);
        match ack {
            Some(ack) if self.shape.way.merges() && self.role(index) == Role::Stalled => {
                outside(|| state.unfinished.push(ack));
            }
            Some(ack) => ack.done(),
            None => {}
        }
        Ok(Some(received))
    }

    /// Drops the message, or holds it.
    fn take(&self, message: Message) -> Received {
        let received = Received {
            index: self.index(message.topic_partition()),
            offset: message.offset() as usize,
            records: 1,
            bytes: size(message.value()),
        };
        if let Some(batch) = self.log.smallest_batch_ending_at(received.offset) {
            let mut state = self.state.lock();
            if state.held.len() < self.shape.held {
                outside(|| state.held.push((message, batch)));
            }
        }
        received
    }

    /// Sleeps for the share of `slow_ms` that these records have, the first of a partition included.
    async fn dawdle(&self, offset: usize, records: usize) {
        let step = self.log.records.div_ceil(SLEEPS_PER_BATCH);
        let steps = (offset + records).div_ceil(step) - offset.div_ceil(step);
        if steps > 0 {
            sleep(self.slow_time(steps * step)).await;
        }
    }

    /// It is capped, so that a sleep is not taken for a standstill.
    fn slow_time(&self, records: usize) -> Duration {
        let millis = self.shape.slow_ms as f64 * records as f64 / self.log.records as f64;
        Duration::from_secs_f64(millis.min(60_000.0) / 1000.0)
    }

    fn keyed_task(self: &Arc<Self>, index: usize, partition: consumer::Partition) -> Task {
        let this = Arc::clone(self);
        let handling = partition.for_each_keyed(self.shape.handlers, move |message, ack| {
            let (received, this) = (this.take(message), Arc::clone(&this));
            outside(|| Box::pin(async move { this.handle(received).await.map(|()| ack.done()) }))
        });
        tasks::task(&self.shape, index, handling)
    }

    async fn handle_all(self: Arc<Self>, input: Input) -> Result<()> {
        let Input::Consumer(consumer) = input else { bail!("`for_each_keyed` needs a group") };
        let handling = consumer.for_each_keyed(Keyed::new(self.shape.handlers), move |message| {
            let (received, this) = (self.take(message), Arc::clone(&self));
            outside(|| Box::pin(async move { this.handle(received).await }))
        });
        Ok(handling.await?)
    }

    async fn handle(&self, received: Received) -> Result<()> {
        let Received { index, offset, records, bytes } = received;
        {
            let position = &mut self.state.lock().positions[index];
            *position = (offset + 1).max(*position);
        }
        self.meter.moved(index, records, bytes).await;
        match self.role(index) {
            Role::Stalled if offset >= self.shape.stall_after => pending().await,
            Role::Slow => sleep(self.slow_time(self.shape.handlers.min(self.log.records))).await,
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn index(&self, partition: &TopicPartition) -> usize {
        self.layout.index(partition.topic(), partition.partition())
    }

    fn role(&self, index: usize) -> Role {
        self.layout.places[index].role
    }
}

fn size(value: Option<&[u8]>) -> usize {
    value.map_or(0, <[u8]>::len) + RECORD_OVERHEAD
}
