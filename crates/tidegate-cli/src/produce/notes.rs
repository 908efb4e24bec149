//! What is worth saying, once, about the records that `-J` reads.

use std::time::Duration;

use tidegate::{Client, KeyHash, Partitioner, Record};

use super::record::RecordArgs;
use crate::old_timestamps::OldTimestamps;
use crate::output;

/// A note is not worth holding up the records for longer.
const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) struct JsonNotes {
    old_timestamps: OldTimestamps,
    /// How keys are placed, until one has been seen to move.
    hash: Option<KeyHash>,
    /// How many the topic has, unless it is yet to be created.
    partitions: Option<i32>,
}

impl JsonNotes {
    pub(super) async fn new(
        client: &Client,
        args: &RecordArgs,
        hash: Option<KeyHash>,
        quiet: bool,
    ) -> Self {
        let hash = hash.filter(|_| !quiet && args.places_json_by_key());
        let mut partitions = None;
        if hash.is_some() {
            let described = client.admin().timeout(DESCRIBE_TIMEOUT).describe_topics([&args.topic]);
            let topic = described.await.single().ok();
            partitions = topic.and_then(|topic| topic.partitions().len().try_into().ok());
        }
        Self { old_timestamps: OldTimestamps::new(quiet), hash, partitions }
    }

    /// `origin` is the partition that the record's line names.
    #[inline]
    pub(super) fn check(&mut self, record: &Record<'_>, origin: Option<i32>) {
        if let Some(timestamp) = record.get_timestamp() {
            self.old_timestamps.check(timestamp);
        }
        let (Some(hash), Some(origin), Some(_)) = (self.hash, origin, record.get_key()) else {
            return;
        };
        let finding = match self.partitions.map(|count| hash.partition(record, count)) {
            None => "keys may change partition".to_owned(),
            Some(Some(target)) if target != origin => {
                format!("keys change partition, the first from {origin} to {target}")
            }
            Some(_) => return,
        };
        self.hash = None;
        output::note(format_args!(
            "note: {finding}. To prevent that, pass --keep-partitions; librdkafka's hash is \
             -X partitioner=consistent_random"
        ));
    }
}
