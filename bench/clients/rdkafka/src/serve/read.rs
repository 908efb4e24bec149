use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};

use super::{Properties, Record, TIMEOUT, configure};

pub(super) const POLL: Duration = Duration::from_millis(20);

const DEFAULTS: &[(&str, &str)] = &[
    ("group.id", "rdkafka-peer-reader"),
    ("enable.auto.commit", "false"),
    ("enable.partition.eof", "true"),
    ("check.crcs", "true"),
    ("fetch.wait.max.ms", "20"),
    ("fetch.queue.backoff.ms", "10"),
];

/// Every partition, from its beginning to its end.
pub(super) fn whole_topic(config: &Properties, topic: &str) -> Result<Vec<Record>> {
    let deadline = Instant::now() + TIMEOUT;
    let consumer: BaseConsumer = configure(DEFAULTS, config).create()?;
    let mut unfinished = partitions(&consumer, topic)?;
    let mut assignment = TopicPartitionList::new();
    for &partition in &unfinished {
        assignment.add_partition_offset(topic, partition, Offset::Beginning)?;
    }
    consumer.assign(&assignment)?;

    let mut records = Vec::new();
    while !unfinished.is_empty() {
        ensure!(
            Instant::now() < deadline,
            "partitions {unfinished:?} of {topic} did not end within {TIMEOUT:?}"
        );
        match consumer.poll(POLL) {
            Some(Ok(message)) => records.push(Record::from(&message)),
            Some(Err(KafkaError::PartitionEOF(partition))) => _ = unfinished.remove(&partition),
            Some(Err(error)) if !is_transient(&error) => return Err(error.into()),
            Some(Err(_)) | None => {}
        }
    }
    Ok(records)
}

/// Whether the error only reports a broken connection, which librdkafka mends by itself.
fn is_transient(error: &KafkaError) -> bool {
    use RDKafkaErrorCode::{AllBrokersDown, BrokerTransportFailure};
    matches!(error, KafkaError::MessageConsumption(AllBrokersDown | BrokerTransportFailure))
}

fn partitions(consumer: &BaseConsumer, name: &str) -> Result<BTreeSet<i32>> {
    let metadata = consumer.fetch_metadata(Some(name), TIMEOUT)?;
    let topic = metadata.topics().first().with_context(|| format!("no metadata for {name}"))?;
    if let Some(error) = topic.error() {
        bail!("metadata for {name}: {}", RDKafkaErrorCode::from(error));
    }
    Ok(topic.partitions().iter().map(|partition| partition.id()).collect())
}
