//! Prints what several topics hold since a time, oldest first.

use anyhow::Result;
use tidegate::{Client, End, Start};

pub async fn run(client: &Client, since: i64, topics: &[&str]) -> Result<()> {
    let reader = client.reader(topics, Start::Time(since)).until(End::Latest).build().await?;
    let mut records = reader.merged_by_time();
    while let Some(message) = records.recv().await? {
        let value = String::from_utf8_lossy(message.value().unwrap_or_default());
        println!("{} {} {value}", message.timestamp(), message.topic());
    }
    Ok(())
}
