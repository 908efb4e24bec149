//! Positions that the log no longer holds.

use futures_util::FutureExt;
use tidegate::stats::{Event, Events};
use tidegate::{End, ErrorCode, ErrorKind, Position, Reset, Start};
use tidegate_testkit::{Api, Fault};

use crate::support::*;

/// The offset and the cause of each reset so far.
fn resets(events: &mut Events) -> Vec<(i64, ErrorKind)> {
    let events = std::iter::from_fn(|| events.recv().now_or_never().flatten());
    let reset = |event| match event {
        Event::Reset { from, reason, .. } => Some((from, reason.kind())),
        _ => None,
    };
    events.filter_map(reset).collect()
}

#[deadline::test(start_paused = true)]
async fn an_offset_out_of_range_is_an_error_after_what_was_buffered() {
    let (cluster, client) = setup(1, 1).await;
    append_batches(&cluster, 0, 5, 2 * KIB);
    let [mut partition] =
        open_partitions(client.reader("t", Start::Earliest).watermarks(1, 1)).await;
    run_until_idle().await;
    cluster.delete_records("t", 0, 3);
    assert_next(&mut partition, 0..1).await;
    for _ in 0..2 {
        let error = next_error(&mut partition).await;
        assert_eq!((error.kind(), error.offset()), (ErrorKind::OutOfRange, Some(1)));
    }
    partition.seek(Start::Earliest);
    assert_next(&mut partition, 3..5).await;
}

#[deadline::test(start_paused = true)]
async fn a_policy_moves_an_offset_that_is_out_of_range_and_reports_it() {
    for (policy, from, first) in
        [(Reset::Earliest, 1, 3), (Reset::Earliest, 99, 3), (Reset::Latest, 1, 5)]
    {
        let (cluster, client) = setup(1, 1).await;
        append(&cluster, 0, 5);
        cluster.delete_records("t", 0, 3);
        let mut events = client.events();
        let [mut partition] =
            open_partitions(client.reader("t", Position::new(from).into()).reset(policy)).await;
        let (message, ()) = tokio::join!(next_message(&mut partition), async {
            run_until_idle().await;
            append(&cluster, 0, 1);
        });
        assert_eq!(message.offset(), first);
        assert_eq!(resets(&mut events), [(from, ErrorKind::OutOfRange)]);
    }
}

#[deadline::test(start_paused = true)]
async fn network_and_leader_errors_cause_no_reset() {
    let (cluster, client) = setup(1, 1).await;
    append(&cluster, 0, 1);
    let mut events = client.events();
    let [mut partition] =
        open_partitions(client.reader("t", Start::Earliest).reset(Reset::Latest)).await;
    assert_next(&mut partition, 0..1).await;

    let codes = [
        ErrorCode::NOT_LEADER_OR_FOLLOWER,
        ErrorCode::FENCED_LEADER_EPOCH,
        ErrorCode::UNKNOWN_TOPIC_ID,
        ErrorCode::KAFKA_STORAGE_ERROR,
        ErrorCode::UNKNOWN_SERVER_ERROR,
    ];
    let errors = codes.map(|error| error_fault(error).partition("t", 0));
    let faults = [Fault::cut(), Fault::cut_reply(), Fault::lose_reply()].into_iter().chain(errors);
    for (offset, fault) in (1..).zip(faults) {
        with_timeout(cluster.inject(fault.api(Api::Fetch).times(2)).hit(1)).await;
        append(&cluster, 0, 1);
        assert_next(&mut partition, offset..offset + 1).await;
    }
    assert_eq!(resets(&mut events), []);
}

#[deadline::test(start_paused = true)]
async fn a_truncation_below_what_was_read_is_noticed_though_the_log_has_grown_back() {
    for policy in [Reset::Fail, Reset::Latest] {
        let (cluster, client) = setup(1, 1).await;
        for _ in 0..3 {
            append(&cluster, 0, 2);
        }
        let mut events = client.events();
        let [mut partition] =
            open_partitions(client.reader("t", Start::Earliest).reset(policy)).await;
        assert_next(&mut partition, 0..6).await;
        cluster.truncate("t", 0, 4);
        append(&cluster, 0, 10);

        if policy == Reset::Fail {
            let error = next_error(&mut partition).await;
            assert_eq!((error.kind(), error.offset()), (ErrorKind::Diverged, Some(6)));
            assert!(error.to_string().contains("to offset 4"), "{error}");
        } else {
            assert_next(&mut partition, 4..14).await;
            assert_eq!(resets(&mut events), [(6, ErrorKind::Diverged)]);
        }
    }
}

#[deadline::test(start_paused = true)]
async fn a_truncation_of_what_was_only_prefetched_loses_nothing() {
    for holds_a_message in [false, true] {
        let (cluster, client) = setup(1, 1).await;
        for _ in 0..3 {
            append(&cluster, 0, 2);
        }
        let [mut partition] = open_partitions(client.reader("t", Start::Earliest)).await;
        let _held = Some(next_message(&mut partition).await).filter(|_| holds_a_message);
        cluster.truncate("t", 0, 4);
        append_batches(&cluster, 0, 3, 1);
        tokio::time::sleep(10 * SECOND).await;

        assert_next(&mut partition, 1..4).await;
        let rewritten = next_message(&mut partition).await;
        assert_eq!((rewritten.offset(), rewritten.value()), (4, Some(&[0][..])));
    }
}

