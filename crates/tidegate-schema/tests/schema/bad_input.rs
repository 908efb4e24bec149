//! Records, schemas and replies that would exhaust the memory, the stack or the patience of a reader.

use futures_util::FutureExt;
use prost::encoding::encode_varint;
use serde_json::{Value, json};
use tidegate::Record;
use tidegate_schema::{ErrorKind, Registry, Result, Schema};

use crate::support::{
    Reply, Scripted, assert_fails, framed, in_memory, message, messages, record, written,
};

fn long(value: i64) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_varint(((value << 1) ^ (value >> 63)) as u64, &mut bytes);
    bytes
}

/// A field of Protobuf that has a length.
fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    let mut field = vec![number << 3 | 2];
    encode_varint(bytes.len() as u64, &mut field);
    [&field, bytes].concat()
}

fn serving(schema: Schema) -> Registry {
    Scripted::new(move |_| Reply::schema(&schema)).registry()
}

/// Decodes `body` to JSON, and asserts that it takes less than `megabytes` at its peak.
async fn decode_within(megabytes: u64, schema: Schema, body: &[u8]) -> Result<Option<String>> {
    let codec = serving(schema).dynamic();
    let read = message(framed(1, body)).await;
    let outcome = codec.decode(&read).await;
    let peak = allocation_counter::measure(|| drop(codec.decode(&read).now_or_never())).bytes_max;
    assert!(peak < megabytes << 20, "{peak} bytes");
    outcome
}

fn avro(schema: Value) -> Schema {
    Schema::avro(schema.to_string())
}

#[deadline::test]
async fn what_is_not_framed_is_refused_without_a_request() {
    let server = Scripted::new(|_| Reply::Never);
    let codec = server.registry().dynamic();
    let cases = [
        (&b""[..], "it is empty"),
        (b"{\"id\": 7}", "begins with `{"),
        (b"\0\0\0\0", "names no schema"),
        (b"\0\xff\0\0\0\0", "names no schema"),
        (b"\x01short", "names no schema"),
        (b"\x03\0", "AWS Glue"),
    ];
    for (read, (_, phrase)) in
        messages(cases.map(|(bytes, _)| Record::to("t").value(bytes))).await.iter().zip(cases)
    {
        assert_fails(codec.decode(read).await, ErrorKind::InvalidData, phrase);
    }
    assert!(server.requests().is_empty());
}

#[deadline::test]
async fn avro_lengths_that_lie_take_no_memory() {
    let array = |items: Value| json!({"type": "array", "items": items});
    let big_decimal = json!({"type": "bytes", "logicalType": "big-decimal"});
    let decimal = json!({"type": "bytes", "logicalType": "decimal", "precision": 9});
    let long_name = json!({"type": "record", "name": "R", "fields": [{"name": "n".repeat(100_000), "type": "null"}]});
    for (schema, body, phrase) in [
        (json!("string"), long(400 << 20), "a length in it is wrong"),
        (json!("string"), long(-1), "a length in it is wrong"),
        (
            json!({"type": "fixed", "name": "F", "size": 400 << 20}),
            vec![0],
            "ends before its schema does",
        ),
        (array(json!("null")), long(i64::MAX), "over 512 times its size"),
        (array(json!("null")), [long(i64::MIN), long(0)].concat(), "over 512 times its size"),
        (
            array(array(json!("null"))),
            [long(1000), [long(1000), long(0)].concat().repeat(1000)].concat(),
            "512 times",
        ),
        (array(long_name), [long(5000), long(0)].concat(), "over 512 times its size"),
        (json!({"type": "map", "values": "null"}), long(1 << 22), "over 512 times its size"),
        (big_decimal, long(400 << 20), "a length in it is wrong"),
        (decimal, [long(500_000), vec![1; 500_000]].concat(), "over 512 bytes"),
        (json!(["null", "int"]), long(2), "a branch that its union lacks"),
    ] {
        assert_fails(decode_within(1, avro(schema), &body).await, ErrorKind::InvalidData, phrase);
    }
}

#[deadline::test]
async fn avro_records_that_double_at_each_level_are_refused() {
    let mut schema = json!({"type": "record", "name": "R0", "fields": []});
    for level in 1..35 {
        let fields = json!([{"name": "a", "type": schema}, {"name": "b", "type": format!("R{}", level - 1)}]);
        schema = json!({"type": "record", "name": format!("R{level}"), "fields": fields});
    }
    assert_fails(
        decode_within(1, avro(schema), &[]).await,
        ErrorKind::InvalidData,
        "over 512 times its size",
    );
}

