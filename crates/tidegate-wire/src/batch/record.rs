use std::fmt;
use std::ops::Range;

use super::reader::SliceReader;

/// How many records ahead reading asks the processor for, taking them to be the size of the present one.
const PREFETCH_RECORDS: usize = 6;

/// A record, borrowed from its unpacked batch. `None` is Kafka's null.
#[derive(Clone, Debug)]
pub struct Record<'a> {
    /// Its offset in the partition.
    pub offset: i64,
    /// Milliseconds since the Unix epoch, or -1 for none.
    pub timestamp: i64,
    /// Its key.
    pub key: Option<&'a [u8]>,
    /// Its value.
    pub value: Option<&'a [u8]>,
    /// Its headers.
    pub headers: Headers<'a>,
}

/// One header of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    /// UTF-8 by convention, though not every producer keeps to it.
    pub name: &'a [u8],
    /// Its value, which may be null.
    pub value: Option<&'a [u8]>,
}

impl<'a> Header<'a> {
    #[inline]
    fn read(reader: &mut SliceReader<'a>) -> Option<Self> {
        Some(Self { name: reader.varint_bytes()??, value: reader.varint_bytes()? })
    }
}

/// A record's headers in order, repeats included, decoded as they are asked for.
#[derive(Clone, Default)]
pub struct Headers<'a> {
    reader: SliceReader<'a>,
    remaining: u32,
}

impl<'a> Iterator for Headers<'a> {
    type Item = Header<'a>;

    #[inline]
    fn next(&mut self) -> Option<Header<'a>> {
        self.remaining = self.remaining.checked_sub(1)?;
        Header::read(&mut self.reader)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining as usize, Some(self.remaining as usize))
    }
}

impl ExactSizeIterator for Headers<'_> {}

impl fmt::Debug for Headers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.clone()).finish()
    }
}

/// Where a validated record lies in the [`data`](super::Unpacked::data) of its batch.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    /// The record's offset in the partition.
    pub offset: i64,
    /// Milliseconds since the Unix epoch, or -1 for none.
    pub timestamp: i64,
    key: NullableRange,
    value: NullableRange,
    headers_start: u32,
    header_count: u32,
}

impl Span {
    /// Where the key lies, unless it is null.
    #[inline]
    pub fn key(&self) -> Option<Range<usize>> {
        self.key.range()
    }

    /// Where the value lies, unless it is null.
    #[inline]
    pub fn value(&self) -> Option<Range<usize>> {
        self.value.range()
    }

    /// The record itself, given the data of the batch that the span came from.
    #[inline]
    pub fn record<'a>(&self, data: &'a [u8]) -> Record<'a> {
        let headers = SliceReader(data.get(self.headers_start as usize..).unwrap_or_default());
        Record {
            offset: self.offset,
            timestamp: self.timestamp,
            key: self.key().and_then(|range| data.get(range)),
            value: self.value().and_then(|range| data.get(range)),
            headers: Headers { reader: headers, remaining: self.header_count },
        }
    }

    /// The part of `data` that the record needs, and the record's span within that part.
    pub fn isolate<'a>(&self, data: &'a [u8]) -> (&'a [u8], Self) {
        let mut headers = self.record(data).headers;
        headers.by_ref().for_each(drop);
        let end = data.len() - headers.reader.0.len();
        let first = self.key().or(self.value()).map_or(self.headers_start, |at| at.start as u32);
        // With one byte before it, an empty key or value does not end at zero.
        let start = first.saturating_sub(1);
        let span = Self {
            key: self.key.moved_back(start),
            value: self.value.moved_back(start),
            headers_start: self.headers_start - start,
            ..*self
        };
        (data.get(start as usize..end).unwrap_or_default(), span)
    }

    /// Validates the record at `start`, and returns it and where it ends. Its offset and
    /// timestamp are still the deltas from its batch's.
    #[inline(always)]
    pub(super) fn read(data: &[u8], start: usize) -> Result<(Self, usize), &'static str> {
        let mut outer = SliceReader(data.get(start..).unwrap_or_default());
        let body = outer.varint_bytes().flatten().ok_or("it is missing or overruns the batch")?;
        let end = data.len() - outer.0.len();
        // Each length leads to the next, so without this every record would wait for memory in turn.
        let ahead = end.wrapping_add((end - start).wrapping_mul(PREFETCH_RECORDS));
        branches::prefetch_read_data::<_, 0>(data.as_ptr().wrapping_add(ahead));
        let position = |reader: SliceReader<'_>| (end - reader.0.len()) as u32;

        let mut body = SliceReader(body);
        body.take(1).ok_or("it is empty")?;
        let timestamp = body.varint().ok_or("its timestamp is unreadable")?;
        let offset = body.varint().ok_or("its offset is unreadable")?;
        let key = body.varint_bytes().ok_or("its key's length is invalid")?;
        let key = NullableRange::ending_at(position(body), key);
        let value = body.varint_bytes().ok_or("its value's length is invalid")?;
        let value = NullableRange::ending_at(position(body), value);

        let header_count = body.varint().and_then(|count| u32::try_from(count).ok());
        let header_count = header_count.ok_or("its header count is invalid")?;
        let headers_start = position(body);
        for _ in 0..header_count {
            Header::read(&mut body).ok_or("a header is missing or has an invalid length")?;
        }
        if !body.0.is_empty() {
            return Err("bytes follow its last field");
        }
        Ok((Self { offset, timestamp, key, value, headers_start, header_count }, end))
    }
}

/// A nullable range in eight bytes. No key or value can end at zero, so that stands for null.
#[derive(Clone, Copy, Debug)]
struct NullableRange {
    start: u32,
    end: u32,
}

impl NullableRange {
    #[inline]
    fn ending_at(end: u32, bytes: Option<&[u8]>) -> Self {
        bytes.map_or(Self { start: 0, end: 0 }, |bytes| Self {
            start: end - bytes.len() as u32,
            end,
        })
    }

    fn moved_back(self, by: u32) -> Self {
        if self.end == 0 { self } else { Self { start: self.start - by, end: self.end - by } }
    }

    #[inline]
    fn range(self) -> Option<Range<usize>> {
        (self.end != 0).then_some(self.start as usize..self.end as usize)
    }
}

/// What the record of a control batch marks. None of them is for the application.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// The producer's open transaction was aborted.
    Abort,
    /// The producer's open transaction was committed.
    Commit,
    /// A type that does not concern transactions.
    Other(i16),
}

impl Control {
    /// Reads a control record's key: a version, then the type. Later versions may add to it.
    pub(super) fn from_key(key: &[u8]) -> Option<Self> {
        let mut key = SliceReader(key);
        key.i16().filter(|&version| version >= 0)?;
        Some(match key.i16()? {
            0 => Self::Abort,
            1 => Self::Commit,
            other => Self::Other(other),
        })
    }
}