#[deadline::test(start_paused = true)]
async fn a_saved_position_is_checked_against_the_log() {
    let (cluster, client) = setup(1, 1).await;
    for _ in 0..3 {
        append(&cluster, 0, 2);
    }
    cluster.truncate("t", 0, 4);
    append(&cluster, 0, 10);
    let from = |offset, epoch| {
        open_partitions::<1>(
            client.reader("t", Position::new(offset).with_leader_epoch(epoch).into()),
        )
    };
    assert_eq!(next_error(&mut from(6, 0).await[0]).await.kind(), ErrorKind::Diverged);
    assert_next(&mut from(4, 0).await[0], 4..5).await;
    assert_next(&mut from(6, -1).await[0], 6..7).await;
}

#[deadline::test(start_paused = true)]
async fn a_partition_is_held_while_it_is_validated_and_each_retry_names_the_present_epoch() {
    let (cluster, client) = setup(3, 1).await;
    append(&cluster, 0, 2);
    let [mut partition] = open_partitions(client.reader("t", Start::Earliest)).await;
    assert_next(&mut partition, 0..2).await;

    let held = cluster.inject(Fault::hold().api(Api::OffsetForLeaderEpoch).times(1));
    cluster.move_leader("t", 0, 2);
    with_timeout(held.hit(1)).await;
    append(&cluster, 0, 2);
    assert_no_message(&mut partition).await;
    cluster.move_leader("t", 0, 2);
    held.release();
    assert_next(&mut partition, 2..4).await;
    assert_no_message(&mut partition).await;
}

#[deadline::test(start_paused = true)]
async fn a_recreated_topic_is_reported_even_if_it_has_grown_past_the_position() {
    for policy in [Reset::Fail, Reset::Latest] {
        let (cluster, client) = setup(1, 2).await;
        append(&cluster, 0, 2);
        let mut events = client.events();
        let [mut kept, mut gone] =
            open_partitions(client.reader("t", Start::Earliest).reset(policy)).await;
        assert_next(&mut kept, 0..2).await;
        cluster.delete_topic("t");
        cluster.create_topic("t", 1);
        append(&cluster, 0, 5);

        if policy == Reset::Fail {
            assert_eq!(next_error(&mut kept).await.kind(), ErrorKind::Diverged);
            assert_eq!(next_error(&mut gone).await.kind(), ErrorKind::Diverged);
            kept.seek(Start::Earliest);
        } else {
            assert_eq!(read_to_end(&mut gone).await, []);
            assert_eq!(resets(&mut events), [(0, ErrorKind::Diverged)]);
        }
        assert_next(&mut kept, 0..5).await;
    }
}

#[deadline::test(start_paused = true)]
async fn a_deleted_topic_fails_its_readers_in_the_end() {
    let (cluster, client) = setup(1, 1).await;
    append(&cluster, 0, 1);
    let reader = client.reader("t", Start::Earliest).until(End::Latest).build().await.unwrap();
    cluster.delete_topic("t");
    assert_eq!(next_error(&mut reader.merged()).await.kind(), ErrorKind::UnknownTopic);
}

#[deadline::test(start_paused = true)]
async fn an_error_that_is_not_retriable_surfaces_at_once() {
    let (cluster, client) = setup(1, 1).await;
    append(&cluster, 0, 1);
    let denied =
        error_fault(ErrorCode::TOPIC_AUTHORIZATION_FAILED).api(Api::Fetch).partition("t", 0);
    cluster.inject(denied.times(1));
    let [mut partition] = open_partitions(client.reader("t", Start::Earliest)).await;
    let error = next_error(&mut partition).await;
    assert_eq!((error.kind(), error.broker()), (ErrorKind::Authorization, Some(1)));
    partition.seek(partition.position().unwrap());
    assert_next(&mut partition, 0..1).await;
}

#[deadline::test(start_paused = true)]
async fn a_truncation_is_reported_before_it_pulls_the_end_back() {
    for end in [End::Latest, Position::new(15).into()] {
        let (cluster, client) = setup(1, 1).await;
        append_batches(&cluster, 0, 20, 10 * KIB);
        let reader = client.reader("t", Start::Earliest).until(end).watermarks(0, 1);
        let [mut partition] = open_partitions(reader).await;
        assert_next(&mut partition, 0..6).await;
        run_until_idle().await;
        cluster.truncate("t", 0, 4);
        // Long enough for the refresh of the lag to meet the new leader.
        tokio::time::sleep(20 * SECOND).await;

        let error = next_error(&mut partition).await;
        assert_eq!((error.kind(), error.offset()), (ErrorKind::Diverged, Some(6)));
        partition.seek(Position::new(2));
        assert_eq!(offsets_to_end(&mut partition).await, [2, 3]);
    }
}

#[deadline::test(start_paused = true)]
async fn an_end_that_the_log_had_not_reached_is_still_waited_for_after_a_truncation() {
    let (cluster, client) = setup(1, 1).await;
    for _ in 0..3 {
        append(&cluster, 0, 2);
    }
    let reader = client.reader("t", Start::Earliest).until(Position::new(9).into());
    let [mut partition] = open_partitions(reader.reset(Reset::Earliest)).await;
    assert_next(&mut partition, 0..6).await;
    cluster.truncate("t", 0, 4);
    append(&cluster, 0, 10);
    assert_eq!(offsets_to_end(&mut partition).await, [4, 5, 6, 7, 8]);
}
