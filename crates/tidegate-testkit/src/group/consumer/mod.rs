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
pub(crate) use self::member::{Member, compile_pattern};
use super::MemberIdentity;
use crate::state::Topics;

pub(crate) const JOIN_EPOCH: i32 = 0;
pub(crate) const LEAVE_EPOCH: i32 = -1;
/// A static member leaves, and its partitions are kept for its return.
pub(crate) const STATIC_LEAVE_EPOCH: i32 = -2;

pub(crate) type Partitions = BTreeSet<(Uuid, i32)>;

#[derive(Debug, Default)]
pub(crate) struct ConsumerGroup {
    pub epoch: i32,
    pub members: BTreeMap<StrBytes, Member>,
    inputs: AssignmentInputs,
}

/// What the members' targets were computed from.
#[derive(Debug, Default, PartialEq)]
struct AssignmentInputs {
    assignor: &'static str,
    subscriptions: BTreeMap<StrBytes, Subscription>,
}

impl ConsumerGroup {
    pub(super) fn state_name(&self) -> &'static str {
        let is_reconciled =
            |member: &Member| member.epoch == self.epoch && member.assigned == member.target;
        if self.members.is_empty() {
            "Empty"
        } else if self.members.values().all(is_reconciled) {
            "Stable"
        } else {
            "Reconciling"
        }
    }

    /// Returns the member's epoch, and its assignment if the response must carry it.
    pub(crate) fn heartbeat(
        &mut self,
        id: &StrBytes,
        request: &ConsumerGroupHeartbeatRequest,
        new_member: Member,
        topics: &Topics,
    ) -> Result<(i32, Option<Partitions>), ResponseError> {
        self.check_member_id(id, request)?;
        if request.member_epoch < JOIN_EPOCH {
            self.leave(id, request.member_epoch, topics);
            return Ok((request.member_epoch, None));
        }
        let owned: Option<Partitions> = request.topic_partitions.as_ref().map(|topics| {
            topics.iter().flat_map(|t| t.partitions.iter().map(|p| (t.topic_id, *p))).collect()
        });
        let member = self.members.entry(id.clone()).or_insert_with(|| new_member.clone());
        member.check_heartbeat_epoch(request.member_epoch, owned.as_ref())?;
        member.update(request, new_member);
        self.update_target_assignment(topics);

        let others = self.members.iter().filter(|(other, _)| *other != id);
        let held =
            others.flat_map(|(_, m)| m.assigned.union(&m.pending_revocation)).copied().collect();
        let member = self.members.get_mut(id).ok_or(ResponseError::UnknownMemberId)?;
        let changed = member.reconcile(self.epoch, owned.as_ref(), &held);
        // A request with every field set follows a failure, so the last reply may have been lost.
        let full = request.rebalance_timeout_ms >= 0
            && (request.subscribed_topic_names.is_some()
                || request.subscribed_topic_regex.is_some())
            && owned.is_some();
        Ok((member.epoch, (changed || full).then(|| member.assigned.clone())))
    }

    /// Checks that the sender may use `id`. A returning static member takes over its old state.
    fn check_member_id(
        &mut self,
        id: &StrBytes,
        request: &ConsumerGroupHeartbeatRequest,
    ) -> Result<(), ResponseError> {
        let joining = request.member_epoch == JOIN_EPOCH;
        let holder = request.instance_id.as_ref().and_then(|instance| {
            self.members.iter().find(|(_, member)| member.instance_id.as_ref() == Some(instance))
        });
        match holder.map(|(holder, member)| (holder.clone(), member.epoch)) {
            Some((holder, STATIC_LEAVE_EPOCH)) if joining => {
                if let Some(member) = self.members.remove(&holder) {
                    self.members.insert(id.clone(), member);
                }
                if let Some(subscription) = self.inputs.subscriptions.remove(&holder) {
                    self.inputs.subscriptions.insert(id.clone(), subscription);
                }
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
            Some(member) if epoch == STATIC_LEAVE_EPOCH => member.leave_temporarily(),
            _ => {
                self.members.remove(id);
            }
        }
        self.update_target_assignment(topics);
    }

    pub(super) fn check_epoch(&self, identity: MemberIdentity<'_>) -> Result<(), ResponseError> {
        let member = self.members.get(identity.member_id).ok_or(ResponseError::UnknownMemberId)?;
        if member.epoch == identity.epoch { Ok(()) } else { Err(ResponseError::StaleMemberEpoch) }
    }

    pub(super) fn expire(&mut self, topics: &Topics) -> Option<Instant> {
        let now = Instant::now();
        let before = self.members.len();
        self.members.retain(|_, member| member.deadline() > now);
        if self.members.len() < before {
            self.update_target_assignment(topics);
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
    fn update_target_assignment(&mut self, topics: &Topics) {
        let subscriptions = self.members.iter().map(|(id, member)| {
            let subscribed = topics.iter().filter(|topic| member.subscribes_to(&topic.name));
            (
                id.clone(),
                subscribed.map(|topic| (topic.id, topic.partitions.len() as i32)).collect(),
            )
        });
        let inputs =
            AssignmentInputs { assignor: self.assignor(), subscriptions: subscriptions.collect() };
        if inputs != self.inputs {
            self.inputs = inputs;
            self.epoch += 1;
            let targets = self.members.values_mut().map(|member| &mut member.target);
            let mut members: Vec<_> = self.inputs.subscriptions.values().zip(targets).collect();
            assign::assign(self.inputs.assignor, &mut members);
        }
    }
}

/// The partitions of each topic.
pub(crate) fn by_topic(partitions: &Partitions) -> BTreeMap<Uuid, Vec<i32>> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for (topic, index) in partitions {
        topics.entry(*topic).or_default().push(*index);
    }
    topics
}
