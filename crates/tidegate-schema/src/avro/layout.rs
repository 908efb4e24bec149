//! Checks a datum's lengths, depth and decoded size before the library reads it.
//!
//! The library believes a length up to 512 MiB, and an array of nulls may have any count in a few bytes.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use apache_avro::Schema;
use apache_avro::schema::{DecimalSchema, InnerDecimalSchema, Name, SchemaKind, UuidSchema};

use super::cursor::Cursor;
use super::node::Node;
use crate::error::{Error, Result};
use crate::limits::{self, MAX_DEPTH, TOO_DEEP, TOO_LARGE};

/// About what one value takes in the library's tree.
const VALUE_BYTES: usize = 64;

/// Printing a number takes time with the square of its length.
pub(super) const MAX_DECIMAL_BYTES: usize = 512;

const DECIMAL_TOO_LONG: &str = "a decimal in it is over 512 bytes long";

/// A schema reduced to how it is skipped.
pub(super) struct Layout {
    root: Step,
    records: Vec<Record>,
    positions: HashMap<Name, usize>,
    /// Equal for two schemas whose types, names and symbols are the same.
    pub(super) fingerprint: u64,
}

#[derive(Default)]
struct Record {
    fields: Box<[Step]>,
    /// What its fields and their names take.
    bytes: usize,
}

enum Step {
    Varint,
    /// The decoded value is a copy of a symbol, at most this long.
    Enum(usize),
    Fixed(usize),
    Sized,
    /// With its fixed size, if it has one.
    Decimal(Option<usize>),
    BigDecimal,
    Array(Box<Step>),
    Map(Box<Step>),
    Union(Box<[Step]>),
    Record(usize),
}

impl Layout {
    pub(super) fn new(root: Node<'_>) -> Result<Self> {
        let mut builder = Builder::default();
        let root = builder.step(root);
        let mut records = Vec::new();
        // One at a time, since a chain of names can be as long as the text allows.
        while let Some(&node) = builder.records.get(records.len()) {
            records.push(builder.record(node));
        }
        let positions =
            builder.positions.into_iter().map(|(name, at)| (name.clone(), at)).collect();
        match builder.unclear_name {
            Some(name) => Err(Error::schema(format_args!(
                "`{name}` has no namespace, and is used within one"
            ))),
            None => Ok(Self { root, records, positions, fingerprint: builder.hasher.finish() }),
        }
    }

    /// Gives the datum's depth. As in Java, bytes after it are ignored.
    #[inline]
    pub(super) fn check(&self, datum: &[u8]) -> Result<usize> {
        let mut walk = Walk {
            records: &self.records,
            rest: Cursor(datum),
            room: limits::max_decoded(datum.len()),
            deepest: 0,
        };
        walk.value(&self.root, 0).map_err(Error::data)?;
        Ok(walk.deepest)
    }

    /// Every record that the root leads to has one.
    pub(super) fn position_of(&self, record: &Name) -> usize {
        self.positions.get(record).copied().unwrap_or_default()
    }

    #[inline]
    pub(super) fn field_count(&self, record: usize) -> usize {
        self.records[record].fields.len()
    }

    /// Passes over `fields` of a record in a datum that has been checked.
    pub(super) fn skip_fields(
        &self,
        record: usize,
        fields: Range<usize>,
        rest: &mut Cursor<'_>,
    ) -> Result<()> {
        let mut walk = Walk { records: &self.records, rest: *rest, room: usize::MAX, deepest: 0 };
        let fields = self.records[record].fields.get(fields).unwrap_or_default();
        fields.iter().try_for_each(|field| walk.value(field, 0)).map_err(Error::data)?;
        *rest = walk.rest;
        Ok(())
    }
}

#[derive(Default)]
struct Builder<'a> {
    records: Vec<Node<'a>>,
    positions: HashMap<&'a Name, usize>,
    /// The longest symbol of each enum.
    enums: HashMap<&'a Name, usize>,
    hasher: DefaultHasher,
    /// Whether the record that is being added is within a namespace.
    is_in_namespace: bool,
    /// A reference that the library would follow otherwise than this does.
    unclear_name: Option<&'a Name>,
}

