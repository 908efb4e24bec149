//! An Avro value as plain JSON.

use std::collections::BTreeMap;

use apache_avro::types::Value;
use apache_avro::{BigDecimal, Schema};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::ser::{Error, Serialize, Serializer};

use super::logical;
use super::node::Node;

pub(super) struct AsJson<'a>(pub(super) &'a Value, pub(super) Node<'a>);

impl Serialize for AsJson<'_> {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        let Self(value, node) = *self;
        let child = |value, schema| Self(value, node.child(schema));
        match (value, node.schema) {
            (Value::Union(index, value), Schema::Union(union)) => {
                child(value, union.get_variant(*index as usize).map_err(S::Error::custom)?)
                    .serialize(json)
            }
            (Value::Record(values), Schema::Record(record)) => {
                let fields = values.iter().zip(&record.fields);
                json.collect_map(
                    fields.map(|((name, value), field)| (name, child(value, &field.schema))),
                )
            }
            (Value::Array(items), Schema::Array(array)) => {
                json.collect_seq(items.iter().map(|item| child(item, &array.items)))
            }
            // Sorted, so that a record always prints the same.
            (Value::Map(entries), Schema::Map(map)) => {
                let entries = entries.iter().map(|(key, value)| (key, child(value, &map.types)));
                entries.collect::<BTreeMap<_, _>>().serialize(json)
            }
            _ => serialize_leaf(value, node.schema, json),
        }
    }
}

fn serialize_leaf<S: Serializer>(
    value: &Value,
    schema: &Schema,
    json: S,
) -> Result<S::Ok, S::Error> {
    match (value, schema) {
        (Value::Null, _) => json.serialize_unit(),
        (Value::Boolean(value), _) => json.serialize_bool(*value),
        (Value::Int(value), _) => json.serialize_i32(*value),
        (Value::Long(value), _) => json.serialize_i64(*value),
        (Value::Float(value), _) if value.is_finite() => json.serialize_f32(*value),
        (Value::Double(value), _) if value.is_finite() => json.serialize_f64(*value),
        (Value::Float(value), _) => json.serialize_str(non_finite((*value).into())),
        (Value::Double(value), _) => json.serialize_str(non_finite(*value)),
        (Value::String(text) | Value::Enum(_, text), _) => json.serialize_str(text),
        (Value::Bytes(bytes) | Value::Fixed(_, bytes), _) => {
            json.serialize_str(&BASE64_STANDARD.encode(bytes))
        }
        (Value::Uuid(uuid), _) => json.collect_str(uuid),
        (Value::Decimal(decimal), Schema::Decimal(schema)) => {
            let scale = schema.scale.try_into().map_err(S::Error::custom)?;
            json.serialize_str(&logical::format_decimal(&BigDecimal::new(
                decimal.clone().into(),
                scale,
            )))
        }
        (Value::BigDecimal(decimal), _) => json.serialize_str(&logical::format_decimal(decimal)),
        (Value::Duration(duration), _) => json.collect_map::<_, u32, _>([
            ("months", duration.months().into()),
            ("days", duration.days().into()),
            ("millis", duration.millis().into()),
        ]),
        _ => {
            let units = logical::time_units(value)
                .ok_or_else(|| S::Error::custom("a value is not of its type"))?;
            match logical::format_time(units, schema) {
                Some(text) => json.serialize_str(&text),
                None => json.serialize_i64(units),
            }
        }
    }
}

fn non_finite(value: f64) -> &'static str {
    match value {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    }
}
