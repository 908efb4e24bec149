//! Records of any schema, as JSON text.

use serde::de::IgnoredAny;

use crate::codec::{Codec, Decode, Encode, Writer};
use crate::compiled::{Compiled, Parsed};
use crate::error::{Error, Result};
use crate::framing::Body;
use crate::registry::Registry;

/// The format of a [`Codec`] that has no Rust type: any record is one line of JSON. See [`Registry::dynamic`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Dynamic;

impl Registry {
    /// A codec that decodes a record of any schema to one line of plain JSON, and encodes such JSON with the
    /// [latest](crate::WriterSchema::Latest) schema of the subject.
    ///
    /// | In the schema | In JSON |
    /// |---|---|
    /// | A union | Its value alone. For encoding, the first branch that fits is taken |
    /// | Bytes | Base64 |
    /// | A date, time or timestamp | RFC 3339 text; the number is accepted too |
    /// | An Avro decimal | Its digits, in a string |
    /// | A float that is no number | `"NaN"`, `"Infinity"` or `"-Infinity"` |
    /// | A Protobuf field | Its name in the `.proto` file, shown even at its default value |
    pub fn dynamic(&self) -> Codec<Dynamic> {
        Codec::new(self, Dynamic, None, None)
    }
}

impl Codec<Dynamic> {
    /// The Protobuf message that is written, by its full name. Default: the first in the file.
    pub fn message(self, name: impl Into<String>) -> Self {
        self.with_record_name(name.into())
    }
}

impl Decode for Dynamic {
    type Output = String;

    fn decode_body(&self, schema: &Compiled, body: Body<'_>) -> Result<String> {
        match &schema.parsed {
            #[cfg(feature = "avro")]
            Parsed::Avro(schema) => schema.to_json(body.bytes),
            #[cfg(feature = "protobuf")]
            Parsed::Protobuf(file) => file.to_json(body),
            #[cfg(feature = "json-schema")]
            Parsed::JsonSchema(_) => one_line(body.bytes),
            Parsed::Json => one_line(body.bytes),
        }
    }
}

/// Keeps the text, and so the order of fields and every digit.
fn one_line(json: &[u8]) -> Result<String> {
    let json = str::from_utf8(json).map_err(Error::data)?;
    serde_json::from_str::<IgnoredAny>(json).map_err(Error::data)?;
    // In valid JSON these stand only between tokens.
    Ok(json.trim().replace(['\n', '\r', '\t'], ""))
}

impl Encode for Dynamic {
    type Input = str;

    #[cfg_attr(
        not(any(feature = "avro", feature = "protobuf", feature = "json-schema")),
        expect(unused_variables)
    )]
    fn encode_body(&self, writer: &Writer, json: &str, out: &mut Vec<u8>) -> Result<()> {
        match &writer.schema.parsed {
            #[cfg(feature = "avro")]
            Parsed::Avro(schema) => schema.write_json(json, out),
            #[cfg(feature = "protobuf")]
            Parsed::Protobuf(file) => file.write_json(writer.message, json, out),
            #[cfg(feature = "json-schema")]
            Parsed::JsonSchema(schema) => schema.write_json(json, out),
            Parsed::Json => Err(Error::config("the schema was not parsed for writing")),
        }
    }
}
