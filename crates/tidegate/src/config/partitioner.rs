//! Which partition a key belongs to.

use std::any::Any;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crate::error::{Error, ErrorKind};
use crate::record::Record;

/// Chooses the partition of each record that does not name one.
///
/// [`KeyHash`] offers the rules of other clients. A closure can serve too:
///
/// ```no_run
/// # async fn example(client: tidegate::Client) -> tidegate::Result<()> {
/// use tidegate::Record;
///
/// let by_first_byte = |record: &Record<'_>, partitions: i32| {
///     Some(i32::from(*record.get_key()?.first()?) % partitions)
/// };
/// let producer = client.producer().partitioner(by_first_byte).build().await?;
/// # Ok(()) }
/// ```
#[doc(alias = "partitioner_cb")]
pub trait Partitioner: Send + Sync + 'static {
    /// Returns a partition in `0..partitions`, or `None` if any will do. `partitions` is positive.
    ///
    /// This runs within a send, or on the producer's task for records that came before their topic's
    /// metadata, so it should be quick. No lock is held, so it may use the producer.
    /// A panic, or a partition out of range, fails that record.
    fn partition(&self, record: &Record<'_>, partitions: i32) -> Option<i32>;
}

impl<F> Partitioner for F
where
    F: Fn(&Record<'_>, i32) -> Option<i32> + Send + Sync + 'static,
{
    fn partition(&self, record: &Record<'_>, partitions: i32) -> Option<i32> {
        self(record, partitions)
    }
}

impl fmt::Debug for dyn Partitioner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Partitioner")
    }
}

/// A producer's partitioner. The client's own may run under its lock, and a user's may not.
#[derive(Clone, Debug)]
pub(crate) enum Partitioning {
    KeyHash(KeyHash),
    Custom(Arc<dyn Partitioner>),
}

impl Partitioning {
    pub(crate) fn new(partitioner: impl Partitioner) -> Self {
        match (&partitioner as &dyn Any).downcast_ref() {
            Some(&hash) => Self::KeyHash(hash),
            None => Self::Custom(Arc::new(partitioner)),
        }
    }

    pub(crate) fn partition(&self, record: &Record<'_>, partitions: i32) -> Option<i32> {
        match self {
            Self::KeyHash(hash) => hash.partition(record, partitions),
            Self::Custom(partitioner) => partitioner.partition(record, partitions),
        }
    }
}

/// How other Kafka clients map keys to partitions. All producers of a topic must agree on one,
/// or a key's records end up in two partitions.
///
/// Parses from `murmur2`, `crc32` and `fnv1a`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "DefaultPartitioner", alias = "StickyKeyPartitioner")]
pub enum KeyHash {
    /// The default of the Java client and of franz-go.
    #[default]
    #[doc(alias = "murmur2_random")]
    Murmur2,
    /// The default of librdkafka and of the clients built on it. An empty key counts as no key.
    #[doc(alias = "consistent_random")]
    Crc32,
    /// The default of sarama.
    #[doc(alias = "fnv1a_random")]
    Fnv1a,
}

impl Partitioner for KeyHash {
    #[inline]
    fn partition(&self, record: &Record<'_>, partitions: i32) -> Option<i32> {
        let key = record.get_key()?;
        let hash = match self {
            Self::Murmur2 => murmur2(key) & 0x7fff_ffff,
            Self::Crc32 if key.is_empty() => return None,
            Self::Crc32 => crc32fast::hash(key),
            // Sarama reads the hash as signed, and drops the sign of the remainder.
            Self::Fnv1a => fnv1a(key).cast_signed().unsigned_abs(),
        };
        hash.checked_rem(partitions.unsigned_abs()).map(u32::cast_signed)
    }
}

impl FromStr for KeyHash {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name {
            "murmur2" => Ok(Self::Murmur2),
            "crc32" => Ok(Self::Crc32),
            "fnv1a" => Ok(Self::Fnv1a),
            _ => Err(Error::new(
                ErrorKind::Config,
                format!("there is no key hash named {name:?}; use murmur2, crc32 or fnv1a"),
            )),
        }
    }
}

/// MurmurHash2, with the seed that the Java client uses.
#[inline]
fn murmur2(key: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    const MIX: u32 = 0x5bd1_e995;

    let (words, tail) = key.as_chunks::<4>();
    let mut hash = SEED ^ key.len() as u32;
    for word in words {
        let word = u32::from_le_bytes(*word).wrapping_mul(MIX);
        hash = hash.wrapping_mul(MIX) ^ (word ^ (word >> 24)).wrapping_mul(MIX);
    }
    if !tail.is_empty() {
        let word = tail.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
        hash = (hash ^ word).wrapping_mul(MIX);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(MIX);
    hash ^ (hash >> 15)
}

fn fnv1a(key: &[u8]) -> u32 {
    key.iter().fold(0x811c_9dc5, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn partition_of(hash: KeyHash, key: &str, partitions: i32) -> Option<i32> {
        hash.partition(&Record::to("t").key(key), partitions)
    }

    #[test]
    fn crc32_and_fnv1a_match_their_published_check_values() {
        assert_eq!(
            partition_of(KeyHash::Crc32, "123456789", 1000),
            Some((0xcbf4_3926_u32 % 1000) as i32)
        );
        assert_eq!(fnv1a(b"a"), 0xe40c_292c);
        assert_eq!(fnv1a(b"foobar"), 0xbf9c_f968);
    }

    #[test]
    fn fnv1a_negates_a_negative_remainder_instead_of_masking_the_hash() {
        let signed = 0xe40c_292c_u32.cast_signed();
        assert_eq!(partition_of(KeyHash::Fnv1a, "a", 1000), Some(-(signed % 1000)));
    }

    #[test]
    fn a_null_key_goes_anywhere_and_an_empty_one_only_under_crc32() {
        for hash in [KeyHash::Murmur2, KeyHash::Crc32, KeyHash::Fnv1a] {
            assert_eq!(hash.partition(&Record::to("t"), 7), None);
            assert_eq!(partition_of(hash, "", 7).is_none(), hash == KeyHash::Crc32);
        }
    }

    #[test]
    fn an_unknown_name_is_refused_with_the_known_ones() {
        assert_eq!("fnv1a".parse::<KeyHash>().unwrap(), KeyHash::Fnv1a);
        let error = "md5".parse::<KeyHash>().unwrap_err().to_string();
        assert!(error.contains("md5") && error.contains("murmur2"), "{error}");
    }
}
