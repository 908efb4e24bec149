//! What happened in a run.
//!
//! An operation is recorded before it begins and again when it ends, so one that was cut short by a
//! kill counts as unknown. An entry covers a run of records, not one record.

mod journal;
mod numbers;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub(crate) use self::journal::{Journal, capture_logs_and_panics, load};
pub(crate) use self::numbers::{FILLER, Id, Location, Log, RECREATED, RecordRun, TOPICS, Writer};
use crate::plan::Role;

/// Each process's entries are in order, and all processes read one clock.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) millis: u64,
    /// The campaign itself is process 0.
    pub(crate) process: u32,
    pub(crate) event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Event {
    Started(Role),
    /// These records are about to be sent, as copies of the inputs from `copy_of` on.
    Send {
        ids: Range<Id>,
        to: Log,
        copy_of: Option<Location>,
        transaction: Option<Writer>,
    },
    /// How their deliveries ended, and where the receipts put the first.
    Sent {
        ids: Range<Id>,
        outcome: Outcome,
        at: Option<Location>,
    },
    /// A commit is about to be asked for. A transaction without this must have no effect.
    Commit(Writer),
    Committed(Writer, Outcome),
    Read(RecordRun),
    /// The Java member has read these. It copies nothing, so they may be committed without a copy.
    Taken(RecordRun),
    /// The share group is to finish every record of this topic.
    Shared(usize),
    /// A member of the share group has received this record, which has been delivered `count` times.
    Delivered {
        at: Location,
        count: u16,
    },
    /// It has done the work of these records, and is about to accept them.
    Processed(Vec<Location>),
    /// The broker has confirmed that it accepted these, each at this delivery count.
    Accepted(Vec<(Location, u16)>),
    /// The share group's dead letters have this record.
    DeadLettered(Location),
    /// The process's next read of this log need not follow its last, but starts at `at` if given.
    Restart {
        log: Log,
        at: Option<Location>,
    },
    /// A stage had committed its input up to `committed`, and after that its output ended at `written`.
    Progress {
        committed: Location,
        written: Location,
    },
    /// The last reading of the logs, which does not use Tidegate, found these committed records.
    Stored(RecordRun),
    /// The topic [`RECREATED`] was deleted, and every broker knows its successor.
    Recreated,
    /// The process keeps its transactional producer, and calls it no more.
    Idle,
    /// An InitProducerId has left one process while its successor had a transaction open.
    EpochRequested {
        by: u32,
        successor: u32,
    },
    /// The process's transactional producer was fenced.
    Fenced,
    /// A stable group has long left this partition without an owner.
    Unowned(Log),
    /// This did not end in time.
    Hang(String),
    /// An error that no fault accounts for, or a panic.
    Error(String),
    /// A fault of this kind has struck and is over.
    Fault(String),
    Usage(Usage),
    /// Only for whoever reads the history.
    Note(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Outcome {
    Ok,
    Failed,
    Unknown,
}

/// What a process holds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Usage {
    pub(crate) resident_kib: usize,
    pub(crate) tasks: usize,
    pub(crate) descriptors: usize,
}
