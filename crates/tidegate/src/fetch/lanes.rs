//! The partitions of a merge, each with a waker of its own, so that only those with news are polled.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};

use parking_lot::Mutex;

use crate::topic::TopicPartition;

#[derive(Debug)]
pub(super) struct Lanes<L> {
    lanes: Vec<Option<Lane<L>>>,
    vacant: Vec<usize>,
    by_partition: BTreeMap<TopicPartition, usize>,
    woken: Arc<Mutex<Woken>>,
}

#[derive(Debug)]
struct Lane<L> {
    state: L,
    partition: TopicPartition,
    signal: Arc<Signal>,
    waker: Waker,
}

#[derive(Debug, Default)]
struct Woken {
    /// A lane is in here at most once.
    queue: VecDeque<usize>,
    task: Option<Waker>,
}

#[derive(Debug)]
struct Signal {
    index: usize,
    queued: AtomicBool,
    woken: Arc<Mutex<Woken>>,
}

impl<L> Default for Lanes<L> {
    fn default() -> Self {
        let (lanes, vacant, by_partition, woken) = Default::default();
        Self { lanes, vacant, by_partition, woken }
    }
}

impl<L> Lanes<L> {
    pub(super) fn len(&self) -> usize {
        self.by_partition.len()
    }

    /// Adds a lane, which starts out woken, in place of any other of its partition.
    pub(super) fn insert(&mut self, partition: TopicPartition, state: L) {
        if let Some(earlier) = self.find(&partition) {
            self.remove(earlier);
        }
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.lanes.push(None);
            self.lanes.len() - 1
        });
        let woken = Arc::clone(&self.woken);
        let signal = Arc::new(Signal { index, queued: AtomicBool::new(false), woken });
        let waker = Waker::from(Arc::clone(&signal));
        self.by_partition.insert(partition.clone(), index);
        self.lanes[index] = Some(Lane { state, partition, signal, waker });
        self.wake(index);
    }

    pub(super) fn remove(&mut self, index: usize) {
        if let Some(lane) = self.lanes[index].take() {
            self.by_partition.remove(&lane.partition);
            self.vacant.push(index);
        }
    }

    pub(super) fn find(&self, partition: &TopicPartition) -> Option<usize> {
        self.by_partition.get(partition).copied()
    }

    pub(super) fn get(&self, partition: &TopicPartition) -> Option<&L> {
        Some(&self.lanes[self.find(partition)?].as_ref()?.state)
    }

    /// The lane, and the context to poll it in.
    #[inline]
    pub(super) fn at(&mut self, index: usize) -> Option<(&mut L, Context<'_>)> {
        let Lane { state, waker, .. } = self.lanes[index].as_mut()?;
        Some((state, Context::from_waker(waker)))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &L> {
        self.lanes.iter().flatten().map(|lane| &lane.state)
    }

    /// The first lane that passes `test`, going round from `start`.
    pub(super) fn position(&self, start: usize, test: impl Fn(&L) -> bool) -> Option<usize> {
        let mut round = (start..self.lanes.len()).chain(0..start);
        round.find(|&index| self.lanes[index].as_ref().is_some_and(|lane| test(&lane.state)))
    }

    /// Puts the lane at the back of those to poll.
    pub(super) fn wake(&self, index: usize) {
        if let Some(lane) = &self.lanes[index] {
            lane.waker.wake_by_ref();
        }
    }

    /// The lane that was woken first. If there is none, the next to be woken wakes `cx`.
    pub(super) fn next_woken(&mut self, cx: &Context<'_>) -> Option<usize> {
        let mut woken = self.woken.lock();
        while let Some(index) = woken.queue.pop_front() {
            if let Some(lane) = &self.lanes[index] {
                lane.signal.queued.swap(false, Ordering::AcqRel);
                return Some(index);
            }
        }
        woken.task = Some(cx.waker().clone());
        None
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.queued.swap(true, Ordering::AcqRel) {
            return;
        }
        let mut woken = self.woken.lock();
        woken.queue.push_back(self.index);
        let task = woken.task.take();
        drop(woken);
        task.into_iter().for_each(Waker::wake);
    }
}
