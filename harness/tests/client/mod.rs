//! The client as a whole, against real brokers and other clients.

mod in_flight;
mod interop;
mod small_batches;

use harness::{Record, Result};
use tidegate::{Client, End, Message, Start};

async fn read_all(client: &Client, topic: &str) -> Result<Vec<Message>> {
    let mut reader =
        client.reader(topic, Start::Earliest).until(End::Latest).build().await?.merged();
    let mut messages = Vec::new();
    while let Some(message) = reader.recv().await? {
        messages.push(message);
    }
    messages.sort_by_key(Message::partition);
    Ok(messages)
}

fn as_record(message: &Message) -> Record {
    let owned = |bytes: Option<&[u8]>| bytes.map(<[u8]>::to_vec);
    Record {
        topic: message.topic().to_owned(),
        partition: Some(message.partition()),
        offset: Some(message.offset()),
        timestamp: Some(message.timestamp()),
        key: owned(message.key()),
        value: owned(message.value()),
        headers: message
            .headers()
            .map(|header| (header.name().into_owned(), owned(header.value())))
            .collect(),
    }
}
