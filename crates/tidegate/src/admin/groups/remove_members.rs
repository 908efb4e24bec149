//! Removing static members from a group.

use std::sync::Arc;

use tidegate_wire::protocol::messages::leave_group::{LeaveGroupRequest, MemberIdentity};

use crate::admin::dispatch::{BrokerConnection, Item, ItemResults, Route};
use crate::error::Result;

/// From this version of LeaveGroup, a member can be named by its instance id.
const FIRST_VERSION_WITH_INSTANCES: i16 = 3;

/// The items of one call all have the same group.
#[derive(PartialEq)]
pub(super) struct RemoveMember {
    pub(super) group: Arc<str>,
    pub(super) instance_id: String,
}

impl Item for RemoveMember {
    type Key = String;
    type Value = ();
    const WRITES: bool = true;

    fn key(&self) -> String {
        self.instance_id.clone()
    }

    fn action(&self) -> String {
        format!("remove instance `{}` from group `{}`", self.instance_id, self.group)
    }

    fn route(&self) -> Route<'_> {
        Route::coordinator(&self.group)
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        if broker.version::<LeaveGroupRequest>() < Some(FIRST_VERSION_WITH_INSTANCES) {
            return Err(broker.unsupported("cannot remove members, which takes Kafka 2.4"));
        }
        let members = items.iter().map(|item| MemberIdentity {
            member_id: String::new(),
            group_instance_id: Some(item.key()),
            reason: Some("removed by an administrator".into()),
        });
        let request = LeaveGroupRequest {
            group_id: items[0].group.to_string(),
            members: members.collect(),
            ..Default::default()
        };
        let reply = broker.send(request).await?;
        broker.check(reply.error_code, None)?;
        let item_results = reply.members.into_iter().filter_map(|entry| {
            Some((entry.group_instance_id?, broker.check(entry.error_code, None)))
        });
        Ok(item_results.collect())
    }
}
