//! Avro's rules for reading a value of one schema as another.
//!
//! The library resolves a value without its writer's schema. So it knows no aliases, and of two records in a union it
//! takes the first whose fields fit.

use apache_avro::Schema;
use apache_avro::schema::{
    DecimalSchema, InnerDecimalSchema, RecordField, RecordSchema, SchemaKind, UuidSchema,
};
use apache_avro::types::Value;

use super::logical;
use super::node::Node;
use crate::error::{Error, Result};

pub(super) fn resolve(value: Value, writer: Node<'_>, reader: Node<'_>) -> Result<Value> {
    let unresolved = || {
        Error::data(format_args!(
            "`{}` cannot be read as `{}`",
            writer.describe(),
            reader.describe()
        ))
    };
    match (value, writer.schema, reader.schema) {
        (Value::Union(index, value), Schema::Union(union), _) => {
            let branch = union.get_variant(index as usize).map_err(Error::data)?;
            resolve(*value, writer.child(branch), reader)
        }
        (value, _, Schema::Union(union)) => {
            let branches = || union.variants().iter().map(|branch| reader.child(branch)).zip(0..);
            let best = branches()
                .filter_map(|(branch, index)| Some((fit(writer, branch)?, index, branch)));
            let (_, index, branch) = best.min_by_key(|(fit, ..)| *fit).ok_or_else(unresolved)?;
            Ok(Value::Union(index, Box::new(resolve(value, writer, branch)?)))
        }
        _ if fit(writer, reader).is_none() => Err(unresolved()),
        (Value::Record(fields), Schema::Record(written), Schema::Record(wanted)) => {
            resolve_record(fields, (writer, written), (reader, wanted))
        }
        (Value::Array(items), Schema::Array(written), Schema::Array(wanted)) => {
            let (writer, reader) = (writer.child(&written.items), reader.child(&wanted.items));
            items
                .into_iter()
                .map(|item| resolve(item, writer, reader))
                .collect::<Result<_>>()
                .map(Value::Array)
        }
        (Value::Map(entries), Schema::Map(written), Schema::Map(wanted)) => {
            let (writer, reader) = (writer.child(&written.types), reader.child(&wanted.types));
            let entries =
                entries.into_iter().map(|(key, value)| Ok((key, resolve(value, writer, reader)?)));
            entries.collect::<Result<_>>().map(Value::Map)
        }
        (value, ..) => {
            let value = logical::underlying_value(value, writer.schema)?;
            value.resolve_with_names(reader.schema, reader.names).map_err(Error::data)
        }
    }
}

fn resolve_record(
    mut fields: Vec<(String, Value)>,
    (writer, written): (Node<'_>, &RecordSchema),
    (reader, wanted): (Node<'_>, &RecordSchema),
) -> Result<Value> {
    let mut resolved = Vec::with_capacity(wanted.fields.len());
    for field in &wanted.fields {
        let mut names = [&field.name].into_iter().chain(&field.aliases);
        let position = names.find_map(|name| written.fields.iter().position(|it| it.name == *name));
        let value = match position.and_then(|at| Some((fields.get_mut(at)?, &written.fields[at]))) {
            Some(((_, value), written)) => {
                let value = std::mem::replace(value, Value::Null);
                resolve(value, writer.child(&written.schema), reader.child(&field.schema))
            }
            None => default(field, reader),
        };
        let value = value.map_err(|error| error.context(format_args!("field `{}`", field.name)))?;
        resolved.push((field.name.clone(), value));
    }
    Ok(Value::Record(resolved))
}

/// The default of a field of `record`.
pub(super) fn default(field: &RecordField, record: Node<'_>) -> Result<Value> {
    let json =
        field.default.as_ref().ok_or_else(|| Error::data("it is missing, and has no default"))?;
    let value = match (json.as_str(), &field.schema) {
        // Each character stands for one byte, where the library would take UTF-8.
        (Some(text), Schema::Bytes) => Value::Bytes(text.chars().map(|it| it as u8).collect()),
        _ => Value::try_from(json.clone()).map_err(Error::data)?,
    };
    value.resolve_with_names(&field.schema, record.names).map_err(Error::data)
}

/// How well a writer's type is read as a reader's, the best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Same,
    OtherNamespace,
    Promoted,
}

fn fit(writer: Node<'_>, reader: Node<'_>) -> Option<Fit> {
    use SchemaKind::{Bytes, Double, Float, Int, Long, String};

    let kinds = (underlying_kind(writer.schema), underlying_kind(reader.schema));
    if let (Schema::Decimal(written), Schema::Decimal(wanted)) = (writer.schema, reader.schema)
        && written.scale != wanted.scale
    {
        return None;
    }
    // Milliseconds read as microseconds would be a wrong time, and no error.
    if logical::is_temporal(writer.schema)
        && logical::is_temporal(reader.schema)
        && SchemaKind::from(writer.schema) != SchemaKind::from(reader.schema)
    {
        return None;
    }
    match (kinds, writer.schema.name().zip(reader.schema.name())) {
        ((Int, Long | Float | Double) | (Long, Float | Double) | (Float, Double), _) => {
            Some(Fit::Promoted)
        }
        ((String, Bytes) | (Bytes, String), _) => Some(Fit::Promoted),
        ((written, wanted), _) if written != wanted => None,
        (_, None) => Some(Fit::Same),
        (_, Some((written, wanted))) => {
            let mut aliases = reader.schema.aliases().into_iter().flatten();
            if written == wanted || aliases.any(|alias| alias.name() == written.name()) {
                return Some(Fit::Same);
            }
            (written.name() == wanted.name()).then_some(Fit::OtherNamespace)
        }
    }
}

pub(super) fn underlying_kind(schema: &Schema) -> SchemaKind {
    match schema {
        Schema::Date | Schema::TimeMillis => SchemaKind::Int,
        _ if logical::is_temporal(schema) => SchemaKind::Long,
        Schema::Uuid(UuidSchema::String) => SchemaKind::String,
        Schema::Uuid(UuidSchema::Bytes)
        | Schema::BigDecimal
        | Schema::Decimal(DecimalSchema { inner: InnerDecimalSchema::Bytes, .. }) => {
            SchemaKind::Bytes
        }
        Schema::Uuid(_) | Schema::Decimal(_) | Schema::Duration(_) => SchemaKind::Fixed,
        _ => schema.into(),
    }
}