#[deadline::test]
async fn avro_defaults_that_double_at_each_level_are_not_expanded() {
    let mut schema = json!({"type": "record", "name": "R0", "fields": [{"name": "n", "type": "int", "default": 0}]});
    for level in 1..35 {
        let again = json!({"name": "b", "type": format!("R{}", level - 1), "default": {}});
        let fields = json!([{"name": "a", "type": schema, "default": {}}, again]);
        schema = json!({"type": "record", "name": format!("R{level}"), "fields": fields});
    }
    assert_fails(
        decode_within(1, avro(schema.clone()), &[]).await,
        ErrorKind::InvalidData,
        "ends before",
    );
    assert_fails(
        serving(Schema::json("{}")).avro::<()>(avro(schema)),
        ErrorKind::InvalidSchema,
        "its defaults",
    );
}

#[deadline::test]
async fn an_avro_name_that_could_be_followed_two_ways_is_refused() {
    let bare = json!({"type": "record", "name": "Q", "namespace": "", "fields": [
        {"name": "a", "type": {"type": "enum", "name": "E", "symbols": ["A"]}}, {"name": "b", "type": "E"},
    ]});
    let schema = record("n.R", json!([{"name": "q", "type": bare}]));
    assert_fails(
        decode_within(1, schema, &[0, 0]).await,
        ErrorKind::InvalidSchema,
        "`E` has no namespace",
    );
}

#[deadline::test]
async fn avro_nests_to_the_limit_and_no_further() {
    #[derive(Debug, serde::Deserialize)]
    struct Link {
        next: Option<Box<Link>>,
    }

    let next = json!({"name": "next", "type": ["null", "Link"]});
    let list = record("Link", json!([next]));
    let newer = record("Link", json!([next, {"name": "n", "type": "int", "default": 0}]));
    let links = |count: usize| [vec![2; count - 1], vec![0]].concat();

    let json = decode_within(1, list.clone(), &links(50)).await.unwrap().unwrap();
    let (_server, registry) = in_memory().await;
    let read = written(&registry, &list, &json).await.unwrap();
    for reader in [list.clone(), newer] {
        let first = registry.avro::<Link>(reader).unwrap().decode(&read).await.unwrap();
        assert_eq!(std::iter::successors(first.as_ref(), |link| link.next.as_deref()).count(), 50);
    }
    for count in [51, 500_000] {
        assert_fails(
            decode_within(1, list.clone(), &links(count)).await,
            ErrorKind::InvalidData,
            "100 levels",
        );
    }
    let endless = record("R", json!([{"name": "r", "type": "R"}]));
    assert_fails(decode_within(1, endless, &[]).await, ErrorKind::InvalidData, "100 levels");
}

