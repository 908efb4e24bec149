//! Small batches rewritten as one, so that a reader pays what a batch costs it once for them all.

use std::mem;

use bytes::Bytes;

use super::reader::SliceReader;
use super::unpack::count_unpacked;
use super::{Batch, BatchHeader, Batches, Codec, Cursor, HEADER_SIZE, Unpacked, Unpacker, varint};

impl Unpacker {
    /// Unpacks the first of `batches` as one, into `spare`, which is taken.
    ///
    /// It stops once it has `size` bytes. It also stops before a batch that [cannot be joined](BatchHeader::can_join),
    /// that unpacks to over `size`, or that is damaged in any way, and gives `None` if that is the first. So an error
    /// is only ever that of [`unpack`](Self::unpack), for one batch.
    ///
    /// The header covers the offsets of all that were joined, and is otherwise the first's.
    pub fn join(
        &mut self,
        batches: &Bytes,
        size: usize,
        verify: bool,
        spare: &mut Vec<u8>,
    ) -> Option<Unpacked> {
        let first = Batch::first(batches).ok()??.header;
        let mut joined = BatchHeader { count: 0, ..first };
        spare.clear();
        for (index, batch) in Batches::new(batches).map_while(Result::ok).enumerate() {
            let header = &batch.header;
            let may_join = if index == 0 { header.magic == 2 } else { header.can_join(&joined) };
            let last_delta =
                i32::try_from(header.next_offset() - 1 - first.base_offset).map(u32::try_from);
            let (true, Ok(Ok(last_delta))) = (may_join && spare.len() < size, last_delta) else {
                break;
            };
            if verify && batch.verify().is_err() {
                break;
            }
            let length = spare.len();
            let records = self.records_of(batch, batches, size);
            if records.and_then(|records| append(header, records, &first, spare)).is_none() {
                spare.truncate(length);
                break;
            }
            joined.last_offset_delta = last_delta;
            joined.count += header.count;
        }
        (joined.count > 0).then(|| {
            let capacity = spare.capacity();
            let mut unpacked = Unpacked::new(joined, mem::take(spare).into(), capacity);
            unpacked.append_time = None;
            unpacked
        })
    }

    /// `batch` is a part of `batches`.
    #[inline]
    fn records_of<'a>(
        &'a mut self,
        batch: Batch<'a>,
        batches: &Bytes,
        limit: usize,
    ) -> Option<&'a [u8]> {
        let packed = batch.bytes.get(HEADER_SIZE..)?;
        if batch.header.codec == Codec::None {
            return Some(packed).filter(|records| records.len() <= limit);
        }
        let outcome = self.decompressor.decompress(
            batch.header.codec,
            batches.slice_ref(packed),
            limit,
            &mut self.joining,
        );
        count_unpacked(self.joining.len());
        outcome.ok().map(|()| &*self.joining)
    }
}

/// Appends a batch's `records` with their offsets and times counted from those of `first`. `None` if any is malformed.
#[inline]
fn append(
    header: &BatchHeader,
    records: &[u8],
    first: &BatchHeader,
    out: &mut Vec<u8>,
) -> Option<()> {
    let mut cursor = Cursor::default();
    loop {
        let start = cursor.position();
        let Some(span) = cursor.next_in(header, records, header.append_time()).ok()? else {
            return Some(());
        };
        let mut record = SliceReader(records.get(start..cursor.position())?);
        let (_length, attributes, _time, _offset) =
            (record.varint()?, record.take(1)?, record.varint()?, record.varint()?);

        let time = span.timestamp.wrapping_sub(first.base_timestamp);
        let offset = span.offset - first.base_offset;
        varint::put(out, (1 + varint::size(time) + varint::size(offset) + record.0.len()) as i64);
        out.extend_from_slice(attributes);
        varint::put(out, time);
        varint::put(out, offset);
        out.extend_from_slice(record.0);
    }
}
