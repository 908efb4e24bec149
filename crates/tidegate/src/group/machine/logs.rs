//! The machine's log lines, which are effects.

use tokio::time::Instant;
use tracing::field::display;

use super::member::MemberState;
use crate::error::Error;

/// Takes the [`MemberState`], a level and then what `tracing::event!` does. The group is the first field.
///
/// The fields are evaluated when the effects are run, so they can name only owned locals.
macro_rules! log_later {
    ($member:expr, $level:ident, $($fields:tt)+) => {{
        let group = std::sync::Arc::clone(&$member.settings.group);
        $member.effects.defer(move || {
            tracing::event!(target: $crate::log::GROUP, tracing::Level::$level, %group, $($fields)+)
        });
    }};
}

pub(super) use log_later;

impl MemberState {
    /// Call it once the error has been handled. A fatal one is not retried, and is logged as the member fails.
    pub(super) fn log_retry(
        &mut self,
        request: &'static str,
        error: Error,
        retry_at: Instant,
        now: Instant,
    ) {
        if self.fatal_error.is_some() {
            return;
        }
        let code = error.code().map(display);
        let backoff = retry_at - now;
        log_later!(self, DEBUG, request, code, ?backoff, %error, "retrying a request");
    }

    pub(super) fn log_error(&mut self, message: &'static str, error: &Error) {
        let member_id = self.identity.member_id.clone();
        let epoch = self.identity.epoch;
        let code = error.code().map(display);
        let error = error.clone();
        log_later!(self, DEBUG, %member_id, epoch, code, %error, "{message}");
    }
}
