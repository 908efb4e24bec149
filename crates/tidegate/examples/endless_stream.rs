//! Sends records for ever, as fast as the brokers take them and in constant memory. Ctrl-C ends it in good order.
//!
//! ```sh
//! cargo run --release --example endless_stream -- localhost:9092 ticks
//! ```

use std::time::Duration;

use tidegate::{Client, Producer, Record};

#[tokio::main]
async fn main() -> tidegate::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let brokers = arguments.next().unwrap_or_else(|| "localhost:9092".to_owned());
    let topic = arguments.next().unwrap_or_else(|| "ticks".to_owned());

    let client = Client::connect(brokers).await?;
    let producer = client.producer().build().await?;
    let mut failures = producer.failures();

    // Cancelling a send loses nothing that was admitted, so it can race with anything.
    tokio::select! {
        result = tick(&producer, &topic) => result?,
        Some(failed) = failures.recv() => return Err(failed.into()),
        () = report(&client) => {}
        _ = tokio::signal::ctrl_c() => {}
    }
    client.close().await
}

/// There is no sleep, no limit and no delivery to keep: when the buffer is full, `send` waits.
async fn tick(producer: &Producer, topic: &str) -> tidegate::Result<()> {
    for number in 0_u64.. {
        producer.send(Record::to(topic).value(number.to_be_bytes())).await?;
    }
    Ok(())
}

async fn report(client: &Client) {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        println!("{}", client.stats());
    }
}
