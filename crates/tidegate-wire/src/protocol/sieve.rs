//! Parts the records of a Fetch reply from its framing as it arrives, so that they can be read
//! straight into the buffers where they will stay.

use bytes::Bytes;

use super::Request;
use super::messages::fetch::FetchRequest;

/// About the framing of one partition. Taking more at once would mean taking records with it.
const STEP: usize = 64;

/// Collects a Fetch reply without its records.
///
/// It only finds where they lie. What it collects is for [`decode`](super::decode), which alone
/// says what is wrong with a malformed reply: the sieve takes all that remains of one as framing.
#[derive(Debug)]
pub struct Sieve {
    framing: Vec<u8>,
    /// How much of the framing has been followed.
    followed: usize,
    /// What comes next there, unless that is the reply's start.
    left: Option<Left>,
    /// The bytes of the reply that have been neither taken nor left to the caller.
    unseen: usize,
    version: i16,
}

/// What remains after one partition's records.
#[derive(Clone, Copy, Debug)]
struct Left {
    topics: usize,
    partitions: usize,
}

impl Sieve {
    /// For a reply of `length` bytes, counted from its correlation id.
    pub fn new(version: i16, length: usize) -> Self {
        Self { framing: Vec::new(), followed: 0, left: None, unseen: length, version }
    }

    /// Takes framing off the front of `bytes`, which are the reply's next.
    ///
    /// Stops where the records of a partition begin, and gives their length. The caller must take
    /// that many bytes before it calls again. Every partition comes up, even one with no records.
    pub fn sift(&mut self, bytes: &mut &[u8]) -> Option<usize> {
        while !bytes.is_empty() {
            let step = bytes.len().min(STEP.max(self.framing.len() - self.followed));
            self.framing.extend_from_slice(&bytes[..step]);
            let found = self.follow(step);
            let taken = step - found.map_or(0, |(_, surplus)| surplus);
            *bytes = &bytes[taken..];
            self.unseen = self.unseen.saturating_sub(taken);
            if let Some((length, _)) = found {
                self.unseen -= length;
                return Some(length);
            }
        }
        None
    }

    /// The reply as it would be if no partition had records.
    pub fn finish(self) -> Bytes {
        self.framing.into()
    }

    /// If the last `step` bytes reach a partition's records, cuts the framing off there. Gives
    /// the length of the records, and how many of those bytes were cut off.
    fn follow(&mut self, step: usize) -> Option<(usize, usize)> {
        let (version, flexible) = (self.version, FetchRequest::API.is_flexible(self.version));
        let mut walk = Walk { rest: &self.framing[self.followed..], version, flexible };
        let left = walk.up_to_records(self.left)?;
        let length_at = self.framing.len() - walk.rest.len();
        let (length, surplus) = (walk.length::<4>()?, walk.rest.len());
        if length > self.unseen.checked_sub(step.checked_sub(surplus)?)? {
            return None;
        }
        self.framing.truncate(length_at);
        self.framing.extend_from_slice(if flexible { &[1] } else { &[0; 4] });
        (self.followed, self.left) = (self.framing.len(), Some(left));
        Some((length, surplus))
    }
}

/// Skips fields. `None` means that they are not all there, or are malformed.
struct Walk<'a> {
    rest: &'a [u8],
    version: i16,
    flexible: bool,
}

impl Walk<'_> {
    fn up_to_records(&mut self, after_previous: Option<Left>) -> Option<Left> {
        let mut left = match after_previous {
            None => Left { topics: self.head()?, partitions: 0 },
            Some(left) => self.tags().map(|()| left)?,
        };
        let mut in_topic = after_previous.is_some();
        while left.partitions == 0 {
            if std::mem::replace(&mut in_topic, true) {
                self.tags()?;
            }
            left = Left { topics: left.topics.checked_sub(1)?, partitions: self.topic()? };
        }
        self.partition()?;
        Some(Left { partitions: left.partitions - 1, ..left })
    }

    /// Gives the number of topics.
    fn head(&mut self) -> Option<usize> {
        self.skip(4)?; // correlation id
        self.tags()?;
        self.skip(4)?; // throttle time
        self.skip_since(7, 2 + 4)?; // error code, session id
        self.length::<4>()
    }

    /// Gives the number of partitions.
    fn topic(&mut self) -> Option<usize> {
        let name_or_id = if self.version < 13 { self.length::<2>()? } else { 16 };
        self.skip(name_or_id)?;
        self.length::<4>()
    }

    fn partition(&mut self) -> Option<()> {
        self.skip(4 + 2 + 8 + 8)?; // index, error code, high watermark, last stable offset
        self.skip_since(5, 8)?; // log start offset
        for _ in 0..self.length::<4>()? {
            self.skip(8 + 8)?; // an aborted transaction
            self.tags()?;
        }
        self.skip_since(11, 4) // preferred replica
    }

    fn tags(&mut self) -> Option<()> {
        for _ in 0..if self.flexible { self.varint()? } else { 0 } {
            let (_tag, size) = (self.varint()?, self.varint()?);
            self.skip(size)?;
        }
        Some(())
    }

    /// A compact length, or else one of `WIDTH` bytes. Null counts as empty.
    fn length<const WIDTH: usize>(&mut self) -> Option<usize> {
        if self.flexible {
            return Some(self.varint()?.saturating_sub(1));
        }
        match self.rest.split_off(..WIDTH)? {
            null if null == [0xff; WIDTH] => Some(0),
            [0x80..=0xff, ..] => None,
            bytes => Some(bytes.iter().fold(0, |length, &byte| length << 8 | usize::from(byte))),
        }
    }

    fn varint(&mut self) -> Option<usize> {
        let size = self.rest.iter().take(5).position(|&byte| byte < 0x80)? + 1;
        let bytes = self.rest.split_off(..size)?.iter().rev();
        let value = bytes.fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f));
        u32::try_from(value).ok().map(|value| value as usize)
    }

    fn skip_since(&mut self, version: i16, bytes: usize) -> Option<()> {
        self.skip(if self.version >= version { bytes } else { 0 })
    }

    fn skip(&mut self, bytes: usize) -> Option<()> {
        self.rest.split_off(..bytes).map(drop)
    }
}
