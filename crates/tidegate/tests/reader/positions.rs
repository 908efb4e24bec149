//! Starts, ends, seeks and lag.

use tidegate::{End, ErrorKind, Isolation, Position, Start};
use tidegate_testkit::{Api, Fault, Record};

use crate::support::*;

#[deadline::test(start_paused = true)]
async fn every_start_and_end_finds_its_offset() {
    let (cluster, client) = setup(1, 1).await;
    cluster.append("t", 0, (0..10).map(|n| Record::new("v").with_timestamp(1000 + n * 10)));
    cluster.delete_records("t", 0, 2);
    let at = Position::new;
    for (start, end, expected) in [
        (Start::Earliest, End::Latest, 2..10),
        (Start::Latest, End::Latest, 0..0),
        (Start::BeforeEnd(3), End::Latest, 7..10),
        (Start::BeforeEnd(u64::MAX), End::Latest, 2..10),
        (Start::Time(1045), End::Time(1080), 5..8),
        (Start::Time(-5), End::Time(9999), 2..10),
        (Start::Time(9999), End::Latest, 0..0),
        (Start::At(at(4)), End::At(at(6)), 4..6),
        (Start::At(at(8)), End::At(at(6)), 0..0),
    ] {
        let [mut partition] = open_partitions(client.reader("t", start).until(end)).await;
        assert_eq!(
            offsets_to_end(&mut partition).await,
            Vec::from_iter(expected),
            "{start:?} to {end:?}"
        );
    }
}

#[deadline::test(start_paused = true)]
async fn the_latest_offset_is_the_one_at_build() {
    let (cluster, client) = setup(1, 1).await;
    append(&cluster, 0, 2);
    let from_latest = client.reader("t", Start::Latest).build().await.unwrap();
    let to_latest = client.reader("t", Start::Earliest).until(End::Latest).build().await.unwrap();
    append(&cluster, 0, 2);
    assert_next(&mut from_latest.merged(), 2..4).await;
    assert_eq!(offsets_to_end(&mut to_latest.merged()).await, [0, 1]);
}

#[deadline::test(start_paused = true)]
async fn the_end_is_reached_over_empty_partitions_gaps_and_markers() {
    let (cluster, client) = setup(3, 4).await;
    append(&cluster, 1, 5);
    append(&cluster, 1, 5);
    cluster.compact("t", 1, |record| record.offset() == 1);
    cluster.append_transactional("t", 2, 7, [Record::new("committed")]);
    cluster.append_commit("t", 2, 7);
    cluster.append_transactional("t", 3, 7, [Record::new("aborted")]);
    cluster.append_abort("t", 3, 7);

    let reader = client.reader("t", Start::Earliest).until(End::Latest);
    let mut all = read_to_end(&mut reader.build().await.unwrap().merged()).await;
    all.sort_unstable();
    assert_eq!(all, [(1, 1), (2, 0)]);
}

#[deadline::test(start_paused = true)]
async fn an_open_transaction_is_the_end_of_the_log_for_committed_reads_only() {
    let (cluster, client) = setup(1, 1).await;
    append(&cluster, 0, 2);
    cluster.append_transactional("t", 0, 7, [Record::new("open")]);
    append(&cluster, 0, 1);
    let all = || client.reader("t", Start::Earliest).until(End::Latest);
    let [mut committed] = open_partitions(all()).await;
    assert_eq!(offsets_to_end(&mut committed).await, [0, 1]);
    assert_eq!(committed.lag(), Some(0));
    let [mut uncommitted] = open_partitions(all().isolation(Isolation::ReadUncommitted)).await;
    assert_eq!(offsets_to_end(&mut uncommitted).await, [0, 1, 2, 3]);

    let [mut latest] = open_partitions(client.reader("t", Start::Latest)).await;
    cluster.append_commit("t", 0, 7);
    assert_next(&mut latest, 2..4).await;
}

#[deadline::test(start_paused = true)]
async fn the_position_advances_over_markers_and_aborted_records() {
    let (cluster, client) = setup(1, 1).await;
    cluster.append_transactional("t", 0, 7, [Record::new("committed")]);
    cluster.append_commit("t", 0, 7);
    let [mut partition] = open_partitions(client.reader("t", Start::Earliest)).await;
    assert_eq!(next_message(&mut partition).await.next_position().offset(), 2);

    cluster.append_transactional("t", 0, 7, [Record::new("aborted")]);
    cluster.append_abort("t", 0, 7);
    assert_no_message(&mut partition).await;
    assert_eq!((partition.position().unwrap().offset(), partition.lag()), (4, Some(0)));
}

#[deadline::test(start_paused = true)]
async fn nothing_from_before_a_seek_is_received_after_it() {
    let (cluster, client) = setup(1, 1).await;
    append(&cluster, 0, 10);
    let [mut partition] = open_partitions(client.reader("t", Start::Earliest)).await;
    assert_next(&mut partition, 0..2).await;

    // Records that are already buffered.
    partition.seek(Position::new(7));
    assert_eq!(partition.position(), Some(Position::new(7)));
    assert_next(&mut partition, 7..8).await;

    // A reply to an earlier fetch, and then to an earlier look-up.
    for api in [Api::Fetch, Api::ListOffsets] {
        let held = cluster.inject(Fault::hold_reply().api(api).times(1));
        partition.seek(Start::Earliest);
        with_timeout(held.hit(1)).await;
        partition.seek(Start::BeforeEnd(5));
        run_until_idle().await;
        held.release();
        assert_next(&mut partition, 5..10).await;
        assert_no_message(&mut partition).await;
    }
}

