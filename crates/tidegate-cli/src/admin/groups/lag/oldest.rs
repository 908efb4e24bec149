//! The timestamps of the records that groups will read next. Only a fetch can tell them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{self, FuturesUnordered};
use tidegate::reader::Assigned;
use tidegate::{Client, End, ErrorKind, Position, Reset, Start, TopicPartition};

/// Each reader has connections of its own.
const READERS_AT_ONCE: usize = 4;
const READER_BUDGET: usize = 16 << 20;
/// One record is wanted, and a broker sends a whole batch however little is asked for.
const PREFETCH_BYTES: usize = 16 << 10;

/// A partition, and an offset in it.
pub(super) type Place = (TopicPartition, i64);

/// The timestamp of the first record at or after each place. It is `None` where the record has
/// none, or the login may not read it, so that neither is fetched again.
pub(super) struct Timestamps {
    client: Client,
    known: BTreeMap<Place, Option<i64>>,
}

impl Timestamps {
    pub(super) fn new(client: Client) -> Self {
        Self { client, known: BTreeMap::new() }
    }

    pub(super) fn get(&self, place: &Place) -> Option<i64> {
        *self.known.get(place)?
    }

    /// Learns as many of these as it can in the time, and forgets all others.
    pub(super) async fn fetch(&mut self, places: BTreeSet<Place>, time: Duration) {
        self.known.retain(|place, _| places.contains(place));
        let missing = Vec::from_iter(places.into_iter().filter(|it| !self.known.contains_key(it)));
        // A reader has one start in each partition.
        let mut readers = Vec::<BTreeMap<_, _>>::new();
        for in_partition in missing.chunk_by(|a, b| a.0 == b.0) {
            readers.resize_with(readers.len().max(in_partition.len()), BTreeMap::new);
            for (starts, (partition, offset)) in readers.iter_mut().zip(in_partition) {
                starts.insert(partition.clone(), *offset);
            }
        }
        let found = stream::iter(readers)
            .map(|starts| Box::pin(stream::once(read(&self.client, starts)).flatten()))
            .flatten_unordered(READERS_AT_ONCE)
            .take_until(tokio::time::sleep(time));
        let found: Vec<_> = found.collect().await;
        self.known.extend(found.into_iter().flatten());
    }
}

/// A stream of each partition's outcome, so that one whose broker hangs holds up no other.
async fn read(
    client: &Client,
    starts: BTreeMap<TopicPartition, i64>,
) -> FuturesUnordered<impl Future<Output = Option<(Place, Option<i64>)>>> {
    let firsts = FuturesUnordered::new();
    let reader = client
        .reader(Vec::from_iter(starts.keys().cloned()), Start::Earliest)
        .starts(starts.iter().map(|(name, &offset)| (name.clone(), Position::new(offset))))
        .until(End::Latest)
        .reset(Reset::Fail)
        .budget(READER_BUDGET)
        .watermarks(0, PREFETCH_BYTES);
    let Ok(mut reader) = reader.build().await else { return firsts };
    while let Ok(Some(assigned)) = reader.next().await {
        let name = assigned.topic_partition().clone();
        let offset = starts[&name];
        firsts.push(first(assigned, (name, offset)));
    }
    firsts
}

async fn first(assigned: Assigned, place: Place) -> Option<(Place, Option<i64>)> {
    match assigned.resume().recv().await {
        Ok(Some(message)) => Some((place, Some(message.timestamp()).filter(|time| *time >= 0))),
        Err(error) if error.kind() == ErrorKind::Authorization => Some((place, None)),
        // Only transaction markers and aborted records follow for now, or the fetch failed.
        Ok(None) | Err(_) => None,
    }
}
