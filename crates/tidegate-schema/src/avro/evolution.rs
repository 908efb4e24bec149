//! Avro's rules for reading a value of one schema as another, applied once to each pair of schemas.
//!
//! The library resolves a value without its writer's schema. So it knows no aliases, and of two records in a union it
//! takes the first whose fields fit. It also takes six times as long as decoding does.

use std::collections::HashMap;

use apache_avro::Schema;
use apache_avro::schema::{
    DecimalSchema, EnumSchema, InnerDecimalSchema, Name, RecordField, SchemaKind, UuidSchema,
};
use apache_avro::types::Value;
use serde_json::Value as Json;

use super::layout::Layout;
use super::logical;
use super::node::Node;
use super::resolution::{Field, Record, Resolution, Source, Step};
use crate::error::{Error, Result};

/// The types, fields and symbols in a resolution. A writer could otherwise repeat a large one in every branch of a union.
const MAX_PARTS: usize = 200_000;

/// Writes a value of a part of the reader's schema.
type Encode<'a> = &'a dyn Fn(&Schema, &Value) -> Result<Vec<u8>>;

/// What does not resolve fails only the records that hold it, as in Java.
pub(super) fn resolve<'a>(
    (writer, layout): (Node<'a>, &'a Layout),
    (reader, encode): (Node<'a>, Encode<'a>),
) -> Resolution {
    let mut resolver =
        Resolver { layout, encode, pairs: Vec::new(), positions: HashMap::new(), parts: 0 };
    let root = resolver.step(writer, reader);
    let mut records = Vec::new();
    // One at a time, since a chain of names can be as long as the text allows.
    while let Some(&(writer, reader)) = resolver.pairs.get(records.len()) {
        records.push(resolver.record(writer, reader));
    }
    Resolution { root, records }
}

struct Resolver<'a> {
    layout: &'a Layout,
    encode: Encode<'a>,
    /// The writer's records, each with one that it is read as.
    pairs: Vec<(Node<'a>, Node<'a>)>,
    positions: HashMap<(&'a Name, &'a Name), usize>,
    parts: usize,
}

impl<'a> Resolver<'a> {
    fn step(&mut self, writer: Node<'a>, reader: Node<'a>) -> Step {
        self.try_step(writer, reader).unwrap_or_else(Step::Fail)
    }

    fn try_step(&mut self, writer: Node<'a>, reader: Node<'a>) -> Result<Step> {
        let unresolved = || {
            let (writer, reader) = (writer.describe(), reader.describe());
            Error::data(format_args!("`{writer}` cannot be read as `{reader}`"))
        };
        Ok(match (writer.schema, reader.schema) {
            (Schema::Union(union), _) => {
                self.count(union.variants().len())?;
                let branches = union.variants().iter();
                Step::FromUnion(branches.map(|it| self.step(writer.child(it), reader)).collect())
            }
            (_, Schema::Union(union)) => {
                let branches = union.variants().iter().map(|branch| reader.child(branch));
                let best = branches
                    .enumerate()
                    .filter_map(|(index, branch)| Some((fit(writer, branch)?, index, branch)));
                let (_, index, branch) =
                    best.min_by_key(|(fit, ..)| *fit).ok_or_else(unresolved)?;
                Step::IntoUnion(index, Box::new(self.step(writer, branch)))
            }
            _ if fit(writer, reader).is_none() => return Err(unresolved()),
            (Schema::Record(written), Schema::Record(wanted)) => {
                self.count(wanted.fields.len())?;
                let position = self.positions.entry((&written.name, &wanted.name));
                Step::Record(*position.or_insert_with(|| {
                    self.pairs.push((writer, reader));
                    self.pairs.len() - 1
                }))
            }
            (Schema::Array(written), Schema::Array(wanted)) => Step::Array(Box::new(
                self.step(writer.child(&written.items), reader.child(&wanted.items)),
            )),
            (Schema::Map(written), Schema::Map(wanted)) => Step::Map(Box::new(
                self.step(writer.child(&written.types), reader.child(&wanted.types)),
            )),
            (Schema::Enum(written), Schema::Enum(wanted)) => {
                self.count(written.symbols.iter().map(|it| 1 + it.len() / 32).sum())?;
                Step::Enum(written.symbols.iter().map(|it| symbol(it, wanted)).collect())
            }
            (written, wanted) => primitive(written, wanted).ok_or_else(unresolved)?,
        })
    }

