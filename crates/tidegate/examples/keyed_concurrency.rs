//! Calls a slow service for each record, 64 at a time in each partition, and in order for each key.
//!
//! ```sh
//! cargo run --example keyed_concurrency -- localhost:9092 orders
//! ```

use std::time::Duration;

use tidegate::consumer::Partition;
use tidegate::{Client, Message, Start};

#[tokio::main]
async fn main() -> tidegate::Result<()> {
    let argument = |at, default: &str| std::env::args().nth(at).unwrap_or(default.to_owned());
    let client = Client::connect(argument(1, "localhost:9092")).await?;
    let consumer =
        client.consumer("notifier", argument(2, "orders"), Start::Earliest).build().await?;

    let stopper = client.clone();
    tokio::spawn(async move {
        tokio::signal::ctrl_c().await.map(|()| stopper.stop(Duration::from_secs(10)))
    });

    let handle = |partition: Partition| {
        partition.for_each_keyed(64, |message, ack| async move {
            notify(&message).await?;
            ack.done();
            Ok(())
        })
    };
    let handled = consumer.for_each_partition(handle).await;
    handled.and(client.close().await)
}

/// Stands in for a call over the network.
async fn notify(message: &Message) -> std::io::Result<()> {
    tokio::time::sleep(Duration::from_millis(100)).await;
    let key = String::from_utf8_lossy(message.key().unwrap_or_default());
    println!("{} offset {}: notified `{key}`", message.topic_partition(), message.offset());
    Ok(())
}
