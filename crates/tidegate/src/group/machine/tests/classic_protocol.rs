//! What a classic member tells the others.

use tidegate_wire::protocol::Embedded;
use tidegate_wire::protocol::messages::consumer_protocol::ConsumerProtocolSubscription;

use super::*;

#[test]
fn the_user_data_has_the_generation_of_the_last_assignment_as_javas_has() {
    let mut fixture = Fixture::joined_classic();
    let rebalancing = || Error::refused("refused", ErrorCode::REBALANCE_IN_PROGRESS, None);
    fixture.wait(INTERVAL).poll();
    fixture.respond(Response::Heartbeat(Err(rebalancing())));
    fixture.join_group();
    fixture.admit("m", 2);
    fixture.poll();
    fixture.respond(Response::SyncGroup(Err(rebalancing())));

    let join = fixture.wait(INTERVAL).join_group();
    let (sent, _) = ConsumerProtocolSubscription::from_bytes(&join.protocols[0].metadata).unwrap();
    assert_eq!((sent.generation_id, sent.user_data.as_deref()), (2, Some(&1i32.to_be_bytes()[..])));
}
