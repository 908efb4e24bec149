//! Tasks that send as fast as they are let.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, ready};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::task::{JoinSet, yield_now};

use super::*;

/// How long a task goes unpolled after it has been woken.
#[derive(Clone, Copy, Debug)]
pub(super) enum Lateness {
    /// The runtime's other tasks run this many times first.
    Yields(usize),
    Time(Duration),
}

impl Lateness {
    fn wait(self) -> BoxFuture<'static, ()> {
        match self {
            Self::Yields(count) => Box::pin(async move {
                for _ in 0..count {
                    yield_now().await;
                }
            }),
            Self::Time(time) => tokio::time::sleep(time).boxed(),
        }
    }
}

/// They stop when this is dropped.
pub(super) struct Senders {
    producer: Producer,
    tasks: JoinSet<()>,
    bytes: Vec<Arc<AtomicUsize>>,
    polls: Arc<AtomicUsize>,
}

impl Senders {
    pub(super) fn new(rig: &Rig) -> Self {
        let producer = rig.producer.clone();
        Self { producer, tasks: JoinSet::new(), bytes: Vec::new(), polls: Arc::default() }
    }

    pub(super) fn spawn(&mut self, partition: i32, size: usize) {
        self.spawn_late(partition, size, Lateness::Yields(0));
    }

    pub(super) fn spawn_late(&mut self, partition: i32, size: usize, lateness: Lateness) {
        self.spawn_over(std::iter::repeat(Some(partition)), size, lateness);
    }

    pub(super) fn spawn_over(
        &mut self,
        partitions: impl Iterator<Item = Option<i32>> + Send + 'static,
        size: usize,
        lateness: Lateness,
    ) {
        let (producer, polls) = (self.producer.clone(), Arc::clone(&self.polls));
        let bytes = Arc::new(AtomicUsize::new(0));
        self.bytes.push(Arc::clone(&bytes));
        let sending = async move {
            let value = vec![b'x'; size];
            for partition in partitions {
                let record = Record::to("t").value(&value[..]);
                let record = partition.into_iter().fold(record, Record::partition);
                producer.send(record).await.unwrap();
                bytes.fetch_add(size, Relaxed);
            }
        };
        self.tasks.spawn(async move {
            let mut sending = pin!(sending);
            let mut delay = None;
            poll_fn(|cx: &mut Context<'_>| {
                ready!(delay.get_or_insert_with(|| lateness.wait()).poll_unpin(cx));
                delay = None;
                polls.fetch_add(1, Relaxed);
                Pin::as_mut(&mut sending).poll(cx)
            })
            .await
        });
    }

    /// What each has had admitted since this was last asked.
    pub(super) fn take_bytes(&self) -> Vec<usize> {
        self.bytes.iter().map(|bytes| bytes.swap(0, Relaxed)).collect()
    }

    pub(super) fn take_polls(&self) -> usize {
        self.polls.swap(0, Relaxed)
    }

    /// What each has admitted in `time`, once the buffer is full.
    pub(super) async fn measure(&self, time: Duration) -> Vec<usize> {
        tokio::time::sleep(ms(310)).await;
        self.take_bytes();
        self.take_polls();
        tokio::time::sleep(time).await;
        self.take_bytes()
    }
}
