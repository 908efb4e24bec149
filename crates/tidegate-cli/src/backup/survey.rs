//! A reading of the whole backup before anything is written: whether the target holds its beginning, and whether
//! the target's configs admit the rest.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use tidegate::Record;

use super::manifest::Manifest;
use super::records::RecordsFile;
use super::target::{Held, fingerprint};
use crate::output::{self, counted};
use crate::progress::Progress;

const BATCH_HEADER_BYTES: usize = 61;

pub(super) const TIMESTAMP_TYPE: &str = "message.timestamp.type";
pub(super) const MAX_AGE: [&str; 2] =
    ["message.timestamp.before.max.ms", "message.timestamp.difference.max.ms"];

/// The configs in force on a topic.
pub(super) struct Configs(pub(super) BTreeMap<String, String>);

impl Configs {
    pub(super) fn number(&self, name: &str) -> Option<i64> {
        self.0.get(name)?.parse().ok().filter(|&number| number >= 0)
    }

    fn has(&self, name: &str, word: &str) -> bool {
        self.0.get(name).is_some_and(|value| value.contains(word))
    }

    /// Whether retention may delete a record with this timestamp now.
    fn has_expired(&self, timestamp: i64) -> bool {
        self.has("cleanup.policy", "delete")
            && self.number("retention.ms").is_some_and(|retention| age(timestamp) > retention)
    }

    /// The size to which retention trims a partition.
    fn size_limit(&self) -> Option<u64> {
        self.number("retention.bytes")
            .filter(|_| self.has("cleanup.policy", "delete"))
            .map(i64::unsigned_abs)
    }

    /// Whether a config has this value, which a broker may spell in its own way.
    pub(super) fn is(&self, name: &str, value: &str) -> bool {
        let plain = |text: &str| match text.trim().parse::<f64>() {
            Ok(number) => number.to_string(),
            Err(_) => text.replace(' ', "").to_lowercase(),
        };
        self.0.get(name).is_some_and(|present| plain(present) == plain(value))
    }
}

/// The extremes of the records that are yet to be written.
#[derive(Debug, Default)]
pub(super) struct Survey {
    /// The size of a batch of the largest record alone, or zero if there is none.
    pub(super) largest: usize,
    /// The least and the greatest.
    timestamps: Option<(i64, i64)>,
    has_null_key: bool,
    /// The bytes of the largest partition, uncompressed, with those that are written already.
    fullest: u64,
    /// How many of the records that are written already the topic has deleted.
    deleted: u64,
}

impl Survey {
    /// `configs` are those of the target, if it exists.
    pub(super) async fn take(
        (manifest, file): (&Manifest, &RecordsFile),
        topic: &str,
        held: &[Held],
        configs: Option<&Configs>,
        quiet: bool,
    ) -> Result<Self> {
        let progress = Progress::records((!quiet).then_some(manifest.records()));
        let (mut survey, mut counts) = (Self::default(), vec![0; held.len()]);
        let mut sizes = vec![0; held.len()];
        let cut = |partition: usize| {
            format!(
                "{topic}[{partition}] has deleted its first {}, and a restore can only append; \
                 choose another topic with --as",
                counted(held[partition].start, "record")
            )
        };
        let mut reader = file.reader(manifest.records_file)?;
        while let Some((partition, record)) = reader.next(topic, held.len()).await? {
            counts[partition] += 1;
            sizes[partition] += (batch_size(&record) - BATCH_HEADER_BYTES) as u64;
            let Held { start, end, last } = held[partition];
            let has_expired =
                || configs.zip(record.get_timestamp()).is_some_and(|(it, at)| it.has_expired(at));
            if counts[partition] > end {
                survey.add(&record);
            } else if counts[partition] == end {
                // A record lost, repeated or added anywhere would have moved another to this offset.
                ensure!(
                    last.map_or_else(has_expired, |last| last == fingerprint(&record)),
                    "{topic}[{partition}] holds something other than the beginning of this backup; \
                     delete the topic, or choose another with --as"
                );
            }
            if counts[partition] == start {
                let is_trimmed = configs.and_then(Configs::size_limit).is_some();
                ensure!(is_trimmed || has_expired(), cut(partition));
            }
            progress.advance(1);
        }
        let is_whole = manifest.partitions.iter().map(|partition| partition.records).eq(counts);
        ensure!(
            is_whole,
            "the backup is damaged: it does not have the records that its manifest counts"
        );
        // Retention may trim a restore that is under way. With nothing left to write, this is rather
        // the original, and its deleted records are the ones that are wanted.
        if survey.largest == 0
            && let Some(partition) = held.iter().position(|held| held.start > 0)
        {
            bail!(cut(partition));
        }
        survey.fullest = sizes.into_iter().max().unwrap_or(0);
        survey.deleted = held.iter().map(|held| held.start).sum();
        Ok(survey)
    }

