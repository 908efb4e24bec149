use anyhow::{Context, Result};
use tidegate::consumer::Ending;
use tidegate::{End, ErrorCode, ErrorKind, Position, Start};
use tidegate_testkit::{Api, Fault};

use crate::support::*;

under_both_protocols!(
    one_commit_is_in_flight_and_the_latest_follows_it,
    a_commit_outlasts_passing_errors_and_a_move_of_the_coordinator,
    an_error_on_one_partition_is_not_taken_for_success,
    a_refused_commit_fails_the_commit_and_the_stream,
    an_earlier_refusal_does_not_keep_the_last_commit_from_being_tried,
    a_commit_that_arrives_late_is_repaired_in_time_and_at_the_end,
    a_fenced_commit_loses_the_partition,
    a_failed_look_up_is_not_taken_for_no_commit,
    a_start_at_the_end_is_committed_before_any_record,
    a_partition_added_later_is_read_from_its_beginning,
    offsets_kept_elsewhere_override_the_commit,
    an_end_is_taken_once_and_can_be_sought_back_from,
    offsets_of_a_deleted_topic_are_not_committed_to_its_successor,
    a_successor_topic_is_read_from_its_beginning_under_latest,
    a_commit_is_not_retried_until_a_deleted_topic_has_a_successor,
    a_merge_commits_the_partitions_that_it_has_stopped_reading,
);

async fn one_commit_is_in_flight_and_the_latest_follows_it(rig: Rig) -> Result<()> {
    let (_consumer, mut partition) = rig.single().await?;
    let hold = rig.cluster.inject(Fault::hold().api(Api::OffsetCommit));
    for _ in 0..3 {
        finish::<1>(&mut partition).await?;
        pass(secs(2)).await;
    }
    hold.release();
    partition.commit().await?;
    let requests = rig.cluster.requests_of(Api::OffsetCommit);
    let offsets = Vec::from_iter(requests.iter().map(|request| request.partitions()[0].offset()));
    assert_eq!(offsets, [Some(1), Some(3)]);
    Ok(())
}

async fn a_commit_outlasts_passing_errors_and_a_move_of_the_coordinator(rig: Rig) -> Result<()> {
    let (_consumer, mut partition) = rig.single().await?;
    let passing = [
        ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
        ErrorCode::REBALANCE_IN_PROGRESS,
        ErrorCode::STALE_MEMBER_EPOCH,
        ErrorCode::UNKNOWN_SERVER_ERROR,
    ];
    let faults = passing.map(|code| refusal(Api::OffsetCommit, code));
    for (done, fault) in (1..).zip(faults.into_iter().chain([Fault::cut().api(Api::OffsetCommit)]))
    {
        let fault = rig.cluster.inject(fault.times(2));
        finish::<1>(&mut partition).await?;
        partition.commit().await?;
        assert_eq!((fault.hits(), rig.committed(ONE, 0)), (2, Some(done)));
    }

    rig.cluster.stop_broker(rig.cluster.group_coordinator(GROUP).context("no coordinator")?);
    finish::<1>(&mut partition).await?;
    partition.commit().await?;
    assert_eq!((rig.committed(ONE, 0), partition.lease().ending()), (Some(6), None));
    Ok(())
}

async fn an_error_on_one_partition_is_not_taken_for_success(rig: Rig) -> Result<()> {
    let mut input = rig.builder(TWO).until(End::Latest).build().await?.merged();
    let fault = refusal(Api::OffsetCommit, ErrorCode::REQUEST_TIMED_OUT).partition(TWO, 1);
    let fault = rig.cluster.inject(fault);
    while let Some((_, ack)) = input.recv().await? {
        ack.done();
    }
    let error = input.commit().await.unwrap_err();
    assert_eq!(
        (error.kind(), error.code()),
        (ErrorKind::Timeout, Some(ErrorCode::REQUEST_TIMED_OUT))
    );
    assert_eq!([0, 1].map(|it| rig.committed(TWO, it)), [Some(10), None]);
    fault.release();
    input.commit().await?;
    assert_eq!(rig.committed(TWO, 1), Some(10));
    Ok(())
}

