//! Turns a start or an end into an offset, with at most two questions to the partition's leader.

use crate::position::{End, Position, Start};

/// What ListOffsets takes in place of a timestamp.
pub(super) const LATEST: i64 = -1;
const EARLIEST: i64 = -2;

/// A place in the log, known or still to be looked up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Search {
    Found(Position),
    Latest,
    BeforeEnd(u64),
    /// The oldest record at or after this offset.
    EarliestFrom(i64),
    /// The end is asked for first. Asked second, it could lie past records written in between.
    Time(i64),
    TimeOr {
        time: i64,
        end: i64,
    },
}

impl Search {
    pub(super) fn found(self) -> Option<Position> {
        if let Self::Found(position) = self { Some(position) } else { None }
    }

    /// The timestamp to put to ListOffsets next.
    pub(super) fn question(self) -> Option<i64> {
        match self {
            Self::Found(_) => None,
            Self::Latest | Self::BeforeEnd(_) | Self::Time(_) => Some(LATEST),
            Self::EarliestFrom(_) => Some(EARLIEST),
            Self::TimeOr { time, .. } => Some(time.max(0)),
        }
    }

    /// The search after its question is answered, or `None` if the answer is of no use.
    pub(super) fn answered(self, offset: i64) -> Option<Self> {
        let found = |offset| Self::Found(Position::new(offset));
        Some(match self {
            Self::TimeOr { end, .. } if offset < 0 => found(end),
            _ if offset < 0 => return None,
            Self::Found(_) => self,
            Self::Latest | Self::TimeOr { .. } => found(offset),
            Self::BeforeEnd(count) => Self::EarliestFrom(offset.saturating_sub_unsigned(count)),
            Self::EarliestFrom(floor) => found(offset.max(floor)),
            Self::Time(time) => Self::TimeOr { time, end: offset },
        })
    }
}

impl From<Start> for Search {
    fn from(start: Start) -> Self {
        match start {
            Start::Earliest => Self::EarliestFrom(0),
            Start::Latest => Self::Latest,
            Start::BeforeEnd(count) => Self::BeforeEnd(count),
            Start::Time(time) => Self::Time(time),
            Start::At(position) => Self::Found(position),
        }
    }
}

impl From<End> for Search {
    fn from(end: End) -> Self {
        match end {
            End::Latest => Self::Latest,
            End::Time(time) => Self::Time(time),
            End::At(position) => Self::Found(position),
        }
    }
}
