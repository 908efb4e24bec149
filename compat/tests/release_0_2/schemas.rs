//! Typed records in each format and framing, which must be the bytes of the samples.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tidegate::{Record, Start};
use tidegate_schema::{Codec, Decode, Encode, Framing, Registry, Schema, WriterSchema};
use tidegate_testkit::SchemaRegistry;
use tokio::net::TcpListener;

use crate::{connect, soon};

#[derive(Clone, PartialEq, Serialize, Deserialize, prost::Message)]
struct Order {
    #[prost(int32, tag = "1")]
    id: i32,
    #[prost(string, tag = "2")]
    item: String,
}

fn samples() -> [Value; 3] {
    serde_json::from_str(include_str!("../../samples/framed-records.json")).unwrap()
}

fn text(sample: &Value) -> &str {
    sample["registry"]["schema"].as_str().unwrap()
}

/// A registry that knows the sample's schema, by its id and by its GUID.
async fn serve(sample: &Value) -> Result<Registry> {
    let reply = sample["registry"].to_string();
    let reply = axum::routing::get(move || std::future::ready(reply.clone()));
    let by_guid = format!("/schemas/guids/{}", sample["registry"]["guid"].as_str().unwrap());
    let routes = axum::Router::new()
        .route(&format!("/schemas/ids/{}", sample["id"]), reply.clone())
        .route(&by_guid, reply);
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(Registry::builder(url).build()?)
}

async fn check<F>(
    sample: &Value,
    codec: impl Fn(&Registry) -> tidegate_schema::Result<Codec<F>>,
) -> Result<()>
where
    F: Encode<Input = Order> + Decode<Output = Order>,
{
    let registry = serve(sample).await?;
    let codec = codec(&registry)?
        .writer_schema(WriterSchema::Id(serde_json::from_value(sample["id"].clone())?));
    let order = Order { id: 7, item: "tea".into() };
    let bytes = |name: &str| hex::decode(sample[name].as_str().unwrap()).unwrap();
    let with_header = Record::to("out").header("__value_schema_id", bytes("header"));
    let stored = [
        (Framing::Prefix, Record::to("out").value(bytes("with_prefix"))),
        (Framing::Header, with_header.value(bytes("without_prefix"))),
    ];

    let (_cluster, client) = connect().await?;
    let producer = client.producer().build().await?;
    let mut input = client.reader("out", Start::Earliest).build().await?.merged();
    for (framing, record) in stored {
        assert_eq!(codec.clone().framing(framing).encode(Record::to("out"), &order).await?, record);
        producer.send(record).await?.await?;
        let message = input.recv().await?.context("the reader ended")?;
        assert_eq!(codec.decode(&message).await?.as_ref(), Some(&order));
        let json = registry.dynamic().decode(&message).await?.context("it is null")?;
        assert_eq!(serde_json::from_str::<Value>(&json)?, json!({"id": 7, "item": "tea"}));
    }
    Ok(())
}

#[tokio::test]
async fn the_samples_are_read_and_written_again() -> Result<()> {
    let [avro, protobuf, json] = &samples();
    soon(check(avro, |it| it.avro(Schema::avro(text(avro))))).await?;
    soon(check(protobuf, |it| it.protobuf(Schema::protobuf(text(protobuf)), "Order"))).await?;
    soon(check(json, |it| it.json(Schema::json(text(json))))).await
}

#[tokio::test]
async fn writing_registers_the_schema_under_the_topic() -> Result<()> {
    let server = SchemaRegistry::start(0).await?;
    let registry = Registry::builder(server.url()).build()?;
    let orders = registry.avro::<Order>(Schema::avro(text(&samples()[0])))?;
    let _ = orders.encode(Record::to("out"), &Order::default()).await?;
    assert_eq!(registry.subjects().await?, ["out-value"]);
    assert_eq!(registry.version("out-value", None).await?.number(), 1);
    Ok(())
}
