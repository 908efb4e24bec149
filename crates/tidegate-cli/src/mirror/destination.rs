//! Where a copy goes.

use anyhow::{Context, Result};
use tidegate::{Client, ErrorKind, MessageRef, Record};

#[derive(Debug)]
pub(super) struct Destination<'a> {
    topic: &'a str,
    /// The number of partitions that both topics have, or else zero.
    paired: usize,
}

impl<'a> Destination<'a> {
    pub(super) async fn find(from: (&Client, &str), to: (&Client, &'a str)) -> Result<Self> {
        let theirs = partitions(from).await?;
        let ours = match partitions(to).await {
            // The producer will ask the broker to create it.
            Err(error) if error.kind() == ErrorKind::UnknownTopic => 0,
            found => found?,
        };
        Ok(Self { topic: to.1, paired: if ours == theirs { ours } else { 0 } })
    }

    #[inline]
    pub(super) fn copy(&self, message: MessageRef<'a>) -> Result<Record<'a>> {
        let mut record = Record::to(self.topic).key(message.key()).value(message.value());
        for header in message.headers() {
            let name = str::from_utf8(header.name_bytes()).with_context(|| {
                format!("{}: a header's name is not UTF-8, as Kafka requires", place(message))
            })?;
            record = record.header(name, header.value());
        }
        if usize::try_from(message.partition()).is_ok_and(|partition| partition < self.paired) {
            record = record.partition(message.partition());
        }
        Ok(record.timestamp(message.timestamp()))
    }
}

/// Names a record that could not be copied.
pub(super) fn place(message: MessageRef<'_>) -> String {
    format!("cannot copy offset {} of {}", message.offset(), message.topic_partition())
}

async fn partitions((client, topic): (&Client, &str)) -> tidegate::Result<usize> {
    Ok(client.admin().describe_topics([topic]).await.single()?.partitions().len())
}
