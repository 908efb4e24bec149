//! The CPU that it takes to decode a record whose schema is cached: by the bare codec, by `tidegate-schema` and by
//! `schema_registry_converter`. The last two are also measured with their clients, reading from Kafka.
//!
//! Its argument is the bootstrap address of a cluster.

mod orders;

use std::hint::black_box;
use std::time::Duration;
use std::{env, process};

use anyhow::{Context, Result, ensure};
use apache_avro::reader::datum::GenericDatumReader;
use nix::time::ClockId;
use prost::Message as _;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Message as _, Offset, TopicPartitionList};
use schema_registry_converter::async_impl::avro::AvroDecoder;
use schema_registry_converter::async_impl::json::JsonDecoder;
use schema_registry_converter::async_impl::proto_raw::ProtoRawDecoder;
use schema_registry_converter::async_impl::schema_registry::SrSettings;
use tidegate::admin::NewTopic;
use tidegate::{Client, Message, Record, Start};
use tidegate_schema::{Codec, Decode, Encode, Registry, Schema};
use tidegate_testkit::SchemaRegistry;

use crate::orders::Order;

/// The lines in an order, and how many such orders are written.
const SIZES: [(i32, usize); 3] = [(0, 90_000), (3, 50_000), (40, 5_000)];

/// The decoders take turns, a short run each, so that a slow moment of the machine falls on them alike.
const ROUNDS_IN_MEMORY: usize = 101;
const RUNS_FOR_ALL_RECORDS: usize = 25;
const ROUNDS_ON_KAFKA: usize = 3;

struct Bench {
    bootstrap: String,
    client: Client,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let bootstrap = env::args().nth(1).context("give the bootstrap address of a cluster")?;
    let bench = Bench { client: Client::connect(&*bootstrap).await?, bootstrap };
    let server = SchemaRegistry::start(0).await?;
    let registry = Registry::builder(server.url()).build()?;
    let settings = || SrSettings::new_builder(server.url()).no_proxy().build();

    println!(
        "| Format | Bytes | Bare codec | tidegate-schema | Ratio | Converter | With Tidegate | With rdkafka |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");

    let schema = apache_avro::Schema::parse_str(orders::AVRO)?;
    let (reader, converter) =
        (GenericDatumReader::builder(&schema).build()?, AvroDecoder::new(settings()?));
    let avro = registry.avro(Schema::avro(orders::AVRO))?;
    let bare = |mut body: &[u8]| Ok(reader.read_deser(&mut body)?);
    let converted = async |bytes: &[u8]| {
        Ok(converter_avro::from_value(&converter.decode(Some(bytes)).await?.value)?)
    };
    bench.compare("Avro", (&avro, &avro), bare, converted).await?;
    let later = registry.avro(Schema::avro(orders::later_avro()))?;
    bench.compare("Avro, older version", (&avro, &later), bare, converted).await?;

    let converter = ProtoRawDecoder::new(settings()?);
    let protobuf = registry.protobuf(Schema::protobuf(orders::PROTOBUF), "Order")?;
    let converted = async |bytes: &[u8]| {
        Ok(Order::decode(&*converter.decode(Some(bytes)).await?.context("null")?.bytes)?)
    };
    bench
        .compare(
            "Protobuf",
            (&protobuf, &protobuf),
            |body| Ok(Order::decode(&body[1..])?),
            converted,
        )
        .await?;

    let converter = JsonDecoder::new(settings()?);
    let json = registry.json(Schema::json(orders::JSON))?;
    let converted = async |bytes: &[u8]| {
        Ok(serde_json::from_value(converter.decode(Some(bytes)).await?.context("null")?.value)?)
    };
    bench.compare("JSON", (&json, &json), |body| Ok(serde_json::from_slice(body)?), converted).await
}

