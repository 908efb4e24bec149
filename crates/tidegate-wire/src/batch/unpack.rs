use std::{fmt, mem};

use bytes::Bytes;

use super::codec::Decompressor;
use super::{
    Batch, BatchHeader, Codec, Control, Error, HEADER_SIZE, MAX_BATCH_SIZE, Record, Span, legacy,
};

#[cfg(feature = "count-unpacked")]
thread_local! {
    /// Whatever decompresses records adds to this, or the sweep cannot see its cost.
    static BYTES_UNPACKED: std::cell::Cell<u64> = const { std::cell::Cell::new(0) };
}

#[inline]
pub(super) fn count_unpacked(_bytes: usize) {
    #[cfg(feature = "count-unpacked")]
    BYTES_UNPACKED.set(BYTES_UNPACKED.get() + _bytes as u64);
}

/// Unpacks batches. It makes each codec's context on first use and keeps it, so keep this too.
///
/// The contexts are outside an unpacking's limit. LZ4 needs one block: 64 KiB for Kafka's usual
/// writers, and 4 MiB at most. Zstd reserves the window that a frame asks for, 2 MiB at the
/// default level and 128 MiB at most, but touches only about as much as the frame unpacks to.
#[derive(Default)]
pub struct Unpacker {
    pub(super) decompressor: Decompressor,
    /// The records of a compressed batch that is being joined.
    pub(super) joining: Vec<u8>,
}

impl Unpacker {
    /// Unpacks the batch at the front of `batch`, without verifying its checksum.
    ///
    /// Uncompressed records stay where they are, whatever their size. Others go into `spare`,
    /// which is taken, and grown to no more than `limit` bytes; records that need more fail with
    /// [`Error::TooLarge`]. [`Unpacked::into_buffer`] gives the buffer back.
    pub fn unpack(
        &mut self,
        mut batch: Bytes,
        limit: usize,
        spare: &mut Vec<u8>,
    ) -> Result<Unpacked, Error> {
        let found = Batch::first(&batch)?.ok_or(Error::MalformedBatch("its end is missing"))?;
        let mut header = found.header;
        let size = found.bytes.len();
        let limit = limit.min(MAX_BATCH_SIZE);
        batch.truncate(size);

        if header.magic < 2 {
            header = legacy::convert(&batch, &mut self.decompressor, limit, spare)?;
        } else {
            bytes::Buf::advance(&mut batch, HEADER_SIZE);
            if header.codec == Codec::None || batch.is_empty() {
                return Ok(Unpacked::new(header, batch, 0));
            }
            self.decompressor.decompress(header.codec, batch, limit, spare)?;
        }
        count_unpacked(spare.len());
        let capacity = spare.capacity();
        Ok(Unpacked::new(header, mem::take(spare).into(), capacity))
    }

    /// The bytes that this thread has unpacked. Records that stay where they are do not count.
    #[cfg(feature = "count-unpacked")]
    #[doc(hidden)]
    pub fn bytes_unpacked() -> u64 {
        BYTES_UNPACKED.get()
    }
}

/// A batch whose records can be read. Each is validated when it is reached.
#[derive(Clone)]
pub struct Unpacked {
    header: BatchHeader,
    data: Bytes,
    capacity: usize,
    /// The time of every record, if they have none of their own.
    pub(super) append_time: Option<i64>,
}

impl Unpacked {
    pub(super) fn new(header: BatchHeader, data: Bytes, capacity: usize) -> Self {
        Self { header, data, capacity, append_time: header.append_time() }
    }

    /// The batch's header.
    #[inline]
    pub fn header(&self) -> &BatchHeader {
        &self.header
    }

    /// The encoded records, which [`Span`]s point into.
    #[inline]
    pub fn data(&self) -> &Bytes {
        &self.data
    }

