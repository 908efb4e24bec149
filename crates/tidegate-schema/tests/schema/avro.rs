use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tidegate::Record;
use tidegate_schema::{ErrorKind, Framing, Schema};

use crate::support::{
    Order, Reply, Scripted, assert_fails, framed, in_memory, message, order_schema, record, written,
};

#[deadline::test]
async fn keys_values_and_nulls_come_back_as_they_were_sent() {
    let (_server, registry) = in_memory().await;
    let orders = registry.avro::<Order>(order_schema()).unwrap();
    let names = registry.avro::<String>(Schema::avro("\u{feff}\"string\"\r\n")).unwrap();

    let sent = orders.encode(Record::to("t"), &Order { id: 7 }).await.unwrap();
    let sent = names.encode_key(sent, &"k".to_owned()).await.unwrap();
    assert_eq!(sent.get_value().unwrap(), [0, 0, 0, 0, 1, 14]);
    assert_eq!(sent.get_key().unwrap(), [0, 0, 0, 0, 2, 2, b'k']);
    let read = message(sent.clone()).await;
    assert_eq!(orders.decode(&read).await.unwrap(), Some(Order { id: 7 }));
    assert_eq!(names.decode_key(read.view()).await.unwrap().unwrap(), "k");

    let tombstone = orders.encode(sent, None).await.unwrap();
    assert_eq!(tombstone.get_value(), None);
    assert_eq!(orders.decode(&message(tombstone).await).await.unwrap(), None);
}

#[deadline::test]
async fn a_forwarded_record_loses_the_header_of_its_old_schema() {
    let (_server, registry) = in_memory().await;
    let orders = registry.avro::<Order>(order_schema()).unwrap().framing(Framing::Header);
    let first =
        message(orders.encode(Record::to("t").header("a", "b"), &Order { id: 7 }).await.unwrap())
            .await;
    assert_eq!(first.value().unwrap(), [14]);
    assert_eq!(orders.decode(&first).await.unwrap(), Some(Order { id: 7 }));

    let names = registry.avro::<String>(Schema::avro("\"string\"")).unwrap();
    let second = names.encode(first.to_record("t"), &"new".to_owned()).await.unwrap();
    assert_eq!(Vec::from_iter(second.get_headers()), [("a", Some(&b"b"[..]))]);
    assert_eq!(names.decode(&message(second).await).await.unwrap().unwrap(), "new");
}

#[deadline::test]
async fn either_form_of_id_is_read_in_either_place_and_the_last_header_counts() {
    let (_server, registry) = in_memory().await;
    let orders = registry.avro::<Order>(order_schema()).unwrap().framing(Framing::Header);
    let sent = orders.encode(Record::to("t"), &Order { id: 7 }).await.unwrap();
    let guid = sent.get_headers().next().unwrap().1.unwrap();

    for record in [
        Record::to("t").value([guid, &[14]].concat()),
        Record::to("t").value([14]).header("__value_schema_id", [0, 0, 0, 0, 1]),
        Record::to("t")
            .value([14])
            .header("__value_schema_id", [0, 0, 0, 0, 9])
            .header("__value_schema_id", guid),
        framed(1, &[14]).header("__key_schema_id", [9]).header("__value_schema_id", None::<&[u8]>),
    ] {
        assert_eq!(orders.decode(&message(record).await).await.unwrap(), Some(Order { id: 7 }));
    }
}

