//! Reads the primitives of Avro's binary encoding.

use crate::error::Error;
use crate::framing::take_zigzag;

/// What is left of a datum.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a>(pub(super) &'a [u8]);

pub(super) struct TooShort;

impl<'a> Cursor<'a> {
    #[inline]
    pub(super) fn long(&mut self) -> Result<i64, TooShort> {
        take_zigzag(&mut self.0).ok_or(TooShort)
    }

    #[inline]
    pub(super) fn skip_varint(&mut self) -> Result<(), TooShort> {
        while *self.0.split_off_first().ok_or(TooShort)? >= 0x80 {}
        Ok(())
    }

    /// A length, or a position in an enum or a union.
    #[inline]
    pub(super) fn index(&mut self) -> Result<usize, TooShort> {
        usize::try_from(self.long()?).map_err(|_| TooShort)
    }

    #[inline]
    pub(super) fn take(&mut self, length: usize) -> Result<&'a [u8], TooShort> {
        self.0.split_off(..length).ok_or(TooShort)
    }

    #[inline]
    pub(super) fn sized(&mut self) -> Result<&'a [u8], TooShort> {
        let length = self.index()?;
        self.take(length)
    }

    pub(super) fn float(&mut self) -> Result<f32, TooShort> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(TooShort)?;
        self.0 = rest;
        Ok(f32::from_le_bytes(*bytes))
    }

    /// How many items the next block of an array or a map has. The last has none.
    #[inline]
    pub(super) fn block(&mut self) -> Result<usize, TooShort> {
        let count = self.long()?;
        if count < 0 {
            // The block's size in bytes, which the library does not use.
            self.skip_varint()?;
        }
        Ok(usize::try_from(count.unsigned_abs()).unwrap_or(usize::MAX))
    }
}

impl From<TooShort> for &'static str {
    fn from(_: TooShort) -> Self {
        "it ends before its schema does, or a length in it is wrong"
    }
}

impl From<TooShort> for Error {
    #[cold]
    fn from(too_short: TooShort) -> Self {
        Self::data(<&str>::from(too_short))
    }
}
