//! The consumer protocol (KIP-848): the coordinator assigns, and members catch up by heartbeat.

mod assign;
mod member;

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ConsumerGroupHeartbeatRequest;
use kafka_protocol::protocol::StrBytes;
use tokio::time::Instant;
use uuid::Uuid;

pub(crate) use self::assign::ASSIGNORS;
use self::assign::Subscription;
pub(crate) use self::member::{Member, compile};
use super::Claim;
use crate::state::Topics;

pub(crate) const JOIN: i32 = 0;
pub(crate) const LEAVE: i32 = -1;
/// A static member leaves, and its partitions are kept for its return.
pub(crate) const STEP_OUT: i32 = -2;

pub(crate) type Partitions = BTreeSet<(Uuid, i32)>;

#[derive(Debug, Default)]
pub(crate) struct Consumer {
    pub epoch: i32,
    pub members: BTreeMap<StrBytes, Member>,
    /// The assignor and subscriptions from which the members' targets were computed.
    basis: (&'static str, BTreeMap<StrBytes, Subscription>),
}

impl Consumer {
    pub(super) fn state(&self) -> &'static str {
        let settled =
            |member: &Member| member.epoch == self.epoch && member.assigned == member.target;
        match self.members.values().all(settled) {
            _ if self.members.is_empty() => "Empty",
            true => "Stable",
            false => "Reconciling",
        }
    }

    /// Returns the member's epoch, and its assignment if it needs to hear it.
    pub(crate) fn heartbeat(
        &mut self,
        id: &StrBytes,
        request: &ConsumerGroupHeartbeatRequest,
        fresh: Member,
        topics: &Topics,
    ) -> Result<(i32, Option<Partitions>), ResponseError> {
        self.identify(id, request)?;
        if request.member_epoch < JOIN {
            self.leave(id, request.member_epoch, topics);
            return Ok((request.member_epoch, None));
        }
        let owned: Option<Partitions> = request.topic_partitions.as_ref().map(|topics| {
            topics.iter().flat_map(|t| t.partitions.iter().map(|p| (t.topic_id, *p))).collect()
        });
        let member = self.members.entry(id.clone()).or_insert_with(|| fresh.clone());
        member.check_heartbeat_epoch(request.member_epoch, owned.as_ref())?;
        member.update(request, fresh);
        self.retarget(topics);

        let others = self.members.iter().filter(|(other, _)| *other != id);
        let held = others.flat_map(|(_, m)| m.assigned.union(&m.revoking)).copied().collect();
        let member = self.members.get_mut(id).ok_or(ResponseError::UnknownMemberId)?;
        let changed = member.reconcile(self.epoch, owned.as_ref(), &held);
        // A request with every field set follows a failure, so the last reply may have been lost.
        let full = request.rebalance_timeout_ms >= 0
            && (request.subscribed_topic_names.is_some()
                || request.subscribed_topic_regex.is_some())
            && owned.is_some();
        Ok((member.epoch, (changed || full).then(|| member.assigned.clone())))
    }

    /// Checks that the sender may speak as `id`, and hands a returning static member its place.
    fn identify(
        &mut self,
        id: &StrBytes,
        request: &ConsumerGroupHeartbeatRequest,
    ) -> Result<(), ResponseError> {
        let joining = request.member_epoch == JOIN;
        let holder = request.instance_id.as_ref().and_then(|instance| {
            self.members.iter().find(|(_, member)| member.instance_id.as_ref() == Some(instance))
        });
        match holder.map(|(holder, member)| (holder.clone(), member.epoch)) {
            Some((holder, STEP_OUT)) if joining => {
                let (member, basis) = (self.members.remove(&holder), self.basis.1.remove(&holder));
                self.members.extend(member.map(|member| (id.clone(), member)));
                self.basis.1.extend(basis.map(|subscription| (id.clone(), subscription)));
                Ok(())
            }
            Some((holder, _)) if holder == *id => Ok(()),
            Some(_) if joining => Err(ResponseError::UnreleasedInstanceId),
            Some(_) => Err(ResponseError::FencedInstanceId),
            None if joining || (request.instance_id.is_none() && self.members.contains_key(id)) => {
                Ok(())
            }
            None => Err(ResponseError::UnknownMemberId),
        }
    }

    pub(crate) fn leave(&mut self, id: &StrBytes, epoch: i32, topics: &Topics) {
        match self.members.get_mut(id) {
            Some(member) if epoch == STEP_OUT => member.step_out(),
            _ => drop(self.members.remove(id)),
        }
        self.retarget(topics);
    }

    pub(super) fn check_epoch(&self, claim: Claim<'_>) -> Result<(), ResponseError> {
        let member = self.members.get(claim.member_id).ok_or(ResponseError::UnknownMemberId)?;
        if member.epoch == claim.epoch { Ok(()) } else { Err(ResponseError::StaleMemberEpoch) }
    }

    pub(super) fn expire(&mut self, topics: &Topics) -> Option<Instant> {
        let (now, before) = (Instant::now(), self.members.len());
        self.members.retain(|_, member| member.deadline() > now);
        if self.members.len() < before {
            self.retarget(topics);
        }
        self.members.values().map(Member::deadline).min()
    }

    /// The assignor that most members ask for.
    pub(crate) fn assignor(&self) -> &'static str {
        let votes =
            |name| self.members.values().filter(|m| m.assignor.as_deref() == Some(name)).count();
        let [default, other] = ASSIGNORS;
        if votes(other) > votes(default) { other } else { default }
    }

    /// Starts a new epoch with new targets if members, subscriptions or topics have changed.
    fn retarget(&mut self, topics: &Topics) {
        let subscriptions = self.members.iter().map(|(id, member)| {
            let subscribed = topics.iter().filter(|topic| member.subscribes_to(&topic.name));
            (
                id.clone(),
                subscribed.map(|topic| (topic.id, topic.partitions.len() as i32)).collect(),
            )
        });
        let basis = (self.assignor(), subscriptions.collect());
        if basis != self.basis {
            self.basis = basis;
            self.epoch += 1;
            let targets = self.members.values_mut().map(|member| &mut member.target);
            assign::assign(
                self.basis.0,
                &mut self.basis.1.values().zip(targets).collect::<Vec<_>>(),
            );
        }
    }
}

/// The partitions of each topic.
pub(crate) fn by_topic(partitions: &Partitions) -> BTreeMap<Uuid, Vec<i32>> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    partitions.iter().for_each(|(topic, index)| topics.entry(*topic).or_default().push(*index));
    topics
}
