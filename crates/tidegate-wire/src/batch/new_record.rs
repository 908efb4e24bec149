use super::{HEADER_SIZE, Header, Headers, Record, varint};

/// A record to write, measured once so that little is left to do under a batch's lock.
///
/// `H` iterates over the headers. Every clone of it must yield the same ones.
#[derive(Clone, Debug)]
pub struct NewRecord<'a, H> {
    pub(super) timestamp: i64,
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
    headers: H,
    header_count: i64,
    /// The encoded size of the key, value and headers, which is the same in any batch.
    fields_size: usize,
}

/// Where a record stands relative to the first of its batch.
#[derive(Clone, Copy, Default)]
pub(super) struct Deltas {
    pub(super) timestamp: i64,
    pub(super) offset: u32,
}

impl<'a, H: Iterator<Item = Header<'a>> + Clone> NewRecord<'a, H> {
    /// Measures a record. `None` is Kafka's null, which differs from an empty slice.
    #[inline]
    pub fn new(
        timestamp: i64,
        key: Option<&'a [u8]>,
        value: Option<&'a [u8]>,
        headers: impl IntoIterator<IntoIter = H>,
    ) -> Self {
        let headers = headers.into_iter();
        let mut header_count = 0;
        let mut size = field_size(key).saturating_add(field_size(value));
        for header in headers.clone() {
            header_count += 1;
            size = size.saturating_add(field_size(Some(header.name)));
            size = size.saturating_add(field_size(header.value));
        }
        // No batch holds so much, and the ceiling keeps later sums from overflowing.
        let fields_size = size.min(usize::MAX / 2) + varint::size(header_count);
        Self { timestamp, key, value, headers, header_count, fields_size }
    }

    /// The size of an uncompressed batch that holds this record and no other.
    #[inline]
    pub fn size_alone(&self) -> usize {
        HEADER_SIZE + self.size(Deltas::default())
    }

    #[inline]
    pub(super) fn size(&self, deltas: Deltas) -> usize {
        let body = self.body_size(deltas);
        varint::size(body as i64) + body
    }

    #[inline]
    pub(super) fn write(&self, deltas: Deltas, out: &mut Vec<u8>) {
        varint::put(out, self.body_size(deltas) as i64);
        out.push(0); // attributes, of which Kafka defines none
        varint::put(out, deltas.timestamp);
        varint::put(out, deltas.offset.into());
        put_field(out, self.key);
        put_field(out, self.value);
        varint::put(out, self.header_count);
        for header in self.headers.clone() {
            put_field(out, Some(header.name));
            put_field(out, header.value);
        }
    }

    #[inline]
    fn body_size(&self, deltas: Deltas) -> usize {
        1 + varint::size(deltas.timestamp) + varint::size(deltas.offset.into()) + self.fields_size
    }
}

impl<'a> From<Record<'a>> for NewRecord<'a, Headers<'a>> {
    fn from(record: Record<'a>) -> Self {
        Self::new(record.timestamp, record.key, record.value, record.headers)
    }
}

#[inline]
fn field_size(field: Option<&[u8]>) -> usize {
    field.map_or(1, |bytes| varint::size(bytes.len() as i64) + bytes.len())
}

#[inline(always)]
fn put_field(out: &mut Vec<u8>, field: Option<&[u8]>) {
    match field {
        None => varint::put(out, -1),
        Some(bytes) => {
            varint::put(out, bytes.len() as i64);
            out.extend_from_slice(bytes);
        }
    }
}
