//! Controls over groups and their offsets.

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;

use super::Cluster;
use crate::group::consumer::{self, LEAVE_EPOCH};
use crate::group::share::ShareMember;
use crate::group::{MemberIdentity, OffsetAndMetadata, Protocol, classic};
use crate::state::{CoordinatorKey, Topics};

/// A member of a group, as its coordinator sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    id: StrBytes,
    client_id: StrBytes,
    instance_id: Option<StrBytes>,
    epoch: i32,
    partitions: Vec<(String, i32)>,
}

impl Member {
    /// Its member id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The client id in its requests.
    pub fn client_id(&self) -> &str {
        &self.client_id
    }

    /// Its instance id, if it is static.
    pub fn instance_id(&self) -> Option<&str> {
        self.instance_id.as_deref()
    }

    /// Its member epoch, or a classic group's generation.
    #[doc(hidden)]
    pub fn epoch(&self) -> i32 {
        self.epoch
    }

    /// The topics and partitions that it was last assigned, sorted.
    pub fn partitions(&self) -> &[(String, i32)] {
        &self.partitions
    }

    fn classic(member: &classic::Member, generation: i32) -> Self {
        Self {
            id: member.id.clone(),
            client_id: member.client_id.clone(),
            instance_id: member.instance_id.clone(),
            epoch: generation,
            partitions: member.partitions().unwrap_or_default(),
        }
    }

    fn consumer(id: &StrBytes, member: &consumer::Member, topics: &Topics) -> Self {
        let named =
            member.assigned.iter().map(|(id, index)| (topics.name_of_id(*id).into(), *index));
        Self {
            id: id.clone(),
            client_id: member.client_id.clone(),
            instance_id: member.instance_id.clone(),
            epoch: member.epoch,
            partitions: named.collect(),
        }
    }

    fn share(id: &StrBytes, member: &ShareMember, topics: &Topics) -> Self {
        let named =
            member.assigned.iter().map(|(id, index)| (topics.name_of_id(*id).into(), *index));
        Self {
            id: id.clone(),
            client_id: member.client_id.clone(),
            instance_id: None,
            epoch: member.epoch,
            partitions: named.collect(),
        }
    }
}

impl Cluster {
    /// A group's members; none if there is no such group.
    pub fn members(&self, group: &str) -> Vec<Member> {
        let state = self.shared.lock();
        let mut members = match state.groups.get(group).map(|group| &group.protocol) {
            None => Vec::new(),
            Some(Protocol::Classic(group)) => group
                .members
                .iter()
                .map(|member| Member::classic(member, group.generation))
                .collect(),
            Some(Protocol::Consumer(group)) => {
                group.members.iter().map(|(id, m)| Member::consumer(id, m, &state.topics)).collect()
            }
            Some(Protocol::Share(group)) => {
                group.members.iter().map(|(id, m)| Member::share(id, m, &state.topics)).collect()
            }
        };
        for member in &mut members {
            member.partitions.sort();
        }
        members
    }

    /// Whether a group has members, and no rebalance under way.
    pub fn is_stable(&self, group: &str) -> bool {
        self.shared.lock().groups.get(group).is_some_and(|group| group.state_name() == "Stable")
    }

    /// Makes a classic group's members join again, or moves a consumer-protocol group to a new
    /// epoch with the same assignment. To force a hand-over there, use [`reassign`](Self::reassign).
    ///
    /// # Panics
    /// If there is no such group.
    #[track_caller]
    pub fn rebalance(&self, group: &str) {
        self.change_group(group, |protocol, _| {
            match protocol {
                Protocol::Classic(group) => group.rebalance(),
                Protocol::Consumer(group) => group.epoch += 1,
                Protocol::Share(group) => group.epoch += 1,
            }
            Ok(())
        });
    }