#[deadline::test]
async fn json_for_unions_within_unions_is_refused_before_it_takes_for_ever() {
    let b = json!({"type": "record", "name": "B", "fields": [{"name": "n", "type": ["A", "B"]}]});
    let schema = record("A", json!([{"name": "n", "type": ["A", b]}]));
    let json = format!("{}1{}", r#"{"n":"#.repeat(45), "}".repeat(45));
    let (_server, registry) = in_memory().await;
    assert_fails(written(&registry, &schema, &json).await, ErrorKind::InvalidData, "too many ways");
}

#[deadline::test]
async fn protobuf_that_lies_or_nests_is_refused() {
    let wide: String =
        (4..2000).map(|number| format!("int32 field_{number} = {number};")).collect();
    let schema = Schema::protobuf(format!(
        r#"syntax = "proto3"; import "google/protobuf/any.proto";
           message M {{ M next = 1; google.protobuf.Any any = 2; repeated Wide wide = 3; }}
           message Wide {{ {wide} }}"#
    ));
    let nested = |levels| (0..levels).fold(Vec::new(), |inner, _| field(1, &inner));
    let any = |inner: Vec<u8>| {
        [field(1, b"type.googleapis.com/google.protobuf.Any"), field(2, &inner)].concat()
    };
    let anys = (0..500).fold(Vec::new(), |inner, _| any(inner));

    assert!(decode_within(1, schema.clone(), &[vec![0], nested(99)].concat()).await.is_ok());
    let opaque = decode_within(10, schema.clone(), &[vec![0], field(2, &anys)].concat()).await;
    assert!(opaque.unwrap().unwrap().starts_with(r#"{"any":{"type_url":"#));
    for (body, phrase) in [
        ([vec![0], nested(5000)].concat(), "recursion limit"),
        ([vec![0], field(3, &[]).repeat(2000)].concat(), "over 512 times its size"),
        (vec![0, 0x0a, 0xff, 0xff, 0xff, 0xff, 0x07], "buffer underflow"),
        (long(i64::MAX), "indexes name no message"),
        ([long(1), long(2)].concat(), "indexes name no message"),
        ([long(1), long(-1)].concat(), "indexes name no message"),
        (Vec::new(), "indexes name no message"),
    ] {
        assert_fails(
            decode_within(10, schema.clone(), &body).await,
            ErrorKind::InvalidData,
            phrase,
        );
    }
}

#[deadline::test]
async fn schemas_that_nest_without_end_are_refused() {
    let deep =
        |open: &str, close: &str| format!("{}{}", open.repeat(100_000), close.repeat(100_000));
    let (_server, registry) = in_memory().await;
    for schema in [
        Schema::avro(deep("[", "]")),
        Schema::json(deep("[", "]")),
        Schema::protobuf(deep("message M {", "}")),
    ] {
        assert_fails(
            registry.register("s", &schema).await,
            ErrorKind::InvalidSchema,
            "cannot use the",
        );
    }
    let in_an_option = format!(
        r#"syntax = "proto3"; import "google/protobuf/descriptor.proto";
           extend google.protobuf.FieldOptions {{ M o = 5000; }} message M {{ M m = 1 [(o) = {{ {} }}]; }}"#,
        deep("m {", "}")
    );
    assert!(registry.register("s", &Schema::protobuf(in_an_option)).await.is_ok());
}

#[deadline::test]
async fn json_schemas_whose_references_never_end_are_refused_for_writing() {
    let chain = |count: usize, step: fn(Value) -> Value| {
        let link = |at: usize| json!({"$ref": format!("#/definitions/{at}")});
        let mut definitions =
            serde_json::Map::from_iter((0..count).map(|at| (at.to_string(), step(link(at + 1)))));
        definitions.insert(count.to_string(), json!({"type": "object"}));
        json!({"definitions": definitions, "allOf": [link(0)]})
    };
    let (_server, registry) = in_memory().await;
    for schema in [
        json!({"allOf": [{"$ref": "#"}]}),
        chain(20_000, |next| json!({"allOf": [next]})),
        chain(60, |next| json!({"allOf": [next, next]})),
    ] {
        let outcome = written(&registry, &Schema::json(schema.to_string()), "{}").await;
        assert_fails(outcome, ErrorKind::InvalidSchema, "`$ref`");
    }
    let tree = json!({"properties": {"children": {"items": {"$ref": "#"}}}});
    assert!(
        written(&registry, &Schema::json(tree.to_string()), r#"{"children": [{}]}"#).await.is_ok()
    );
}

#[deadline::test]
async fn a_schema_opens_no_file_and_no_other_host() {
    let directory = tempfile::tempdir().unwrap();
    let [json, proto] =
        [("a.json", "{}"), ("a.proto", r#"syntax = "proto3";"#)].map(|(name, text)| {
            std::fs::write(directory.path().join(name), text).unwrap();
            directory.path().join(name).display().to_string()
        });
    let (other_host, registry) = in_memory().await;
    for (schema, phrase) in [
        (Schema::json(json!({"$ref": format!("file://{json}")}).to_string()), "not among"),
        (Schema::json(json!({"$ref": other_host.url() + "/config"}).to_string()), "not among"),
        (
            Schema::protobuf(format!(r#"syntax = "proto3"; import "{proto}";"#)),
            "cannot use the PROTOBUF schema",
        ),
        (
            Schema::protobuf(r#"syntax = "proto3"; import "Cargo.toml";"#),
            "import 'Cargo.toml' not found",
        ),
    ] {
        assert_fails(registry.register("s", &schema).await, ErrorKind::InvalidSchema, phrase);
    }
}

#[deadline::test]
async fn references_that_circle_or_never_end_are_refused() {
    let circle = (|at| vec![at % 3 + 1]) as fn(i32) -> Vec<i32>;
    let read = message(framed(1, &[])).await;
    for (next, phrase, most_requests) in [
        (circle, "refers to itself", 4),
        (|at| vec![at + 1], "go over 50 deep", 52),
        (|at| if at == 0 { (1..5000).collect() } else { Vec::new() }, "number over 1000", 1),
        (
            |at| {
                if at < 10_000 {
                    (1..10).map(|child| at * 10 + child).collect()
                } else {
                    Vec::new()
                }
            },
            "over 1000",
            1001,
        ),
    ] {
        let server = Scripted::new(move |request| {
            let references = next(request.number_after("/versions/").unwrap_or(0)).into_iter();
            let references =
                references.map(|at| json!({"name": at.to_string(), "subject": "s", "version": at}));
            Reply::Json(
                200,
                json!({"id": 1, "version": 1, "schema": "{}", "references": Vec::from_iter(references)}),
            )
        });
        assert_fails(
            server.registry().dynamic().decode(&read).await,
            ErrorKind::InvalidSchema,
            phrase,
        );
        assert!(server.requests().len() <= most_requests, "{phrase}: {}", server.requests().len());
    }
}

#[deadline::test]
async fn a_reply_without_end_is_cut_off() {
    let registry = Scripted::new(|_| Reply::Endless).registry();
    assert_fails(registry.schema(1).await, ErrorKind::InvalidSchema, "the reply is over 4 MiB");
    assert_fails(registry.subjects().await, ErrorKind::InvalidSchema, "the reply is over 16 MiB");
}
