use bytes::Bytes;
use tidegate_testkit::{Record, Topic};
use tidegate_wire::batch::{Codec, Stamp};
use tidegate_wire::protocol::messages::produce::ProduceRequest;

use crate::support::*;

fn numbered(producer_epoch: i16, base_sequence: i32, values: &[&str]) -> Bytes {
    batch_in(
        Codec::None,
        values,
        Stamp { producer_id: 9, producer_epoch, base_sequence, transactional: false },
    )
}

#[deadline::test(start_paused = true)]
async fn batches_in_every_codec_are_read_back() {
    let (cluster, mut client) = start(builder()).await;
    let long = "x".repeat(100_000);
    for codec in [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd] {
        client.write(batch_in(codec, &["a", &long], Stamp::NONE)).await;
    }
    assert_eq!(texts(&cluster, 0), ["a", &long].repeat(5));
    assert_eq!(base_offsets(&client.read(&fetch(&[0], 1 << 20)).await[0]), [0, 2, 4, 6, 8]);
}

#[deadline::test(start_paused = true)]
async fn only_the_last_five_batches_are_recognised_as_repeats() {
    let (_cluster, mut client) = start(builder()).await;
    for sequence in 0..6 {
        assert_eq!(client.write(numbered(0, sequence, &["a"])).await, (0, sequence.into()));
    }
    assert_eq!(client.write(numbered(0, 1, &["other"])).await, (0, 1));
    assert_eq!(client.write(numbered(0, 0, &["a"])).await.0, OutOfOrderSequenceNumber.code());
    assert_eq!(client.write(numbered(0, 7, &["a"])).await.0, OutOfOrderSequenceNumber.code());
    assert_eq!(client.write(numbered(0, 6, &["a"])).await, (0, 6));
}

#[deadline::test(start_paused = true)]
async fn a_new_epoch_starts_at_zero_and_fences_the_old() {
    let (_cluster, mut client) = start(builder()).await;
    client.write(numbered(0, 0, &["a"])).await;
    assert_eq!(client.write(numbered(1, 1, &["b"])).await.0, OutOfOrderSequenceNumber.code());
    assert_eq!(client.write(numbered(1, 0, &["b"])).await, (0, 1));
    assert_eq!(client.write(numbered(0, 1, &["c"])).await.0, InvalidProducerEpoch.code());
}

#[deadline::test(start_paused = true)]
async fn an_unknown_producer_starts_anywhere_and_sequences_wrap() {
    let (_cluster, mut client) = start(builder()).await;
    client.write(plain(&["first"])).await;
    assert_eq!(client.write(numbered(0, i32::MAX, &["a", "b"])).await, (0, 1));
    assert_eq!(client.write(numbered(0, 1, &["c"])).await, (0, 3));
}

#[deadline::test(start_paused = true)]
async fn a_forgotten_producer_can_write_a_batch_twice() {
    let (cluster, mut client) = start(builder()).await;
    client.write(numbered(0, 0, &["a"])).await;
    cluster.forget_producers(TOPIC, 0);
    assert_eq!(client.write(numbered(0, 0, &["a"])).await, (0, 1));
}

#[deadline::test(start_paused = true)]
async fn a_corrupt_batch_or_two_at_once_are_refused() {
    let (_cluster, mut client) = start(builder()).await;
    let mut corrupt = plain(&["abc"]).to_vec();
    corrupt[68] ^= 1;
    assert_eq!(client.write(corrupt.into()).await.0, CorruptMessage.code());
    assert_eq!(client.write(plain(&["a"]).repeat(2).into()).await.0, InvalidRecord.code());
}

#[deadline::test(start_paused = true)]
async fn acks_zero_gets_no_reply_and_an_error_hangs_up() {
    let (_cluster, mut client) = start(builder()).await;
    client.send(&ProduceRequest { acks: 0, ..produce([plain(&["a"])]) }, 11).await;
    assert_eq!(client.write(plain(&["b"])).await, (0, 1));
    client.send(&ProduceRequest { acks: 0, ..produce(vec![plain(&["c"]); 3]) }, 11).await;
    assert!(client.reply::<ProduceRequest>(11).await.is_none());
}

#[deadline::test(start_paused = true)]
async fn a_former_leader_names_the_new_one() {
    let (cluster, mut client) = start(builder().brokers(3)).await;
    cluster.move_leader(TOPIC, 0, 3);
    let response = client.call(&produce([plain(&["a"])]), 11).await;
    let endpoint = &response.node_endpoints[0];
    assert_eq!(format!("{}:{}", endpoint.host, endpoint.port), cluster.address(3));
    let refused = written(response);
    assert_eq!(refused.error_code, NotLeaderOrFollower.code());
    assert_eq!((refused.current_leader.leader_id, refused.current_leader.leader_epoch), (3, 1));
}

#[deadline::test(start_paused = true)]
async fn topic_settings_take_effect() {
    let (cluster, mut client) = start(builder()).await;
    cluster.delete_topic(TOPIC);
    cluster
        .create_topic_with(Topic::new(TOPIC, 1).config("message.timestamp.type", "LogAppendTime"));
    let stamped = written(client.call(&produce([plain(&["a"])]), 11).await).log_append_time_ms;
    assert_eq!((stamped, cluster.records(TOPIC, 0)[0].timestamp()), (1_700_000_000_000, stamped));
    assert_eq!(base_offsets(&client.read(&fetch(&[0], 1000)).await[0]), [0]);

    for (key, value, error) in [
        ("cleanup.policy", "compact", InvalidRecord),
        ("max.message.bytes", "10", MessageTooLarge),
        ("min.insync.replicas", "2", NotEnoughReplicas),
    ] {
        cluster.configure_topic(TOPIC, key, value);
        assert_eq!(client.write(plain(&["a"])).await.0, error.code(), "{key}");
    }
}

#[deadline::test(start_paused = true)]
async fn retention_bounds_a_partition() {
    let (cluster, _) = start(builder().topic_default("retention.bytes", 200)).await;
    for value in ["a", "b", "c", "d"] {
        cluster.append(TOPIC, 0, [Record::new(value)]);
    }
    assert_eq!(texts(&cluster, 0), ["c", "d"]);
    assert_eq!((cluster.start_offset(TOPIC, 0), cluster.end_offset(TOPIC, 0)), (2, 4));
}
