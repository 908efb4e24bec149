//! Writes values, sharing the large ones instead of copying them.

use bytes::{BufMut, Bytes};

use super::error::{FieldError, Reason};
use super::schema::Field;
use super::uuid::Uuid;

/// Below this, a copy costs less than two more entries in a vectored write.
const MIN_SHARED_BYTES: usize = 4096;
/// Enough for most requests to need one allocation.
const INITIAL_CAPACITY: usize = 256;

pub(super) type Result = std::result::Result<(), FieldError>;

/// A value that can be written.
pub(super) trait Encode {
    fn encode(&self, writer: &mut Writer, field: &Field) -> Result;

    /// How its length is written. A struct has none, and shows null by a marker byte instead.
    fn prefix() -> Option<LengthPrefix>
    where
        Self: Sized,
    {
        None
    }
}

/// The width of a length outside flexible versions. Its limit holds inside them too.
#[derive(Clone, Copy)]
pub(super) enum LengthPrefix {
    Short,
    Long,
}

/// A tag, its field, and its value unless that is the default.
pub(super) type Tagged<'a> = (u32, &'a Field, Option<&'a dyn Encode>);

/// One message in one version, as far as it has been written.
#[derive(Clone)]
pub(super) struct Writer {
    copied: Vec<u8>,
    /// Each belongs before the given index of `copied`.
    shared: Vec<(usize, Bytes)>,
    version: i16,
    flexible: bool,
}

impl Writer {
    pub(super) fn new(version: i16, flexible: bool) -> Self {
        Self { copied: Vec::with_capacity(INITIAL_CAPACITY), shared: Vec::new(), version, flexible }
    }

    pub(super) fn message<T: Encode + ?Sized>(&mut self, message: &T) -> Result {
        message.encode(self, &Field::MESSAGE)
    }

    /// Writes nothing if this version lacks the field.
    pub(super) fn field<T: Encode + ?Sized>(&mut self, field: &Field, value: &T) -> Result {
        if !field.is_in(self.version) {
            return Ok(());
        }
        value.encode(self, field).map_err(|error| error.in_field(field.name))
    }

    /// Ends a struct. The tags must ascend.
    pub(super) fn tagged_fields(&mut self, fields: &[Tagged<'_>]) -> Result {
        if !self.flexible {
            return Ok(());
        }
        let version = self.version;
        let present = fields
            .iter()
            .filter(|(_, field, _)| field.is_in(version))
            .filter_map(|&(tag, field, value)| Some((tag, field, value?)));
        self.varint(present.clone().count());
        for (tag, field, value) in present {
            let mut inner = Self::new(version, true);
            inner.field(field, value)?;
            self.varint(tag as usize);
            self.varint(inner.len());
            for chunk in inner.into_chunks() {
                self.bytes(&chunk);
            }
        }
        Ok(())
    }

    pub(super) fn len(&self) -> usize {
        self.copied.len() + self.shared.iter().map(|(_, bytes)| bytes.len()).sum::<usize>()
    }

    /// Fills in a number that was written as a placeholder, ahead of anything shared.
    pub(super) fn overwrite(&mut self, at: usize, value: i32) {
        (&mut self.copied[at..]).put_i32(value);
    }

    pub(super) fn into_chunks(self) -> Vec<Bytes> {
        let mut chunks = Vec::with_capacity(2 * self.shared.len() + 1);
        let mut copied = Bytes::from(self.copied);
        let mut done = 0;
        for (at, shared) in self.shared {
            chunks.extend([copied.split_to(at - done), shared]);
            done = at;
        }
        chunks.push(copied);
        chunks.retain(|chunk| !chunk.is_empty());
        chunks
    }

    fn bytes(&mut self, bytes: &Bytes) {
        if bytes.len() >= MIN_SHARED_BYTES {
            self.shared.push((self.copied.len(), bytes.clone()));
        } else {
            self.copied.extend_from_slice(bytes);
        }
    }

    /// `None` is null.
    fn length(&mut self, length: Option<usize>, prefix: LengthPrefix, field: &Field) -> Result {
        let limit = match prefix {
            LengthPrefix::Short => i16::MAX as usize,
            LengthPrefix::Long => i32::MAX as usize,
        };
        if let Some(length) = length.filter(|&length| length > limit) {
            return Err(Reason::TooLong { length, limit }.into());
        }
        match prefix {
            _ if self.flexible && field.flexible => self.varint(length.map_or(0, |n| n + 1)),
            LengthPrefix::Short => self.copied.put_i16(length.map_or(-1, |n| n as i16)),
            LengthPrefix::Long => self.copied.put_i32(length.map_or(-1, |n| n as i32)),
        }
        Ok(())
    }

    fn varint(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.copied.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.copied.push(value as u8);
    }
}

macro_rules! encode_numbers {
    ($($number:ty),*) => {$(
        impl Encode for $number {
            fn encode(&self, writer: &mut Writer, _: &Field) -> Result {
                writer.copied.extend_from_slice(&self.to_be_bytes());
                Ok(())
            }
        }
    )*};
}

encode_numbers!(i8, i16, i32, i64, f64);

impl Encode for bool {
    fn encode(&self, writer: &mut Writer, field: &Field) -> Result {
        i8::from(*self).encode(writer, field)
    }
}

impl Encode for Uuid {
    fn encode(&self, writer: &mut Writer, _: &Field) -> Result {
        writer.copied.extend_from_slice(&self.0);
        Ok(())
    }
}

impl Encode for str {
    fn encode(&self, writer: &mut Writer, field: &Field) -> Result {
        writer.length(Some(self.len()), LengthPrefix::Short, field)?;
        writer.copied.extend_from_slice(self.as_bytes());
        Ok(())
    }
}

impl Encode for String {
    fn encode(&self, writer: &mut Writer, field: &Field) -> Result {
        self.as_str().encode(writer, field)
    }

    fn prefix() -> Option<LengthPrefix> {
        Some(LengthPrefix::Short)
    }
}

impl Encode for Bytes {
    fn encode(&self, writer: &mut Writer, field: &Field) -> Result {
        writer.length(Some(self.len()), LengthPrefix::Long, field)?;
        writer.bytes(self);
        Ok(())
    }

    fn prefix() -> Option<LengthPrefix> {
        Some(LengthPrefix::Long)
    }
}

impl<T: Encode> Encode for Vec<T> {
    fn encode(&self, writer: &mut Writer, field: &Field) -> Result {
        writer.length(Some(self.len()), LengthPrefix::Long, field)?;
        self.iter().try_for_each(|element| element.encode(writer, field))
    }

    fn prefix() -> Option<LengthPrefix> {
        Some(LengthPrefix::Long)
    }
}

impl<T: Encode> Encode for Option<T> {
    fn encode(&self, writer: &mut Writer, field: &Field) -> Result {
        let nullable = field.is_nullable_in(writer.version);
        match (self, T::prefix()) {
            (None, _) if !nullable => Err(Reason::Null.into()),
            (None, Some(prefix)) => writer.length(None, prefix, field),
            (None, None) => (-1_i8).encode(writer, field),
            (Some(value), None) if nullable => {
                1_i8.encode(writer, field)?;
                value.encode(writer, field)
            }
            (Some(value), _) => value.encode(writer, field),
        }
    }
}
