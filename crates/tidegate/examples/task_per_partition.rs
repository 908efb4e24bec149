//! Reads a topic with a task for each partition, one of them slow. The others are not held up, and
//! the slow one's backlog stays on the broker.
//!
//! `cargo run --example task_per_partition -- BROKERS TOPIC`

use std::error::Error;
use std::time::{Duration, Instant};

use anyhow::Context;
use tidegate::reader::Partition;
use tidegate::{Client, End, Limit, Start};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let (brokers, topic) =
        arguments.next().zip(arguments.next()).context("usage: BROKERS TOPIC")?;

    let client = Client::connect(brokers).await?;
    let reader = client.reader(topic, Start::Earliest).until(End::Latest).build().await?;
    reader.for_each_partition(count).await?;
    Ok(client.close().await?)
}

async fn count(mut partition: Partition) -> Result<(), Box<dyn Error + Send + Sync>> {
    let name = partition.topic_partition().clone();
    let (started, mut records, mut bytes) = (Instant::now(), 0, 0);
    while let Some(batch) = partition.recv_batch(Limit::default().records(1000)).await? {
        records += batch.len();
        bytes += batch.iter().filter_map(|message| message.value()).map(<[u8]>::len).sum::<usize>();
        if name.partition() == 0 {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
    println!("{name}: {records} records and {bytes} bytes in {:.1?}", started.elapsed());
    Ok(())
}
