//! Joins each payment to the latest order that has its key, with any number of instances.
//!
//! The orders are a table in memory, which is read again from its beginning wherever a partition moves to. The merge
//! by time gives an order before its payments.
//!
//! ```sh
//! cargo run --example join -- localhost:9092 orders payments paid-orders
//! ```

use std::collections::HashMap;
use std::time::Duration;

use tidegate::{Client, Start};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let argument = |at, default: &str| std::env::args().nth(at).unwrap_or(default.to_owned());
    let (orders, payments) = (argument(2, "orders"), argument(3, "payments"));
    let joined = argument(4, "paid-orders");
    let client = Client::connect(argument(1, "localhost:9092")).await?;
    let stopper = client.clone();
    ctrlc::set_handler(move || stopper.stop(Duration::from_secs(25)))?;

    let output = client.producer().build().await?;
    let consumer = client.consumer("join", [&orders, &payments], Start::Earliest);
    let mut input = consumer.co_partitioned().replay(&orders).build().await?.merged_by_time();
    let mut table = HashMap::new();
    while let Some((message, mut ack)) = input.recv().await? {
        let key = message.key().unwrap_or_default();
        let value = String::from_utf8_lossy(message.value().unwrap_or_default());
        if message.topic() == orders {
            table.insert(key.to_vec(), value.into_owned());
        } else {
            let order = table.get(key).map_or("an unknown order", String::as_str);
            let record = message.to_record(&joined).value(format!("{value} for {order}"));
            ack.after(output.send(record).await?);
        }
        ack.done();
    }
    Ok(client.close().await?)
}
