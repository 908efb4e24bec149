//! The parsers that `fuzz/targets/schemas.rs` checks. Nothing else may use this module.

use crate::codec::Decode;
use crate::compiled::{Compiled, Purpose};
use crate::{Dynamic, Result, Schema, framing};

/// A schema, parsed as if a registry had given it.
#[derive(Debug)]
pub struct Parsed(Compiled);

impl Parsed {
    pub fn new(schema: &Schema) -> Result<Self> {
        Compiled::new(schema, Purpose::Read).map(Self)
    }

    /// The JSON of a framed record, whichever schema it names.
    pub fn decode(&self, header: Option<&[u8]>, payload: &[u8]) -> Result<String> {
        Dynamic.decode_body(&self.0, framing::parse(header, payload)?.1)
    }

    /// The Avro datum that `json` is written as.
    #[cfg(feature = "avro")]
    pub fn encode(&self, json: &str) -> Result<Vec<u8>> {
        let mut datum = Vec::new();
        crate::avro::as_avro(&self.0)?.write_json(json, &mut datum)?;
        Ok(datum)
    }

    /// The JSON of an Avro datum of this schema, read as one of `reader`.
    #[cfg(feature = "avro")]
    pub fn resolve(&self, reader: &Self, datum: &[u8]) -> Result<String> {
        let (reader, writer) = (crate::avro::as_avro(&reader.0)?, crate::avro::as_avro(&self.0)?);
        // This type takes most values, but not all.
        let _ = reader.deserialize::<serde_json::Value>(writer, datum);
        writer.to_json(datum)?;
        reader.to_json(&reader.resolve(writer, datum)?)
    }
}
