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
    place: Place,
    /// The bytes of the reply that have been neither taken nor left to the caller.
    unseen: usize,
    version: i16,
}

/// A point between two fields, with how much is left of each list around it.
#[derive(Clone, Copy, Debug, Default)]
struct Place {
    /// Tagged fields, which come before `next`.
    tags: usize,
    next: Part,
    topics: usize,
    partitions: usize,
    aborted: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Part {
    #[default]
    Header,
    Head,
    Topic,
    Partition,
    Aborted,
    Records,
    PartitionEnd,
}

impl Sieve {
    /// For a reply of `length` bytes, counted from its correlation id.
    pub fn new(version: i16, length: usize) -> Self {
        Self { framing: Vec::new(), followed: 0, place: Place::default(), unseen: length, version }
    }

    /// Takes framing off the front of `bytes`, which are the reply's next.
    ///
    /// Stops where the records of a partition begin, and gives their length. The caller must take
    /// that many bytes before it calls again. Every partition comes up, even one with no records.
    pub fn sift(&mut self, bytes: &mut &[u8]) -> Option<usize> {
        while !bytes.is_empty() {
            let step = bytes.len().min(STEP);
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
        while self.place.next != Part::Records {
            self.place = walk.step(self.place)?;
            self.followed = self.framing.len() - walk.rest.len();
        }
        let (length, surplus) = (walk.length::<4>()?, walk.rest.len());
        if length > self.unseen.checked_sub(step.checked_sub(surplus)?)? {
            return None;
        }
        self.framing.truncate(self.followed);
        self.framing.extend_from_slice(if flexible { &[1] } else { &[0; 4] });
        (self.followed, self.place.next) = (self.framing.len(), Part::PartitionEnd);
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
    /// Passes a few fields, and never a whole list, so that trying again when more bytes have come costs little.
    fn step(&mut self, mut at: Place) -> Option<Place> {
        match at.next {
            _ if at.tags > 0 => {
                let (_tag, size) = (self.varint()?, self.varint()?);
                self.skip(size)?;
                at.tags -= 1;
            }
            Part::Header => {
                self.skip(4)?; // correlation id
                (at.tags, at.next) = (self.tag_count()?, Part::Head);
            }
            Part::Head => {
                self.skip(4)?; // throttle time
                self.skip_since(7, 2 + 4)?; // error code, session id
                (at.topics, at.next) = (self.length::<4>()?, Part::Topic);
            }
            Part::Topic => {
                at.topics = at.topics.checked_sub(1)?;
                let name_or_id = if self.version < 13 { self.length::<2>()? } else { 16 };
                self.skip(name_or_id)?;
                (at.partitions, at.next) = (self.length::<4>()?, Part::Partition);
            }
            Part::Partition if at.partitions == 0 => {
                (at.tags, at.next) = (self.tag_count()?, Part::Topic);
            }
            Part::Partition => {
                at.partitions -= 1;
                self.skip(4 + 2 + 8 + 8)?; // index, error code, high watermark, last stable offset
                self.skip_since(5, 8)?; // log start offset
                (at.aborted, at.next) = (self.length::<4>()?, Part::Aborted);
            }
            Part::Aborted if at.aborted == 0 => {
                self.skip_since(11, 4)?; // preferred replica
                at.next = Part::Records;
            }
            Part::Aborted => {
                self.skip(8 + 8)?; // producer id, first offset
                (at.tags, at.aborted) = (self.tag_count()?, at.aborted - 1);
            }
            Part::Records => return None,
            Part::PartitionEnd => (at.tags, at.next) = (self.tag_count()?, Part::Partition),
        }
        Some(at)
    }

    fn tag_count(&mut self) -> Option<usize> {
        if self.flexible { self.varint() } else { Some(0) }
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