async fn a_refused_commit_fails_the_commit_and_the_stream(rig: Rig) -> Result<()> {
    let (_consumer, mut partition) = rig.single().await?;
    let fault =
        rig.cluster.inject(refusal(Api::OffsetCommit, ErrorCode::TOPIC_AUTHORIZATION_FAILED));
    finish::<2>(&mut partition).await?;
    assert_eq!(partition.commit().await.unwrap_err().kind(), ErrorKind::Authorization);
    assert_eq!(partition.recv().await.unwrap_err().kind(), ErrorKind::Authorization);
    fault.release();
    partition.commit().await?;
    assert_eq!(rig.committed(ONE, 0), Some(2));
    Ok(())
}

async fn an_earlier_refusal_does_not_keep_the_last_commit_from_being_tried(rig: Rig) -> Result<()> {
    let (_consumer, mut partition) = rig.single().await?;
    rig.cluster.inject(refusal(Api::OffsetCommit, ErrorCode::TOPIC_AUTHORIZATION_FAILED).times(1));
    finish::<2>(&mut partition).await?;
    partition.commit().await.unwrap_err();
    partition.recv().await.unwrap_err();
    rig.client.close().await?;
    assert_eq!(rig.committed(ONE, 0), Some(2));
    Ok(())
}

async fn a_commit_that_arrives_late_is_repaired_in_time_and_at_the_end(rig: Rig) -> Result<()> {
    let (_consumer, mut partition) = rig.single().await?;
    rig.cluster.inject(Fault::cut().api(Api::OffsetCommit).times(1));
    finish::<5>(&mut partition).await?;
    partition.commit().await?;
    let arrive_late = || rig.cluster.set_committed_offset(GROUP, ONE, 0, 2);

    arrive_late();
    pass(secs(60)).await;
    assert_eq!(rig.committed(ONE, 0), Some(5));
    arrive_late();
    rig.client.close().await?;
    assert_eq!(rig.committed(ONE, 0), Some(5));
    Ok(())
}

async fn a_fenced_commit_loses_the_partition(rig: Rig) -> Result<()> {
    let (mut consumer, mut partition) = rig.single().await?;
    finish::<2>(&mut partition).await?;
    rig.cluster.evict_member(GROUP, rig.membership().member_id());
    assert_eq!(partition.commit().await.unwrap_err().kind(), ErrorKind::Revoked);
    assert_eq!(partition.lease().ending(), Some(Ending::Lost));
    assert!(partition.recv().await?.is_none());
    assert_eq!(next(&mut resume(&mut consumer).await?).await?.0, 0);
    Ok(())
}

async fn a_failed_look_up_is_not_taken_for_no_commit(rig: Rig) -> Result<()> {
    rig.cluster.set_committed_offset(GROUP, ONE, 0, 7);
    let faults = [
        refusal(Api::OffsetFetch, ErrorCode::COORDINATOR_LOAD_IN_PROGRESS).times(2),
        refusal(Api::OffsetFetch, ErrorCode::UNSTABLE_OFFSET_COMMIT).partition(ONE, 0).times(5),
    ];
    let faults = faults.map(|fault| rig.cluster.inject(fault));
    let mut consumer = rig.builder(ONE).build().await?;
    let assigned = consumer.next().await?.context("ended")?;
    assert_eq!(assigned.committed().map(Position::offset), Some(7));
    assert_eq!(next(&mut assigned.resume()).await?.0, 7);
    assert_eq!(faults.map(|fault| fault.hits()), [2, 5]);
    Ok(())
}

async fn a_start_at_the_end_is_committed_before_any_record(rig: Rig) -> Result<()> {
    let latest = rig.client.consumer(GROUP, ONE, Start::Latest).protocol(rig.protocol);
    let (_consumer, mut partition) = single(latest).await?;
    assert!(waits(partition.recv()).await);
    assert_eq!(rig.committed(ONE, 0), Some(10));
    Ok(())
}

