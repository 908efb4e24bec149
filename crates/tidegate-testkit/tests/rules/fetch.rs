use std::time::Duration;

use tidegate_testkit::{Api, Record};
use tidegate_wire::protocol::messages::fetch::{FetchRequest, ForgottenTopic, PartitionData};
use tidegate_wire::protocol::messages::{list_offsets, offset_for_leader_epoch as epochs};
use tokio::time::Instant;

use crate::support::*;

const ALL: i32 = 1 << 20;

fn sizes(read: &[PartitionData]) -> Vec<(i32, usize)> {
    read.iter().map(|data| (data.partition_index, data.records.as_ref().unwrap().len())).collect()
}

async fn list_offset(client: &mut RawClient, timestamp: i64) -> i64 {
    let partitions = vec![message!(list_offsets::ListOffsetsPartition { timestamp })];
    let topics = vec![list_offsets::ListOffsetsTopic { name: TOPIC.into(), partitions }];
    let request =
        message!(list_offsets::ListOffsetsRequest { replica_id: -1, isolation_level: 1, topics });
    client.call(&request, 7).await.topics[0].partitions[0].offset
}

#[deadline::test(start_paused = true)]
async fn only_the_first_batch_beats_the_limit_and_later_ones_are_cut() {
    let (_cluster, mut client) = start(builder()).await;
    let batch = plain(&["a"]);
    let len = batch.len();
    for _ in 0..2 {
        client.call(&produce([batch.clone(), batch.clone()]), 11).await;
    }
    assert_eq!(sizes(&client.read(&fetch(&[0, 0], 10)).await), [(0, len), (1, 0)]);
    assert_eq!(sizes(&client.read(&fetch(&[2, 0], 10)).await), [(0, 0), (1, len)]);
    assert_eq!(
        sizes(&client.read(&fetch(&[0, 0], len as i32 + 5)).await),
        [(0, len + 5), (1, len + 5)]
    );
    let request = FetchRequest { max_bytes: 3 * len as i32 + 1, ..fetch(&[0, 0], ALL) };
    assert_eq!(sizes(&client.read(&request).await), [(0, 2 * len), (1, len + 1)]);
    assert_eq!(client.read(&fetch(&[3], ALL)).await[0].error_code, OffsetOutOfRange.code());
}

#[deadline::test(start_paused = true)]
async fn a_long_poll_ends_at_an_append_or_its_deadline_and_blocks_its_socket() {
    let (cluster, mut client) = start(builder()).await;
    let poll = FetchRequest { max_wait_ms: 500, ..fetch(&[0], ALL) };
    let start_time = Instant::now();
    client.send(&poll, 12).await;
    client.send(&poll, 12).await;
    client.reply::<FetchRequest>(12).await;
    cluster.until(|cluster| cluster.request_count(Api::Fetch) == 2).await;
    assert_eq!(cluster.requests()[1].at() - start_time, Duration::from_millis(500));

    cluster.append(TOPIC, 0, [Record::new("a")]);
    assert_eq!(base_offsets(&fetched(client.reply::<FetchRequest>(12).await.unwrap())[0]), [0]);
    assert_eq!(start_time.elapsed(), Duration::from_millis(500));
}

#[deadline::test(start_paused = true)]
async fn a_session_remembers_rotates_and_forgets_partitions() {
    let (_cluster, mut client) = start(builder()).await;
    let session_id =
        client.call(&FetchRequest { session_epoch: 0, ..fetch(&[0, 0], 10) }, 12).await.session_id;
    let next = |session_epoch| message!(FetchRequest { session_id, session_epoch });
    assert_eq!(client.read(&next(1)).await, []);
    assert_eq!(client.call(&next(1), 12).await.error_code, InvalidFetchSessionEpoch.code());

    let len = plain(&["a"]).len();
    client.call(&produce([plain(&["a"]), plain(&["b"])]), 11).await;
    assert_eq!(sizes(&client.read(&next(2)).await), [(0, len), (1, 0)]);
    assert_eq!(sizes(&client.read(&next(3)).await), [(1, len)]);
    let forgotten_topics_data =
        vec![message!(ForgottenTopic { topic: TOPIC.into(), partitions: vec![0] })];
    assert_eq!(
        sizes(&client.read(&FetchRequest { forgotten_topics_data, ..next(4) }).await),
        [(1, len)]
    );

    client.call(&next(-1), 12).await;
    assert_eq!(client.call(&next(5), 12).await.error_code, FetchSessionIdNotFound.code());
}

