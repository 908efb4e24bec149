//! Prints the last minutes of some topics in the order of their timestamps.
//!
//! `cargo run --example replay_by_time -- BROKERS MINUTES TOPIC...`

use std::io::{BufWriter, Write, stdout};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Context;
use tidegate::{Client, End, Start};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let (brokers, minutes) =
        arguments.next().zip(arguments.next()).context("usage: BROKERS MINUTES TOPIC...")?;
    let minutes: u32 = minutes.parse().context("MINUTES must be a whole number")?;
    let topics: Vec<String> = arguments.collect();
    let now = i64::try_from(SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis())?;

    // With an end, a partition that has run out holds no other back.
    let client = Client::connect(brokers).await?;
    let start = Start::Time(now - i64::from(minutes) * 60_000);
    let mut replay =
        client.reader(topics, start).until(End::Latest).build().await?.merged_by_time();

    let mut out = BufWriter::new(stdout());
    while let Some(message) = replay.recv().await? {
        let value = String::from_utf8_lossy(message.value().unwrap_or_default());
        let (time, partition) = (message.timestamp(), message.topic_partition());
        writeln!(out, "{time} {partition} {} {value}", message.offset())?;
    }
    out.flush()?;
    Ok(client.close().await?)
}
