//! `manifest.json`: what a backup is of, and how much of it is safely on disk.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tidegate::{Position, TopicPartition};

const FILE: &str = "manifest.json";
const NEXT_FILE: &str = "manifest.json.new";

/// Raised only by a change that an earlier release would misread. New fields do not raise it.
const FORMAT: u32 = 1;

/// The first line.
#[derive(Deserialize, Serialize)]
struct Header {
    format: u32,
    /// Of all that follows the line. A later format need not have one.
    crc32: Option<u32>,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Manifest {
    pub(super) topic: String,
    pub(super) topic_id: Option<String>,
    pub(super) cluster_id: Option<String>,
    pub(super) replication_factor: i16,
    /// Those that were set on the topic itself.
    pub(super) configs: BTreeMap<String, String>,
    pub(super) complete: bool,
    pub(super) records_file: Extent,
    pub(super) partitions: Vec<Partition>,
    /// Whether `groups` has every group that had offsets, or only those that were named.
    pub(super) all_groups: bool,
    /// By group, and then by partition.
    pub(super) groups: BTreeMap<String, BTreeMap<i32, Commit>>,
}

/// The part of the file of records that counts. Anything after it is from a run that was killed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(super) struct Extent {
    pub(super) bytes: u64,
    pub(super) crc32: u32,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(super) struct Partition {
    pub(super) records: u64,
    next_offset: Option<i64>,
    leader_epoch: Option<i32>,
}

#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Commit {
    pub(super) offset: i64,
    pub(super) metadata: String,
    /// How many saved records come before `offset`, which is the offset in a restored topic.
    pub(super) records_before: u64,
}

impl Manifest {
    pub(super) fn read(directory: &Path) -> Result<Option<Self>> {
        let path = directory.join(FILE);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        Self::parse(&bytes, &path).map(Some)
    }

    pub(crate) fn parse(bytes: &[u8], path: &Path) -> Result<Self> {
        let damaged = || format!("{} is damaged", path.display());
        let (header, body) = bytes.split_at(memchr::memchr(b'\n', bytes).map_or(0, |at| at + 1));
        let Header { format, crc32 } = serde_json::from_slice(header).with_context(damaged)?;
        ensure!(
            format == FORMAT,
            "{} has format {format}, and this release reads format {FORMAT}; use a later one",
            path.display()
        );
        ensure!(crc32 == Some(crc32fast::hash(body)), "{}: its checksum is wrong", damaged());
        serde_json::from_slice(body).with_context(damaged)
    }

    pub(crate) fn to_text(&self) -> Result<String> {
        let body = serde_json::to_string_pretty(self)? + "\n";
        let header = Header { format: FORMAT, crc32: Some(crc32fast::hash(body.as_bytes())) };
        Ok(serde_json::to_string(&header)? + "\n" + &body)
    }

    /// A crash leaves the old manifest or the new, and never a mixture.
    pub(super) fn write(&self, directory: &Path) -> Result<()> {
        let text = self.to_text()?;
        let replace = || {
            let mut file = File::create(directory.join(NEXT_FILE))?;
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
            fs::rename(directory.join(NEXT_FILE), directory.join(FILE))?;
            if cfg!(unix) { File::open(directory)?.sync_all() } else { Ok(()) }
        };
        replace().with_context(|| format!("cannot write {}", directory.join(FILE).display()))
    }

    pub(super) fn records(&self) -> u64 {
        self.partitions.iter().fold(0, |sum, partition| sum.saturating_add(partition.records))
    }

    /// Its partitions, as those of `topic`.
    pub(super) fn partitions_of(&self, topic: &str) -> Vec<TopicPartition> {
        (0..).zip(&self.partitions).map(|(index, _)| TopicPartition::new(topic, index)).collect()
    }
}

impl Partition {
    /// Where reading goes on, if it has begun.
    pub(super) fn next(&self) -> Option<Position> {
        let position = Position::new(self.next_offset?);
        Some(self.leader_epoch.map_or(position, |epoch| position.with_leader_epoch(epoch)))
    }

    pub(super) fn advance(&mut self, records: usize, next: Position) {
        self.records += records as u64;
        self.next_offset = Some(next.offset());
        self.leader_epoch = next.leader_epoch();
    }
}
