//! The classes of a coordinator's refusals. `tests/codes.rs` lays each code beside the Java client's handling.

use crate::error::{Error, ErrorCode, ErrorKind};

fn has_code(error: &Error, codes: &[ErrorCode]) -> bool {
    error.code().is_some_and(|code| codes.contains(&code))
}

/// A coordinator that is deposed while it writes to its log answers NOT_COORDINATOR, and its
/// successor may well find that entry. So few errors prove anything.
pub(super) fn may_take_effect(error: &Error) -> bool {
    const BEFORE_WRITING: [ErrorCode; 3] = [
        ErrorCode::CONCURRENT_TRANSACTIONS,
        ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
    ];
    !error.is_unsent() && !has_code(error, &BEFORE_WRITING)
}

/// Refusals of a member whose epoch is changing. If it has been evicted instead, it soon finds
/// that out, and its Acks no longer count.
pub(super) fn is_rebalancing(error: &Error) -> bool {
    const REBALANCING: [ErrorCode; 4] = [
        ErrorCode::ILLEGAL_GENERATION,
        ErrorCode::REBALANCE_IN_PROGRESS,
        ErrorCode::STALE_MEMBER_EPOCH,
        ErrorCode::UNKNOWN_MEMBER_ID,
    ];
    has_code(error, &REBALANCING)
}

pub(super) fn is_fenced(error: &Error) -> bool {
    has_code(error, &[ErrorCode::PRODUCER_FENCED, ErrorCode::INVALID_PRODUCER_EPOCH])
}

/// The transactional id has expired, and may since have been given another producer id.
pub(super) fn is_forgotten(error: &Error) -> bool {
    has_code(error, &[ErrorCode::INVALID_PRODUCER_ID_MAPPING, ErrorCode::UNKNOWN_PRODUCER_ID])
}

/// Refusals of a new epoch after which it is worth asking again, as when an ACL has been granted.
pub(super) fn may_be_lifted(error: &Error) -> bool {
    error.kind() == ErrorKind::Authorization || has_code(error, &[ErrorCode::TRANSACTION_ABORTABLE])
}

/// Refusals of the producer itself, before its request was looked at.
pub(super) fn is_fatal(error: &Error) -> bool {
    is_fenced(error)
        || is_forgotten(error)
        || has_code(error, &[ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED])
}

/// Says why the producer cannot go on. A fenced one never asks for a new epoch: that would abort its successor's
/// transaction.
pub(super) fn explain(error: Error) -> Error {
    if is_fenced(&error) {
        let message = "this producer is fenced: another has taken its transactional id, or the \
                       coordinator timed its transaction out";
        Error::new(ErrorKind::Fenced, message).caused_by(error)
    } else if is_forgotten(&error) {
        error.context(
            "the coordinator has forgotten this producer; build a new one, unless another instance \
             now has its transactional id",
        )
    } else {
        error
    }
}
