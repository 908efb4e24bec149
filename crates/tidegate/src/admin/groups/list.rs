//! Gathering the groups of every broker.

use tidegate_wire::protocol::messages::list_groups::{ListGroupsRequest, ListedGroup};

use super::{GroupState, GroupType};
use crate::admin::dispatch::{BrokerConnection, Item, ItemResults, Route};
use crate::error::Result;

/// A group, in brief.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "ConsumerGroupListing")]
pub struct GroupListing {
    id: String,
    group_type: GroupType,
    protocol_type: String,
    state: GroupState,
}

impl GroupListing {
    /// The group's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The group's protocol.
    pub fn group_type(&self) -> GroupType {
        self.group_type
    }

    /// What its members are, such as `consumer` or `connect`. Empty if it only holds offsets.
    pub fn protocol_type(&self) -> &str {
        &self.protocol_type
    }

    /// Its state, which is unknown before Kafka 2.6.
    pub fn state(&self) -> GroupState {
        self.state
    }

    fn new(group: ListedGroup) -> Self {
        let group_type = match group.group_type.as_str() {
            // A broker that names no type has only the one.
            "" => GroupType::Classic,
            name => GroupType::parse(name),
        };
        let state = GroupState::parse(&group.group_state);
        Self { id: group.group_id, group_type, protocol_type: group.protocol_type, state }
    }
}

/// One item, not one for each broker: when a broker fails, its groups move to those that have
/// answered already, so all must be asked again.
#[derive(PartialEq)]
pub(super) struct ListGroups;

impl Item for ListGroups {
    type Key = ();
    type Value = Vec<GroupListing>;
    const WRITES: bool = false;

    fn key(&self) {}

    fn action(&self) -> String {
        "list groups".into()
    }

    fn route(&self) -> Route<'_> {
        Route::ANY
    }

    async fn send(broker: &BrokerConnection<'_>, _: &[&Self]) -> Result<ItemResults<Self>> {
        let replies = broker.send_to_all(ListGroupsRequest::default(), |reply| reply.error_code);
        let groups = replies.await?.into_iter().flat_map(|reply| reply.groups);
        let mut groups = Vec::from_iter(groups.map(GroupListing::new));
        groups.sort_by(|a, b| a.id.cmp(&b.id));
        groups.dedup_by(|a, b| a.id == b.id);
        Ok(vec![((), Ok(groups))])
    }
}
