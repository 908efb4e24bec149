//! Why a partition cannot be read past what it has buffered.

use crate::error::{Error, ErrorCode, ErrorKind};
use crate::inbound::cannot_read;
use crate::position::{Position, ResetPolicy, Start};
use crate::topic::TopicPartition;

#[derive(Clone, Debug)]
pub(super) enum ReadError {
    OutOfRange,
    /// The log was truncated to this offset, below what has been read.
    Truncated(i64),
    /// The topic was deleted and created again.
    Recreated,
    /// The position has a leader epoch that the partition has never reached.
    UnknownEpoch,
    /// No reset policy applies.
    Failed(Error),
}

impl ReadError {
    /// Where `policy` goes on reading, if it does.
    pub(super) fn reset_to(&self, policy: ResetPolicy) -> Option<Start> {
        match (self, policy) {
            (Self::Failed(_), _) | (_, ResetPolicy::Fail) => None,
            (Self::OutOfRange, _) => policy.start(),
            (Self::Recreated | Self::UnknownEpoch, _) => Some(Start::Earliest),
            (Self::Truncated(offset), _) => Some(Start::At(Position::new(*offset))),
        }
    }

    pub(super) fn to_error(&self, partition: &TopicPartition, at: Option<Position>) -> Error {
        const ADVICE: &str = "seek to go on, or choose a reset policy";
        let what = cannot_read(partition, at);
        let error = match self {
            Self::OutOfRange => Error::refused(
                format!("{what}, which was deleted or does not exist yet; {ADVICE}"),
                ErrorCode::OFFSET_OUT_OF_RANGE,
                None,
            ),
            Self::Truncated(offset) => Error::new(
                ErrorKind::Diverged,
                format!("{what}: a new leader truncated the log to offset {offset}; {ADVICE}"),
            ),
            Self::Recreated => Error::new(
                ErrorKind::Diverged,
                format!("{what}: the topic was deleted and created again; {ADVICE}"),
            ),
            Self::UnknownEpoch => Error::new(
                ErrorKind::Diverged,
                format!(
                    "{what}: the partition has never had that leader epoch, so the position is from \
                     another cluster or an earlier topic of this name; {ADVICE}"
                ),
            ),
            Self::Failed(cause) => cause.clone().context(what),
        };
        let error = error.at_partition(partition.clone());
        match at {
            Some(position) => error.at_offset(position.offset()),
            None => error,
        }
    }
}
