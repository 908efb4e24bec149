//! Protobuf as the types that prost generates.

use std::fmt;
use std::marker::PhantomData;

use super::ProtoFile;
use crate::codec::{Codec, Decode, Encode, Writer};
use crate::compiled::{Compiled, Parsed, Purpose};
use crate::error::{Error, Result};
use crate::framing::Body;
use crate::registry::Registry;
use crate::schema::{Schema, SchemaType};

/// The format of a [`Codec`] for the prost type `T`. See [`Registry::protobuf`].
pub struct Protobuf<T> {
    /// The message's, without its package.
    name: Box<str>,
    value: PhantomData<fn(T) -> T>,
}

impl Registry {
    /// A codec for `T`, which is the `message` of that full name in `schema`.
    ///
    /// A record of a message with another name is refused, since its bytes might well parse as a `T`. The package may
    /// differ.
    ///
    /// # Errors
    ///
    /// Fails if the schema does not parse, or has no such message.
    pub fn protobuf<T>(&self, schema: Schema, message: &str) -> Result<Codec<Protobuf<T>>> {
        let own = Compiled::new(&schema, Purpose::Write)?;
        let file = as_protobuf(&own)?;
        let message = file.message(file.position_of(Some(message))?);
        let format = Protobuf { name: message.name.clone(), value: PhantomData };
        Ok(Codec::new(self, format, Some(schema), Some(message.full_name().to_owned())))
    }
}

#[inline]
fn as_protobuf(schema: &Compiled) -> Result<&ProtoFile> {
    match &schema.parsed {
        Parsed::Protobuf(file) => Ok(file),
        _ => Err(schema.mismatch(SchemaType::Protobuf)),
    }
}

impl<T: prost::Message + Default> Decode for Protobuf<T> {
    type Output = T;

    #[inline]
    fn decode_body(&self, schema: &Compiled, body: Body<'_>) -> Result<T> {
        let (message, bytes) = as_protobuf(schema)?.split(body)?;
        if message.name != self.name {
            return Err(Error::data(format_args!(
                "it is a `{}`, not a `{}`",
                message.full_name(),
                self.name
            )));
        }
        T::decode(bytes).map_err(Error::data)
    }
}

impl<T: prost::Message> Encode for Protobuf<T> {
    type Input = T;

    fn encode_body(&self, writer: &Writer, value: &T, out: &mut Vec<u8>) -> Result<()> {
        as_protobuf(&writer.schema)?;
        value.encode(out).map_err(Error::data)
    }
}

impl<T> fmt::Debug for Protobuf<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Protobuf").field(&self.name).finish()
    }
}
