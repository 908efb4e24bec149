//! The inputs of a merge, each with a waker of its own, so that only those that were woken are polled.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};

use parking_lot::Mutex;

use crate::topic::TopicPartition;

#[derive(Debug)]
pub(super) struct PollSet<T> {
    entries: Vec<Option<Entry<T>>>,
    vacant: Vec<usize>,
    by_partition: BTreeMap<TopicPartition, usize>,
    wake_queue: Arc<Mutex<WakeQueue>>,
}

#[derive(Debug)]
struct Entry<T> {
    value: T,
    partition: TopicPartition,
    entry_waker: Arc<EntryWaker>,
    waker: Waker,
}

#[derive(Debug, Default)]
struct WakeQueue {
    /// An entry is in here at most once.
    indexes: VecDeque<usize>,
    task: Option<Waker>,
}

#[derive(Debug)]
struct EntryWaker {
    index: usize,
    is_queued: AtomicBool,
    wake_queue: Arc<Mutex<WakeQueue>>,
}

impl<T> Default for PollSet<T> {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            vacant: Vec::new(),
            by_partition: BTreeMap::new(),
            wake_queue: Arc::default(),
        }
    }
}

impl<T> PollSet<T> {
    pub(super) fn len(&self) -> usize {
        self.by_partition.len()
    }

    /// Adds an entry, which starts out woken, in place of any other of its partition.
    pub(super) fn insert(&mut self, partition: TopicPartition, value: T) {
        if let Some(earlier) = self.find(&partition) {
            self.remove(earlier);
        }
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.entries.push(None);
            self.entries.len() - 1
        });
        let wake_queue = Arc::clone(&self.wake_queue);
        let entry_waker =
            Arc::new(EntryWaker { index, is_queued: AtomicBool::new(false), wake_queue });
        let waker = Waker::from(Arc::clone(&entry_waker));
        self.by_partition.insert(partition.clone(), index);
        self.entries[index] = Some(Entry { value, partition, entry_waker, waker });
        self.wake(index);
    }

    pub(super) fn remove(&mut self, index: usize) {
        if let Some(entry) = self.entries[index].take() {
            self.by_partition.remove(&entry.partition);
            self.vacant.push(index);
        }
    }

    pub(super) fn find(&self, partition: &TopicPartition) -> Option<usize> {
        self.by_partition.get(partition).copied()
    }

    pub(super) fn get(&self, partition: &TopicPartition) -> Option<&T> {
        Some(&self.entries[self.find(partition)?].as_ref()?.value)
    }

    /// The entry, and the context to poll it in.
    #[inline]
    pub(super) fn at(&mut self, index: usize) -> Option<(&mut T, Context<'_>)> {
        let Entry { value, waker, .. } = self.entries[index].as_mut()?;
        Some((value, Context::from_waker(waker)))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        self.entries.iter().flatten().map(|entry| &entry.value)
    }

    /// The first entry that passes `test`, going round from `start`.
    pub(super) fn position(&self, start: usize, test: impl Fn(&T) -> bool) -> Option<usize> {
        let mut round = (start..self.entries.len()).chain(0..start);
        round.find(|&index| self.entries[index].as_ref().is_some_and(|entry| test(&entry.value)))
    }

    /// Puts the entry at the back of those to poll.
    pub(super) fn wake(&self, index: usize) {
        if let Some(entry) = &self.entries[index] {
            entry.waker.wake_by_ref();
        }
    }

    /// The entry that was woken first. If there is none, the next to be woken wakes `cx`.
    pub(super) fn next_woken(&mut self, cx: &Context<'_>) -> Option<usize> {
        let mut wake_queue = self.wake_queue.lock();
        while let Some(index) = wake_queue.indexes.pop_front() {
            if let Some(entry) = &self.entries[index] {
                entry.entry_waker.is_queued.swap(false, Ordering::AcqRel);
                return Some(index);
            }
        }
        let replaced = wake_queue.task.replace(cx.waker().clone());
        // Dropping a waker may drop its task, which may wake an entry.
        drop(wake_queue);
        drop(replaced);
        None
    }
}

impl Wake for EntryWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.is_queued.swap(true, Ordering::AcqRel) {
            return;
        }
        let mut wake_queue = self.wake_queue.lock();
        wake_queue.indexes.push_back(self.index);
        let task = wake_queue.task.take();
        drop(wake_queue);
        if let Some(task) = task {
            task.wake();
        }
    }
}
