//! Copies a topic in capitals, each record once whatever fails.

use anyhow::Result;
use tidegate::{Client, ErrorKind, Limit, Record, Start};

pub async fn run(client: &Client, from: &str, to: &str) -> Result<()> {
    let mut output = client.transactional("exactly-once-1").build().await?;
    let mut input = client.consumer("exactly-once", from, Start::Earliest).build().await?.merged();

    while let Some((batch, ack)) = input.recv_batch(Limit::default().records(100)).await? {
        let mut transaction = output.begin().await?;
        transaction.include(ack);
        for message in &batch {
            let loud = message.value().map(<[u8]>::to_ascii_uppercase);
            transaction.send(Record::to(to).key(message.key()).value(loud)).await?;
        }
        match transaction.commit().await {
            Err(error) if error.kind() == ErrorKind::Aborted => eprintln!("reading again: {error}"),
            verdict => verdict?,
        }
    }
    Ok(())
}
