//! Decoding a request without trusting its array lengths.
//!
//! kafka-protocol allocates for whatever length an array declares, and an allocation that fails
//! aborts the process. So it reads through a buffer that shows it no length beyond the request's.

use std::ops::Range;

use bytes::{Buf, Bytes, TryGetError};
use kafka_protocol::protocol::Decodable;
use kafka_protocol::protocol::buf::ByteBuf;

/// A tag is a varint too, and may rightly exceed the bytes that are left.
const MAX_TAG: usize = u16::MAX as usize;

/// `None` if the request is malformed.
pub(super) fn request<R: Decodable>(body: &Bytes, version: i16, flexible: bool) -> Option<R> {
    let decode =
        |clamps| R::decode(&mut LengthCheckedBuf { rest: body.clone(), clamps }, version).ok();
    if !flexible {
        // Here a length looks like any other `i32`, so a trial run clamps them all. That spoils
        // the other values, but it gets to the end only if every length was true.
        decode(true)?;
    }
    decode(false)
}

struct LengthCheckedBuf {
    rest: Bytes,
    clamps: bool,
}

impl Buf for LengthCheckedBuf {
    fn remaining(&self) -> usize {
        self.rest.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.rest
    }

    fn advance(&mut self, count: usize) {
        self.rest.advance(count);
    }

    fn try_get_i32(&mut self) -> Result<i32, TryGetError> {
        let value = self.rest.try_get_i32()?;
        let too_long = i32::try_from(self.rest.len() + 1).unwrap_or(i32::MAX);
        Ok(if self.clamps { value.min(too_long) } else { value })
    }

    /// Only varints and booleans are read by the byte, and a boolean is a small varint.
    fn try_get_u8(&mut self) -> Result<u8, TryGetError> {
        let mut requested = 0_usize;
        let available = self.rest.len();
        for (index, byte) in self.rest.iter().take(5).enumerate() {
            requested |= usize::from(byte & 0x7f) << (7 * index);
            if *byte < 0x80 {
                break;
            }
        }
        if requested > available.max(MAX_TAG) {
            return Err(TryGetError { requested, available });
        }
        self.rest.try_get_u8()
    }
}

impl ByteBuf for LengthCheckedBuf {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.rest.slice(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.rest.split_to(size)
    }
}
