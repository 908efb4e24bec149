//! The APIs of share groups.

mod acknowledge;
mod describe;
mod fetch;
mod heartbeat;
pub(super) mod messages;
mod offsets;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::GroupId;
use kafka_protocol::protocol::StrBytes;

use super::RequestContext;
use crate::group::Protocol;
use crate::group::share::ShareGroup;
use crate::state::{ShareSession, ShareSessionKey, State, Topics};

const OPEN_EPOCH: i32 = 0;
const CLOSE_EPOCH: i32 = -1;

/// The errors that belong at the top of a reply to ShareFetch or ShareAcknowledge.
const SESSION_ERRORS: [ResponseError; 4] = [
    ResponseError::ShareSessionNotFound,
    ResponseError::InvalidShareSessionEpoch,
    ResponseError::ShareSessionLimitReached,
    ResponseError::GroupAuthorizationFailed,
];

impl State {
    /// A share group that the called broker coordinates, made on the spot if `create`, and the topics.
    fn share_group(
        &mut self,
        context: &RequestContext,
        id: &str,
        create: bool,
    ) -> Result<(&mut ShareGroup, &mut Topics), ResponseError> {
        let is_new = !self.groups.contains_key(id);
        self.group(context, id, create)?;
        let group = self.groups.entry(id.into()).or_default();
        if is_new {
            group.protocol = Protocol::Share(ShareGroup::default());
        }
        Ok((group.share()?, &mut self.topics))
    }

    /// Opens the request's session, or checks its epoch and moves that on.
    fn enter_share_session(
        &mut self,
        context: &RequestContext,
        (group, member): (&Option<GroupId>, &Option<StrBytes>),
        epoch: i32,
    ) -> Result<ShareSessionKey, ResponseError> {
        context.check_top_level_error(|error| SESSION_ERRORS.contains(&error))?;
        let (Some(group), Some(member)) = (group, member) else {
            return Err(ResponseError::InvalidRequest);
        };
        let key = ShareSessionKey {
            broker: context.broker,
            group: group.to_string(),
            member: member.clone(),
        };
        if epoch == OPEN_EPOCH {
            let (connection, partitions) = (context.connection, Default::default());
            self.share_sessions
                .insert(key.clone(), ShareSession { connection, epoch: 1, partitions });
            return Ok(key);
        }
        let session =
            self.share_sessions.get_mut(&key).ok_or(ResponseError::ShareSessionNotFound)?;
        if epoch != CLOSE_EPOCH && epoch != session.epoch {
            return Err(ResponseError::InvalidShareSessionEpoch);
        }
        session.epoch = session.epoch.checked_add(1).unwrap_or(1);
        Ok(key)
    }
}
