//! The client as a whole, against real brokers and other clients.

mod in_flight;
mod interop;

use harness::Result;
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
