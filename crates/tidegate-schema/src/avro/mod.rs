//! Apache Avro.

mod cursor;
mod evolution;
mod from_json;
mod layout;
mod logical;
mod node;
mod parser;
mod resolution;
mod schema;
mod to_json;

use std::fmt;
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::schema::AvroSchema;
use crate::codec::{Codec, Decode, Encode, Writer};
use crate::compiled::{Compiled, Parsed, Purpose};
use crate::error::Result;
use crate::framing::Body;
use crate::registry::Registry;
use crate::schema::{Schema, SchemaType};

/// The format of a [`Codec`] for the serde type `T` in Avro. See [`Registry::avro`].
pub struct Avro<T> {
    own: Compiled,
    value: PhantomData<fn(T) -> T>,
}

impl Registry {
    /// A codec for `T`, which `schema` describes. Records of other versions are resolved to it by Avro's rules:
    /// defaults, aliases, promotions and all.
    ///
    /// `T` is mapped as the `apache-avro` crate maps it. A struct must have the name of its record, so use
    /// `#[serde(rename = "...")]` where they differ. An `Option` is a union with null, and a logical type has its
    /// underlying one.
    ///
    /// # Errors
    ///
    /// Fails if the schema does not parse.
    pub fn avro<T>(&self, schema: Schema) -> Result<Codec<Avro<T>>> {
        let own = Compiled::new(&schema, Purpose::Write)?;
        let name = as_avro(&own)?.record_name();
        Ok(Codec::new(self, Avro { own, value: PhantomData }, Some(schema), name))
    }
}

#[inline]
pub(crate) fn as_avro(schema: &Compiled) -> Result<&AvroSchema> {
    match &schema.parsed {
        Parsed::Avro(schema) => Ok(schema),
        _ => Err(schema.mismatch(SchemaType::Avro)),
    }
}

impl<T: DeserializeOwned> Decode for Avro<T> {
    type Output = T;

    #[inline]
    fn decode_body(&self, schema: &Compiled, body: Body<'_>) -> Result<T> {
        as_avro(&self.own)?.deserialize(as_avro(schema)?, body.bytes)
    }
}

impl<T: Serialize> Encode for Avro<T> {
    type Input = T;

    fn encode_body(&self, writer: &Writer, value: &T, out: &mut Vec<u8>) -> Result<()> {
        as_avro(&writer.schema)?.serialize(value, out)
    }
}

impl<T> fmt::Debug for Avro<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Avro")
    }
}