    fn record(&mut self, writer: Node<'a>, reader: Node<'a>) -> Record {
        let (Schema::Record(written), Schema::Record(wanted)) = (writer.schema, reader.schema)
        else {
            return Record::default();
        };
        let mut positions = Vec::new();
        let fields = wanted.fields.iter().map(|field| {
            let mut names = [&field.name].into_iter().chain(&field.aliases);
            let position =
                names.find_map(|name| written.fields.iter().position(|it| it.name == *name));
            positions.extend(position);
            let source = match position {
                Some(at) => {
                    let written = writer.child(&written.fields[at].schema);
                    Source::Written(at, self.step(written, reader.child(&field.schema)))
                }
                None => Source::Default(
                    default(field, reader).and_then(|value| (self.encode)(&field.schema, &value)),
                ),
            };
            Field { name: field.name.clone(), source }
        });
        Record {
            fields: fields.collect(),
            is_in_order: positions.is_sorted_by(|earlier, later| earlier < later),
            in_layout: self.layout.position_of(&written.name),
        }
    }

    fn count(&mut self, parts: usize) -> Result<()> {
        self.parts += parts;
        if self.parts > MAX_PARTS {
            return Err(Error::data("the two schemas have over 200,000 parts to match"));
        }
        Ok(())
    }
}

fn symbol(written: &String, wanted: &EnumSchema) -> Result<usize, Box<str>> {
    let position = |symbol| wanted.symbols.iter().position(|it| it == symbol);
    position(written)
        .or_else(|| position(wanted.default.as_ref()?))
        .ok_or_else(|| written.as_str().into())
}

/// For two types that [`fit`].
fn primitive(written: &Schema, wanted: &Schema) -> Option<Step> {
    use SchemaKind::{Boolean, Bytes, Double, Float, Int, Long, Null, String};

    Some(match (underlying_kind(written), underlying_kind(wanted)) {
        (Null, _) => Step::Fixed(0),
        (Boolean, _) => Step::Fixed(1),
        (Int | Long, Float) => Step::LongToFloat,
        (Int | Long, Double) => Step::LongToDouble,
        (Int | Long, _) => Step::Varint,
        (Float, Double) => Step::FloatToDouble,
        (Float, _) => Step::Fixed(4),
        (Double, _) => Step::Fixed(8),
        (String | Bytes, _) => Step::Sized,
        _ => Step::Fixed(fixed_size(written).filter(|size| fixed_size(wanted) == Some(*size))?),
    })
}

fn fixed_size(schema: &Schema) -> Option<usize> {
    match schema {
        Schema::Fixed(fixed)
        | Schema::Duration(fixed)
        | Schema::Uuid(UuidSchema::Fixed(fixed))
        | Schema::Decimal(DecimalSchema { inner: InnerDecimalSchema::Fixed(fixed), .. }) => {
            Some(fixed.size)
        }
        _ => None,
    }
}

/// The default of a field of `record`.
pub(super) fn default(field: &RecordField, record: Node<'_>) -> Result<Value> {
    let json =
        field.default.as_ref().ok_or_else(|| Error::data("it is missing, and has no default"))?;
    let value = default_value(json, record.child(&field.schema))?;
    value.resolve_with_names(&field.schema, record.names).map_err(Error::data)
}

/// In the default of bytes each character stands for one byte, where the library would take UTF-8.
fn default_value(json: &Json, node: Node<'_>) -> Result<Value> {
    let bytes = |text: &str| Vec::from_iter(text.chars().map(|it| it as u8));
    let part = |json, schema| default_value(json, node.child(schema));
    Ok(match (json, node.schema) {
        (Json::String(text), Schema::Bytes) => Value::Bytes(bytes(text)),
        (Json::String(text), Schema::Fixed(_)) => Value::Fixed(text.chars().count(), bytes(text)),
        (Json::Array(items), Schema::Array(array)) => {
            Value::Array(items.iter().map(|item| part(item, &array.items)).collect::<Result<_>>()?)
        }
        (Json::Object(entries), Schema::Map(map)) => {
            let entries =
                entries.iter().map(|(key, value)| Ok((key.clone(), part(value, &map.types)?)));
            Value::Map(entries.collect::<Result<_>>()?)
        }
        (Json::Object(entries), Schema::Record(record)) => {
            let given =
                record.fields.iter().filter_map(|field| Some((field, entries.get(&field.name)?)));
            let fields =
                given.map(|(field, value)| Ok((field.name.clone(), part(value, &field.schema)?)));
            Value::Record(fields.collect::<Result<_>>()?)
        }
        (_, Schema::Union(union)) if !union.variants().is_empty() => {
            part(json, &union.variants()[0])?
        }
        _ => Value::try_from(json.clone()).map_err(Error::data)?,
    })
}

/// How well a writer's type is read as a reader's, the best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Same,
    Alias,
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
    // Its bytes hold a length and a scale beside the number.
    if matches!(writer.schema, Schema::BigDecimal) != matches!(reader.schema, Schema::BigDecimal) {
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
            if written == wanted {
                return Some(Fit::Same);
            }
            if aliases.any(|alias| alias.name() == written.name()) {
                return Some(Fit::Alias);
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