    /// The size of the buffer that unpacking took: zero if the data is a slice of the input.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The records in order. If one is malformed, its error is the last item.
    #[inline]
    pub fn records(&self) -> Records<'_> {
        self.records_from(Cursor::default())
    }

    /// The records that `cursor` has not passed yet.
    #[inline]
    pub fn records_from(&self, cursor: Cursor) -> Records<'_> {
        Records { batch: self, cursor: Some(cursor) }
    }

    /// What the batch marks: `None` if it holds data, or if compaction has emptied it.
    pub fn control(&self) -> Result<Option<Control>, Error> {
        if !self.header.control {
            return Ok(None);
        }
        let Some(record) = self.records().next().transpose()? else { return Ok(None) };
        let control = record.key.and_then(Control::from_key);
        control.map(Some).ok_or(Error::MalformedBatch("its control record has no valid type"))
    }

    /// The records from `start` up to `end`, and a cursor at the first of them. `data` is a copy
    /// of the bytes between the two cursors.
    pub fn slice(&self, start: Cursor, end: Cursor, data: Bytes) -> (Self, Cursor) {
        let header = BatchHeader { count: end.index, ..self.header };
        (
            Self { header, data, capacity: 0, append_time: self.append_time },
            Cursor { position: 0, ..start },
        )
    }

    /// Returns the buffer that unpacking took, if it took one and nothing else shares it.
    pub fn into_buffer(self) -> Option<Vec<u8>> {
        if self.capacity == 0 {
            return None;
        }
        self.data.try_into_mut().ok().map(Vec::from)
    }
}

/// A position in an [`Unpacked`] batch that borrows nothing. The default is the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    position: u32,
    index: u32,
    /// The lowest offset delta that the next record may have.
    next_delta: u32,
}

impl Cursor {
    /// How many records have been passed.
    #[inline]
    pub fn index(&self) -> u32 {
        self.index
    }

    /// How many bytes of the batch's data have been passed.
    #[inline]
    pub fn position(&self) -> usize {
        self.position as usize
    }

    /// Validates the next record and moves past it. After an error the cursor stays put, so the
    /// error repeats. To peek, call this on a copy.
    #[inline(always)]
    pub fn next(&mut self, batch: &Unpacked) -> Result<Option<Span>, Error> {
        self.next_in(&batch.header, &batch.data, batch.append_time)
    }

    #[inline(always)]
    pub(super) fn next_in(
        &mut self,
        header: &BatchHeader,
        data: &[u8],
        append_time: Option<i64>,
    ) -> Result<Option<Span>, Error> {
        if self.index >= header.count {
            if self.position() < data.len() {
                return Err(Error::MalformedBatch("bytes follow the last record that it counts"));
            }
            return Ok(None);
        }
        let malformed = |reason| Error::MalformedRecord { index: self.index, reason };
        let (mut span, end) = Span::read(data, self.position()).map_err(malformed)?;

        // A reader drops offsets below its position, so disorder here would lose records unseen.
        let delta = span.offset;
        if delta < self.next_delta.into() || delta > header.last_offset_delta.into() {
            return Err(malformed("its offset is out of order or outside the batch"));
        }
        span.offset = header.base_offset + delta;
        span.timestamp = append_time.unwrap_or(header.base_timestamp.wrapping_add(span.timestamp));
        *self = Self { position: end as u32, index: self.index + 1, next_delta: delta as u32 + 1 };
        Ok(Some(span))
    }
}

/// The records of an [`Unpacked`] batch.
#[derive(Clone, Debug)]
pub struct Records<'a> {
    batch: &'a Unpacked,
    /// `None` after an error.
    cursor: Option<Cursor>,
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>, Error>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        match self.cursor.as_mut()?.next(self.batch) {
            Ok(span) => Some(Ok(span?.record(&self.batch.data))),
            Err(error) => {
                self.cursor = None;
                Some(Err(error))
            }
        }
    }
}

impl fmt::Debug for Unpacker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Unpacker").finish_non_exhaustive()
    }
}

impl fmt::Debug for Unpacked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Unpacked({:?}, {} bytes)", self.header, self.data.len())
    }
}
