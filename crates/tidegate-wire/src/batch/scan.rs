use super::header::{self, layout};
use super::reader::SliceReader;
use super::{BatchHeader, Error, legacy};

/// The bytes of a batch, of any version, that tell its size.
pub const PREFIX_SIZE: usize = layout::AFTER_LENGTH;

/// The whole batches in a partition's fetched bytes, found by their headers alone.
///
/// Iteration ends after an error, and before a batch that the fetch's byte limit cut short.
#[derive(Clone, Debug)]
pub struct Batches<'a> {
    rest: &'a [u8],
    failed: bool,
}

/// The start of a batch whose end is missing. Its records must be fetched again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Truncated {
    /// The size of the whole batch, if enough of it arrived to say.
    pub size: Option<usize>,
}

/// One whole batch, still packed.
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    /// Its header, which only [`verify`](Self::verify) shows to be undamaged.
    pub header: BatchHeader,
    /// All its bytes, the header's included.
    pub bytes: &'a [u8],
}

impl<'a> Batches<'a> {
    /// Starts at the front of `records`, which must be the start of a batch.
    pub fn new(records: &'a [u8]) -> Self {
        Self { rest: records, failed: false }
    }

    /// The bytes after the last batch yielded.
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Whether what remains is only a part of a batch.
    pub fn truncated(&self) -> Option<Truncated> {
        let size = declared_size(self.rest).ok()?;
        let cut = !self.rest.is_empty() && size.is_none_or(|size| size > self.rest.len());
        cut.then_some(Truncated { size })
    }
}

impl<'a> Iterator for Batches<'a> {
    type Item = Result<Batch<'a>, Error>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.failed {
            return None;
        }
        let batch = Batch::first(self.rest).transpose()?;
        match &batch {
            Ok(batch) => self.rest = &self.rest[batch.bytes.len()..],
            Err(_) => self.failed = true,
        }
        Some(batch)
    }
}

impl<'a> Batch<'a> {
    /// The batch at the front of `records`, or `None` if they end before it does.
    #[inline(always)]
    pub fn first(records: &'a [u8]) -> Result<Option<Self>, Error> {
        // Only the length of a partial batch means anything: a broker that converts batches to an
        // older format pads its reply with one whose other fields are filler.
        let Some(bytes) = declared_size(records)?.and_then(|size| records.get(..size)) else {
            return Ok(None);
        };
        let header = match bytes[layout::MAGIC] as i8 {
            2 => BatchHeader::read(bytes)?,
            0 | 1 => legacy::header(bytes)?,
            magic => return Err(Error::UnknownMagic(magic)),
        };
        let last = header.base_offset.checked_add(header.last_offset_delta.into());
        if header.base_offset < 0 || last.is_none_or(|last| last == i64::MAX) {
            return Err(Error::MalformedBatch("its offsets are out of range"));
        }
        Ok(Some(Self { header, bytes }))
    }

    /// Checks the batch against its checksum, which covers all but the base offset and the
    /// leader epoch.
    #[inline]
    pub fn verify(&self) -> Result<(), Error> {
        let (position, computed) = match self.header.magic {
            2 => (layout::CRC, header::checksum(self.bytes)),
            _ => (layout::AFTER_LENGTH, legacy::checksum(self.bytes)),
        };
        let stored = i32_at(self.bytes, position).unwrap_or_default() as u32;
        if stored == computed { Ok(()) } else { Err(Error::Checksum { stored, computed }) }
    }
}

/// The size of the batch at the front of `records`, once they hold its [`PREFIX_SIZE`] bytes.
#[inline]
pub fn declared_size(records: &[u8]) -> Result<Option<usize>, Error> {
    match i32_at(records, layout::LENGTH) {
        None => Ok(None),
        Some(length @ legacy::MIN_LENGTH..) => Ok(Some(layout::AFTER_LENGTH + length as usize)),
        Some(_) => Err(Error::MalformedBatch("its length is too small to hold a header")),
    }
}

#[inline]
fn i32_at(bytes: &[u8], position: usize) -> Option<i32> {
    SliceReader(bytes.get(position..)?).i32()
}
