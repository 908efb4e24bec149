//! What one attempt showed about a batch.

use crate::error::{Error, ErrorCode};

#[derive(Clone, Debug)]
pub(in crate::producer) enum AttemptResult {
    Written {
        offset: Option<i64>,
        append_time: Option<i64>,
    },
    /// The broker answered with an error for the partition, and perhaps named the records at fault by index.
    Refused {
        error: Error,
        record_errors: Vec<(u32, Error)>,
    },
    /// No usable answer came.
    Lost(Error),
}

/// What to do about an attempt that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Recovery {
    Retry,
    /// The batch's numbers are not the ones that the broker expects.
    Renumber,
    Split,
    /// The bytes were either damaged on the way, or are such that the broker will never take them.
    RetryBriefly,
    GiveUp,
}

impl Recovery {
    pub(super) fn of(error: &Error) -> Self {
        match error.code() {
            Some(
                ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER
                | ErrorCode::UNKNOWN_PRODUCER_ID
                | ErrorCode::INVALID_PRODUCER_EPOCH,
            ) => Self::Renumber,
            Some(ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE) => Self::Split,
            Some(ErrorCode::CORRUPT_MESSAGE) => Self::RetryBriefly,
            _ if error.is_retriable() => Self::Retry,
            _ => Self::GiveUp,
        }
    }
}

/// Whether the attempt certainly wrote nothing.
///
/// Only errors that a broker raises before it appends are proof. A leader that is deposed while it waits for its
/// followers, for one, answers NOT_LEADER_OR_FOLLOWER about a batch that they may well have.
pub(super) fn proves_unwritten(error: &Error) -> bool {
    const BEFORE_APPENDING: [ErrorCode; 24] = [
        ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
        ErrorCode::CONCURRENT_TRANSACTIONS,
        ErrorCode::CORRUPT_MESSAGE,
        ErrorCode::INVALID_PRODUCER_EPOCH,
        ErrorCode::INVALID_PRODUCER_ID_MAPPING,
        ErrorCode::INVALID_RECORD,
        ErrorCode::INVALID_REQUIRED_ACKS,
        ErrorCode::INVALID_TIMESTAMP,
        ErrorCode::INVALID_TOPIC_EXCEPTION,
        ErrorCode::INVALID_TXN_STATE,
        ErrorCode::MESSAGE_TOO_LARGE,
        ErrorCode::NOT_ENOUGH_REPLICAS,
        ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
        ErrorCode::POLICY_VIOLATION,
        ErrorCode::RECORD_LIST_TOO_LARGE,
        ErrorCode::TOPIC_AUTHORIZATION_FAILED,
        ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
        ErrorCode::TRANSACTION_ABORTABLE,
        ErrorCode::UNKNOWN_PRODUCER_ID,
        ErrorCode::UNKNOWN_TOPIC_ID,
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        ErrorCode::UNSUPPORTED_COMPRESSION_TYPE,
        ErrorCode::UNSUPPORTED_FOR_MESSAGE_FORMAT,
        ErrorCode::UNSUPPORTED_VERSION,
    ];
    error.is_unsent() || error.code().is_some_and(|code| BEFORE_APPENDING.contains(&code))
}

/// Whether the partition may have another leader by now.
pub(super) fn suggests_move(error: &Error) -> bool {
    error.is_retriable()
        && !matches!(
            error.code(),
            Some(ErrorCode::NOT_ENOUGH_REPLICAS | ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND)
        )
}
