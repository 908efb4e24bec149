//! Turns a start or an end into an offset, with at most two ListOffsets requests.

use crate::position::{End, Position, Start};

/// What ListOffsets takes in place of a timestamp.
pub(super) const LATEST_TIMESTAMP: i64 = -1;
const EARLIEST_TIMESTAMP: i64 = -2;

/// A position in the log, known or still to be looked up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum OffsetLookup {
    Found(Position),
    Latest,
    BeforeEnd(u64),
    /// The oldest record at or after this offset.
    EarliestFrom(i64),
    /// The end is asked for first. Asked second, it could lie past records written in between.
    Time(i64),
    /// The first record at or after `time`, or else `end`.
    TimeOr {
        time: i64,
        end: i64,
    },
}

impl OffsetLookup {
    pub(super) fn found(self) -> Option<Position> {
        if let Self::Found(position) = self { Some(position) } else { None }
    }

    /// The timestamp to send in the next ListOffsets.
    pub(super) fn timestamp(self) -> Option<i64> {
        match self {
            Self::Found(_) => None,
            Self::Latest | Self::BeforeEnd(_) | Self::Time(_) => Some(LATEST_TIMESTAMP),
            Self::EarliestFrom(_) => Some(EARLIEST_TIMESTAMP),
            Self::TimeOr { time, .. } => Some(time.max(0)),
        }
    }

    /// The next step once ListOffsets has returned `offset`, or `None` if that is not usable.
    pub(super) fn with_offset(self, offset: i64) -> Option<Self> {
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

impl From<Start> for OffsetLookup {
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

impl From<End> for OffsetLookup {
    fn from(end: End) -> Self {
        match end {
            End::Latest => Self::Latest,
            End::Time(time) => Self::Time(time),
            End::At(position) => Self::Found(position),
        }
    }
}
