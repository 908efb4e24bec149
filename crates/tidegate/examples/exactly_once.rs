//! Copies a topic in upper case, each record exactly once, however often it is killed and restarted.
//! Run several with different instance names, and they share the partitions.
//!
//! ```sh
//! cargo run --release --example exactly_once -- localhost:9092 words shouts instance-1
//! ```

use std::time::Duration;

use tidegate::{Client, ErrorKind, Limit, Record, Start};

#[tokio::main]
async fn main() -> tidegate::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let [brokers, from, to, instance] = ["localhost:9092", "words", "shouts", "instance-1"]
        .map(|default| arguments.next().unwrap_or_else(|| default.to_owned()));

    let client = Client::connect(brokers).await?;
    let mut output = client.transactional(&format!("shout-{instance}")).build().await?;
    let mut input = client.consumer("shout", &*from, Start::Earliest).build().await?.merged();

    let stopper = client.clone();
    tokio::spawn(async move {
        let _ = tokio::signal::ctrl_c().await;
        stopper.stop(Duration::from_secs(10));
    });

    // A commit costs a few round trips whatever its size, so records wait a moment for more to arrive.
    let limit = Limit::default().wait(Duration::from_millis(100));
    while let Some((batch, ack)) = input.recv_batch(limit).await? {
        let mut transaction = output.begin().await?;
        transaction.include(ack);
        for message in &batch {
            let shout = message.value().map(<[u8]>::to_ascii_uppercase);
            transaction.send(Record::to(&to).key(message.key()).value(shout)).await?;
        }
        match transaction.commit().await {
            Err(error) if error.kind() == ErrorKind::Aborted => eprintln!("reading again: {error}"),
            outcome => outcome?,
        }
    }
    client.close().await
}
