//! Messages that group members exchange inside other messages' byte fields.

use bytes::Bytes;

use super::error::{DecodeError, EncodeError, FieldError, Reason};
use super::reader::{Decode, Reader};
use super::schema::Field;
use super::writer::{Encode, Writer};

const VERSION: Field = Field::named("version");

/// A message that the broker passes on unread, prefixed with its own version.
#[expect(private_bounds, reason = "only generated messages implement it")]
pub trait Embedded: Encode + Decode {
    /// Kafka's name for it.
    const NAME: &'static str;
    /// The newest version. The oldest is 0.
    const MAX_VERSION: i16;

    /// Writes the version and the message.
    ///
    /// # Errors
    /// If the version is unknown, or a value does not fit its field.
    fn to_bytes(&self, version: i16) -> Result<Bytes, EncodeError> {
        let failed = |error| EncodeError::new(Self::NAME, version, error);
        if !(0..=Self::MAX_VERSION).contains(&version) {
            return Err(failed(Reason::Version { min: 0, max: Self::MAX_VERSION }.into()));
        }
        let mut writer = Writer::new(version, false);
        writer.field(&VERSION, &version).map_err(failed)?;
        writer.message(self).map_err(failed)?;
        Ok(writer.into_chunks().concat().into())
    }

    /// Reads a message, and the version that it was read as.
    ///
    /// Versions only ever append fields, so a newer one is read as [`Self::MAX_VERSION`] and the
    /// rest is ignored.
    ///
    /// # Errors
    /// If the bytes are malformed or cut short. No bytes at all, which is how a coordinator says
    /// that it holds no assignment, are an error too.
    fn from_bytes(bytes: &Bytes) -> Result<(Self, i16), DecodeError> {
        let mut version = 0;
        let read = |version: &mut i16| -> Result<Self, FieldError> {
            Reader::new(bytes, 0, false).field(&VERSION, version)?;
            if *version < 0 {
                return Err(Reason::Version { min: 0, max: Self::MAX_VERSION }.into());
            }
            *version = Self::MAX_VERSION.min(*version);
            Reader::new(&bytes.slice(size_of::<i16>()..), *version, false).message()
        };
        match read(&mut version) {
            Ok(message) => Ok((message, version)),
            Err(error) => Err(DecodeError::new(Self::NAME, version, error)),
        }
    }
}
