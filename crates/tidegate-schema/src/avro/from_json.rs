//! Plain JSON as an Avro value. It reverses `to_json`.

use std::fmt::{self, Display};

use apache_avro::schema::{RecordSchema, UnionSchema};
use apache_avro::types::Value;
use apache_avro::{Days, Duration, Millis, Months, Schema};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value as Json};

use super::node::Node;
use super::{evolution, logical};
use crate::error::{Error, Result};
use crate::limits::{MAX_DEPTH, TOO_DEEP};

/// The attempts that each byte of JSON may cost. Unions within unions could otherwise double the work at each level.
const STEPS_PER_BYTE: usize = 64;
const FREE_STEPS: usize = 100_000;

/// `length` is that of the JSON's text.
pub(super) fn convert(json: &Json, root: Node<'_>, length: usize) -> Result<Value> {
    let mut converter = Converter { steps: FREE_STEPS + length.saturating_mul(STEPS_PER_BYTE) };
    converter.value(json, root, 0).map_err(|mismatch| match converter.steps {
        0 => Error::data("its unions have too many ways to be read"),
        _ => Error::data(mismatch),
    })
}

struct Converter {
    steps: usize,
}

struct Mismatch {
    /// From the value outwards.
    path: Vec<String>,
    problem: String,
}

type Converted = Result<Value, Mismatch>;

impl Converter {
    fn value(&mut self, json: &Json, node: Node<'_>, depth: usize) -> Converted {
        self.steps = self.steps.checked_sub(1).ok_or_else(|| Mismatch::new(""))?;
        let depth = depth + 1;
        match (json, node.schema) {
            (Json::Array(_) | Json::Object(_), _) if depth > MAX_DEPTH => {
                Err(Mismatch::new(TOO_DEEP))
            }
            (_, Schema::Union(union)) => self.union(json, union, node, depth),
            (Json::Object(fields), Schema::Record(record)) => {
                self.record(fields, record, node, depth)
            }
            (Json::Array(items), Schema::Array(array)) => {
                let items = items.iter().enumerate().map(|(index, item)| {
                    self.value(item, node.child(&array.items), depth).map_err(within(index))
                });
                items.collect::<Result<_, _>>().map(Value::Array)
            }
            (Json::Object(entries), Schema::Map(map)) => {
                let entries = entries.iter().map(|(key, value)| {
                    Ok((
                        key.clone(),
                        self.value(value, node.child(&map.types), depth).map_err(within(key))?,
                    ))
                });
                entries.collect::<Result<_, _>>().map(Value::Map)
            }
            _ => leaf(json, node).ok_or_else(|| Mismatch::expected(expectation(node), json)),
        }
    }

    /// If no branch fits, the one that got furthest says why.
    fn union(
        &mut self,
        json: &Json,
        union: &UnionSchema,
        node: Node<'_>,
        depth: usize,
    ) -> Converted {
        let mut deepest: Option<Mismatch> = None;
        for (branch, index) in union.variants().iter().zip(0..) {
            // Most unions begin with null, and its mismatch is not worth wording.
            if matches!(branch, Schema::Null) && !json.is_null() {
                continue;
            }
            match self.value(json, node.child(branch), depth) {
                Ok(value) => return Ok(Value::Union(index, Box::new(value))),
                Err(new) if new.path.len() > deepest.as_ref().map_or(0, |it| it.path.len()) => {
                    deepest = Some(new)
                }
                Err(_) => {}
            }
        }
        Err(deepest.unwrap_or_else(|| {
            let branches: Vec<_> =
                union.variants().iter().map(|it| expectation(node.child(it))).collect();
            Mismatch::expected(branches.join(" or "), json)
        }))
    }

    fn record(
        &mut self,
        given: &Map<String, Json>,
        record: &RecordSchema,
        node: Node<'_>,
        depth: usize,
    ) -> Converted {
        // A misspelt field would otherwise take its default, and its data be lost.
        let is_field = |name: &String| {
            record.lookup.get(name).is_some_and(|at| record.fields[*at].name == *name)
        };
        if let Some(unknown) = given.keys().find(|name| !is_field(name)) {
            return Err(within(unknown)(Mismatch::new(format_args!(
                "`{}` has no such field",
                record.name
            ))));
        }
        let fields = record.fields.iter().map(|field| {
            let value = match given.get(&field.name) {
                Some(json) => self.value(json, node.child(&field.schema), depth),
                None => evolution::default(field, node).map_err(Mismatch::new),
            };
            Ok((field.name.clone(), value.map_err(within(&field.name))?))
        });
        fields.collect::<Result<_, _>>().map(Value::Record)
    }
}

