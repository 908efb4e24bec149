//! Copies a topic in capitals, no faster than the output is stored.

use anyhow::Result;
use tidegate::{Client, ErrorKind, Record, Start};

pub async fn run(client: &Client, from: &str, to: &str) -> Result<()> {
    let output = client.producer().buffer_bytes(256 << 10).build().await?;
    let consumer = client.consumer("at-least-once", from, Start::Earliest).build().await?;
    let to = to.to_owned();

    let copied = consumer.for_each_partition(move |mut partition| {
        let (output, to) = (output.clone(), to.clone());
        async move {
            loop {
                match partition.recv().await {
                    Ok(Some((message, mut ack))) => {
                        let loud = message.value().map(<[u8]>::to_ascii_uppercase);
                        let mut record = Record::to(&to).key(message.key()).value(loud);
                        for header in message.headers() {
                            record = record.header(header.name(), header.value());
                        }
                        ack.after(output.send(record).await?);
                        ack.done();
                    }
                    Ok(None) => return Ok(()),
                    Err(error) if error.kind() == ErrorKind::Unacknowledged => partition.rewind(),
                    Err(error) => return Err(error.into()),
                }
            }
        }
    });
    Ok(copied.await?)
}