impl Bench {
    /// `bare` is given what follows the id, and `converted` the whole value.
    async fn compare<F: Encode<Input = Order> + Decode<Output = Order>>(
        &self,
        format: &str,
        (writer, reader): (&Codec<F>, &Codec<F>),
        bare: impl Fn(&[u8]) -> Result<Order>,
        converted: impl AsyncFn(&[u8]) -> Result<Order>,
    ) -> Result<()> {
        for (lines, count) in SIZES {
            let topic =
                format!("schemas-{}-{}-{lines}", process::id(), format.replace([',', ' '], ""));
            self.fill(&topic, writer, lines, count).await?;
            let mut messages = Vec::new();
            self.read_with_tidegate(&topic, count, async |message| {
                messages.push(message);
                Ok(())
            })
            .await?;

            let ours = async |message: &Message| reader.decode(message).await?.context("null");
            let (first, expected) = (&messages[0], Order::new(0, lines));
            let decoded =
                [bare(&value(first)[5..])?, ours(first).await?, converted(value(first)).await?];
            ensure!(decoded.iter().all(|order| *order == expected), "{format} was decoded wrongly");

            let mut in_memory = Vec::new();
            for run in messages.chunks(count / RUNS_FOR_ALL_RECORDS).cycle().take(ROUNDS_IN_MEMORY)
            {
                // Untimed, so that none of them pays for bringing the records into the cache.
                time_each(run, async |message| bare(&value(message)[5..])).await?;
                let bare = time_each(run, async |message| bare(&value(message)[5..])).await?;
                let ours = time_each(run, ours).await?;
                let converted =
                    time_each(run, async |message| converted(value(message)).await).await?;
                in_memory.push([bare, ours, ours / bare, converted]);
            }
            let mut on_kafka = Vec::new();
            for _ in 0..ROUNDS_ON_KAFKA {
                let decode = async |message| ours(&message).await.map(black_box).map(drop);
                let ours = cpu_time(count, self.read_with_tidegate(&topic, count, decode)).await?;
                on_kafka.push([
                    ours,
                    cpu_time(count, self.read_with_rdkafka(&topic, count, &converted)).await?,
                ]);
            }
            let ([bare, ours, ratio, converted], [tidegate, rdkafka]) =
                (medians(&in_memory), medians(&on_kafka));
            let bytes = value(first).len();
            println!(
                "| {format} | {bytes} | {bare:.0} | {ours:.0} | {ratio:.2} | {converted:.0} | {tidegate:.0} | {rdkafka:.0} |"
            );
            self.client.admin().delete_topics([&*topic]).await.single()?;
        }
        Ok(())
    }

    async fn fill<F: Encode<Input = Order>>(
        &self,
        topic: &str,
        codec: &Codec<F>,
        lines: i32,
        count: usize,
    ) -> Result<()> {
        self.client.admin().create_topics([NewTopic::new(topic).partitions(1)]).await.single()?;
        let producer = self.client.producer().build().await?;
        for id in (0..).take(count) {
            producer.send(codec.encode(Record::to(topic), &Order::new(id, lines)).await?).await?;
        }
        Ok(producer.flush().await?)
    }

    async fn read_with_tidegate(
        &self,
        topic: &str,
        count: usize,
        mut handle: impl AsyncFnMut(Message) -> Result<()>,
    ) -> Result<()> {
        let client = Client::connect(&*self.bootstrap).await?;
        let mut reader = client.reader(topic, Start::Earliest).build().await?.merged();
        for _ in 0..count {
            handle(reader.recv().await?.context("the topic ended")?).await?;
        }
        Ok(())
    }

    async fn read_with_rdkafka(
        &self,
        topic: &str,
        count: usize,
        decode: impl AsyncFn(&[u8]) -> Result<Order>,
    ) -> Result<()> {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", &self.bootstrap)
            .set("group.id", topic)
            .set("enable.auto.commit", "false");
        let consumer: BaseConsumer = config.create()?;
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_offset(topic, 0, Offset::Beginning)?;
        consumer.assign(&partitions)?;
        for _ in 0..count {
            let message = consumer.poll(Duration::from_secs(60)).context("no record came")??;
            black_box(decode(message.payload().unwrap_or_default()).await?);
        }
        Ok(())
    }
}

fn value(message: &Message) -> &[u8] {
    message.value().unwrap_or_default()
}

async fn time_each(
    messages: &[Message],
    decode: impl AsyncFn(&Message) -> Result<Order>,
) -> Result<f64> {
    let all = async {
        for message in messages {
            black_box(decode(black_box(message)).await?);
        }
        Ok(())
    };
    cpu_time(messages.len(), all).await
}

/// The nanoseconds that the whole process spends on each of `records`.
async fn cpu_time(records: usize, work: impl Future<Output = Result<()>>) -> Result<f64> {
    let now = || ClockId::CLOCK_PROCESS_CPUTIME_ID.now().map(Duration::from);
    let start = now()?;
    work.await?;
    Ok((now()? - start).as_nanos() as f64 / records as f64)
}

fn medians<const N: usize>(rounds: &[[f64; N]]) -> [f64; N] {
    std::array::from_fn(|column| {
        let mut values: Vec<_> = rounds.iter().map(|round| round[column]).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    })
}