/// Nothing is rounded but a fraction.
fn leaf(json: &Json, node: Node<'_>) -> Option<Value> {
    let bytes = || BASE64_STANDARD.decode(json.as_str()?).ok();
    let digits =
        || json.as_str().map(str::to_owned).or_else(|| Some(json.as_number()?.to_string()));
    let count = |name| u32::try_from(json.get(name)?.as_u64()?).ok();
    Some(match node.schema {
        Schema::Null => json.as_null().map(|()| Value::Null)?,
        Schema::Boolean => Value::Boolean(json.as_bool()?),
        Schema::Int => Value::Int(json.as_i64()?.try_into().ok()?),
        Schema::Long => Value::Long(json.as_i64()?),
        Schema::Float => {
            let wide = float(json, f32::MANTISSA_DIGITS)?;
            Value::Float(Some(wide as f32).filter(|narrow| narrow.is_finite() == wide.is_finite())?)
        }
        Schema::Double => Value::Double(float(json, f64::MANTISSA_DIGITS)?),
        Schema::String => Value::String(json.as_str()?.to_owned()),
        Schema::Bytes => Value::Bytes(bytes()?),
        Schema::Fixed(fixed) => {
            Value::Fixed(fixed.size, bytes().filter(|it| it.len() == fixed.size)?)
        }
        Schema::Enum(schema) => {
            let (symbol, index) =
                schema.symbols.iter().zip(0..).find(|(symbol, _)| json == *symbol)?;
            Value::Enum(index, symbol.clone())
        }
        Schema::Uuid(_) => Value::Uuid(json.as_str()?.parse().ok()?),
        Schema::Decimal(schema) => Value::Decimal(logical::parse_decimal(&digits()?, schema)?),
        Schema::BigDecimal => Value::BigDecimal(logical::parse_big_decimal(&digits()?)?),
        Schema::Duration(_) => Value::Duration(Duration::new(
            Months::new(count("months")?),
            Days::new(count("days")?),
            Millis::new(count("millis")?),
        )),
        schema if logical::is_temporal(schema) => {
            let units = json.as_i64().or_else(|| logical::parse_time(json.as_str()?, schema))?;
            let units = units.try_into().map_or(Value::Long(units), Value::Int);
            units.resolve_with_names(schema, node.names).ok()?
        }
        _ => return None,
    })
}

/// A whole number must fit the `mantissa`, in bits.
fn float(json: &Json, mantissa: u32) -> Option<f64> {
    if let Some(whole) = json.as_i64().map(i64::unsigned_abs).filter(|whole| *whole > 0)
        && whole >> whole.trailing_zeros() >= 1 << mantissa
    {
        return None;
    }
    match json.as_str() {
        Some(name @ ("NaN" | "Infinity" | "-Infinity")) => name.parse().ok(),
        _ => json.as_f64(),
    }
}

fn expectation(node: Node<'_>) -> String {
    match node.schema {
        Schema::Bytes => "bytes in base64".into(),
        Schema::Fixed(fixed) => format!("{} bytes in base64", fixed.size),
        Schema::Enum(schema) => format!("one of {}", schema.symbols.join(", ")),
        Schema::Decimal(schema) => {
            format!("a decimal of {} digits, {} after the point", schema.precision, schema.scale)
        }
        _ => node.describe(),
    }
}

impl Mismatch {
    fn new(problem: impl Display) -> Self {
        Self { path: Vec::new(), problem: problem.to_string() }
    }

    fn expected(expected: impl Display, found: &Json) -> Self {
        match found {
            Json::Array(_) => Self::new(format_args!("found an array, expected {expected}")),
            Json::Object(_) => Self::new(format_args!("found an object, expected {expected}")),
            Json::String(text) => {
                Self::new(format_args!("found \"{text:.60}\", expected {expected}"))
            }
            _ => Self::new(format_args!("found {found}, expected {expected}")),
        }
    }
}

fn within(step: impl Display) -> impl FnOnce(Mismatch) -> Mismatch {
    move |mut mismatch| {
        mismatch.path.push(step.to_string());
        mismatch
    }
}

impl Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            let path: Vec<_> = self.path.iter().rev().map(String::as_str).collect();
            write!(f, "field `{:.200}`: ", path.join("."))?;
        }
        f.write_str(&self.problem)
    }
}