#[deadline::test(start_paused = true)]
async fn truncation_shows_in_leader_epochs() {
    let (cluster, mut client) = start(builder()).await;
    cluster.append(TOPIC, 0, ["a", "b", "c"].map(Record::new));
    cluster.move_leader(TOPIC, 0, 1);
    cluster.truncate(TOPIC, 0, 1);
    cluster.append(TOPIC, 0, ["x", "y", "z"].map(Record::new));
    assert_eq!(texts(&cluster, 0), ["a", "x", "y", "z"]);

    let at_epoch = |current| {
        let mut request = fetch(&[3], ALL);
        let requested = &mut request.topics[0].partitions[0];
        requested.current_leader_epoch = current;
        requested.last_fetched_epoch = 0;
        request
    };
    assert_eq!(client.read(&at_epoch(0)).await[0].error_code, FencedLeaderEpoch.code());
    assert_eq!(client.read(&at_epoch(3)).await[0].error_code, UnknownLeaderEpoch.code());
    assert_eq!(client.read(&at_epoch(2)).await[0].diverging_epoch.end_offset, 1);

    let partitions = vec![message!(epochs::OffsetForLeaderPartition { leader_epoch: 0 })];
    let topics = vec![epochs::OffsetForLeaderTopic { topic: TOPIC.into(), partitions }];
    let ends = client.call(&message!(epochs::OffsetForLeaderEpochRequest { topics }), 4).await;
    assert_eq!(ends.topics[0].partitions[0].end_offset, 1);
}

#[deadline::test(start_paused = true)]
async fn a_fetch_is_sent_on_to_the_replica_in_its_rack() {
    let (cluster, mut leader) = start(builder().brokers(3).racks(["a", "b", "c"])).await;
    cluster.append(TOPIC, 0, [Record::new("a")]);
    let request = FetchRequest { rack_id: "c".into(), ..fetch(&[0], ALL) };
    let redirect = leader.read(&request).await.remove(0);
    assert_eq!((redirect.preferred_read_replica, base_offsets(&redirect)), (3, vec![]));
    assert_eq!(base_offsets(&RawClient::to(&cluster, 3).await.read(&request).await[0]), [0]);
}

#[deadline::test(start_paused = true)]
async fn read_committed_stops_at_an_open_transaction_and_lists_aborted_ones() {
    let (cluster, mut client) = start(builder()).await;
    cluster.append_transactional(TOPIC, 0, 1, [Record::new("aborted")]);
    cluster.append_abort(TOPIC, 0, 1);
    cluster.append_transactional(TOPIC, 0, 1, [Record::new("committed")]);
    cluster.append_commit(TOPIC, 0, 1);
    cluster.append_transactional(TOPIC, 0, 2, [Record::new("open")]);

    let data =
        client.read(&FetchRequest { isolation_level: 1, ..fetch(&[0], ALL) }).await.remove(0);
    assert_eq!(
        (base_offsets(&data), data.last_stable_offset, data.high_watermark),
        (vec![0, 1, 2, 3], 4, 5)
    );
    let aborted = data.aborted_transactions.unwrap();
    assert_eq!(
        aborted.iter().map(|t| (t.producer_id, t.first_offset)).collect::<Vec<_>>(),
        [(1, 0)]
    );
    assert_eq!(list_offset(&mut client, -1).await, 4);
    assert_eq!(
        cluster.committed_records(TOPIC, 0).iter().map(Record::text).collect::<Vec<_>>(),
        ["committed"]
    );
}

#[deadline::test(start_paused = true)]
async fn offsets_are_found_by_time_among_the_records_that_remain() {
    let (cluster, mut client) = start(builder()).await;
    cluster.append(TOPIC, 0, [10, 20, 50, 30].map(|time| Record::new("a").with_timestamp(time)));
    for (query, offset) in [(-2, 0), (-1, 4), (-3, 2), (15, 1), (30, 2), (51, -1)] {
        assert_eq!(list_offset(&mut client, query).await, offset, "{query}");
    }
    cluster.delete_records(TOPIC, 0, 1);
    assert_eq!(list_offset(&mut client, 0).await, 1);
    cluster.compact(TOPIC, 0, |record| record.offset() == 3);
    assert_eq!(list_offset(&mut client, 0).await, 3);
    assert_eq!(base_offsets(&client.read(&fetch(&[1], ALL)).await[0]), [0]);
}
