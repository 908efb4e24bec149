//! What goes into each request under KIP-848, which a cluster that accepts it does not show.

use super::*;

fn owned(request: &ConsumerGroupHeartbeatRequest) -> Option<Vec<i32>> {
    Some(request.topic_partitions.as_ref()?.iter().flat_map(|it| it.partitions.clone()).collect())
}

#[test]
fn a_member_joins_under_its_own_id_with_an_empty_list_and_then_sends_only_changes() {
    let mut fixture = Fixture::new(None);
    let join = fixture.heartbeat();
    assert_eq!(
        (join.member_epoch, join.rebalance_timeout_ms, owned(&join)),
        (0, 60_000, Some(vec![]))
    );
    assert_eq!((join.member_id.len(), join.rack_id.as_deref()), (22, Some("rack")));
    assert_eq!(join.subscribed_topic_names, Some(vec!["t".to_owned()]));

    fixture.accept(1, Some(&[]));
    assert_eq!(
        (fixture.poll().is_none(), fixture.machine.deadline(fixture.now)),
        (true, Some(fixture.now + INTERVAL))
    );
    let next = fixture.wait(INTERVAL).heartbeat();
    assert_eq!((&next.member_id, next.member_epoch, owned(&next)), (&join.member_id, 1, None));
}

#[test]
fn a_seed_replays_the_member_id_and_the_back_off() {
    let run = || {
        let mut fixture = Fixture::new(None);
        let member_id = fixture.heartbeat().member_id;
        fixture.refuse(ErrorCode::NOT_COORDINATOR);
        (member_id, fixture.machine.deadline(fixture.now).unwrap() - fixture.now)
    };
    assert_eq!(run(), run());
}

#[test]
fn the_group_metadata_has_an_epoch_only_while_the_member_is_in_the_group() {
    let mut fixture = Fixture::new(Some("i"));
    let member_id = fixture.heartbeat().member_id;
    let expected = |epoch| GroupMetadata {
        group: "g".into(),
        member_id: member_id.clone(),
        instance_id: Some("i".into()),
        epoch,
    };
    assert_eq!(fixture.machine.group_metadata(), expected(None));
    fixture.accept(3, Some(&[]));
    assert_eq!(fixture.machine.group_metadata(), expected(Some(3)));
    fixture.wait(INTERVAL).heartbeat();
    fixture.refuse(ErrorCode::FENCED_MEMBER_EPOCH);
    assert_eq!(fixture.machine.group_metadata(), expected(None));
}

#[test]
fn only_a_static_member_that_will_return_leaves_with_minus_two() {
    for (instance, for_good, epoch) in
        [(None, false, -1), (Some("i"), false, -2), (Some("i"), true, -1)]
    {
        let mut fixture = Fixture::new(instance);
        fixture.heartbeat();
        fixture.machine.leave(for_good);
        assert!(fixture.poll().is_none(), "the leave could overtake the join");
        fixture.accept(1, None);
        assert_eq!(fixture.heartbeat().member_epoch, epoch);
    }
}

#[test]
fn a_revocation_is_acknowledged_at_once_but_only_when_it_has_finished() {
    let mut fixture = Fixture::joined();
    fixture.wait(INTERVAL).heartbeat();
    fixture.accept(1, Some(&[0]));
    assert_eq!(fixture.events(), "[Revoked([t[1]])]");
    assert_eq!(owned(&fixture.heartbeat()), Some(vec![0, 1]));

    fixture.machine.release(&partition(1), fixture.now);
    fixture.accept(1, None);
    assert_eq!(owned(&fixture.heartbeat()), Some(vec![0]));
}

#[test]
fn a_partition_that_comes_back_during_its_revocation_is_assigned_afresh_after_it() {
    let mut fixture = Fixture::joined();
    fixture.wait(INTERVAL).heartbeat();
    fixture.accept(1, Some(&[0]));
    fixture.heartbeat();
    fixture.accept(2, Some(&[0, 1]));
    assert_eq!(fixture.events(), "[Revoked([t[1]])]");

    fixture.machine.release(&partition(1), fixture.now);
    fixture.heartbeat();
    fixture.accept(2, None);
    assert_eq!(fixture.events(), "[Assigned([t[1]])]");
}

