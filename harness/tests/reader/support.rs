use std::ops::Range;
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use harness::{Codec, Peer, Record, Result};
use tidegate::{Client, Config, Message};

const TIMEOUT: Duration = Duration::from_secs(90);

pub(crate) trait Messages: Stream<Item = tidegate::Result<Message>> + Unpin {}

impl<S: Stream<Item = tidegate::Result<Message>> + Unpin> Messages for S {}

/// A client that notices changes to topics within a second.
pub(crate) async fn connect(config: impl Into<Config>) -> Result<Client> {
    Ok(Client::connect(config.into().metadata_max_age(Duration::from_secs(1))).await?)
}

/// Records for one partition, whose values are these numbers.
pub(crate) fn numbered(topic: &str, partition: i32, numbers: Range<i64>) -> Vec<Record> {
    numbers.map(|n| Record::to(topic).partition(partition).value(n.to_string())).collect()
}

pub(crate) async fn write(
    peer: &Peer,
    topic: &str,
    partition: i32,
    numbers: Range<i64>,
) -> Result<()> {
    peer.produce(&numbered(topic, partition, numbers), Codec::None).await.map(drop)
}

pub(crate) async fn next(stream: &mut impl Messages) -> Option<tidegate::Result<Message>> {
    tokio::time::timeout(TIMEOUT, stream.next()).await.expect("no record, error or end came")
}

/// The numbers in up to `most` records.
pub(crate) async fn numbers(stream: &mut impl Messages, most: usize) -> Result<Vec<i64>> {
    let mut numbers = Vec::new();
    while numbers.len() < most
        && let Some(message) = next(stream).await.transpose()?
    {
        numbers.push(str::from_utf8(message.value().unwrap_or_default())?.trim().parse()?);
    }
    Ok(numbers)
}

pub(crate) async fn assert_next(stream: &mut impl Messages, expected: Range<i64>) -> Result<()> {
    let expected = Vec::from_iter(expected);
    assert_eq!(numbers(stream, expected.len()).await?, expected);
    Ok(())
}

/// Waits for something that a broker does in its own time, and tells nobody of.
pub(crate) async fn eventually(mut done: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let polling = async {
        while !done().await? {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    };
    tokio::time::timeout(TIMEOUT, polling).await?
}