#[deadline::test(start_paused = true)]
async fn a_saved_position_resumes_where_reading_stopped() {
    let (cluster, client) = setup(1, 2).await;
    append(&cluster, 0, 5);
    append(&cluster, 1, 1);
    let [mut partition] = open_partitions(client.reader("t", Start::Earliest)).await;
    assert_next(&mut partition, 0..3).await;
    let saved = partition.position().unwrap();
    assert_eq!(saved, Position::new(3).with_leader_epoch(0));

    let reader = client.reader("t", Start::Latest).starts([(t(0), saved)]).until(End::Latest);
    assert_eq!(read_to_end(&mut reader.build().await.unwrap().merged()).await, [(0, 3), (0, 4)]);
}

#[cfg(feature = "serde")]
#[test]
fn a_position_has_a_stable_serialized_form() {
    let position = Position::new(42).with_leader_epoch(3);
    assert_eq!(serde_json::to_string(&position).unwrap(), r#"{"offset":42,"leader_epoch":3}"#);
    let parse = |text| serde_json::from_str::<Position>(text).unwrap();
    assert_eq!(parse(r#"{"offset":42,"leader_epoch":3}"#), position);
    assert_eq!(parse(r#"{"offset":42}"#), Position::new(42));
    assert_eq!(parse(r#"{"later":[1],"leader_epoch":-1,"offset":42}"#), Position::new(42));
    for bad in ["{}", "42", r#"{"offset":1,"offset":2}"#, r#"{"offset":"1"}"#] {
        assert!(serde_json::from_str::<Position>(bad).is_err(), "{bad}");
    }
}

#[cfg(feature = "serde")]
#[test]
fn a_partition_is_serialized_as_text() {
    assert_eq!(serde_json::to_string(&t(3)).unwrap(), r#""t[3]""#);
    let parse = |text: &str| serde_json::from_value::<tidegate::TopicPartition>(text.into()).ok();
    assert_eq!(parse("t[3]"), Some(t(3)));
    for bad in ["", "t", "t[]", "t[3", "t[x]", "t[2147483648]"] {
        assert_eq!(parse(bad), None, "{bad}");
    }
}

#[deadline::test(start_paused = true)]
async fn lag_stays_fresh_while_a_partition_is_not_fetched() {
    let (cluster, client) = setup(1, 1).await;
    append(&cluster, 0, 10);
    let [partition] = open_partitions(client.reader("t", Start::Earliest).watermarks(1, 1)).await;
    run_until_idle().await;
    assert_eq!(partition.lag(), Some(10));

    cluster.clear_requests();
    append(&cluster, 0, 5);
    tokio::time::sleep(6 * SECOND).await;
    assert_eq!((partition.lag(), cluster.request_count(Api::Fetch)), (Some(15), 0));
}

#[deadline::test(start_paused = true)]
async fn the_backlog_ends_when_every_partition_has_caught_up() {
    let (cluster, client) = setup(2, 3).await;
    cluster.set_latency(2, 3 * SECOND);
    append(&cluster, 0, 2);
    cluster.append_transactional("t", 1, 7, [Record::new("slow")]);
    cluster.append_commit("t", 1, 7);

    let mut merged = client.reader("t", Start::Earliest).build().await.unwrap().merged();
    for _ in 0..3 {
        assert!(!merged.is_caught_up());
        assert!(with_timeout(merged.recv_backlog()).await.unwrap().is_some());
    }
    assert!(with_timeout(merged.recv_backlog()).await.unwrap().is_none());
    assert_eq!(merged.lag(), Some(0));

    let [mut partition] = open_partitions(client.reader(t(2), Start::Earliest)).await;
    assert!(with_timeout(partition.recv_backlog()).await.unwrap().is_none());
    append(&cluster, 2, 1);
    assert_next(&mut partition, 0..1).await;
}

#[deadline::test(start_paused = true)]
async fn building_times_out_if_no_leader_can_look_up_the_start() {
    let (cluster, client) = setup(1, 2).await;
    cluster.remove_leader("t", 1);
    let error = client.reader("t", Start::Latest).build().await.unwrap_err();
    assert_eq!((error.kind(), error.partition()), (ErrorKind::Timeout, Some(&t(1))));

    append(&cluster, 0, 1);
    let mut merged = client.reader("t", Start::Earliest).build().await.unwrap().merged();
    assert_next(&mut merged, 0..1).await;
}

#[deadline::test(start_paused = true)]
async fn an_end_before_the_start_does_not_move_the_position_back() {
    let (cluster, client) = setup(1, 1).await;
    append(&cluster, 0, 10);
    let reader = client.reader("t", Position::new(8).into()).until(Position::new(3).into());
    let [mut partition] = open_partitions(reader).await;
    assert_eq!(offsets_to_end(&mut partition).await, [0; 0]);
    assert_eq!(partition.position(), Some(Position::new(8)));
}

#[deadline::test(start_paused = true)]
async fn the_backlog_ends_even_if_only_a_reply_from_before_a_seek_tells_the_log_end() {
    let (cluster, client) = setup(1, 1).await;
    append(&cluster, 0, 10);
    let held = cluster.inject(Fault::hold_reply().api(Api::Fetch).times(1));
    let [mut partition] = open_partitions(client.reader("t", Start::Earliest)).await;
    with_timeout(held.hit(1)).await;
    cluster.inject(Fault::hold().api(Api::Fetch));
    partition.seek(Position::new(10));
    let backlog = tokio::spawn(async move { partition.recv_backlog().await });
    run_until_idle().await;
    held.release();
    run_until_idle().await;
    assert!(backlog.is_finished());
    assert!(backlog.await.unwrap().unwrap().is_none());
}
