//! Finding the records that an open transaction hides from readers of committed records.

use std::time::Duration;

use tidegate::admin::{Admin, Outcomes};
use tidegate::{Client, Isolation, Position, Start, TopicPartition};

use crate::output::{self, counted};

/// The work is done by then, so a broker that is slow to say more is not awaited for long.
const NOTE_TIMEOUT: Duration = Duration::from_secs(2);

type Offsets = Outcomes<TopicPartition, Position>;

/// Each partition's end under the client's isolation, and its high watermark.
pub(crate) async fn ends(admin: &Admin, partitions: &[TopicPartition]) -> (Offsets, Offsets) {
    let latest = || partitions.iter().map(|partition| (partition.clone(), Start::Latest));
    let uncommitted = admin.clone().isolation(Isolation::ReadUncommitted);
    // In the other order, records written between the two would seem to wait behind a transaction.
    let high_watermarks = uncommitted.list_offsets(latest()).await;
    (admin.list_offsets(latest()).await, high_watermarks)
}

/// The offsets from `start` up to `end`, or none if that comes first.
pub(crate) fn offsets_between(start: i64, end: i64) -> u64 {
    end.saturating_sub(start).try_into().unwrap_or(0)
}

/// Says what a read to the end could not reach in these `partitions` of `topics`, or in all.
pub(crate) async fn note_unread(client: &Client, topics: &[String], partitions: &[i32]) {
    let admin = client.admin().timeout(NOTE_TIMEOUT);
    let described = admin.describe_topics(topics).await;
    let described = described.iter().filter_map(|(_, topic)| topic.as_ref().ok());
    let read = described
        .flat_map(|topic| topic.partitions())
        .filter(|each| partitions.is_empty() || partitions.contains(&each.partition()))
        .map(|each| each.topic_partition().clone());
    let (ends, high_watermarks) = ends(&admin, &Vec::from_iter(read)).await;
    let hidden = ends.into_iter().zip(high_watermarks).filter_map(|((name, end), (_, high))| {
        let count = offsets_between(end.ok()?.offset(), high.ok()?.offset());
        (count > 0).then_some((name, count))
    });
    let hidden = Vec::from_iter(hidden);
    let total = hidden.iter().fold(0, |total: u64, (_, count)| total.saturating_add(*count));
    let place = match hidden.as_slice() {
        [] => return,
        [(only, _)] => only.to_string(),
        many => format!("{} partitions", many.len()),
    };
    output::note(format_args!(
        "note: an open transaction kept {} in {place} from being read; see `tidegate topics describe`",
        counted(total, "offset")
    ));
}