impl<'a> Builder<'a> {
    fn step(&mut self, node: Node<'a>) -> Step {
        (SchemaKind::from(node.schema), node.schema.name()).hash(&mut self.hasher);
        match node.schema {
            Schema::Null | Schema::Ref { .. } => Step::Fixed(0),
            Schema::Boolean => Step::Fixed(1),
            Schema::Float => Step::Fixed(4),
            Schema::Double => Step::Fixed(8),
            Schema::Fixed(fixed)
            | Schema::Duration(fixed)
            | Schema::Uuid(UuidSchema::Fixed(fixed)) => {
                fixed.size.hash(&mut self.hasher);
                Step::Fixed(fixed.size)
            }
            Schema::Bytes | Schema::String | Schema::Uuid(_) => Step::Sized,
            Schema::Decimal(DecimalSchema { inner, scale, .. }) => {
                scale.hash(&mut self.hasher);
                match inner {
                    InnerDecimalSchema::Bytes => Step::Decimal(None),
                    InnerDecimalSchema::Fixed(fixed) => Step::Decimal(Some(fixed.size)),
                }
            }
            Schema::BigDecimal => Step::BigDecimal,
            Schema::Enum(schema) => {
                Step::Enum(*self.enums.entry(&schema.name).or_insert_with(|| {
                    schema.symbols.hash(&mut self.hasher);
                    schema.symbols.iter().map(String::len).max().unwrap_or(0)
                }))
            }
            Schema::Array(array) => Step::Array(Box::new(self.child(node, &array.items))),
            Schema::Map(map) => Step::Map(Box::new(self.child(node, &map.types))),
            Schema::Union(union) => {
                union.variants().len().hash(&mut self.hasher);
                Step::Union(union.variants().iter().map(|it| self.child(node, it)).collect())
            }
            Schema::Record(record) => {
                Step::Record(*self.positions.entry(&record.name).or_insert_with(|| {
                    self.records.push(node);
                    self.records.len() - 1
                }))
            }
            Schema::Int
            | Schema::Long
            | Schema::Date
            | Schema::TimeMillis
            | Schema::TimeMicros
            | Schema::TimestampMillis
            | Schema::TimestampMicros
            | Schema::TimestampNanos
            | Schema::LocalTimestampMillis
            | Schema::LocalTimestampMicros
            | Schema::LocalTimestampNanos => Step::Varint,
        }
    }

    fn child(&mut self, parent: Node<'a>, schema: &'a Schema) -> Step {
        if let Schema::Ref { name } = schema
            && (!parent.names.contains_key(name)
                || self.is_in_namespace && name.namespace().is_none())
        {
            self.unclear_name = Some(name);
        }
        self.step(parent.child(schema))
    }

    fn record(&mut self, node: Node<'a>) -> Record {
        let Schema::Record(record) = node.schema else { return Record::default() };
        self.is_in_namespace =
            record.name.namespace().is_some() || !node.names.contains_key(&record.name);
        let names: Vec<_> = record.fields.iter().map(|field| &field.name).collect();
        names.hash(&mut self.hasher);
        Record {
            fields: record.fields.iter().map(|field| self.child(node, &field.schema)).collect(),
            bytes: names.iter().map(|name| VALUE_BYTES + name.len()).sum(),
        }
    }
}

struct Walk<'a, 'd> {
    records: &'a [Record],
    rest: Cursor<'d>,
    /// The bytes that the rest may take once decoded.
    room: usize,
    deepest: usize,
}

type Walked = Result<(), &'static str>;

impl Walk<'_, '_> {
    /// The usual fields are passed without a call.
    #[inline(always)]
    fn value(&mut self, step: &Step, depth: usize) -> Walked {
        match step {
            Step::Varint => self.rest.skip_varint()?,
            Step::Fixed(size) => _ = self.rest.take(*size)?,
            Step::Sized => _ = self.rest.sized()?,
            _ => return self.other_value(step, depth + 1),
        }
        Ok(())
    }

    fn other_value(&mut self, step: &Step, depth: usize) -> Walked {
        if depth > MAX_DEPTH {
            return Err(TOO_DEEP);
        }
        self.deepest = self.deepest.max(depth);
        match step {
            Step::Varint | Step::Fixed(_) | Step::Sized => self.value(step, depth),
            Step::Record(position) => {
                let record = &self.records[*position];
                self.charge(record.bytes)?;
                record.fields.iter().try_for_each(|field| self.value(field, depth))
            }
            Step::Union(branches) => {
                let branch =
                    usize::try_from(self.rest.long()?).ok().and_then(|index| branches.get(index));
                self.charge(VALUE_BYTES)?;
                self.value(branch.ok_or("it names a branch that its union lacks")?, depth)
            }
            Step::Enum(longest) => {
                self.charge(*longest).and_then(|()| self.value(&Step::Varint, depth))
            }
            Step::Array(item) => self.blocks(|walk| walk.value(item, depth)),
            Step::Map(value) => self.blocks(|walk| {
                walk.value(&Step::Sized, depth).and_then(|()| walk.value(value, depth))
            }),
            Step::Decimal(Some(size)) => check_decimal(self.rest.take(*size)?),
            Step::Decimal(None) => check_decimal(self.rest.sized()?),
            // Its bytes hold a length of their own.
            Step::BigDecimal => check_decimal(Cursor(self.rest.sized()?).sized()?),
        }
    }

    #[inline]
    fn blocks(&mut self, mut item: impl FnMut(&mut Self) -> Walked) -> Walked {
        while let count @ 1.. = self.rest.block()? {
            self.charge(count.saturating_mul(VALUE_BYTES))?;
            (0..count).try_for_each(|_| item(self))?;
        }
        Ok(())
    }

    #[inline]
    fn charge(&mut self, bytes: usize) -> Walked {
        self.room = self.room.checked_sub(bytes).ok_or(TOO_LARGE)?;
        Ok(())
    }
}

fn check_decimal(bytes: &[u8]) -> Walked {
    if bytes.len() > MAX_DECIMAL_BYTES { Err(DECIMAL_TOO_LONG) } else { Ok(()) }
}
