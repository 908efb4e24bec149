//! Records in Kafka's layout, behind a header of just a length and a checksum.

use std::hint::black_box;

use bench_shared::Report;

pub(crate) const HEADER: usize = 8;

/// Small enough to stay in the processor's cache, and large enough that system calls cost little.
const BATCH_BYTES: usize = 256 << 10;

/// Replaces `buffer` with the next batch, and says whether there was one.
pub(crate) fn encode<'a>(
    records: impl Iterator<Item = (&'a [u8], &'a [u8])>,
    buffer: &mut Vec<u8>,
) -> bool {
    buffer.clear();
    buffer.resize(HEADER, 0);
    for (offset, (key, value)) in records.enumerate() {
        // Attributes, the timestamp's delta and the count of headers take a byte each.
        put(
            buffer,
            3 + width(offset) + width(key.len()) + key.len() + width(value.len()) + value.len(),
        );
        buffer.extend_from_slice(&[0, 0]);
        put(buffer, offset);
        put(buffer, key.len());
        buffer.extend_from_slice(key);
        put(buffer, value.len());
        buffer.extend_from_slice(value);
        buffer.push(0);
        if buffer.len() >= BATCH_BYTES {
            break;
        }
    }
    let (header, body) = buffer.split_at_mut(HEADER);
    header.copy_from_slice(
        &((body.len() as u64) << 32 | u64::from(crc_fast::crc32_iscsi(body))).to_be_bytes(),
    );
    !body.is_empty()
}

/// The length and checksum of the batch that follows.
pub(crate) fn header(bytes: [u8; HEADER]) -> (usize, u32) {
    let header = u64::from_be_bytes(bytes);
    ((header >> 32) as usize, header as u32)
}

pub(crate) fn decode(mut batch: &[u8], report: &mut Report) -> Option<()> {
    while !batch.is_empty() {
        let mut record = field(&mut batch)?.get(1..)?;
        let timestamp = varint(&mut record)?;
        let offset = varint(&mut record)?;
        let key = field(&mut record)?;
        let value = field(&mut record)?;
        black_box((timestamp, offset, key, varint(&mut record)?));
        report.count(Some(value));
    }
    Some(())
}

fn width(number: usize) -> usize {
    (number << 1 | 1).ilog2() as usize / 7 + 1
}

fn put(buffer: &mut Vec<u8>, number: usize) {
    let mut rest = number << 1;
    while rest >= 0x80 {
        buffer.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    buffer.push(rest as u8);
}

fn field<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = varint(bytes)?;
    bytes.split_off(..length)
}

fn varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut number = 0;
    for shift in (0..35).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number >> 1);
        }
    }
    None
}
