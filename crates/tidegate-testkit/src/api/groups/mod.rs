//! The APIs of group members.

mod consumer_group_heartbeat;
mod heartbeat;
mod join_group;
mod leave_group;
mod offset_commit;
mod offset_fetch;
mod sync_group;

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;
use tokio::sync::oneshot;

pub(super) use self::offset_commit::checked_offset;
use super::{Reply, RequestContext};
use crate::group::Group;
use crate::group::classic::ClassicGroup;
use crate::state::{CoordinatorKey, State};

impl State {
    /// A group that the called broker coordinates, made on the spot if `create`.
    pub(super) fn group(
        &mut self,
        context: &RequestContext,
        id: &str,
        create: bool,
    ) -> Result<&mut Group, ResponseError> {
        self.brokers.check_coordinator(&CoordinatorKey::Group(id.into()), context.broker)?;
        self.deadlines_changed.notify_one();
        if create {
            return Ok(self.groups.entry(id.into()).or_default());
        }
        self.groups.get_mut(id).ok_or(ResponseError::GroupIdNotFound)
    }

    fn classic_group(
        &mut self,
        context: &RequestContext,
        id: &str,
    ) -> Result<&mut ClassicGroup, ResponseError> {
        match self.group(context, id, false) {
            _ if id.is_empty() => Err(ResponseError::InvalidGroupId),
            Err(ResponseError::GroupIdNotFound) => Err(ResponseError::UnknownMemberId),
            group => group?.classic(),
        }
    }

    /// Padded, so that members sort in the order in which they came.
    fn new_member_id(&mut self, prefix: &str) -> StrBytes {
        self.ids.member += 1;
        format!("{prefix}-{:08}", self.ids.member).into()
    }
}

/// Replies once the rest of the group has done its part.
fn reply_when_ready<R: Send + 'static>(
    receiver: Result<oneshot::Receiver<Result<R, ResponseError>>, ResponseError>,
    failed: impl FnOnce(i16) -> R + Send + 'static,
) -> Reply<R> {
    let outcome = async { receiver?.await.unwrap_or(Err(ResponseError::RebalanceInProgress)) };
    Reply::Later(Box::pin(async { outcome.await.unwrap_or_else(|error| failed(error.code())) }))
}
