//! One record, and its encoding inside a batch.

use bytes::{Buf, Bytes};

/// A record to [append](crate::Cluster::append), or one [read back](crate::Cluster::records).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub(super) offset: i64,
    pub(super) timestamp: Option<i64>,
    key: Option<Bytes>,
    value: Option<Bytes>,
    headers: Vec<(String, Option<Bytes>)>,
}

impl Record {
    /// A record with this value and no key, to be stamped with the time of its append.
    pub fn new(value: impl AsRef<[u8]>) -> Self {
        Self { value: Some(Bytes::copy_from_slice(value.as_ref())), ..Self::tombstone() }
    }

    /// A record whose value is null.
    pub fn tombstone() -> Self {
        Self { offset: -1, timestamp: None, key: None, value: None, headers: Vec::new() }
    }

    /// Sets the key.
    #[must_use]
    pub fn with_key(self, key: impl AsRef<[u8]>) -> Self {
        Self { key: Some(Bytes::copy_from_slice(key.as_ref())), ..self }
    }

    /// Sets the timestamp, in milliseconds since 1970.
    #[must_use]
    pub fn with_timestamp(self, timestamp: i64) -> Self {
        Self { timestamp: Some(timestamp), ..self }
    }

    /// Adds a header, whose value may be null.
    #[must_use]
    pub fn with_header(mut self, name: &str, value: Option<&[u8]>) -> Self {
        self.headers.push((name.into(), value.map(Bytes::copy_from_slice)));
        self
    }

    /// Its offset, or -1 if it was not read from a log.
    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// Its timestamp in milliseconds since 1970, or -1 if it has none.
    pub fn timestamp(&self) -> i64 {
        self.timestamp.unwrap_or(-1)
    }

    /// Its key, unless that is null.
    pub fn key(&self) -> Option<&[u8]> {
        self.key.as_deref()
    }

    /// Its value, unless that is null.
    pub fn value(&self) -> Option<&[u8]> {
        self.value.as_deref()
    }

    /// Its value as text, for assertions: empty if null, with invalid UTF-8 replaced.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.value().unwrap_or_default()).into_owned()
    }

    /// Its headers, in order.
    pub fn headers(&self) -> impl Iterator<Item = (&str, Option<&[u8]>)> {
        self.headers.iter().map(|(name, value)| (name.as_str(), value.as_deref()))
    }

    pub(super) fn encode(&self, base_offset: i64, base_timestamp: i64, out: &mut Vec<u8>) {
        let mut body = vec![0];
        put_varint(&mut body, self.timestamp().wrapping_sub(base_timestamp));
        put_varint(&mut body, self.offset - base_offset);
        put_field(&mut body, self.key());
        put_field(&mut body, self.value());
        put_varint(&mut body, self.headers.len() as i64);
        for (name, value) in self.headers() {
            put_field(&mut body, Some(name.as_bytes()));
            put_field(&mut body, value);
        }
        put_field(out, Some(&body));
    }

    pub(super) fn decode(base_offset: i64, base_timestamp: i64, from: &mut Bytes) -> Option<Self> {
        let body = &mut get_field(from)??;
        let _attributes = body.try_get_u8().ok()?;
        let timestamp = Some(base_timestamp.wrapping_add(get_varint(body)?));
        let offset = base_offset.checked_add(get_varint(body)?)?;
        let key = get_field(body)?;
        let value = get_field(body)?;
        let headers = (0..get_varint(body)?)
            .map(|_| Some((String::from_utf8(get_field(body)??.into()).ok()?, get_field(body)?)))
            .collect::<Option<_>>()?;
        Some(Self { offset, timestamp, key, value, headers })
    }
}

fn put_field(out: &mut Vec<u8>, field: Option<&[u8]>) {
    put_varint(out, field.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(field.unwrap_or_default());
}

fn put_varint(out: &mut Vec<u8>, value: i64) {
    let mut rest = ((value << 1) ^ (value >> 63)) as u64;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

/// The outer `None` is a malformed field, and the inner one a null.
fn get_field(from: &mut Bytes) -> Option<Option<Bytes>> {
    match usize::try_from(get_varint(from)?) {
        Ok(len) => (len <= from.len()).then(|| Some(from.split_to(len))),
        Err(_) => Some(None),
    }
}

fn get_varint(from: &mut Bytes) -> Option<i64> {
    let mut zigzag = 0;
    for shift in (0..64).step_by(7) {
        let byte = from.try_get_u8().ok()?;
        zigzag |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        }
    }
    None
}
