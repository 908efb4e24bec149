//! How far a record may grow as it is decoded. Whoever can write to a topic or a subject could otherwise make a few
//! bytes fill the memory or the stack of every reader.

use std::io;

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use crate::error::{Error, Result};

/// Levels of values within values. Protobuf's parsers have the same limit.
pub(crate) const MAX_DEPTH: usize = 100;

/// The bytes that a record of `length` bytes may take once decoded. A null field of one byte takes about a hundred.
#[inline]
pub(crate) fn max_decoded(length: usize) -> usize {
    length.saturating_mul(512).saturating_add(1 << 20).min(256 << 20)
}

pub(crate) const TOO_DEEP: &str = "it is nested over 100 levels deep";
pub(crate) const TOO_LARGE: &str =
    "decoded, it would take over 512 times its size, or over 256 MiB";

/// The JSON of `value`, which was decoded from `length` bytes.
pub(crate) fn to_json(value: &impl Serialize, length: usize) -> Result<String> {
    let output = LimitedSize { json: Vec::new(), limit: max_decoded(length) };
    let mut serializer = Serializer::with_formatter(output, LimitedDepth(0));
    value.serialize(&mut serializer).map_err(Error::data)?;
    String::from_utf8(serializer.into_inner().json).map_err(Error::data)
}

struct LimitedSize {
    json: Vec<u8>,
    limit: usize,
}

impl io::Write for LimitedSize {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.json.len() + bytes.len() > self.limit {
            return Err(io::Error::other(TOO_LARGE));
        }
        self.json.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Protobuf's `Any` is decoded only as it is printed, so no parser has counted its levels.
struct LimitedDepth(usize);

impl Formatter for LimitedDepth {
    fn begin_object<W: io::Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.0 += 1;
        if self.0 > MAX_DEPTH {
            return Err(io::Error::other(TOO_DEEP));
        }
        writer.write_all(b"{")
    }

    fn end_object<W: io::Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.0 -= 1;
        writer.write_all(b"}")
    }
}
