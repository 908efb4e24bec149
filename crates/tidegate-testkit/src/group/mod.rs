//! Groups: committed offsets, and members under one of the protocols.

pub(crate) mod classic;
pub(crate) mod consumer;
mod offsets;
pub(crate) mod share;

use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;
use tokio::time::Instant;

use self::classic::ClassicGroup;
use self::consumer::ConsumerGroup;
pub(crate) use self::offsets::{OffsetAndMetadata, Offsets};
use self::share::ShareGroup;
use crate::state::Topics;

#[derive(Debug, Default)]
pub(crate) struct Group {
    pub protocol: Protocol,
    pub offsets: Offsets,
}

#[derive(Debug)]
pub(crate) enum Protocol {
    Classic(ClassicGroup),
    Consumer(ConsumerGroup),
    Share(ShareGroup),
}

impl Default for Protocol {
    fn default() -> Self {
        Self::Classic(ClassicGroup::default())
    }
}

/// Who a request says that it comes from.
#[derive(Clone, Copy)]
pub(crate) struct MemberIdentity<'a> {
    pub member_id: &'a StrBytes,
    pub instance_id: Option<&'a StrBytes>,
    /// The generation or the member epoch; negative for someone outside the group.
    pub epoch: i32,
}

impl<'a> MemberIdentity<'a> {
    pub(crate) fn new(member_id: &'a StrBytes, instance: &'a Option<StrBytes>, epoch: i32) -> Self {
        Self { member_id, instance_id: instance.as_ref(), epoch }
    }

    fn is_anonymous(self) -> bool {
        self.epoch < 0 && self.member_id.is_empty() && self.instance_id.is_none()
    }
}

impl Group {
    /// The classic membership, to which a group without members converts.
    pub(crate) fn join_classic(&mut self) -> Result<&mut ClassicGroup, ResponseError> {
        if matches!(&self.protocol, Protocol::Consumer(group) if group.members.is_empty()) {
            self.protocol = Protocol::default();
        }
        self.classic().or(Err(ResponseError::InconsistentGroupProtocol))
    }

    pub(crate) fn classic(&mut self) -> Result<&mut ClassicGroup, ResponseError> {
        match &mut self.protocol {
            Protocol::Classic(group) => Ok(group),
            Protocol::Consumer(_) | Protocol::Share(_) => Err(ResponseError::UnknownMemberId),
        }
    }

    /// The server-side membership. A group without members converts to it when one is `joining`.
    pub(crate) fn consumer(&mut self, joining: bool) -> Result<&mut ConsumerGroup, ResponseError> {
        if joining && matches!(&self.protocol, Protocol::Classic(group) if group.members.is_empty())
        {
            self.protocol = Protocol::Consumer(ConsumerGroup::default());
        }
        match &mut self.protocol {
            Protocol::Consumer(group) => Ok(group),
            Protocol::Classic(_) | Protocol::Share(_) => Err(ResponseError::GroupIdNotFound),
        }
    }

    pub(crate) fn share(&mut self) -> Result<&mut ShareGroup, ResponseError> {
        match &mut self.protocol {
            Protocol::Share(group) => Ok(group),
            Protocol::Classic(_) | Protocol::Consumer(_) => Err(ResponseError::GroupIdNotFound),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.state_name() == "Empty"
    }

    /// Kafka's name for the group's state.
    pub(crate) fn state_name(&self) -> &'static str {
        match &self.protocol {
            Protocol::Classic(group) => group.state_name(),
            Protocol::Consumer(group) => group.state_name(),
            Protocol::Share(group) => group.state_name(),
        }
    }

    pub(crate) fn subscribes_to(&self, topic: &str) -> bool {
        match &self.protocol {
            Protocol::Classic(group) => group.members.iter().any(|m| m.subscribes_to(topic)),
            Protocol::Consumer(group) => group.members.values().any(|m| m.subscribes_to(topic)),
            Protocol::Share(group) => group.members.values().any(|m| m.topics.contains(topic)),
        }
    }

    pub(crate) fn check_commit(
        &mut self,
        identity: MemberIdentity<'_>,
        version: i16,
    ) -> Result<(), ResponseError> {
        match &mut self.protocol {
            Protocol::Classic(group) if identity.epoch < 0 && group.members.is_empty() => Ok(()),
            Protocol::Classic(group) => group.check_commit(identity),
            Protocol::Consumer(group) if identity.epoch < 0 && group.members.is_empty() => Ok(()),
            Protocol::Consumer(group) => match group.check_epoch(identity) {
                Ok(()) | Err(ResponseError::StaleMemberEpoch) if version < 9 => {
                    Err(ResponseError::UnsupportedVersion)
                }
                checked => checked,
            },
            Protocol::Share(_) => Err(ResponseError::GroupIdNotFound),
        }
    }

    /// A transaction that gives no identity is not checked at all.
    pub(crate) fn check_transactional_commit(
        &mut self,
        identity: MemberIdentity<'_>,
    ) -> Result<(), ResponseError> {
        if identity.is_anonymous() || (identity.epoch < 0 && self.is_empty()) {
            return Ok(());
        }
        match &mut self.protocol {
            Protocol::Classic(group) => group.current_member(identity).map(drop),
            Protocol::Consumer(group) => match group.check_epoch(identity) {
                Err(ResponseError::StaleMemberEpoch) => Err(ResponseError::IllegalGeneration),
                checked => checked,
            },
            Protocol::Share(_) => Err(ResponseError::GroupIdNotFound),
        }
    }

    pub(crate) fn check_fetch(&self, identity: MemberIdentity<'_>) -> Result<(), ResponseError> {
        match &self.protocol {
            Protocol::Consumer(group) if !identity.is_anonymous() => group.check_epoch(identity),
            _ => Ok(()),
        }
    }

    /// Removes the offsets that Kafka's `OffsetExpirationCondition` would.
    pub(crate) fn expire_offsets(&mut self, retention: Duration) {
        let emptied_at = match &self.protocol {
            Protocol::Classic(group) if group.members.is_empty() => group.emptied_at,
            // Only the subscriptions of a stable group of consumers are known.
            Protocol::Classic(group)
                if group.state_name() != "Stable" || group.protocol_type.as_str() != "consumer" =>
            {
                return;
            }
            Protocol::Classic(_) | Protocol::Consumer(_) | Protocol::Share(_) => None,
        };
        let mut committed = std::mem::take(&mut self.offsets.committed);
        committed.retain(|partition, offset| {
            emptied_at.unwrap_or(offset.committed_at).elapsed() < retention
                || self.subscribes_to(&partition.0)
                || self.offsets.is_unstable(partition)
        });
        self.offsets.committed = committed;
    }

    /// Applies the timeouts that have passed, and returns when the next one will.
    pub(crate) fn expire(&mut self, topics: &Topics) -> Option<Instant> {
        match &mut self.protocol {
            Protocol::Classic(group) => group.expire(),
            Protocol::Consumer(group) => group.expire(topics),
            Protocol::Share(group) => group.expire(),
        }
    }
}
