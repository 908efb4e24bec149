//! ListGroups.
//!
//! Departures: a group stays listed, however long it has been empty, until it is deleted.

use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{ListGroupsRequest, ListGroupsResponse};
use kafka_protocol::protocol::StrBytes;

use crate::api::{Handler, Reply, RequestContext, code, text};
use crate::group::{Group, Protocol};
use crate::state::{CoordinatorKey, State};

impl Handler for ListGroupsRequest {
    type Response = ListGroupsResponse;

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let is_coordinated_here = |id: &str| {
            state
                .brokers
                .check_coordinator(&CoordinatorKey::Group(id.into()), context.broker)
                .is_ok()
        };
        let groups = state
            .groups
            .iter()
            .filter(|(id, _)| is_coordinated_here(id))
            .map(|(id, group)| list(id, group));
        let wanted = groups.filter(|group| {
            matches_filter(&self.states_filter, &group.group_state)
                && matches_filter(&self.types_filter, &group.group_type)
        });
        Reply::Now(
            ListGroupsResponse::default()
                .with_error_code(code(context.with_faults(|| Ok(()))))
                .with_groups(wanted.collect()),
        )
    }
}

fn list(id: &str, group: &Group) -> ListedGroup {
    let (kind, protocol_type) = match &group.protocol {
        Protocol::Classic(group) => ("classic", group.protocol_type.clone()),
        Protocol::Consumer(_) => ("consumer", "consumer".into()),
        Protocol::Share(_) => ("share", "share".into()),
    };
    ListedGroup::default()
        .with_group_id(text(id))
        .with_protocol_type(protocol_type)
        .with_group_state(group.state_name().into())
        .with_group_type(kind.into())
}

fn matches_filter(filter: &[StrBytes], value: &str) -> bool {
    filter.is_empty() || filter.iter().any(|wanted| wanted.eq_ignore_ascii_case(value))
}
