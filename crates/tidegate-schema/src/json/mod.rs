//! JSON, checked against a JSON Schema when it is written.

mod cost;
mod schema;

use std::fmt;
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::schema::JsonSchema;
use crate::codec::{Codec, Decode, Encode, Writer};
use crate::compiled::{Compiled, Parsed, Purpose};
use crate::error::{Error, Result};
use crate::framing::Body;
use crate::registry::Registry;
use crate::schema::{Schema, SchemaType};

/// The format of a [`Codec`] for the serde type `T` in JSON. See [`Registry::json`].
pub struct Json<T>(PhantomData<fn(T) -> T>);

impl Registry {
    /// A codec for `T`, which `schema` describes. What is written is checked against the schema; what is read only has
    /// to deserialize.
    ///
    /// # Errors
    ///
    /// Fails if the schema does not parse.
    pub fn json<T>(&self, schema: Schema) -> Result<Codec<Json<T>>> {
        let title = as_json_schema(&Compiled::new(&schema, Purpose::Write)?)?.title.clone();
        Ok(Codec::new(self, Json(PhantomData), Some(schema), title))
    }
}

fn as_json_schema(schema: &Compiled) -> Result<&JsonSchema> {
    match &schema.parsed {
        Parsed::JsonSchema(schema) => Ok(schema),
        _ => Err(schema.mismatch(SchemaType::Json)),
    }
}

impl<T: DeserializeOwned> Decode for Json<T> {
    type Output = T;

    #[inline]
    fn decode_body(&self, schema: &Compiled, body: Body<'_>) -> Result<T> {
        match schema.parsed {
            Parsed::Json => serde_json::from_slice(body.bytes).map_err(Error::data),
            _ => Err(schema.mismatch(SchemaType::Json)),
        }
    }
}

impl<T: Serialize> Encode for Json<T> {
    type Input = T;

    fn encode_body(&self, writer: &Writer, value: &T, out: &mut Vec<u8>) -> Result<()> {
        as_json_schema(&writer.schema)?
            .write_json(&serde_json::to_string(value).map_err(Error::data)?, out)
    }
}

impl<T> fmt::Debug for Json<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Json")
    }
}
