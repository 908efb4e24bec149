//! Where a copy goes.

use anyhow::{Context, Result};
use tidegate::{Client, ErrorKind, MessageRef, Record};

#[derive(Debug)]
pub(super) struct Destination<'a> {
    topic: &'a str,
    /// The number of partitions that both topics have, or else zero.
    shared_partitions: usize,
}

impl<'a> Destination<'a> {
    pub(super) async fn find(from: (&Client, &str), to: (&Client, &'a str)) -> Result<Self> {
        let source_partitions = partitions(from).await?;
        let target_partitions = match partitions(to).await {
            // The producer will ask the broker to create it.
            Err(error) if error.kind() == ErrorKind::UnknownTopic => 0,
            found => found?,
        };
        Ok(Self {
            topic: to.1,
            shared_partitions: if target_partitions == source_partitions {
                target_partitions
            } else {
                0
            },
        })
    }

    pub(super) fn keeps_partitions(&self) -> bool {
        self.shared_partitions > 0
    }

    #[inline]
    pub(super) fn copy(&self, message: MessageRef<'a>) -> Result<Record<'a>> {
        let mut record = Record::to(self.topic).key(message.key()).value(message.value());
        for header in message.headers() {
            let name = str::from_utf8(header.name_bytes()).with_context(|| {
                format!(
                    "{}: a header's name is not UTF-8, as Kafka requires",
                    copy_context(message)
                )
            })?;
            record = record.header(name, header.value());
        }
        if usize::try_from(message.partition())
            .is_ok_and(|partition| partition < self.shared_partitions)
        {
            record = record.partition(message.partition());
        }
        Ok(record.timestamp(message.timestamp()))
    }
}

/// The context of an error in copying this record.
pub(super) fn copy_context(message: MessageRef<'_>) -> String {
    format!("cannot copy offset {} of {}", message.offset(), message.topic_partition())
}

async fn partitions((client, topic): (&Client, &str)) -> tidegate::Result<usize> {
    Ok(client.admin().describe_topics([topic]).await.single()?.partitions().len())
}
