use super::varint;

/// Consumes a slice from the front. Each method gives `None` if the bytes do not hold its field.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct SliceReader<'a>(pub(super) &'a [u8]);

impl<'a> SliceReader<'a> {
    #[inline]
    pub(super) fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    #[inline]
    pub(super) fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    #[inline]
    pub(super) fn i16(&mut self) -> Option<i16> {
        self.array().map(i16::from_be_bytes)
    }

    #[inline]
    pub(super) fn i32(&mut self) -> Option<i32> {
        self.array().map(i32::from_be_bytes)
    }

    #[inline]
    pub(super) fn i64(&mut self) -> Option<i64> {
        self.array().map(i64::from_be_bytes)
    }

    #[inline(always)]
    pub(super) fn varint(&mut self) -> Option<i64> {
        let (value, rest) = varint::get(self.0)?;
        self.0 = rest;
        Some(value)
    }

    /// Bytes after a varint length. The inner `None` is Kafka's null.
    #[inline(always)]
    pub(super) fn varint_bytes(&mut self) -> Option<Option<&'a [u8]>> {
        let len = self.varint()?;
        self.nullable(len)
    }

    /// Bytes after a four-byte length. The inner `None` is Kafka's null.
    pub(super) fn i32_bytes(&mut self) -> Option<Option<&'a [u8]>> {
        let len = self.i32()?;
        self.nullable(len.into())
    }

    #[inline]
    fn nullable(&mut self, len: i64) -> Option<Option<&'a [u8]>> {
        match len {
            -1 => Some(None),
            _ => self.take(usize::try_from(len).ok()?).map(Some),
        }
    }
}
