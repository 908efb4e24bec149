//! What the heartbeats of KIP-848 and of share groups have in common.

use std::time::Duration;

use fastrand::Rng;
use tidegate_wire::protocol::Uuid;

use crate::error::{Error, ErrorCode};
use crate::time::{Backoff, from_millis};

pub(crate) const JOIN_EPOCH: i32 = 0;
pub(crate) const LEAVE_EPOCH: i32 = -1;

/// The member makes its own id, and keeps it when it joins again.
pub(crate) fn new_member_id(rng: &mut Rng) -> String {
    Uuid(rng.u128(..).to_be_bytes()).to_string()
}

/// The coordinator's interval, within bounds that neither spin nor let the session run out.
pub(crate) fn interval(millis: i32, backoff: Backoff, longest_silence: Duration) -> Duration {
    from_millis(millis).max(backoff.min).min(longest_silence)
}

/// Whether the member is out of the group, and must join again.
pub(crate) fn is_fenced(error: &Error) -> bool {
    matches!(error.code(), Some(ErrorCode::FENCED_MEMBER_EPOCH | ErrorCode::UNKNOWN_MEMBER_ID))
}
