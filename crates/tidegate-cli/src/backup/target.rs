//! The topic that a backup is restored to, and how much of it an earlier run has written.
//!
//! The nth record of a partition goes to offset n, so the topic itself says how far a restore has got.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tidegate::admin::{Admin, ConfigResource};
use tidegate::{Client, End, ErrorKind, Isolation, Position, Record, Reset, Start, TopicPartition};
use tokio::time::{Instant, sleep};

use super::manifest::Manifest;
use super::survey::Configs;

/// Time for a broker to store what a run had sent just before it was killed.
const QUIET_TIME: Duration = Duration::from_secs(2);

/// Twice the time for which, by default, a slow follower can hide what its leader has stored.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(60);

const WATCH_INTERVAL: Duration = Duration::from_secs(3);

/// What a partition holds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Held {
    pub(super) start: u64,
    pub(super) end: u64,
    /// The fingerprint of the record just before the end, if that can be read.
    pub(super) last: Option<u64>,
}

pub(super) struct Target<'a> {
    pub(super) client: &'a Client,
    pub(super) topic: &'a str,
    pub(super) manifest: &'a Manifest,
}

impl Target<'_> {
    /// Counts what an open transaction hides too.
    fn admin(&self) -> Admin {
        self.client.admin().isolation(Isolation::ReadUncommitted)
    }

    pub(super) async fn configs(&self) -> Result<Configs> {
        let entries =
            self.admin().describe_configs([ConfigResource::topic(self.topic)]).await.single()?;
        let values =
            entries.into_iter().filter_map(|(name, entry)| Some((name, entry.value()?.to_owned())));
        Ok(Configs(values.collect()))
    }

    pub(super) async fn offsets(&self, at: Start) -> Result<Vec<u64>> {
        let partitions = self.manifest.partitions_of(self.topic).into_iter();
        let listed =
            self.admin().list_offsets(partitions.map(|partition| (partition, at))).await.all()?;
        listed.into_iter().map(|(_, position)| Ok(position.offset().try_into()?)).collect()
    }

    pub(super) async fn held(&self) -> Result<Vec<Held>> {
        let ends = self.settled_ends().await?;
        let bounds = self.offsets(Start::Earliest).await?.into_iter().zip(ends);
        let mut held = Vec::from_iter(bounds.map(|(start, end)| Held { start, end, last: None }));
        let partitions = self.manifest.partitions_of(self.topic).into_iter().zip(&held);
        let lasts = Vec::from_iter(
            partitions
                .filter(|(_, held)| held.start < held.end)
                .map(|(partition, held)| (partition, Position::new(held.end.cast_signed() - 1))),
        );
        if lasts.is_empty() {
            return Ok(held);
        }
        let selection = Vec::<TopicPartition>::from_iter(lasts.iter().map(|(it, _)| it.clone()));
        let reader = self.client.reader(selection, Start::Latest).starts(lasts).until(End::Latest);
        let reader = reader.isolation(Isolation::ReadUncommitted).reset(Reset::Fail);
        let mut input = reader.build().await?.merged();
        while let Some(message) = input.recv().await? {
            let held = &mut held[usize::try_from(message.partition())?];
            ensure!(message.offset() < held.end.cast_signed(), self.other_writer());
            held.last = Some(fingerprint(&message.to_record(self.topic)));
        }
        Ok(held)
    }

    /// A run that was killed cannot be fenced, so its last writes are waited for.
    async fn settled_ends(&self) -> Result<Vec<u64>> {
        let deadline = Instant::now() + SETTLE_TIMEOUT;
        let mut earlier = None;
        while Instant::now() < deadline {
            let written = self.least_written().await;
            let ends = self.offsets(Start::Latest).await?;
            for (index, (end, saved)) in ends.iter().zip(&self.manifest.partitions).enumerate() {
                ensure!(
                    *end <= saved.records,
                    "{}[{index}] holds more than this backup does; delete the topic, or choose \
                     another with --as",
                    self.topic
                );
            }
            let is_replicated = ends.iter().zip(written).all(|(end, written)| *end >= written);
            if is_replicated && earlier.as_ref() == Some(&ends) {
                return Ok(ends);
            }
            earlier = Some(ends);
            sleep(QUIET_TIME).await;
        }
        bail!(self.other_writer())
    }

    /// A partition's end leaves out records that are not yet replicated, and its producers' sequence numbers do not.
    /// Brokers that cannot tell them give zero.
    async fn least_written(&self) -> Vec<u64> {
        let described =
            self.admin().describe_producers(self.manifest.partitions_of(self.topic)).await;
        let written = described.into_iter().map(|(_, producers)| {
            let sequences = producers.into_iter().flatten().filter_map(|it| it.last_sequence());
            sequences.map(|last| u64::from(last.unsigned_abs()) + 1).sum()
        });
        written.collect()
    }

    /// Resolves if the topic is gone, for which the producer would wait as for any outage.
    pub(super) async fn deleted(&self) {
        // One broker's word is not enough, since its metadata may lag.
        let mut misses = 0;
        while misses < 3 {
            sleep(WATCH_INTERVAL).await;
            let described = self.admin().describe_topics([self.topic]).await.single();
            let is_missing = described.is_err_and(|error| error.kind() == ErrorKind::UnknownTopic);
            misses = if is_missing { misses + 1 } else { 0 };
        }
    }

    fn other_writer(&self) -> String {
        format!("something is still writing to `{}`; stop it, and try again", self.topic)
    }
}

pub(super) fn fingerprint(record: &Record<'_>) -> u64 {
    let mut hasher = DefaultHasher::new();
    let headers = Vec::from_iter(record.get_headers());
    (record.get_key(), record.get_value(), record.get_timestamp(), headers).hash(&mut hasher);
    hasher.finish()
}