#[test]
fn after_a_failure_every_field_is_sent_again_and_after_fencing_nothing_is_owned() {
    let mut fixture = Fixture::joined();
    let id = fixture.wait(INTERVAL).heartbeat().member_id;
    fixture.refuse(ErrorCode::NOT_COORDINATOR);
    assert!(fixture.machine.take_routing_error().is_some() && fixture.poll().is_none());
    let again = fixture.wait(INTERVAL).heartbeat();
    assert_eq!((again.member_epoch, owned(&again)), (1, Some(vec![0, 1])));
    assert!(again.subscribed_topic_names.is_some() && again.rebalance_timeout_ms > 0);

    fixture.refuse(ErrorCode::FENCED_MEMBER_EPOCH);
    assert_eq!(fixture.events(), "[Lost]");
    let rejoin = fixture.wait(INTERVAL).heartbeat();
    assert_eq!((owned(&rejoin), rejoin.member_epoch, rejoin.member_id), (Some(vec![]), 0, id));
}

#[test]
fn a_response_that_waited_out_the_session_does_not_revive_it() {
    let mut fixture = Fixture::joined();
    fixture.wait(INTERVAL).heartbeat();
    fixture.wait(Duration::from_secs(60)).accept(1, Some(&[0, 1]));
    assert_eq!(fixture.events(), "[Lost]");
    assert_eq!(owned(&fixture.heartbeat()), Some(vec![]));
}

#[test]
fn a_stale_commit_is_sent_again_in_the_new_epoch_for_what_is_still_owned() {
    let mut fixture = Fixture::joined();
    for number in 0..2 {
        fixture
            .machine
            .commit(partition(number), Commit { position: Position::new(5), revision: 1 });
    }
    assert!(
        matches!(fixture.poll(), Some(Action::OffsetCommit(it)) if it.generation_id_or_member_epoch == 1)
    );
    let error_code = ErrorCode::STALE_MEMBER_EPOCH.get();
    let partitions =
        (0..2).map(|partition_index| OffsetCommitResponsePartition { partition_index, error_code });
    let topic = OffsetCommitResponseTopic {
        name: "t".into(),
        partitions: partitions.collect(),
        ..Default::default()
    };
    let reply = OffsetCommitResponse { topics: vec![topic], ..Default::default() };
    fixture.machine.on_response(Response::OffsetCommit(Ok(reply)), fixture.now);

    fixture.heartbeat();
    fixture.accept(2, Some(&[0]));
    fixture.machine.release(&partition(1), fixture.now);
    fixture.heartbeat();
    let Some(Action::OffsetCommit(retry)) = fixture.poll() else { panic!("no retry") };
    let numbers = Vec::from_iter(retry.topics[0].partitions.iter().map(|it| it.partition_index));
    assert_eq!((retry.generation_id_or_member_epoch, numbers), (2, vec![0]));
}

#[test]
fn partitions_that_a_reply_leaves_out_are_asked_for_again() {
    let mut fixture = Fixture::joined();
    fixture.machine.commit(partition(0), Commit { position: Position::new(5), revision: 1 });
    fixture.poll();
    fixture.machine.on_response(Response::OffsetFetch(Ok(Default::default())), fixture.now);
    assert_eq!(fixture.events(), "[]");
    fixture.machine.on_response(Response::OffsetCommit(Ok(Default::default())), fixture.now);
    assert!(fixture.events().contains("Err"));

    fixture.wait(Duration::from_secs(1));
    assert!(matches!(
        (fixture.poll(), fixture.poll()),
        (Some(Action::OffsetCommit(_)), Some(Action::OffsetFetch(_)))
    ));
}
