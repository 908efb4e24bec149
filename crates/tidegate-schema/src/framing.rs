//! How a record names its schema.

use std::fmt;

use tidegate::{MessageRef, Record};
use uuid::Uuid;

use crate::error::{Error, Result};

const MAGIC_ID: u8 = 0;
const MAGIC_GUID: u8 = 1;
const MAGIC_GLUE: u8 = 3;

/// Where a record that is written names its schema. Both are always read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "key.schema.id.serializer", alias = "value.schema.id.serializer")]
pub enum Framing {
    /// A zero byte and the id come before the body. Every client reads this.
    #[default]
    Prefix,
    /// The GUID is in the header `__key_schema_id` or `__value_schema_id`, and the body is bare. It needs a registry
    /// and readers of Confluent Platform 8 or later.
    Header,
}

/// The key or the value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Part {
    Key,
    Value,
}

impl Part {
    pub(crate) fn header(self) -> &'static str {
        match self {
            Self::Key => "__key_schema_id",
            Self::Value => "__value_schema_id",
        }
    }

    #[inline]
    pub(crate) fn of(self, message: MessageRef<'_>) -> Option<&[u8]> {
        match self {
            Self::Key => message.key(),
            Self::Value => message.value(),
        }
    }

    pub(crate) fn set(self, record: Record<'_>, bytes: Option<Vec<u8>>) -> Record<'_> {
        match self {
            Self::Key => record.key(bytes),
            Self::Value => record.value(bytes),
        }
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Key => "key",
            Self::Value => "value",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum SchemaId {
    Number(i32),
    Guid(Uuid),
}

impl SchemaId {
    pub(crate) fn to_bytes(self) -> Vec<u8> {
        match self {
            Self::Number(number) => [&[MAGIC_ID][..], &number.to_be_bytes()].concat(),
            Self::Guid(guid) => [&[MAGIC_GUID][..], guid.as_bytes()].concat(),
        }
    }

    /// Either form may stand in either place.
    #[inline]
    fn split_off(bytes: &[u8]) -> Result<(Self, &[u8])> {
        let id = match bytes.split_first() {
            Some((&MAGIC_ID, rest)) => rest
                .split_first_chunk()
                .map(|(number, rest)| (i32::from_be_bytes(*number), rest))
                .filter(|(number, _)| *number >= 0)
                .map(|(number, rest)| (Self::Number(number), rest)),
            Some((&MAGIC_GUID, rest)) => rest
                .split_first_chunk()
                .map(|(guid, rest)| (Self::Guid(Uuid::from_bytes(*guid)), rest)),
            _ => None,
        };
        id.ok_or_else(|| not_framed(bytes))
    }
}

#[cold]
fn not_framed(bytes: &[u8]) -> Error {
    let start = bytes[..bytes.len().min(12)].escape_ascii();
    match bytes.first() {
        None => Error::data("it is empty, and names no schema"),
        Some(&MAGIC_GLUE) => Error::data(format_args!(
            "it names no schema; it begins with `{start}`, as records of AWS Glue's registry do"
        )),
        Some(_) => Error::data(format_args!("it names no schema; it begins with `{start}`")),
    }
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Guid(guid) => guid.fmt(f),
        }
    }
}

/// What follows a schema's id. Only the schema tells whether it begins with Protobuf's indexes.
#[derive(Clone, Copy, Debug)]
pub struct Body<'a> {
    /// The rest of the header, if the id was there.
    #[cfg_attr(not(feature = "protobuf"), expect(dead_code))]
    pub(crate) header: Option<&'a [u8]>,
    pub(crate) bytes: &'a [u8],
}

/// Finds the id in the `header`, if there is one, and otherwise before the `payload`.
#[inline]
pub(crate) fn parse<'a>(
    header: Option<&'a [u8]>,
    payload: &'a [u8],
) -> Result<(SchemaId, Body<'a>)> {
    let (id, rest) = SchemaId::split_off(header.unwrap_or(payload))?;
    Ok(match header {
        Some(_) => (id, Body { header: Some(rest), bytes: payload }),
        None => (id, Body { header: None, bytes: rest }),
    })
}

/// Takes a zigzag varint, as Avro's longs and Protobuf's indexes are written, off the front.
#[cfg(any(feature = "avro", feature = "protobuf"))]
#[inline]
pub(crate) fn take_zigzag(bytes: &mut &[u8]) -> Option<i64> {
    let mut value = 0_u64;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some((value >> 1) as i64 ^ -((value & 1) as i64));
        }
    }
    None
}

#[cfg(any(feature = "avro", feature = "protobuf"))]
pub(crate) fn put_zigzag(count: usize, out: &mut Vec<u8>) {
    let mut rest = count as u64 * 2;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}
