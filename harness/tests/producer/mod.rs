//! The producer against Apache Kafka. What it stored is read back with the Java client.

mod batching;
mod brokers;
mod faults;
mod peers;
mod refusals;

use std::time::Duration;

use futures_util::future::try_join_all;
use harness::{Isolation, Peer, Proxy, Result};
use tidegate::{Client, Config, Delivery, Producer, Record};

async fn connect_through(proxy: &Proxy, bootstrap: &str) -> Result<Client> {
    Ok(Client::connect(Config::new(bootstrap).dialer(proxy.dialer())).await?)
}

fn numbered(topic: &str, number: u32) -> Record<'_> {
    Record::to(topic).key((number % 100).to_string()).value(format!("{number:200}"))
}

/// Numbered records, by their number.
#[derive(Default)]
struct Sent(Vec<Delivery>);

impl Sent {
    async fn more(&mut self, producer: &Producer, topic: &str, count: u32) -> Result<()> {
        for _ in 0..count {
            self.0.push(producer.send(numbered(topic, self.0.len() as u32)).await?);
        }
        Ok(())
    }

    /// Checks that the topic holds each record once, where its receipt says, in order, and nothing else.
    async fn verify(self, reader: &Peer, topic: &str) -> Result<()> {
        let receipts = try_join_all(self.0).await?.into_iter().zip(0..);
        let mut expected: Vec<_> =
            receipts.map(|(at, number)| (Some(at.partition()), at.offset(), number)).collect();
        expected.sort_by_key(|&(partition, _, number)| (partition, number));

        let mut stored = Vec::new();
        for record in reader.consume(topic, Isolation::ReadUncommitted).await? {
            let number: u32 =
                String::from_utf8(record.value.unwrap_or_default())?.trim().parse()?;
            stored.push((record.partition, record.offset, number));
        }
        assert_eq!(stored.len(), expected.len());
        assert_eq!(
            stored.iter().zip(&expected).find(|(stored, expected)| stored != expected),
            None
        );
        Ok(())
    }
}
