//! Whole requests and replies: the length prefix, the header and the body.

use std::fmt;

use bytes::Bytes;

use super::api::{Api, Request, Response};
use super::error::{DecodeError, EncodeError, FieldError, Reason};
use super::generated::api_versions::ApiVersionsRequest;
use super::reader::Reader;
use super::schema::Field;
use super::writer::{Encode, Writer};

const LENGTH_AT: usize = 0;
const CORRELATION_ID_AT: usize = 8;
const CORRELATION_ID: Field = Field::named("correlation_id");
/// Never compact, so that a broker can read the header of a version that it does not know.
const CLIENT_ID: Field = Field { flexible: false, ..Field::named("client_id") };

/// The error code `UNSUPPORTED_VERSION`.
const UNSUPPORTED_VERSION: [u8; 2] = [0, 35];
/// An `ApiVersions` v0 body with that code and an empty list.
const EMPTY_UNSUPPORTED_VERSION_BODY: &[u8] = &[0, 35, 0, 0, 0, 0];

/// Encodes a request with its length prefix and header.
///
/// Byte fields of 4 KiB or more are shared with `request`, not copied.
///
/// # Errors
/// If the version is unknown, a value is too long, or a field is null where it may not be.
pub fn encode<R: Request>(
    request: &R,
    version: i16,
    client_id: &str,
) -> Result<Frame, EncodeError> {
    write_request(&R::API, request, version, client_id)
        .map_err(|error| EncodeError::new(R::API.name, version, error))
}

/// Decodes the reply to an `R`: everything after the length prefix, from the correlation id on.
///
/// Byte fields are slices of `reply`. Unknown tags and trailing bytes are skipped, and a null where
/// the schema allows none reads as empty, because some brokers send one beside an error code.
///
/// A broker that refuses the version of an `ApiVersions` request answers in the layout of v0. That
/// reply always decodes, with error code 35 and, if its list cannot be read, an empty one.
///
/// # Errors
/// If the version is unknown, or the reply is malformed or cut short.
pub fn decode<R: Request>(reply: Bytes, version: i16) -> Result<R::Response, DecodeError> {
    read_response(&R::API, &reply, version)
        .map_err(|error| DecodeError::new(R::API.name, version, error))
}

/// An encoded request that lacks only its correlation id.
#[derive(Clone)]
pub struct Frame(Writer);

impl Frame {
    /// Its size on the wire, length prefix included.
    #[expect(clippy::len_without_is_empty, reason = "a frame always has a header")]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Stamps the id, and gives the pieces to write in order. None is empty.
    pub fn into_chunks(mut self, correlation_id: i32) -> Vec<Bytes> {
        self.0.overwrite(CORRELATION_ID_AT, correlation_id);
        self.0.into_chunks()
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Frame").field("len", &self.len()).finish_non_exhaustive()
    }
}

fn write_request(
    api: &Api,
    request: &dyn Encode,
    version: i16,
    client_id: &str,
) -> Result<Frame, FieldError> {
    check_version(api, version)?;
    let mut writer = Writer::new(version, api.is_flexible(version));
    writer.field(&Field::named("length"), &0_i32)?;
    writer.field(&Field::named("api_key"), &api.key)?;
    writer.field(&Field::named("api_version"), &version)?;
    writer.field(&CORRELATION_ID, &0_i32)?;
    writer.field(&CLIENT_ID, client_id)?;
    writer.tagged_fields(&[])?;
    writer.message(request)?;

    let length = writer.len() - size_of::<i32>();
    let too_long = Reason::TooLong { length, limit: i32::MAX as usize };
    writer.overwrite(LENGTH_AT, i32::try_from(length).or(Err(too_long))?);
    Ok(Frame(writer))
}

fn read_response<T: Response>(api: &Api, reply: &Bytes, version: i16) -> Result<T, FieldError> {
    check_version(api, version)?;
    let mut reader = Reader::new(reply, version, api.is_flexible(version));
    reader.field(&CORRELATION_ID, &mut 0_i32)?;

    // The header of this one reply never changes: it is read before any version is agreed.
    if api.key == ApiVersionsRequest::API.key {
        let body = reply.slice(size_of::<i32>()..);
        if body.starts_with(&UNSUPPORTED_VERSION) {
            let as_v0 = |body| Reader::new(&body, 0, false).message();
            return as_v0(body)
                .or_else(|_| as_v0(Bytes::from_static(EMPTY_UNSUPPORTED_VERSION_BODY)));
        }
    } else {
        reader.tagged_fields(&mut |_, _| Ok(())).map_err(|error| error.in_field("header"))?;
    }
    reader.message()
}

fn check_version(api: &Api, version: i16) -> Result<(), Reason> {
    if !api.supports(version) {
        return Err(Reason::Version { min: api.min_version, max: api.max_version });
    }
    Ok(())
}
