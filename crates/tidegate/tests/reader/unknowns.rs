//! What a reader says when it does not know that all is well.

use std::time::Duration;

use tidegate::{Client, Config, End, ErrorKind, Position, Reset, Start};
use tidegate_testkit::Cluster;
use tokio::runtime::Runtime;
use tokio::time::{Instant, sleep, timeout};

use crate::support::*;

fn ends() -> [End; 3] {
    [End::Latest, End::At(Position::new(50)), End::Time(0)]
}

#[deadline::test(start_paused = true)]
async fn a_start_beyond_the_log_is_out_of_range_with_any_end() {
    let (cluster, client) = setup(1, 1).await;
    append(&cluster, 0, 60);
    for end in ends() {
        let reader = client.reader("t", Position::new(100).into()).until(end);
        let [mut partition] = open_partitions(reader).await;
        assert_eq!((partition.lag(), partition.is_caught_up()), (None, false));
        assert_eq!(next_error(&mut partition).await.kind(), ErrorKind::OutOfRange);
        sleep(20 * SECOND).await;
        assert_eq!((partition.lag(), partition.is_caught_up()), (None, false));
    }
}

#[deadline::test(start_paused = true)]
async fn a_start_beyond_the_log_is_reset_before_the_end_applies() {
    let (cluster, client) = setup(1, 1).await;
    append(&cluster, 0, 60);
    for (policy, count) in [(Reset::Earliest, 60), (Reset::Latest, 0)] {
        let reader = client.reader("t", Position::new(100).into()).until(End::Latest).reset(policy);
        let [mut partition] = open_partitions(reader).await;
        assert_eq!(offsets_to_end(&mut partition).await.len(), count);
        assert_eq!(partition.position().map(Position::offset), Some(60));
    }
}

#[deadline::test(start_paused = true)]
async fn a_valid_start_beyond_the_end_ends_at_once_and_stays_where_it_is() {
    let (cluster, client) = setup(1, 1).await;
    append(&cluster, 0, 55);
    cluster.append_transactional("t", 0, 1, (0..5).map(|_| tidegate_testkit::Record::new("open")));
    for (start, end) in [(52, End::At(Position::new(50))), (58, End::Latest), (60, End::Latest)] {
        let began = Instant::now();
        let reader = client.reader("t", Position::new(start).into()).until(end);
        let [mut partition] = open_partitions(reader).await;
        assert!(offsets_to_end(&mut partition).await.is_empty());
        assert_eq!(partition.position().map(Position::offset), Some(start));
        assert!(began.elapsed() < SECOND);
    }
}

#[deadline::test(start_paused = true)]
async fn a_seek_beyond_the_log_is_not_the_end_of_the_backlog() {
    let (cluster, client) = setup(1, 1).await;
    append(&cluster, 0, 1);
    let [mut partition] = open_partitions(client.reader("t", Start::Earliest)).await;
    assert_next(&mut partition, 0..1).await;
    partition.seek(Position::new(100));
    assert_eq!(partition.recv_backlog().await.unwrap_err().kind(), ErrorKind::OutOfRange);
    assert_eq!(partition_stats(&client, 0).lag(), None);
}

#[deadline::test(start_paused = true)]
async fn a_position_from_an_epoch_that_the_log_never_had_has_diverged() {
    let (cluster, client) = setup(1, 1).await;
    append(&cluster, 0, 10);
    let start = Start::At(Position::new(5).with_leader_epoch(7));
    let [mut partition] = open_partitions(client.reader("t", start)).await;
    assert_eq!(next_error(&mut partition).await.kind(), ErrorKind::Diverged);

    let [mut partition] = open_partitions(client.reader("t", start).reset(Reset::Latest)).await;
    assert_next(&mut partition, 0..10).await;
}

#[deadline::test(start_paused = true)]
async fn a_position_from_an_epoch_that_the_client_has_yet_to_hear_of_is_read() {
    let (cluster, client) = setup(2, 1).await;
    append(&cluster, 0, 10);
    let start = Start::At(Position::new(5).with_leader_epoch(1));
    let [mut partition] = open_partitions(client.reader("t", start)).await;
    sleep(Duration::from_millis(300)).await;
    cluster.move_leader("t", 0, 2);
    assert_next(&mut partition, 5..10).await;
}

