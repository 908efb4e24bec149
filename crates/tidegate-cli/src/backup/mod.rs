//! `tidegate topics backup` and `tidegate topics restore`. `docs/backup.md` defines the format.

mod groups;
mod manifest;
mod records;
mod restore;
mod save;
mod survey;
mod target;
mod write;

use std::fmt::{self, Display};

use serde::Serialize;

pub(crate) use self::manifest::Manifest;
pub(crate) use self::restore::Restore;
pub(crate) use self::save::Backup;
use crate::output::{counted, escaped};

/// What a backup or a restored topic holds at the end, whichever run put it there.
#[derive(Debug, Serialize)]
pub(crate) struct Summary {
    #[serde(skip)]
    verb: &'static str,
    topic: String,
    partitions: usize,
    records: u64,
    /// Those that an earlier run had dealt with.
    resumed_after: u64,
    groups: Vec<String>,
}

impl Summary {
    fn new(verb: &'static str, topic: &str, manifest: &Manifest, resumed_after: u64) -> Self {
        Self {
            verb,
            topic: topic.to_owned(),
            partitions: manifest.partitions.len(),
            records: manifest.records(),
            resumed_after,
            groups: manifest.groups.keys().cloned().collect(),
        }
    }
}

impl Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let records = counted(self.records, "record");
        let partitions = counted(self.partitions as u64, "partition");
        write!(f, "{} {}: {records} in {partitions}", self.verb, escaped(&self.topic))?;
        if !self.groups.is_empty() {
            write!(f, ", and the offsets of {}", counted(self.groups.len() as u64, "group"))?;
        }
        if self.resumed_after > 0 {
            write!(f, " ({} from an earlier run)", self.resumed_after)?;
        }
        Ok(())
    }
}