async fn a_partition_added_later_is_read_from_its_beginning(rig: Rig) -> Result<()> {
    let latest = rig.client.consumer(GROUP, ONE, Start::Latest).protocol(rig.protocol);
    let mut input = latest.build().await?.merged();
    assert!(waits(input.recv()).await);
    rig.cluster.add_partitions(ONE, 1);
    rig.cluster.append(ONE, 1, records(2));
    let (message, _ack) = input.recv().await?.context("ended")?;
    assert_eq!((message.partition(), message.offset()), (1, 0));
    Ok(())
}

async fn offsets_kept_elsewhere_override_the_commit(rig: Rig) -> Result<()> {
    rig.cluster.set_committed_offset(GROUP, ONE, 0, 7);
    let mut consumer = rig.builder(ONE).build().await?;
    let assigned = consumer.next().await?.context("ended")?;
    pass(secs(10)).await;
    assert_eq!(rig.cluster.request_count(Api::Fetch), 0);
    assert_eq!(next(&mut assigned.start(Position::new(3))).await?.0, 3);
    Ok(())
}

async fn an_end_is_taken_once_and_can_be_sought_back_from(rig: Rig) -> Result<()> {
    let mut input = rig.builder(ONE).until(End::Latest).build().await?.merged();
    rig.cluster.append(ONE, 0, records(5));
    for expected in [0..10, 8..10] {
        let mut offsets = Vec::new();
        while let Some((message, ack)) = input.recv().await? {
            offsets.push(message.offset());
            ack.done();
        }
        assert_eq!(offsets, Vec::from_iter(expected));
        assert_eq!(rig.settled_commit().await, Some(10));
        input.seek(&tidegate::TopicPartition::new(ONE, 0), Position::new(8))?;
    }
    Ok(())
}

async fn offsets_of_a_deleted_topic_are_not_committed_to_its_successor(rig: Rig) -> Result<()> {
    let (mut consumer, mut partition) = rig.single().await?;
    let old = acks::<10>(&mut partition).await?;
    rig.cluster.delete_topic(ONE);
    rig.cluster.create_topic(ONE, 1);
    rig.cluster.append(ONE, 0, records(20));
    partition.lease().ended().await;
    old.into_iter().for_each(|ack| ack.done());
    drop(partition);
    assert_eq!(next(&mut resume(&mut consumer).await?).await?.0, 0);
    Ok(())
}

async fn a_successor_topic_is_read_from_its_beginning_under_latest(rig: Rig) -> Result<()> {
    let builder = rig.client.consumer(GROUP, ONE, Start::Latest).protocol(rig.protocol);
    let (mut consumer, mut partition) = single(builder).await?;
    assert!(waits(partition.recv()).await);
    rig.cluster.delete_topic(ONE);
    rig.cluster.create_topic(ONE, 1);
    rig.cluster.append(ONE, 0, records(20));
    partition.lease().ended().await;
    drop(partition);
    let mut partition = resume(&mut consumer).await?;
    pass(secs(1)).await;
    assert_eq!(partition.position().map(Position::offset), Some(0));
    assert_eq!(next(&mut partition).await?.0, 0);
    Ok(())
}

async fn a_commit_is_not_retried_until_a_deleted_topic_has_a_successor(rig: Rig) -> Result<()> {
    let (_consumer, mut partition) = single(rig.builder(ONE).until(End::Latest)).await?;
    let old = acks::<10>(&mut partition).await?;
    rig.cluster.delete_topic(ONE);
    old.into_iter().for_each(|ack| ack.done());
    pass(secs(5)).await;
    rig.cluster.inject(Fault::hold().api(Api::Metadata));
    rig.cluster.create_topic(ONE, 1);
    assert_eq!(rig.settled_commit().await, None);
    Ok(())
}

async fn a_merge_commits_the_partitions_that_it_has_stopped_reading(rig: Rig) -> Result<()> {
    let mut input = rig.builder(ONE).build().await?.merged();
    let (_, ack) = input.recv().await?.context("ended")?;
    rig.client.stop(secs(60));
    assert!(input.recv().await?.is_none());
    ack.done();
    input.commit().await?;
    assert_eq!(rig.committed(ONE, 0), Some(1));
    Ok(())
}
