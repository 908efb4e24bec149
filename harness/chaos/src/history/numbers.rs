//! Records and their locations as single numbers, so that a run of either is a range.
//!
//! The parts are decimal digits, which a reader of a history can tell apart.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use tidegate::{MessageRef, TopicPartition};

pub(crate) const TOPICS: [&str; 7] = ["a0", "a1", "a2", "b0", "b1", "b2", "recreated"];

/// The topic that faults delete and create again.
pub(crate) const RECREATED: usize = 6;

/// The key of records with an empty value, which the history leaves out. Every other record's key is
/// its id, so compaction removes these alone.
pub(crate) const FILLER: &[u8] = b"filler";

/// A record's value, which no other record has: its [`Writer`], then nine digits that count up.
pub(crate) type Id = u64;

/// A [`Log`]'s topic and partition, then an offset in twelve digits.
pub(crate) type Location = u64;

/// Names a transaction, or a series of sends to one partition that must keep its order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Writer(u64);

impl Writer {
    const IDS: u64 = 1_000_000_000;
    const PER_PROCESS: u64 = 1_000_000;

    pub(crate) fn new(process: u32, number: u32) -> Self {
        Self(u64::from(process) * Self::PER_PROCESS + u64::from(number))
    }

    pub(crate) fn of(id: Id) -> Self {
        Self(id / Self::IDS)
    }

    pub(crate) fn first_id(self) -> Id {
        self.0 * Self::IDS
    }
}

/// A partition of one of the [`TOPICS`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Log {
    pub(crate) topic: usize,
    pub(crate) partition: i32,
}

impl Log {
    const LOCATIONS: u64 = 1_000_000_000_000;
    const PER_TOPIC: u64 = 100;

    pub(crate) fn named(partition: &TopicPartition) -> Self {
        let topic = TOPICS.iter().position(|&name| name == partition.topic());
        Self { topic: topic.expect("a run has no other topics"), partition: partition.partition() }
    }

    pub(crate) fn of(location: Location) -> Self {
        let log = location / Self::LOCATIONS;
        Self { topic: (log / Self::PER_TOPIC) as usize, partition: (log % Self::PER_TOPIC) as i32 }
    }

    pub(crate) fn location(self, offset: i64) -> Location {
        (self.topic as u64 * Self::PER_TOPIC + self.partition as u64) * Self::LOCATIONS
            + offset as u64
    }

    /// Where a stage copies it to.
    pub(crate) fn downstream(self) -> Self {
        Self { topic: self.topic + 1, ..self }
    }

    pub(crate) fn topic_partition(self) -> TopicPartition {
        TopicPartition::new(TOPICS[self.topic], self.partition)
    }
}

impl fmt::Debug for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", TOPICS[self.topic], self.partition)
    }
}

/// Records whose locations and ids both count up by one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RecordRun {
    pub(crate) location: Location,
    pub(crate) id: Id,
    pub(crate) count: u64,
}

impl RecordRun {
    pub(crate) fn all_in<'a>(
        partition: &TopicPartition,
        messages: impl IntoIterator<Item = MessageRef<'a>>,
    ) -> Vec<Self> {
        Self::gather(
            Log::named(partition),
            messages.into_iter().map(|it| (it.offset(), it.value())),
        )
    }

    /// From offsets and values. A value that is no id counts as id 0, which nobody sends.
    pub(crate) fn gather<'a>(
        log: Log,
        records: impl Iterator<Item = (i64, Option<&'a [u8]>)>,
    ) -> Vec<Self> {
        let mut runs: Vec<Self> = Vec::new();
        for (offset, value) in records {
            let location = log.location(offset);
            let id = match value {
                Some(&[a, b, c, d, e, f, g, h]) => Id::from_be_bytes([a, b, c, d, e, f, g, h]),
                Some([]) => continue,
                _ => 0,
            };
            match runs.last_mut() {
                Some(last)
                    if last.location + last.count == location && last.id + last.count == id =>
                {
                    last.count += 1;
                }
                _ => runs.push(Self { location, id, count: 1 }),
            }
        }
        runs
    }

    pub(crate) fn locations(self) -> Range<Location> {
        self.location..self.location + self.count
    }

    pub(crate) fn ids(self) -> Range<Id> {
        self.id..self.id + self.count
    }
}