#[deadline::test]
async fn the_schema_bytes_has_no_length() {
    let (_server, registry) = in_memory().await;
    let text = "YWJj".repeat(100);
    let read =
        written(&registry, &Schema::avro("\"bytes\""), &format!("\"{text}\"")).await.unwrap();
    assert_eq!(read.value().unwrap()[5..], b"abc".repeat(100));
    assert_eq!(registry.dynamic().decode(&read).await.unwrap().unwrap(), format!("\"{text}\""));

    let money =
        Schema::avro(r#"{"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}"#);
    let read = written(&registry, &money, "5.13").await.unwrap();
    assert_eq!(read.value().unwrap()[5..], [2, 1]);
    assert_eq!(registry.dynamic().decode(&read).await.unwrap().unwrap(), r#""5.13""#);
}

#[deadline::test]
async fn names_and_defaults_that_only_other_libraries_accept_are_read() {
    let uuid = json!({"type": "string", "logicalType": "uuid"});
    let schema = record(
        "my-server.public.Order",
        json!([
            {"name": "id", "type": "long", "default": "wrong"},
            {"name": "größe", "type": ["null", uuid], "default": ""},
        ]),
    );
    let registry = Scripted::new(move |_| Reply::schema(&schema)).registry();
    let read = message(framed(1, &[14, 0])).await;
    assert_eq!(
        registry.dynamic().decode(&read).await.unwrap().unwrap(),
        r#"{"id":7,"größe":null}"#
    );
    assert_eq!(
        registry.avro(order_schema()).unwrap().decode(&read).await.unwrap(),
        Some(Order { id: 7 })
    );
}

#[deadline::test]
async fn an_older_record_is_resolved_by_defaults_aliases_and_promotions() {
    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Purchase {
        total: f64,
        note: Option<String>,
        state: State,
        currency: String,
        placed: i64,
        counts: Vec<i64>,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    enum State {
        Other,
        Paid,
    }

    let (_server, registry) = in_memory().await;
    let old = record(
        "old.Order",
        json!([
            {"name": "dropped", "type": {"type": "map", "values": "string"}},
            {"name": "counts", "type": {"type": "array", "items": "int"}},
            {"name": "state", "type": {"type": "enum", "name": "State", "symbols": ["Paid", "Lost"]}},
            {"name": "placed", "type": {"type": "long", "logicalType": "timestamp-millis"}},
            {"name": "note", "type": "string"},
            {"name": "amount", "type": ["null", "int"]},
        ]),
    );
    let new = json!({"type": "record", "name": "new.Purchase", "aliases": ["old.Order"], "fields": [
        {"name": "total", "aliases": ["amount"], "type": "double"},
        {"name": "note", "type": ["null", "string"]},
        {"name": "state", "type": {"type": "enum", "name": "State", "symbols": ["Other", "Paid"], "default": "Other"}},
        {"name": "currency", "type": "string", "default": "EUR"},
        {"name": "placed", "type": "long"},
        {"name": "counts", "type": {"type": "array", "items": "long"}},
    ]});
    let purchases = registry.avro::<Purchase>(Schema::avro(new.to_string())).unwrap();
    let read = async |state: &str, amount: Value| {
        let json = json!({"dropped": {"a": "b"}, "counts": [1], "state": state, "placed": 5, "note": "n", "amount": amount});
        purchases.decode(&written(&registry, &old, &json.to_string()).await.unwrap()).await
    };

    let (note, currency) = (Some("n".into()), "EUR".into());
    let expected =
        Purchase { total: 3.0, note, state: State::Paid, currency, placed: 5, counts: vec![1] };
    assert_eq!(read("Paid", json!(3)).await.unwrap().unwrap(), expected);
    assert_eq!(read("Lost", json!(3)).await.unwrap().unwrap().state, State::Other);
    assert_fails(
        read("Paid", Value::Null).await,
        ErrorKind::InvalidData,
        "field `total`: `null` cannot be read",
    );
}

#[deadline::test]
async fn each_of_many_versions_is_resolved_wherever_it_puts_its_fields() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Tree {
        ratio: f64,
        weight: f32,
        is_open: bool,
        tags: std::collections::BTreeMap<String, Option<i64>>,
        children: Vec<Tree>,
        parent: Option<Box<Tree>>,
    }

    let (_server, registry) = in_memory().await;
    let children = json!({"name": "children", "type": {"type": "array", "items": "Tree"}});
    let reader = json!([
        {"name": "ratio", "type": "double"},
        {"name": "weight", "type": "float"},
        {"name": "is_open", "type": "boolean"},
        {"name": "tags", "type": {"type": "map", "values": ["null", "long"]}},
        children,
        {"name": "parent", "type": ["null", "Tree"], "default": null},
    ]);
    let trees = registry.avro::<Tree>(record("Tree", reader)).unwrap();
    let tree = |weight, children| {
        let tags = [("k".to_owned(), Some(-300))].into();
        Tree { ratio: 0.5, weight, is_open: true, tags, children, parent: None }
    };
    let json = |weight: i32, children: Value| json!({"ratio": 0.5, "weight": weight, "is_open": true, "tags": {"k": -300}, "children": children, "gone": ["a", "bc"]});
    let sent =
        json(1, json!([json(2, json!([json(3, json!([]))])), json(4, json!([]))])).to_string();
    let expected = tree(1.0, vec![tree(2.0, vec![tree(3.0, vec![])]), tree(4.0, vec![])]);

    let kept = [
        json!({"name": "ratio", "type": "float"}),
        json!({"name": "weight", "type": "long"}),
        json!({"name": "is_open", "type": "boolean"}),
        json!({"name": "tags", "type": {"type": "map", "values": "int"}}),
        children,
    ];
    for (turn, dropped_at) in
        (0..kept.len()).flat_map(|turn| (0..=kept.len()).map(move |at| (turn, at)))
    {
        let mut fields = kept.to_vec();
        fields.rotate_left(turn);
        fields.insert(
            dropped_at,
            json!({"name": "gone", "type": {"type": "array", "items": "string"}}),
        );
        let schema = record("Tree", fields.into());
        let read = written(&registry, &schema, &sent).await.unwrap();
        assert_eq!(
            trees.decode(&read).await.unwrap().as_ref(),
            Some(&expected),
            "{}",
            schema.text()
        );
    }
}

#[deadline::test]
async fn two_readers_that_differ_only_in_a_default_each_get_their_own() {
    let (_server, registry) = in_memory().await;
    let read = written(&registry, &record("Order", json!([])), "{}").await.unwrap();
    for id in (0..100).chain(0..100) {
        let reader = record("Order", json!([{"name": "id", "type": "long", "default": id}]));
        assert_eq!(registry.avro(reader).unwrap().decode(&read).await.unwrap(), Some(Order { id }));
    }
}

#[deadline::test]
async fn a_character_in_a_default_is_one_byte_however_deep_it_is() {
    let (_server, registry) = in_memory().await;
    let fixed = json!({"type": "fixed", "name": "F", "size": 1});
    let inner =
        json!({"type": "record", "name": "Inner", "fields": [{"name": "b", "type": "bytes"}]});
    for (schema, default, bytes) in [
        (json!({"type": "array", "items": "bytes"}), json!(["ÿ"]), &b"\x02\x02\xff\0"[..]),
        (json!({"type": "map", "values": fixed}), json!({"k": "ÿ"}), b"\x02\x02k\xff\0"),
        (json!([inner, "null"]), json!({"b": "ÿ"}), b"\0\x02\xff"),
    ] {
        let schema = record("R", json!([{"name": "f", "type": schema, "default": default}]));
        assert_eq!(&written(&registry, &schema, "{}").await.unwrap().value().unwrap()[5..], bytes);
    }
}

#[deadline::test]
async fn a_branch_with_the_writers_own_name_is_preferred_to_an_alias() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Renamed {
        id: i64,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    enum Event {
        Renamed(Renamed),
        Order(Order),
    }

    let (_server, registry) = in_memory().await;
    let fields = json!([{"name": "id", "type": "long"}]);
    let read =
        written(&registry, &record("b.Order", fields.clone()), r#"{"id": 7}"#).await.unwrap();
    let union = json!([
        {"type": "record", "name": "a.Renamed", "aliases": ["a.Order"], "fields": fields},
        {"type": "record", "name": "b.Order", "fields": fields},
    ]);
    let events = registry.avro::<Event>(Schema::avro(union.to_string())).unwrap();
    assert_eq!(events.decode(&read).await.unwrap(), Some(Event::Order(Order { id: 7 })));
}

#[deadline::test]
async fn a_field_that_is_read_twice_at_each_level_is_refused_before_it_fills_the_memory() {
    let next = json!({"name": "next", "type": ["null", "N"]});
    let writer = record("N", json!([next]));
    let registry = Scripted::new(move |_| Reply::schema(&writer)).registry();
    let reader =
        record("N", json!([next, {"name": "link", "aliases": ["next"], "type": ["null", "N"]}]));
    let read = message(framed(1, &[&[2; 23][..], &[0]].concat())).await;
    let decoded = registry.avro::<serde::de::IgnoredAny>(reader).unwrap().decode(&read).await;
    assert_fails(decoded, ErrorKind::InvalidData, "over 512 times its size");
}

#[deadline::test]
async fn blocks_that_state_their_size_are_resolved() {
    let array = |items| Schema::avro(json!({"type": "array", "items": items}).to_string());
    let writer = array("int");
    let registry = Scripted::new(move |_| Reply::schema(&writer)).registry();
    let read = message(framed(1, &[3, 4, 2, 4, 2, 6, 0])).await;
    let numbers = registry.avro::<Vec<f64>>(array("double")).unwrap().decode(&read).await;
    assert_eq!(numbers.unwrap().unwrap(), [1.0, 2.0, 3.0]);
}

#[deadline::test]
async fn a_symbol_or_a_size_that_the_reader_lacks_is_refused() {
    let (_server, registry) = in_memory().await;
    let symbols = |symbols| json!({"type": "enum", "name": "E", "symbols": symbols});
    let fixed = |size| json!({"type": "fixed", "name": "F", "size": size});
    for (writer, json, reader, phrase) in [
        (symbols(json!(["A", "B"])), r#""B""#, symbols(json!(["A"])), "has no symbol `B`"),
        (
            json!({"type": "bytes", "logicalType": "big-decimal"}),
            "1",
            json!({"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}),
            "cannot be read as",
        ),
        (fixed(2), r#""/wA=""#, fixed(1), "cannot be read as"),
    ] {
        let read = written(&registry, &Schema::avro(writer.to_string()), json).await.unwrap();
        let codec =
            registry.avro::<serde::de::IgnoredAny>(Schema::avro(reader.to_string())).unwrap();
        assert_fails(codec.decode(&read).await, ErrorKind::InvalidData, phrase);
    }
}

#[deadline::test]
async fn a_branch_of_a_union_is_resolved_by_its_name_and_not_by_its_fields() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Created {
        id: i64,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    struct Deleted {
        id: i64,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    enum Event {
        Created(Created),
        Deleted(Deleted),
    }

    let (_server, registry) = in_memory().await;
    let [created, deleted] =
        ["Created", "Deleted"].map(|name| record(name, json!([{"name": "id", "type": "long"}])));
    let read = written(&registry, &deleted, r#"{"id": 7}"#).await.unwrap();
    let union = Schema::avro(r#"["Created", "Deleted"]"#);
    let union =
        union.reference("Created", "created", created).reference("Deleted", "deleted", deleted);
    let event = registry.avro::<Event>(union).unwrap().decode(&read).await.unwrap();
    assert_eq!(event, Some(Event::Deleted(Deleted { id: 7 })));
}

#[deadline::test]
async fn a_change_of_unit_or_scale_is_refused_and_not_misread() {
    let (_server, registry) = in_memory().await;
    let time = |unit| json!({"type": "long", "logicalType": format!("timestamp-{unit}")});
    let decimal =
        |scale| json!({"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": scale});
    for (writer, reader) in [(time("millis"), time("micros")), (decimal(2), decimal(3))] {
        let read = written(&registry, &Schema::avro(writer.to_string()), "5").await.unwrap();
        let codec =
            registry.avro::<serde::de::IgnoredAny>(Schema::avro(reader.to_string())).unwrap();
        assert_fails(codec.decode(&read).await, ErrorKind::InvalidData, "cannot be read as");
    }
}

#[deadline::test]
async fn every_type_is_plain_json_both_ways() {
    let (_server, registry) = in_memory().await;
    let logical = |base, name| json!({"type": base, "logicalType": name});
    let fixed = |size| json!({"type": "fixed", "name": "F", "size": size});
    let with = |mut schema: Value, more: Value| {
        schema.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        schema
    };
    let money = json!({"logicalType": "decimal", "precision": 24, "scale": 2});
    for (schema, json, bytes) in [
        (json!(["null", "string"]), r#""a""#, &b"\x02\x02a"[..]),
        (json!(["null", "string"]), "null", b"\0"),
        (json!(["float", "long"]), "16777217", b"\x02\x82\x80\x80\x10"),
        (json!("float"), "0.1", &0.1_f32.to_le_bytes()),
        (json!("double"), r#""-Infinity""#, &f64::NEG_INFINITY.to_le_bytes()),
        (json!("bytes"), r#""/wA=""#, b"\x04\xff\0"),
        (fixed(2), r#""/wA=""#, b"\xff\0"),
        (json!({"type": "enum", "name": "E", "symbols": ["A", "B"]}), r#""B""#, b"\x02"),
        (json!({"type": "map", "values": "boolean"}), r#"{"k":true}"#, b"\x02\x02k\x01\0"),
        (logical("int", "date"), r#""1969-12-31""#, b"\x01"),
        (logical("int", "time-millis"), r#""00:00:00.001""#, b"\x02"),
        (logical("long", "timestamp-micros"), r#""1970-01-01T00:00:00.000001Z""#, b"\x02"),
        (logical("long", "local-timestamp-millis"), r#""1969-12-31T23:59:59.999""#, b"\x01"),
        (
            logical("long", "timestamp-millis"),
            "9223372036854775807",
            b"\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01",
        ),
        (with(json!({"type": "bytes"}), money.clone()), r#""-1.50""#, b"\x04\xff\x6a"),
        (with(fixed(11), money), r#""0.01""#, b"\0\0\0\0\0\0\0\0\0\0\x01"),
        (logical("bytes", "big-decimal"), r#""1.5""#, b"\x06\x02\x0f\x02"),
        (
            with(fixed(12), json!({"logicalType": "duration"})),
            r#"{"months":1,"days":2,"millis":3}"#,
            b"\x01\0\0\0\x02\0\0\0\x03\0\0\0",
        ),
    ] {
        let json = format!(r#"{{"f":{json}}}"#);
        let read = written(&registry, &record("R", json!([{"name": "f", "type": schema}])), &json)
            .await
            .unwrap();
        assert_eq!(&read.value().unwrap()[5..], bytes, "{json}");
        assert_eq!(registry.dynamic().decode(&read).await.unwrap().unwrap(), json);
    }
}

#[deadline::test]
async fn json_that_does_not_match_is_refused_by_its_field() {
    let (_server, registry) = in_memory().await;
    let line = json!({"type": "record", "name": "Line", "fields": [
        {"name": "count", "type": "int"},
        {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2}, "default": "\0"},
    ]});
    let schema = record(
        "Order",
        json!([{"name": "lines", "type": ["null", {"type": "array", "items": line}]}]),
    );
    for (lines, phrase) in [
        (r#"[{"count": 1}, {"count": "2"}]"#, r#"field `lines.1.count`: found "2", expected int"#),
        (r#"[{"count": 4294967296}]"#, "field `lines.0.count`: found 4294967296"),
        (r#"[{"count": 1, "prise": 1}]"#, "field `lines.0.prise`: `Line` has no such field"),
        ("[{}]", "field `lines.0.count`: it is missing"),
        (r#"[{"count": 1, "price": "1.234"}]"#, "a decimal of 4 digits, 2 after the point"),
        (r#"[{"count": 1, "price": 100}]"#, "field `lines.0.price`"),
        (r#"[{"count": 1, "price": "1e999999999"}]"#, "field `lines.0.price`"),
        ("7", "field `lines`: found 7, expected null or array"),
    ] {
        let json = format!(r#"{{"lines": {lines}}}"#);
        assert_fails(written(&registry, &schema, &json).await, ErrorKind::InvalidData, phrase);
    }
}

#[deadline::test]
async fn a_type_that_does_not_match_says_where() {
    #[derive(Debug, Serialize, Deserialize)]
    #[serde(rename = "Order")]
    struct Wrong {
        id: String,
    }

    let (_server, registry) = in_memory().await;
    let wrong = registry.avro::<Wrong>(order_schema()).unwrap();
    let encoded = wrong.encode(Record::to("t"), &Wrong { id: "7".into() }).await;
    assert_fails(
        encoded,
        ErrorKind::InvalidData,
        "cannot encode a value for t with schema 1: field `id`",
    );

    let phrase =
        "cannot decode the value of t[0] at offset 0 with schema 1: the Rust type has `string`";
    let error = assert_fails(
        wrong.decode(&message(framed(1, &[14])).await).await,
        ErrorKind::InvalidData,
        phrase,
    );
    assert_eq!(
        (error.partition().unwrap().partition(), error.offset(), error.schema_id()),
        (0, Some(0), Some(1))
    );
}