#[deadline::test(start_paused = true)]
async fn a_stop_in_a_backlog_is_not_catching_up() {
    let (cluster, client) = setup(1, 1).await;
    append_batches(&cluster, 0, 10, 10);
    let reader = || client.reader("t", Start::Earliest).until(End::Latest);
    let [mut partition] = open_partitions(reader()).await;
    let mut merged = reader().build().await.unwrap().merged();
    let mut by_time = reader().build().await.unwrap().merged_by_time();
    assert_next(&mut partition, 0..1).await;
    assert_next(&mut merged, 0..1).await;
    assert_next(&mut by_time, 0..1).await;

    client.stop(SECOND);
    for _ in 0..2 {
        assert!(partition.recv_backlog().await.unwrap().is_none());
        assert!(merged.recv_backlog().await.unwrap().is_none());
        assert!(by_time.recv().await.unwrap().is_none());
        assert!(!partition.is_caught_up() && !merged.is_caught_up());
        assert_eq!([partition.lag(), merged.lag(), by_time.lag()], [None; 3]);
        run_until_idle().await;
    }
}

#[deadline::test(start_paused = true)]
async fn what_was_read_to_its_end_stays_caught_up_after_a_stop() {
    let (cluster, client) = setup(1, 1).await;
    append(&cluster, 0, 10);
    let reader = || client.reader("t", Start::Earliest).until(End::Latest);
    let [mut partition] = open_partitions(reader()).await;
    let mut merged = reader().build().await.unwrap().merged();
    assert_eq!(offsets_to_end(&mut partition).await.len(), 10);
    assert_eq!(offsets_to_end(&mut merged).await.len(), 10);
    client.close().await.unwrap();
    assert!(partition.is_caught_up() && merged.is_caught_up());
}

#[deadline::test(start_paused = true)]
async fn an_outage_shows_a_known_backlog_but_never_that_there_is_none() {
    let (cluster, client) = setup(1, 2).await;
    append(&cluster, 0, 1);
    append(&cluster, 1, 5);
    let [mut read, unread] = open_partitions(client.reader("t", Start::Earliest)).await;
    assert_next(&mut read, 0..1).await;
    assert_eq!((read.lag(), read.is_caught_up()), (Some(0), true));

    cluster.stop_broker(1);
    run_until_idle().await;
    assert_eq!((read.lag(), read.is_caught_up()), (None, false));
    assert_eq!(partition_stats(&client, 0).lag(), None);
    assert_eq!(unread.lag(), Some(5));
    assert!(timeout(20 * SECOND, read.recv_backlog()).await.is_err());

    cluster.start_broker(1).await.unwrap();
    assert!(timeout(4 * SECOND, read.recv_backlog()).await.unwrap().unwrap().is_none());
    assert_eq!((read.lag(), read.is_caught_up()), (Some(0), true));
}

#[test]
fn a_runtime_that_shuts_down_is_an_error_and_not_the_end_of_the_records() {
    let (callers, clients) = (Runtime::new().unwrap(), Runtime::new().unwrap());
    let cluster = callers.block_on(Cluster::builder().topic("t", 1).start()).unwrap();
    append(&cluster, 0, 100);
    let config = Config::new(cluster.bootstrap()).runtime(clients.handle().clone());
    let client = callers.block_on(Client::connect(config)).unwrap();
    let build = || callers.block_on(client.reader("t", Start::Earliest).build()).unwrap();
    let (mut reader, mut merged, mut by_time) =
        (build(), build().merged(), build().merged_by_time());
    let mut partition = callers.block_on(reader.next()).unwrap().unwrap().resume();
    callers.block_on(assert_next(&mut partition, 0..1));

    drop(clients);
    callers.block_on(async {
        let errors = [
            next_error(&mut partition).await,
            next_error(&mut merged).await,
            next_error(&mut by_time).await,
            reader.next().await.unwrap_err(),
        ];
        assert_eq!(errors.map(|error| error.kind()), [ErrorKind::Closed; 4]);
    });
}