    fn add(&mut self, record: &Record<'_>) {
        self.largest = self.largest.max(batch_size(record));
        self.has_null_key |= record.get_key().is_none();
        if let Some(at) = record.get_timestamp().filter(|&at| at >= 0) {
            let (least, greatest) = self.timestamps.unwrap_or((at, at));
            self.timestamps = Some((least.min(at), greatest.max(at)));
        }
    }

    /// Why a topic would refuse, change or at once delete these records, and the config that would help.
    pub(super) fn obstacle(&self, configs: &Configs, replicas: usize) -> Option<(&str, String)> {
        let is_below = |name, needed: i64| configs.number(name).is_some_and(|limit| limit < needed);
        let unlimited = |name| format!("{name}={}", i64::MAX);
        if self.largest == 0 {
            return None;
        }
        if is_below("max.message.bytes", self.largest as i64) {
            return Some((
                "a record is too large for it",
                format!("max.message.bytes={}", self.largest),
            ));
        }
        if self.has_null_key && configs.has("cleanup.policy", "compact") {
            return Some((
                "it is compacted, and a record has no key",
                "cleanup.policy=delete".into(),
            ));
        }
        if configs.number("min.insync.replicas").is_some_and(|least| least > replicas as i64) {
            return Some((
                "it has fewer replicas than must be in sync",
                format!("min.insync.replicas={replicas}"),
            ));
        }
        if configs.has(TIMESTAMP_TYPE, "LogAppendTime") {
            return Some((
                "it would replace the timestamps",
                format!("{TIMESTAMP_TYPE}=CreateTime"),
            ));
        }
        let (oldest, newest) = self.timestamps?;
        if let Some(name) = MAX_AGE.into_iter().find(|name| is_below(name, age(oldest))) {
            return Some(("a record is too old for it", unlimited(name)));
        }
        let max_lead = ["message.timestamp.after.max.ms", MAX_AGE[1]];
        if let Some(name) = max_lead.into_iter().find(|name| is_below(name, -age(newest))) {
            return Some(("a record is stamped too far ahead for it", unlimited(name)));
        }
        configs.has_expired(newest).then(|| {
            ("retention would delete every record within minutes", "retention.ms=-1".into())
        })
    }

    /// A topic in use nearly always has a few such records, so they are no obstacle.
    pub(super) fn warn_of_retention(&self, configs: &Configs) {
        if self.deleted > 0 {
            output::note(format_args!(
                "warning: retention has deleted the first {}, which this run cannot put back",
                counted(self.deleted, "record")
            ));
        }
        if configs.size_limit().is_some_and(|limit| self.fullest > limit) {
            output::note(
                "warning: uncompressed, a partition is larger than the topic's retention.bytes, so \
                 records may be deleted within minutes; -c retention.bytes=-1 would keep them in a new topic",
            );
        }
        if self.timestamps.is_some_and(|(oldest, _)| configs.has_expired(oldest)) {
            output::note(
                "warning: some records are older than the topic's retention.ms, and may be deleted \
                 within minutes; -c retention.ms=-1 would keep them in a new topic",
            );
        }
    }
}

fn age(timestamp: i64) -> i64 {
    Timestamp::now().as_millisecond().saturating_sub(timestamp)
}

/// Exact, so that a record which just fitted the original fits the copy.
fn batch_size(record: &Record<'_>) -> usize {
    let varint =
        |number: usize| (usize::BITS - (number << 1 | 1).leading_zeros()).div_ceil(7) as usize;
    let field = |bytes: Option<&[u8]>| bytes.map_or(1, |bytes| varint(bytes.len()) + bytes.len());
    let headers =
        record.get_headers().map(|(name, value)| field(Some(name.as_bytes())) + field(value));
    // A byte each for the attributes and the two deltas.
    let body = 3
        + field(record.get_key())
        + field(record.get_value())
        + varint(headers.len())
        + headers.sum::<usize>();
    BATCH_HEADER_BYTES + varint(body) + body
}
