//! The records of one partition that wait for their key.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use rustc_hash::FxHashMap;
use tokio::time::Instant;

use crate::consumer::Ack;
use crate::fetch::ReadAhead;
use crate::message::Message;

/// Records that may wait for their key, for each handler that may run. More would get past a
/// longer run of one key, and hold more memory.
const LOOKAHEAD: usize = 8;

/// How long the records of one key that have been received may take to handle. A stop or a
/// hand-over waits for them.
const DRAIN_TIME: Duration = Duration::from_secs(5);

/// Records that may wait for a key, for each of its handlers that has begun. A key may be far slower
/// than the others, or than its first handler, so its queue grows only as its pace is proved.
const WAITING_PER_HANDLER: usize = 4;

/// Handlers faster than this would notice the cost of the clock, so only a sample of them is timed.
const FAST_PACE: Duration = Duration::from_micros(100);
const SAMPLE_INTERVAL: u8 = 16;

/// A key's hash. Two keys that share one only wait for each other without need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key(u64);

impl Key {
    pub(super) fn new(key: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        key.hash(&mut hasher);
        Self(hasher.finish())
    }
}

/// For each key that is being handled, the records that wait behind it.
///
/// Each key keeps its handler's place until its queue is empty. So the queues drain side by side,
/// in the time of the slowest.
pub(super) struct Queues {
    read_ahead: ReadAhead,
    by_key: FxHashMap<Key, Queue>,
    waiting: usize,
    /// How many of the queues are full.
    full: usize,
    /// The recent time of a handler, of any key.
    pace: Option<Duration>,
    sampler: Sampler,
}

#[derive(Default)]
struct Queue {
    records: VecDeque<(Message, Ack)>,
    /// When the running handler began, if it is being timed.
    started: Option<Instant>,
    /// The recent time of this key's handlers.
    pace: Option<Duration>,
    handled: usize,
    is_full: bool,
}

impl Queues {
    pub(super) fn new(read_ahead: ReadAhead) -> Self {
        let (by_key, sampler) = (FxHashMap::default(), Sampler::default());
        Self { read_ahead, by_key, waiting: 0, full: 0, pace: None, sampler }
    }

    /// Whether the next record could wait, or is sure not to have to. If not, a handler of this partition is
    /// running, and this should be asked again when it ends. `limit` is how many may run.
    pub(super) fn has_room(&self, limit: usize) -> bool {
        self.by_key.is_empty()
            || (self.full == 0
                && self.waiting < limit.saturating_mul(LOOKAHEAD)
                && self.read_ahead.has_room())
    }

    /// Gives the record back if it may start now.
    pub(super) fn admit(
        &mut self,
        key: Option<Key>,
        record: (Message, Ack),
    ) -> Option<(Message, Ack)> {
        let Some(key) = key else { return Some(record) };
        let Some(queue) = self.by_key.get_mut(&key) else {
            let started = self.sampler.start(self.pace);
            self.by_key.insert(key, Queue { started, ..Queue::default() });
            return Some(record);
        };
        let (message, ack) = record;
        queue.records.push_back((self.read_ahead.hold(&message), ack));
        self.waiting += 1;
        // A handler that is overdue says more about the pace than those that have ended.
        let running_for = queue.started.map(|started| started.elapsed()).unwrap_or_default();
        let pace = queue.pace.or(self.pace).map(|pace| pace.max(running_for));
        queue.update_fullness(pace, &mut self.full);
        None
    }

    /// The record that follows one that has been handled.
    pub(super) fn next(&mut self, key: Key) -> Option<(Message, Ack)> {
        let queue = self.by_key.get_mut(&key)?;
        if let Some(started) = queue.started {
            let time = started.elapsed();
            queue.pace = Some(blend(queue.pace, time));
            self.pace = Some(blend(self.pace, time));
        }
        // An empty queue is never full.
        let Some(record) = queue.records.pop_front() else {
            self.by_key.remove(&key);
            return None;
        };
        self.waiting -= 1;
        self.read_ahead.release(&record.0);
        queue.handled = queue.handled.saturating_add(1);
        queue.started = self.sampler.start(queue.pace);
        queue.update_fullness(queue.pace.or(self.pace), &mut self.full);
        Some(record)
    }
}

impl Queue {
    /// A queue is full if one more record could be too many. There is no telling a record's key
    /// without receiving it, so one may always wait.
    fn update_fullness(&mut self, pace: Option<Duration>, full_queues: &mut usize) {
        let waiting = self.records.len();
        let is_proved = waiting / WAITING_PER_HANDLER <= self.handled;
        // With the one that is running, and the one more.
        let to_drain = u32::try_from(waiting + 2).unwrap_or(u32::MAX);
        let drains = pace.is_some_and(|pace| pace.saturating_mul(to_drain) <= DRAIN_TIME);
        let is_full = waiting > 0 && !(is_proved && drains);
        *full_queues = *full_queues + usize::from(is_full) - usize::from(self.is_full);
        self.is_full = is_full;
    }
}

/// A moving average that rises faster than it falls, since too short a queue is the lesser harm.
fn blend(pace: Option<Duration>, time: Duration) -> Duration {
    match pace {
        Some(pace) if time > pace => pace + (time - pace) / 2,
        Some(pace) => pace - (pace - time) / 8,
        None => time,
    }
}

/// Chooses the handlers to time.
#[derive(Default)]
struct Sampler {
    skipped: u8,
}

impl Sampler {
    /// The time, if a handler that begins now and is expected to take `pace` is to be timed.
    fn start(&mut self, pace: Option<Duration>) -> Option<Instant> {
        if pace.is_some_and(|pace| pace < FAST_PACE) {
            self.skipped = (self.skipped + 1) % SAMPLE_INTERVAL;
            if self.skipped != 0 {
                return None;
            }
        }
        Some(Instant::now())
    }
}
