//! Reads values from untrusted bytes.

use bytes::Bytes;

use super::error::{FieldError, Reason};
use super::schema::Field;
use super::uuid::Uuid;

/// How many bytes of array elements one byte of a message may stand for.
///
/// A struct of 100 bytes can be encoded in four, so a count that fits the input can still ask for
/// far too much. The densest real replies, idle partitions in `Fetch` and `Metadata`, need about 5.
const MAX_AMPLIFICATION: usize = 16;
/// Allowed on top of that, so that small messages never meet the limit.
const BASE_MEMORY: usize = 64 * 1024;

pub(super) type Result<T> = std::result::Result<T, FieldError>;

/// A value that can be read.
pub(super) trait Decode: Sized {
    fn decode(reader: &mut Reader<'_>, field: &Field) -> Result<Self>;

    /// As written for structs, which have a marker byte. Other types have a length of -1.
    fn decode_nullable(reader: &mut Reader<'_>, field: &Field) -> Result<Option<Self>> {
        if field.is_nullable_in(reader.version) && i8::decode(reader, field)? < 0 {
            return Ok(None);
        }
        Self::decode(reader, field).map(Some)
    }
}

/// A cursor over one message in one version.
pub(super) struct Reader<'a> {
    whole: &'a Bytes,
    /// Always a part of `whole`.
    rest: &'a [u8],
    version: i16,
    flexible: bool,
    /// The memory that arrays may still take.
    memory_left: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn new(whole: &'a Bytes, version: i16, flexible: bool) -> Self {
        let memory_left = whole.len().saturating_mul(MAX_AMPLIFICATION).saturating_add(BASE_MEMORY);
        Self { whole, rest: whole, version, flexible, memory_left }
    }

    pub(super) fn message<T: Decode>(&mut self) -> Result<T> {
        T::decode(self, &Field::MESSAGE)
    }

    /// Leaves `value` alone if this version lacks the field.
    pub(super) fn field<T: Decode>(&mut self, field: &Field, value: &mut T) -> Result<()> {
        if field.is_in(self.version) {
            *value = T::decode(self, field).map_err(|error| error.in_field(field.name))?;
        }
        Ok(())
    }

    /// Shows `visit` each tag, with this reader confined to its value. What it leaves is skipped.
    pub(super) fn tagged_fields(
        &mut self,
        visit: &mut dyn FnMut(u32, &mut Self) -> Result<()>,
    ) -> Result<()> {
        if !self.flexible {
            return Ok(());
        }
        let in_tags = |error: FieldError| error.in_field("tagged_fields");
        for _ in 0..self.varint().map_err(in_tags)? {
            let (tag, value) = self.tag_and_value().map_err(in_tags)?;
            let after = std::mem::replace(&mut self.rest, value);
            visit(tag, self)?;
            self.rest = after;
        }
        Ok(())
    }

    fn tag_and_value(&mut self) -> Result<(u32, &'a [u8])> {
        let tag = self.varint()?;
        let length = self.varint()?;
        Ok((tag, self.take(length as usize)?))
    }

    fn elements<T: Decode>(&mut self, count: usize, field: &Field) -> Result<Vec<T>> {
        let left = self.rest.len();
        if count > left {
            return Err(Reason::Count { count, left }.into());
        }
        let memory = count.saturating_mul(size_of::<T>());
        self.memory_left =
            self.memory_left.checked_sub(memory).ok_or(Reason::Amplified { count })?;

        // Reserve no more than the size of the input. The vector grows as elements decode.
        let mut elements = Vec::with_capacity(count.min(left / size_of::<T>().max(1)));
        for _ in 0..count {
            elements.push(T::decode(self, field)?);
        }
        Ok(elements)
    }

    /// Reads a compact length, or else an `L`. `None` is null.
    fn length<L: Decode + Into<i32>>(&mut self, field: &Field) -> Result<Option<usize>> {
        if self.flexible && field.flexible {
            return Ok((self.varint()? as usize).checked_sub(1));
        }
        match L::decode(self, field)?.into() {
            -1 => Ok(None),
            length @ 0.. => Ok(Some(length as usize)),
            length => Err(Reason::NegativeLength(length).into()),
        }
    }

    fn varint(&mut self) -> Result<u32> {
        let mut value = 0_u64;
        for shift in [0, 7, 14, 21, 28] {
            let [byte] = self.array()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return u32::try_from(value).map_err(|_| Reason::Varint.into());
            }
        }
        Err(Reason::Varint.into())
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (taken, rest) = self.rest.split_first_chunk().ok_or_else(|| self.truncated(N))?;
        self.rest = rest;
        Ok(*taken)
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..length).ok_or_else(|| self.truncated(length))
    }

    fn truncated(&self, needed: usize) -> FieldError {
        Reason::Truncated { needed, left: self.rest.len() }.into()
    }
}

macro_rules! decode_numbers {
    ($($number:ty),*) => {$(
        impl Decode for $number {
            fn decode(reader: &mut Reader<'_>, _: &Field) -> Result<Self> {
                reader.array().map(Self::from_be_bytes)
            }
        }
    )*};
}

decode_numbers!(i8, i16, i32, i64, f64);

impl Decode for bool {
    fn decode(reader: &mut Reader<'_>, _: &Field) -> Result<Self> {
        reader.array().map(|[byte]| byte != 0)
    }
}

impl Decode for Uuid {
    fn decode(reader: &mut Reader<'_>, _: &Field) -> Result<Self> {
        reader.array().map(Self)
    }
}

impl Decode for String {
    fn decode(reader: &mut Reader<'_>, field: &Field) -> Result<Self> {
        Self::decode_nullable(reader, field).map(Option::unwrap_or_default)
    }

    fn decode_nullable(reader: &mut Reader<'_>, field: &Field) -> Result<Option<Self>> {
        let Some(length) = reader.length::<i16>(field)? else { return Ok(None) };
        let text = str::from_utf8(reader.take(length)?).or(Err(Reason::Utf8))?;
        Ok(Some(text.to_owned()))
    }
}

impl Decode for Bytes {
    fn decode(reader: &mut Reader<'_>, field: &Field) -> Result<Self> {
        Self::decode_nullable(reader, field).map(Option::unwrap_or_default)
    }

    fn decode_nullable(reader: &mut Reader<'_>, field: &Field) -> Result<Option<Self>> {
        let Some(length) = reader.length::<i32>(field)? else { return Ok(None) };
        Ok(Some(reader.whole.slice_ref(reader.take(length)?)))
    }
}

impl<T: Decode> Decode for Vec<T> {
    fn decode(reader: &mut Reader<'_>, field: &Field) -> Result<Self> {
        Self::decode_nullable(reader, field).map(Option::unwrap_or_default)
    }

    fn decode_nullable(reader: &mut Reader<'_>, field: &Field) -> Result<Option<Self>> {
        let Some(count) = reader.length::<i32>(field)? else { return Ok(None) };
        reader.elements(count, field).map(Some)
    }
}

impl<T: Decode> Decode for Option<T> {
    fn decode(reader: &mut Reader<'_>, field: &Field) -> Result<Self> {
        T::decode_nullable(reader, field)
    }
}
