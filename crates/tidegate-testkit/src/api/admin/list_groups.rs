//! ListGroups.
//!
//! Departures: a group stays listed, however long it has been empty, until it is deleted.

use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{ListGroupsRequest, ListGroupsResponse};
use kafka_protocol::protocol::StrBytes;

use crate::api::{Call, Handler, Reply, code, text};
use crate::group::{Group, Protocol};
use crate::state::{CoordinatorKey, State};

impl Handler for ListGroupsRequest {
    type Response = ListGroupsResponse;

    fn handle(&self, state: &mut State, call: &Call) -> Reply<Self::Response> {
        let here = |id: &str| {
            state.brokers.check_coordinator(&CoordinatorKey::Group(id.into()), call.broker).is_ok()
        };
        let groups =
            state.groups.iter().filter(|(id, _)| here(id)).map(|(id, group)| list(id, group));
        let wanted = groups.filter(|group| {
            passes(&self.states_filter, &group.group_state)
                && passes(&self.types_filter, &group.group_type)
        });
        Reply::Now(
            ListGroupsResponse::default()
                .with_error_code(code(call.attempt(|| Ok(()))))
                .with_groups(wanted.collect()),
        )
    }
}

fn list(id: &str, group: &Group) -> ListedGroup {
    let (kind, protocol_type) = match &group.protocol {
        Protocol::Classic(group) => ("classic", group.protocol_type.clone()),
        Protocol::Consumer(_) => ("consumer", "consumer".into()),
    };
    ListedGroup::default()
        .with_group_id(text(id))
        .with_protocol_type(protocol_type)
        .with_group_state(group.state_name().into())
        .with_group_type(kind.into())
}

fn passes(filter: &[StrBytes], value: &str) -> bool {
    filter.is_empty() || filter.iter().any(|wanted| wanted.eq_ignore_ascii_case(value))
}
