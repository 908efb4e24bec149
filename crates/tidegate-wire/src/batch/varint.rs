//! Zigzag varints. Kafka's 32-bit and 64-bit forms agree wherever both can hold the value.
//!
//! Here and along a record's path, `inline(always)` marks what the compiler otherwise leaves as a
//! call, at a measured cost per record.

#[inline]
pub(super) fn size(value: i64) -> usize {
    match zigzag(value) {
        ..0x80 => 1,
        0x80..0x4000 => 2,
        bits => bits.ilog2() as usize / 7 + 1,
    }
}

#[inline(always)]
pub(super) fn put(out: &mut Vec<u8>, value: i64) {
    match zigzag(value) {
        bits @ ..0x80 => out.push(bits as u8),
        bits @ 0x80..0x4000 => out.extend_from_slice(&[bits as u8 | 0x80, (bits >> 7) as u8]),
        bits => put_long(out, bits),
    }
}

fn put_long(out: &mut Vec<u8>, mut bits: u64) {
    while bits >= 0x80 {
        out.push(bits as u8 | 0x80);
        bits >>= 7;
    }
    out.push(bits as u8);
}

/// The value at the start of `bytes` and what follows it, unless it is cut short or overflows.
#[inline(always)]
pub(super) fn get(bytes: &[u8]) -> Option<(i64, &[u8])> {
    let (bits, rest) = match bytes {
        [low @ ..0x80, rest @ ..] => (u64::from(*low), rest),
        [low, high @ ..0x80, rest @ ..] => (u64::from(low & 0x7f) | u64::from(*high) << 7, rest),
        _ => {
            let (bits, size) = get_long(bytes);
            if size == 0 {
                return None;
            }
            (bits, bytes.get(size..)?)
        }
    };
    Some(((bits >> 1) as i64 ^ -((bits & 1) as i64), rest))
}

/// The bits and their size, which is zero if they are invalid. A pair comes back in registers.
fn get_long(bytes: &[u8]) -> (u64, usize) {
    let mut bits = 0;
    for (index, &byte) in bytes.iter().take(10).enumerate() {
        bits |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 && (index < 9 || byte <= 1) {
            return (bits, index + 1);
        }
    }
    (0, 0)
}

#[inline]
fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}