    /// Has a partition handed over to the member with this id, until the next change of members,
    /// subscriptions or topics.
    ///
    /// # Panics
    /// If there is no such group, partition or member, and in a classic group, whose members
    /// assign for themselves.
    #[track_caller]
    pub fn reassign(&self, group: &str, topic: &str, partition: i32, member: &str) {
        self.check_partition(topic, partition);
        self.change_group(group, |protocol, topics| {
            let Protocol::Consumer(group) = protocol else {
                return Err(ResponseError::InconsistentGroupProtocol);
            };
            let moved = (topics.get(topic)?.id, partition);
            group.members.get(member.as_bytes()).ok_or(ResponseError::UnknownMemberId)?;
            for (id, each) in &mut group.members {
                if **id == *member {
                    each.target.insert(moved);
                } else {
                    each.target.remove(&moved);
                }
            }
            group.epoch += 1;
            Ok(())
        });
    }

    /// Drops the member with this id, as the end of its session would.
    ///
    /// # Panics
    /// If there is no such group or member.
    #[track_caller]
    pub fn evict_member(&self, group: &str, member: &str) {
        let id = StrBytes::from_string(member.into());
        self.change_group(group, |protocol, topics| match protocol {
            Protocol::Classic(group) => group.leave(MemberIdentity::new(&id, &None, -1)),
            Protocol::Consumer(group) => {
                group.members.get(&id).ok_or(ResponseError::UnknownMemberId)?;
                group.leave(&id, LEAVE_EPOCH, topics);
                Ok(())
            }
            Protocol::Share(group) => {
                group.members.remove(&id).map(drop).ok_or(ResponseError::UnknownMemberId)
            }
        });
    }

    /// The broker that coordinates a group, unless all are stopped.
    #[doc(alias = "CoordinatorFor")]
    pub fn group_coordinator(&self, group: &str) -> Option<i32> {
        self.coordinator(&CoordinatorKey::Group(group.into()))
    }

    /// Moves a group, which need not exist yet, to another coordinator. It keeps its members.
    ///
    /// # Panics
    /// If there is no such broker.
    #[doc(alias("coordinator", "RehashCoordinators"))]
    #[track_caller]
    pub fn move_group_coordinator(&self, group: &str, broker: i32) {
        self.change_broker(broker, |state| {
            state.brokers.moved_coordinators.insert(CoordinatorKey::Group(group.into()), broker);
            if let Some(Ok(group)) = state.groups.get_mut(group).map(|group| group.classic()) {
                group.on_coordinator_moved();
                state.deadlines_changed.notify_one();
            }
        });
    }

    /// The offset that a group has committed for a partition: the next one to read.
    pub fn committed_offset(&self, group: &str, topic: &str, partition: i32) -> Option<i64> {
        let state = self.shared.lock();
        Some(state.groups.get(group)?.offsets.committed.get(&(topic.into(), partition))?.offset)
    }

    /// Commits an offset for a group, which need not exist yet.
    ///
    /// # Panics
    /// If there is no such partition.
    #[track_caller]
    pub fn set_committed_offset(&self, group: &str, topic: &str, partition: i32, offset: i64) {
        self.check_partition(topic, partition);
        self.shared.change(|state| {
            let offsets = &mut state.groups.entry(group.into()).or_default().offsets;
            offsets.committed.insert((topic.into(), partition), OffsetAndMetadata::at(offset));
        });
    }

    pub(super) fn coordinator(&self, key: &CoordinatorKey) -> Option<i32> {
        self.shared.lock().brokers.coordinator(key).map(|broker| broker.id)
    }

    #[track_caller]
    fn change_group(
        &self,
        id: &str,
        change: impl FnOnce(&mut Protocol, &mut Topics) -> Result<(), ResponseError>,
    ) {
        self.change_or_panic(format_args!("group {id:?}"), |state| {
            state.deadlines_changed.notify_one();
            let group = state.groups.get_mut(id).ok_or(ResponseError::GroupIdNotFound)?;
            change(&mut group.protocol, &mut state.topics)
        });
    }
}
