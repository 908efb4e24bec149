//! Protobuf without a registry.

use super::ProtoFile;
use crate::error::{Error, Result};
use crate::framing;
use crate::schema::Schema;

/// One Protobuf message to and from JSON, for topics that have no registry. The JSON is that of
/// [`Registry::dynamic`](crate::Registry::dynamic).
#[derive(Debug)]
pub struct BareProtobuf {
    file: ProtoFile,
    message: usize,
}

impl BareProtobuf {
    /// For the `message` of that name in `schema`, or for `None` the first.
    ///
    /// # Errors
    ///
    /// Fails if the schema does not parse, or has no such message.
    pub fn new(schema: &Schema, message: Option<&str>) -> Result<Self> {
        let file = ProtoFile::parse(schema)?;
        Ok(Self { message: file.position_of(message)?, file })
    }

    /// Decodes `bytes` to one line of JSON. If they have a registry's prefix, which no message can begin with, it is
    /// passed over.
    ///
    /// # Errors
    ///
    /// Fails if they are not such a message.
    pub fn decode(&self, mut bytes: &[u8]) -> Result<String> {
        if let Ok((_, body)) = framing::parse(None, bytes) {
            bytes =
                skip_indexes(body.bytes).ok_or_else(|| Error::data("it ends within its prefix"))?;
        }
        self.file.message(self.message).to_json(bytes)
    }

    /// Encodes `json`, with no prefix.
    ///
    /// # Errors
    ///
    /// Fails if it does not match the message.
    pub fn encode(&self, json: &str) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.file.write_json(self.message, json, &mut bytes)?;
        Ok(bytes)
    }
}

/// They count the messages of the registry's file, which need not be this one.
fn skip_indexes(mut bytes: &[u8]) -> Option<&[u8]> {
    for _ in 0..framing::take_zigzag(&mut bytes)? {
        framing::take_zigzag(&mut bytes)?;
    }
    Some(bytes)
}
