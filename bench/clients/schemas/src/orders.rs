//! The record that is decoded, and its schemas.

use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Serialize, Deserialize, prost::Message)]
pub(crate) struct Order {
    #[prost(int64, tag = "1")]
    pub(crate) id: i64,
    #[prost(string, tag = "2")]
    customer: String,
    #[prost(int64, tag = "3")]
    placed: i64,
    #[prost(string, optional, tag = "4")]
    note: Option<String>,
    #[prost(message, repeated, tag = "5")]
    lines: Vec<Line>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, prost::Message)]
struct Line {
    #[prost(string, tag = "1")]
    sku: String,
    #[prost(int32, tag = "2")]
    count: i32,
    #[prost(double, tag = "3")]
    price: f64,
}

impl Order {
    pub(crate) fn new(id: i64, lines: i32) -> Self {
        let line = |count: i32| Line {
            sku: format!("sku-{id:08}"),
            count,
            price: f64::from(count) * 1.25,
        };
        Self {
            id,
            customer: format!("customer-{}", id % 977),
            placed: 1_772_357_400_000 + id,
            note: (id % 2 == 0).then(|| "leave at the door".to_owned()),
            lines: (1..=lines).map(line).collect(),
        }
    }
}

pub(crate) const AVRO: &str = r#"{"type": "record", "name": "Order", "fields": [
    {"name": "id", "type": "long"},
    {"name": "customer", "type": "string"},
    {"name": "placed", "type": "long"},
    {"name": "note", "type": ["null", "string"]},
    {"name": "lines", "type": {"type": "array", "items": {"type": "record", "name": "Line", "fields": [
        {"name": "sku", "type": "string"}, {"name": "count", "type": "int"}, {"name": "price", "type": "double"}
    ]}}}
]}"#;

/// A later version, with one more field.
pub(crate) fn later_avro() -> String {
    AVRO.replacen(
        r#""fields": ["#,
        r#""fields": [{"name": "channel", "type": "int", "default": 0},"#,
        1,
    )
}

pub(crate) const PROTOBUF: &str = r#"syntax = "proto3";
    message Order { int64 id = 1; string customer = 2; int64 placed = 3; optional string note = 4; repeated Line lines = 5; }
    message Line { string sku = 1; int32 count = 2; double price = 3; }"#;

pub(crate) const JSON: &str =
    r#"{"title": "Order", "type": "object", "required": ["id", "customer"]}"#;
