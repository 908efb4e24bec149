use serde_json::json;
use tidegate::Record;
use tidegate_schema::{ErrorKind, Schema};

use crate::support::{Order, assert_fails, framed, in_memory, message, written};

fn schema() -> Schema {
    let id = Schema::json(r#"{"type": "integer", "minimum": 1}"#);
    let order = json!({"title": "Order", "properties": {"id": {"$ref": "types/id.json"}}, "required": ["id"]});
    Schema::json(order.to_string()).reference("types/id.json", "id", id)
}

#[deadline::test]
async fn what_is_written_is_checked_against_the_schema_and_its_references() {
    let (_server, registry) = in_memory().await;
    let orders = registry.json::<Order>(schema()).unwrap();
    let sent = orders.encode(Record::to("t"), &Order { id: 7 }).await.unwrap();
    assert_eq!(sent.get_value().unwrap(), b"\0\0\0\0\x02{\"id\":7}");
    assert_eq!(orders.decode(&message(sent).await).await.unwrap(), Some(Order { id: 7 }));

    let wrong = orders.encode(Record::to("t"), &Order { id: 0 }).await;
    assert_fails(wrong, ErrorKind::InvalidData, "field `id`: it is less than the minimum of 1");
    assert_fails(
        written(&registry, &schema(), "{}").await,
        ErrorKind::InvalidData,
        r#""id" is a required"#,
    );
}

#[deadline::test]
async fn a_reference_is_found_under_a_schemas_own_id() {
    let (_server, registry) = in_memory().await;
    let root = json!({"$id": "https://shop.test/v1/order.json", "items": {"$ref": "../id.json#/definitions/id"}});
    let ids = Schema::json(r#"{"definitions": {"id": {"type": "integer"}}}"#);
    let schema = Schema::json(root.to_string()).reference("../id.json", "id", ids);
    assert_fails(
        written(&registry, &schema, r#"[1, "2"]"#).await,
        ErrorKind::InvalidData,
        "field `1`",
    );
}

#[deadline::test]
async fn json_is_shown_on_one_line_with_its_order_and_digits() {
    let (_server, registry) = in_memory().await;
    let id = registry.register("t-value", &Schema::json("{}")).await.unwrap().id();
    let pretty =
        message(framed(id, b"{\r\n\t\"b\": 0.10000000000000000001,\n\"a\": \"\\n\"}\n")).await;
    let line = registry.dynamic().decode(&pretty).await.unwrap().unwrap();
    assert_eq!(line, r#"{"b": 0.10000000000000000001,"a": "\n"}"#);

    let cut = message(framed(id, b"{\"a\"")).await;
    assert_fails(registry.dynamic().decode(&cut).await, ErrorKind::InvalidData, "EOF");
}
