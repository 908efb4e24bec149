//! Records that the broker has only in tiered storage, and gives up reading when that is slow.

use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use harness::{Api, DEFAULT_VERSION, Kafka, PrivateKafka, Proxy, Result, Topic};
use tidegate::{Client, Config, Producer, Record, Start};
use tokio::sync::OnceCell;
use tokio::time::{interval, timeout};

const MIB: u64 = 1 << 20;
const RECORD_BYTES: usize = 10_000;
/// A segment holds more than a reader asks for by default, so the whole ask is read from the store.
const SEGMENT_BYTES: u64 = 12 * MIB;
/// Two segments' worth, and a little.
const RECORDS: i64 = 2_600;
/// Most of the second segment is before this offset.
const FIRST_LOCAL_OFFSET: i64 = 2_400;
/// A reader that is given no record for this long is stuck.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// Its deadline for a read from the store is the fetch's own wait.
async fn kafka_3_7() -> Result<&'static PrivateKafka> {
    static KAFKA: OnceCell<PrivateKafka> = OnceCell::const_new();
    KAFKA.get_or_try_init(|| start("3.7.2")).await
}

/// Its deadline for a read from the store is `remote.fetch.max.wait.ms`, half a second.
async fn kafka_4() -> Result<&'static PrivateKafka> {
    static KAFKA: OnceCell<PrivateKafka> = OnceCell::const_new();
    KAFKA.get_or_try_init(|| start(DEFAULT_VERSION)).await
}

async fn start(version: &str) -> Result<PrivateKafka> {
    Kafka::builder().version(version).tiered_storage().start_out_of_turn().await
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn kafka_3_7_is_given_time_for_a_store_with_latency() -> Result<()> {
    read_everything(kafka_3_7().await?, Duration::from_millis(100), 1024 * MIB).await
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn kafka_3_7_is_given_time_for_a_store_with_ten_times_the_latency() -> Result<()> {
    read_everything(kafka_3_7().await?, Duration::from_secs(1), 1024 * MIB).await
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn kafka_4_is_asked_for_no_more_than_a_slow_store_gives() -> Result<()> {
    read_everything(kafka_4().await?, Duration::from_millis(100), 16 * MIB).await
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn kafka_4_is_asked_for_no_more_than_a_store_ten_times_slower_gives() -> Result<()> {
    read_everything(kafka_4().await?, Duration::from_millis(100), 16 * MIB / 10).await
}

/// Reads a partition from the store, with default settings, while a producer goes on writing to it.
async fn read_everything(kafka: &PrivateKafka, latency: Duration, bandwidth: u64) -> Result<()> {
    let writer = Client::connect(kafka.bootstrap()).await?;
    // A broker reads at least one batch, however little it is asked for.
    let producer = writer.producer().batch_bytes(100_000).build().await?;
    let topic = fill_store(kafka, &producer).await?;
    kafka.set_storage_speed(&topic, latency, bandwidth)?;

    let proxy = Proxy::new();
    // Long enough for a write to land between any two fetches, even on a busy machine.
    proxy.set_round_trip(Duration::from_millis(100));
    let client = Client::connect(Config::new(kafka.bootstrap()).dialer(proxy.dialer())).await?;
    let mut merged = client.reader(&topic, Start::Earliest).build().await?.merged();
    let started = Instant::now();
    let fetches = || proxy.counts().of(Api::FETCH).total;
    let read = async {
        for offset in 0..RECORDS {
            let Ok(received) = timeout(STALL_TIMEOUT, merged.recv()).await else {
                bail!("offset {offset} has not come after {} fetches", fetches());
            };
            let Some(message) = received? else { bail!("the reader ended at offset {offset}") };
            assert_eq!(message.offset(), offset);
            assert!(message.value() == Some(&value(offset)), "offset {offset} has another value");
        }
        Ok(())
    };
    tokio::select! {
        outcome = read => outcome?,
        outcome = keep_writing(&producer, &topic) => outcome?,
    }
    let elapsed = started.elapsed();
    println!("{latency:?} and {bandwidth} bytes a second: {} fetches in {elapsed:?}", fetches());

    let stored = FIRST_LOCAL_OFFSET as f64 * RECORD_BYTES as f64;
    let least = latency + Duration::from_secs_f64(stored / bandwidth as f64);
    ensure!(elapsed >= least, "the records came in {elapsed:?}, so not from the store");
    client.close().await?;
    Ok(writer.close().await?)
}

/// Makes a topic of one partition whose full segments are in the store alone.
async fn fill_store(kafka: &PrivateKafka, producer: &Producer) -> Result<String> {
    let topic = Topic::unique("tiered").config("remote.storage.enable", true);
    let topic = topic.config("segment.bytes", SEGMENT_BYTES).config("local.retention.bytes", 1);
    let topic = kafka.admin().create_topic(topic).await?;
    for offset in 0..RECORDS {
        producer.send(Record::to(&topic).value(value(offset))).await?;
    }
    producer.flush().await?;
    kafka.await_local_start(1, (&topic, 0), FIRST_LOCAL_OFFSET).await?;
    Ok(topic)
}

/// A log end that moves puts the partition in every reply of a fetch session, even with no records.
async fn keep_writing(producer: &Producer, topic: &str) -> Result<()> {
    let mut ticks = interval(Duration::from_millis(10));
    loop {
        ticks.tick().await;
        producer.send(Record::to(topic).value("live")).await?;
    }
}

fn value(offset: i64) -> Vec<u8> {
    offset.to_be_bytes().repeat(RECORD_BYTES / size_of::<i64>())
}
