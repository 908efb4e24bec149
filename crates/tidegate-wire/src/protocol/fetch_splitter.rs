//! Separates the records of a Fetch or ShareFetch reply from its framing as it arrives, so that they can be read
//! straight into the buffers where they will stay.

use bytes::Bytes;

use super::Request;
use super::messages::fetch::FetchRequest;

/// About the framing of one partition. Taking more at once would mean taking records with it.
const CHUNK_BYTES: usize = 64;

/// Collects a reply without its records.
///
/// It only finds where they lie. What it collects is for [`decode`](super::decode), which alone
/// says what is wrong with a malformed reply: all that remains of one is taken as framing.
#[derive(Debug)]
pub struct FetchSplitter {
    framing: Vec<u8>,
    /// How much of the framing has been parsed.
    parsed: usize,
    position: Position,
    /// The bytes of the reply that have been neither taken nor left to the caller.
    remaining: usize,
    version: i16,
    is_share: bool,
}

/// A point between two fields, with how much is left of each list around it.
#[derive(Clone, Copy, Debug, Default)]
struct Position {
    /// Tagged fields, which come before `next`.
    tags: usize,
    next: Section,
    topics: usize,
    partitions: usize,
    /// Aborted transactions, or ranges of acquired records.
    entries: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Section {
    #[default]
    Header,
    ResponseStart,
    Topic,
    Partition,
    Aborted,
    Records,
    AfterRecords,
    Acquired,
    PartitionEnd,
}

impl FetchSplitter {
    /// For a Fetch reply of `length` bytes, counted from its correlation id.
    pub fn new(version: i16, length: usize) -> Self {
        Self {
            framing: Vec::new(),
            parsed: 0,
            position: Position::default(),
            remaining: length,
            version,
            is_share: false,
        }
    }

    /// For a ShareFetch reply, whose versions all have one layout.
    pub fn share(length: usize) -> Self {
        Self { is_share: true, ..Self::new(1, length) }
    }

    /// Takes framing off the front of `bytes`, which are the reply's next.
    ///
    /// Stops where the records of a partition begin, and gives their length. The caller must take
    /// that many bytes before it calls again. It stops at every partition, even one with no records.
    pub fn split(&mut self, bytes: &mut &[u8]) -> Option<usize> {
        while !bytes.is_empty() {
            let step = bytes.len().min(CHUNK_BYTES);
            self.framing.extend_from_slice(&bytes[..step]);
            let found = self.parse_framing(step);
            let taken = step - found.map_or(0, |(_, surplus)| surplus);
            *bytes = &bytes[taken..];
            self.remaining = self.remaining.saturating_sub(taken);
            if let Some((length, _)) = found {
                self.remaining -= length;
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
    fn parse_framing(&mut self, step: usize) -> Option<(usize, usize)> {
        let version = self.version;
        let flexible = self.is_share || FetchRequest::API.is_flexible(self.version);
        let mut skipper = FieldSkipper { rest: &self.framing[self.parsed..], version, flexible };
        while self.position.next != Section::Records || self.position.tags > 0 {
            self.position = if self.is_share {
                skipper.share_step(self.position)?
            } else {
                skipper.step(self.position)?
            };
            self.parsed = self.framing.len() - skipper.rest.len();
        }
        let length = skipper.length::<4>()?;
        let surplus = skipper.rest.len();
        if length > self.remaining.checked_sub(step.checked_sub(surplus)?)? {
            return None;
        }
        self.framing.truncate(self.parsed);
        self.framing.extend_from_slice(if flexible { &[1] } else { &[0; 4] });
        self.parsed = self.framing.len();
        self.position.next =
            if self.is_share { Section::AfterRecords } else { Section::PartitionEnd };
        Some((length, surplus))
    }
}

/// Skips fields. `None` means that they are not all there, or are malformed.
struct FieldSkipper<'a> {
    rest: &'a [u8],
    version: i16,
    flexible: bool,
}

impl FieldSkipper<'_> {
    /// Skips a few fields, and never a whole list, so that trying again when more bytes have come
    /// costs little.
    fn step(&mut self, mut position: Position) -> Option<Position> {
        match position.next {
            _ if position.tags > 0 => {
                let _tag = self.varint()?;
                let size = self.varint()?;
                self.skip(size)?;
                position.tags -= 1;
            }
            Section::Header => {
                self.skip(4)?; // correlation id
                position.tags = self.tag_count()?;
                position.next = Section::ResponseStart;
            }
            Section::ResponseStart => {
                self.skip(4)?; // throttle time
                self.skip_since(7, 2 + 4)?; // error code, session id
                position.topics = self.length::<4>()?;
                position.next = Section::Topic;
            }
            Section::Topic => {
                position.topics = position.topics.checked_sub(1)?;
                let name_or_id = if self.version < 13 { self.length::<2>()? } else { 16 };
                self.skip(name_or_id)?;
                position.partitions = self.length::<4>()?;
                position.next = Section::Partition;
            }
            Section::Partition if position.partitions == 0 => {
                position.tags = self.tag_count()?;
                position.next = Section::Topic;
            }
            Section::Partition => {
                position.partitions -= 1;
                self.skip(4 + 2 + 8 + 8)?; // index, error code, high watermark, last stable offset
                self.skip_since(5, 8)?; // log start offset
                position.entries = self.length::<4>()?;
                position.next = Section::Aborted;
            }
            Section::Aborted if position.entries == 0 => {
                self.skip_since(11, 4)?; // preferred replica
                position.next = Section::Records;
            }
            Section::Aborted => {
                self.skip(8 + 8)?; // producer id, first offset
                position.tags = self.tag_count()?;
                position.entries -= 1;
            }
            Section::Records | Section::AfterRecords | Section::Acquired => return None,
            Section::PartitionEnd => {
                position.tags = self.tag_count()?;
                position.next = Section::Partition;
            }
        }
        Some(position)
    }

    /// Like [`step`](Self::step), for the sections in which ShareFetch differs.
    fn share_step(&mut self, mut position: Position) -> Option<Position> {
        match position.next {
            _ if position.tags > 0 => return self.step(position),
            Section::ResponseStart => {
                self.skip(4)?; // throttle time
                self.skip_error()?;
                self.skip(4)?; // lock duration
                position.topics = self.length::<4>()?;
                position.next = Section::Topic;
            }
            Section::Topic => {
                position.topics = position.topics.checked_sub(1)?;
                self.skip(16)?; // id
                position.partitions = self.length::<4>()?;
                position.next = Section::Partition;
            }
            Section::Partition if position.partitions > 0 => {
                position.partitions -= 1;
                self.skip(4)?; // index
                self.skip_error()?;
                self.skip_error()?; // that of the acknowledgements
                self.skip(4 + 4)?; // leader, epoch
                position.tags = self.tag_count()?;
                position.next = Section::Records;
            }
            Section::AfterRecords => {
                position.entries = self.length::<4>()?;
                position.next = Section::Acquired;
            }
            Section::Acquired if position.entries == 0 => position.next = Section::PartitionEnd,
            Section::Acquired => {
                self.skip(8 + 8 + 2)?; // first offset, last offset, delivery count
                position.tags = self.tag_count()?;
                position.entries -= 1;
            }
            _ => return self.step(position),
        }
        Some(position)
    }

    /// A code and its message.
    fn skip_error(&mut self) -> Option<()> {
        self.skip(2)?;
        let length = self.length::<2>()?;
        self.skip(length)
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
