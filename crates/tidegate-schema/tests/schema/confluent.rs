//! Records cross both ways with Confluent's serializers for Python, through Apache Kafka and franz-go's registry.

use base64::prelude::{BASE64_STANDARD, Engine};
use harness::{ConfluentSerializers, Kafka, Result, Srfake, Topic};
use prost::Message as _;
use protox::file::{File, FileResolver, GoogleFileResolver};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tidegate::{Client, Record};
use tidegate_schema::{Codec, Decode, Encode, Framing, Registry, Schema, Subject};
use tidegate_testkit::SchemaRegistry;

use crate::support::{read_all, record};

#[derive(Clone, PartialEq, Serialize, Deserialize, prost::Message)]
struct Order {
    #[prost(int32, tag = "1")]
    id: i32,
    #[prost(message, required, tag = "2")]
    customer: Customer,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, prost::Message)]
struct Customer {
    #[prost(string, tag = "1")]
    name: String,
}

#[deadline::test]
#[ignore = "needs Kafka, Python and Go"]
async fn avro_crosses_with_confluents_serializers() -> Result<()> {
    let customer = record("shop.Customer", json!([{"name": "name", "type": "string"}]));
    let order = record(
        "shop.Order",
        json!([{"name": "id", "type": "int"}, {"name": "customer", "type": "shop.Customer"}]),
    );
    let schema = order.reference("shop.Customer", "customer", customer);
    let in_memory = SchemaRegistry::start(0).await?;
    for url in [Srfake::start().await?.url(), &in_memory.url()] {
        cross(url, &schema, |registry| registry.avro(schema.clone())).await?;
    }
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka, Python and Go"]
async fn json_crosses_with_confluents_serializers() -> Result<()> {
    let customer = Schema::json(json!({"title": "Customer", "required": ["name"]}).to_string());
    let order = json!({"title": "shop.Order", "type": "object", "properties": {"customer": {"$ref": "customer.json"}}});
    let schema = Schema::json(order.to_string()).reference("customer.json", "customer", customer);
    cross(Srfake::start().await?.url(), &schema, |registry| registry.json(schema.clone())).await
}

/// Python reads only descriptors, and this registry cannot make them from text as Confluent's does.
#[deadline::test]
#[ignore = "needs Kafka, Python and Go"]
async fn protobuf_crosses_with_confluents_serializers() -> Result<()> {
    struct Sources;

    impl FileResolver for Sources {
        fn open_file(&self, name: &str) -> Result<File, protox::Error> {
            let declarations = match name {
                "customer.proto" => "message Customer { string name = 1; }",
                "order.proto" => {
                    r#"import "customer.proto"; message First {}
                       message Outer { map<string, string> tags = 1; message Order { int32 id = 1; Customer customer = 2; } }"#
                }
                _ => return GoogleFileResolver::new().open_file(name),
            };
            File::from_source(name, &format!(r#"syntax = "proto3"; package shop; {declarations}"#))
        }
    }

    let mut compiler = protox::Compiler::with_file_resolver(Sources);
    let files = compiler.include_imports(true).open_file("order.proto")?.file_descriptor_set().file;
    let [customer, order] =
        [0, 1].map(|at| Schema::protobuf(BASE64_STANDARD.encode(files[at].encode_to_vec())));
    let schema = order.reference("customer.proto", "customer.proto", customer);
    cross(Srfake::start().await?.url(), &schema, |registry| {
        registry.protobuf(schema.clone(), "shop.Outer.Order")
    })
    .await
}

/// Each side registers first in some case, writes a key, a value and a tombstone, and reads what both wrote.
async fn cross<F>(
    url: &str,
    schema: &Schema,
    codec: impl Fn(&Registry) -> tidegate_schema::Result<Codec<F>>,
) -> Result<()>
where
    F: Encode<Input = Order> + Decode<Output = Order>,
{
    let kafka = Kafka::shared()?;
    let client = Client::connect(kafka.bootstrap()).await?;
    let producer = client.producer().build().await?;
    let python = ConfluentSerializers::start(kafka.bootstrap(), url).await?;
    let [key, value] = [1, -2].map(|id| Order { id, customer: Customer { name: "Zoë".into() } });
    let records = json!([[key, value], [key, null]]);

    for (framing, subject, is_ours_first) in [
        (Framing::Prefix, Subject::Topic, true),
        (Framing::Header, Subject::Topic, false),
        (Framing::Prefix, Subject::TopicRecord, false),
        (Framing::Header, Subject::Record, true),
    ] {
        let topic = kafka.admin().create_topic(Topic::unique("schemas")).await?;
        let request = |op: &str| {
            let references = schema.references().iter();
            json!({
                "op": op, "topic": topic, "framing": format!("{framing:?}"), "subject": format!("{subject:?}"),
                "type": schema.schema_type().name(), "schema": schema.text(), "message": "shop.Outer.Order",
                "references": Vec::from_iter(references.map(|it| [it.name(), it.subject(), it.schema().text()])),
                "records": records,
            })
        };
        let registry = Registry::builder(url).build()?;
        let ours = codec(&registry)?.framing(framing).subject(subject.clone());
        for is_our_turn in [is_ours_first, !is_ours_first] {
            if !is_our_turn {
                python.call(request("produce")).await?;
                continue;
            }
            for value in [Some(&value), None] {
                let record = ours.encode_key(Record::to(&topic), &key).await?;
                producer.send(ours.encode(record, value).await?).await?.await?;
            }
        }

        let mut consume = request("consume");
        consume["count"] = 4.into();
        assert_eq!(
            python.call(consume).await?,
            json!([records[0], records[1], records[0], records[1]])
        );
        let messages = read_all(&client, &topic).await;
        assert_eq!(messages.len(), 4);
        for (message, expected) in messages.iter().zip([Some(&value), None].into_iter().cycle()) {
            assert_eq!(
                message.headers().get("__key_schema_id").is_some(),
                framing == Framing::Header
            );
            assert_eq!(ours.decode_key(message).await?.as_ref(), Some(&key));
            assert_eq!(ours.decode(message).await?.as_ref(), expected);
            let json = registry.dynamic().decode(message).await?;
            assert_eq!(
                serde_json::from_str::<Value>(json.as_deref().unwrap_or("null"))?,
                json!(expected)
            );
        }
        let subjects = registry.subjects().await?;
        let of_topic = subjects.iter().filter(|name| name.starts_with(&topic)).count();
        let expected = [(Subject::Topic, 2), (Subject::TopicRecord, 1), (Subject::Record, 0)];
        assert!(
            expected.contains(&(subject, of_topic)),
            "both sides name the same subjects: {subjects:?}"
        );
    }
    Ok(())
}
