use tidegate::Record;
use tidegate_schema::{BareProtobuf, ErrorKind, Framing, Schema};

use crate::support::{assert_fails, framed, in_memory, message, order_schema, written};

const SHOP: &str = r#"
    syntax = "proto3";
    package shop;
    message Cart { int64 id = 1; }
    message Order {
        map<string, int32> counts = 2;
        message Line { int64 id = 1; }
        int64 order_id = 1;
    }"#;

#[derive(Clone, PartialEq, prost::Message)]
struct WithId {
    #[prost(int64, tag = "1")]
    id: i64,
}

#[deadline::test]
async fn indexes_count_messages_in_the_order_of_their_declaration() {
    let (_server, registry) = in_memory().await;
    for (name, indexes) in
        [("shop.Cart", &[0][..]), ("shop.Order", &[2, 2]), ("shop.Order.Line", &[4, 2, 0])]
    {
        let codec = registry.protobuf::<WithId>(Schema::protobuf(SHOP), name).unwrap();
        let prefixed = codec.encode(Record::to("t"), &WithId { id: 7 }).await.unwrap();
        assert_eq!(prefixed.get_value().unwrap(), [&[0, 0, 0, 0, 1], indexes, &[8, 7]].concat());

        let bare = codec
            .clone()
            .framing(Framing::Header)
            .encode(Record::to("t"), &WithId { id: 7 })
            .await
            .unwrap();
        assert_eq!(bare.get_value().unwrap(), [8, 7]);
        assert_eq!(&bare.get_headers().next().unwrap().1.unwrap()[17..], indexes);
        for record in [prefixed, bare] {
            assert_eq!(codec.decode(&message(record).await).await.unwrap(), Some(WithId { id: 7 }));
        }
    }
}

/// Confluent's registry prints a descriptor so, and the entry then counts as a declaration.
#[deadline::test]
async fn a_map_whose_entry_is_spelt_out_is_a_map() {
    let (_server, registry) = in_memory().await;
    let text = r#"
        syntax = "proto3";
        message Order {
            repeated .Order.CountsEntry counts = 1;
            message CountsEntry { option map_entry = true; string key = 1; int32 value = 2; }
            message Line { int64 id = 1; }
        }"#;
    let read =
        written(&registry, &Schema::protobuf(text), r#"{"counts": {"a": 1}}"#).await.unwrap();
    assert_eq!(registry.dynamic().decode(&read).await.unwrap().unwrap(), r#"{"counts":{"a":1}}"#);
    let line = message(framed(1, &[4, 0, 2, 8, 7])).await;
    assert_eq!(registry.dynamic().decode(&line).await.unwrap().unwrap(), r#"{"id":7}"#);
}

#[deadline::test]
async fn another_message_or_format_is_refused_though_it_would_parse() {
    let (_server, registry) = in_memory().await;
    let orders = registry.protobuf::<WithId>(Schema::protobuf(SHOP), "Order").unwrap();
    let cart = written(&registry, &Schema::protobuf(SHOP), r#"{"id": 7}"#).await.unwrap();
    assert_fails(
        orders.decode(&cart).await,
        ErrorKind::InvalidData,
        "it is a `shop.Cart`, not a `Order`",
    );

    let avro = written(&registry, &order_schema(), r#"{"id": 0}"#).await.unwrap();
    assert_fails(orders.decode(&avro).await, ErrorKind::InvalidData, "the schema is AVRO");

    let missing = registry.protobuf::<WithId>(Schema::protobuf(SHOP), "shop.Nothing");
    assert_fails(missing, ErrorKind::InvalidSchema, "it has shop.Cart, shop.Order");
}

#[deadline::test]
async fn json_has_the_files_names_and_every_field() {
    let (_server, registry) = in_memory().await;
    registry.register("t-value", &Schema::protobuf(SHOP)).await.unwrap();
    let orders = registry.dynamic().message("shop.Order");
    let sent = orders.encode(Record::to("t"), r#"{"orderId": "9007199254740993"}"#).await.unwrap();
    let json = orders.decode(&message(sent).await).await.unwrap().unwrap();
    assert_eq!(json, r#"{"order_id":9007199254740993,"counts":{}}"#);

    let wrong = orders.encode(Record::to("t"), r#"{"counts": {"a": "x"}}"#).await;
    assert_fails(wrong, ErrorKind::InvalidData, "field `counts.a`");
    assert_fails(
        orders.encode(Record::to("t"), r#"{"order": 1}"#).await,
        ErrorKind::InvalidData,
        "'order'",
    );
}

#[deadline::test]
async fn references_and_the_registrys_own_imports_are_found() {
    let (_server, registry) = in_memory().await;
    let types = "calendar_period color date datetime dayofweek decimal expr fraction interval latlng localized_text \
                 money month phone_number postal_address quaternion timeofday";
    let imports: String =
        types.split_whitespace().map(|it| format!(r#"import "google/type/{it}.proto";"#)).collect();
    let text = format!(
        r#"syntax = "proto3"; {imports}
        import "shop/cart.proto"; import "google/protobuf/timestamp.proto"; import "confluent/meta.proto";
        import "confluent/types/decimal.proto"; import "confluent/type/variant.proto";
        message Sale {{
            shop.Cart cart = 1;
            google.protobuf.Timestamp at = 2;
            google.type.Date day = 3;
            confluent.type.Decimal sum = 4 [(confluent.field_meta) = {{ params: [{{ key: "scale", value: "2" }}] }}];
        }}"#
    );
    let schema =
        Schema::protobuf(text).reference("shop/cart.proto", "cart", Schema::protobuf(SHOP));
    let json =
        r#"{"cart":{"id":7},"at":"2026-03-01T09:30:00Z","day":{"year":2026,"month":3,"day":1}}"#;
    let read = written(&registry, &schema, json).await.unwrap();
    assert_eq!(registry.dynamic().decode(&read).await.unwrap().unwrap(), json);
}

#[test]
fn without_a_registry_a_message_is_read_with_or_without_a_prefix() {
    let lines = BareProtobuf::new(&Schema::protobuf(SHOP), Some("Line")).unwrap();
    assert_eq!(lines.encode(r#"{"id": 7}"#).unwrap(), [8, 7]);
    for bytes in [&[8, 7][..], &[0, 0, 0, 0, 9, 0, 8, 7], &[0, 0, 0, 0, 9, 4, 2, 0, 8, 7]] {
        assert_eq!(lines.decode(bytes).unwrap(), r#"{"id":7}"#);
    }
    let broken = BareProtobuf::new(
        &Schema::protobuf("syntax = \"proto3\";\nmessage A { nothing a = 1; }"),
        None,
    );
    assert_fails(broken, ErrorKind::InvalidSchema, ":2:13: name 'nothing' is not defined");
}

#[deadline::test]
async fn an_any_is_unpacked_if_its_type_is_known_and_otherwise_shown_as_bytes() {
    let (_server, registry) = in_memory().await;
    let schema = Schema::protobuf(
        r#"syntax = "proto3"; import "google/protobuf/any.proto";
           message Envelope { google.protobuf.Any payload = 1; } message Known { int32 id = 1; }"#,
    );
    for json in [
        r#"{"payload":{"@type":"type.googleapis.com/Known","id":7}}"#,
        r#"{"payload":{"type_url":"type.googleapis.com/shop.Order","value":"CAc="}}"#,
    ] {
        let read = written(&registry, &schema, json).await.unwrap();
        assert_eq!(registry.dynamic().decode(&read).await.unwrap().unwrap(), json);
    }
}
