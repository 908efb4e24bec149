//! DescribeGroups.
//!
//! Departures: there are no authorized operations.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use kafka_protocol::messages::{DescribeGroupsRequest, DescribeGroupsResponse};

use super::CLIENT_HOST;
use crate::api::{Handler, Reply, RequestContext};
use crate::group::Group;
use crate::state::State;

impl Handler for DescribeGroupsRequest {
    type Response = DescribeGroupsResponse;

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let groups = self.groups.iter().map(|id| {
            let dead = DescribedGroup::default().with_group_state("Dead".into());
            let described = match context.with_faults(|| describe(state.group(context, id, false)?))
            {
                Ok(described) => described,
                Err(ResponseError::GroupIdNotFound) if context.version < 6 => dead,
                Err(error) => dead.with_error_code(error.code()),
            };
            described.with_group_id(id.clone())
        });
        Reply::Now(DescribeGroupsResponse::default().with_groups(groups.collect()))
    }
}

fn describe(group: &mut Group) -> Result<DescribedGroup, ResponseError> {
    let state = group.state_name();
    let group = group.classic().or(Err(ResponseError::GroupIdNotFound))?;
    // Only a stable group shows its protocol, subscriptions and assignments.
    let protocol = Some(&group.protocol).filter(|_| state == "Stable");
    let members = group.members.iter().map(|member| {
        DescribedGroupMember::default()
            .with_member_id(member.id.clone())
            .with_group_instance_id(member.instance_id.clone())
            .with_client_id(member.client_id.clone())
            .with_client_host(CLIENT_HOST.into())
            .with_member_metadata(
                protocol.and_then(|name| member.metadata(name)).unwrap_or_default(),
            )
            .with_member_assignment(protocol.map(|_| member.assignment.clone()).unwrap_or_default())
    });
    Ok(DescribedGroup::default()
        .with_group_state(state.into())
        .with_protocol_type(group.protocol_type.clone())
        .with_protocol_data(protocol.cloned().unwrap_or_default())
        .with_members(members.collect()))
}
