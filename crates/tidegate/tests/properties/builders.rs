use tidegate::properties::{Origin, Properties};
use tidegate::{Client, KeyHash, Outcome, Partitioner, Record, Start};
use tidegate_testkit::{Api, Fault};

use crate::{cluster, config, has_field, settings};

/// Whose setting it is, a property, and the field that it sets.
const EFFECTS: &str = r#"Config | client.id=a | client_id: "a"
Config | client.rack=a | rack: Some("a")
Config | socket.connection.setup.timeout.ms=7000 | connect_timeout: 7s
Config | request.timeout.ms=7000 | request_timeout: 7s
Config | default.api.timeout.ms=7000 | operation_timeout: 7s
Config | connections.max.idle.ms=7000 | idle_timeout: 7s
Config | metadata.max.age.ms=7000 | metadata_max_age: 7s
Config | retry.backoff.max.ms=7 | min: 7ms, max: 7ms
Config | reconnect.backoff.ms=7000 | reconnect_backoff: Some(Backoff { min: 7s, max: 7s })
Config | receive.message.max.bytes=7000 | max_reply_bytes: 7000
Producer | acks=1 | acks: Leader
Producer | acks=0 | acks: None
Producer | enable.idempotence=false | idempotent: Some(false)
Producer | compression.type=zstd;compression.zstd.level=7 | compression: Zstd, compression_level: Some(7)
Producer | compression.codec=gzip;compression.level=-1 | compression: Gzip, compression_level: None
Producer | linger.ms=7 | linger: Some(7ms)
Producer | batch.size=7000 | batch_bytes: Some(7000)
Producer | buffer.memory=7000 | buffer_bytes: 7000
Producer | max.request.size=7000 | max_request_bytes: 7000
Producer | max.in.flight=7 | max_in_flight: Some(7)
Producer | delivery.timeout.ms=7000 | delivery_timeout: 7s
Producer | topic.metadata.propagation.max.ms=7000 | missing_topic_timeout: 7s
Producer | allow.auto.create.topics=false | create_topics: false
Transactional | transaction.timeout.ms=7000 | transaction_timeout: 7s
Transactional | linger.ms=7 | linger: Some(7ms)
Reader | queued.max.messages.kbytes=100 | budget: 102400
Reader | isolation.level=read_uncommitted | isolation: ReadUncommitted
Reader | auto.offset.reset=latest | reset: Latest
Reader | check.crcs=false | verify_checksums: false
Reader | fetch.wait.max.ms=7 | max_wait: 7ms
Consumer | queued.max.messages.kbytes=100 | budget: 102400
Consumer | group.instance.id=a | instance_id: Some("a")
Consumer | session.timeout.ms=7000 | session_timeout: 7s
Consumer | heartbeat.interval.ms=7 | heartbeat_interval: 7ms
Consumer | max.poll.interval.ms=7000 | rebalance_timeout: 7s
Consumer | auto.commit.interval.ms=7 | commit_interval: 7ms"#;

#[deadline::test(start_paused = true)]
async fn each_property_reaches_its_setting() {
    let cluster = cluster().await;
    for row in EFFECTS.lines() {
        let [owner, text, field] = row.split(" | ").collect::<Vec<_>>()[..] else {
            panic!("{row}")
        };
        let properties = Properties::new().text(text.replace(';', "\n"));
        let debug = settings(owner, config(&cluster, properties)).await.unwrap();
        assert!(has_field(&debug, field), "{row}: {debug}");
    }
}

#[deadline::test(start_paused = true)]
async fn keys_stay_where_the_old_client_put_them_unless_code_says_otherwise() {
    let cluster = cluster().await;
    let librdkafka =
        Properties::new().written_for(Origin::Librdkafka).set("message.timeout.ms", "0");
    for (properties, in_code, hash) in [
        (Properties::new(), None, KeyHash::Murmur2),
        (librdkafka.clone(), None, KeyHash::Crc32),
        (librdkafka.clone().set("partitioner", "fnv1a_random"), None, KeyHash::Fnv1a),
        (librdkafka, Some(KeyHash::Murmur2), KeyHash::Murmur2),
    ] {
        let client = Client::connect(config(&cluster, properties)).await.unwrap();
        let mut builder = client.producer();
        if let Some(hash) = in_code {
            builder = builder.partitioner(hash);
        }
        let producer = builder.build().await.unwrap();
        for key in ["a", "b", "c", "d"] {
            let record = Record::to("t").key(key);
            let expected = hash.partition(&record, 7);
            let receipt = producer.send(record).await.unwrap().await.unwrap();
            assert_eq!(Some(receipt.partition()), expected, "{hash:?}");
        }
    }
}

#[deadline::test(start_paused = true)]
async fn a_known_origin_joins_by_the_classic_protocol_unless_code_says_otherwise() {
    for (in_code, is_classic) in [(None, true), (Some("uniform"), false)] {
        let cluster = cluster().await;
        let client = Client::connect(config(&cluster, Properties::new().written_for(Origin::Java)))
            .await
            .unwrap();
        let mut builder = client.consumer("g", ["t"], Start::Earliest);
        if let Some(name) = in_code {
            builder = builder.server_assignor(name);
        }
        builder.build().await.unwrap().next().await.unwrap();
        assert_eq!(cluster.request_count(Api::JoinGroup) > 0, is_classic);
    }
}

#[deadline::test(start_paused = true)]
async fn retries_limits_the_attempts_only_without_idempotence() {
    // The properties, the replies that are lost, and then the copies stored and the failure's outcome.
    for (text, lost, copies, failure) in [
        ("acks=1;retries=0", 1, 1, Some(Outcome::Unknown)),
        ("enable.idempotence=false;message.send.max.retries=1", 2, 2, Some(Outcome::Unknown)),
        ("acks=1;retries=1", 1, 2, None),
        ("retries=0", 2, 1, None),
    ] {
        let cluster = cluster().await;
        let properties = Properties::new().text(text.replace(';', "\n"));
        assert_eq!(properties.load().unwrap().notes().len(), usize::from(text == "retries=0"));
        let client = Client::connect(config(&cluster, properties)).await.unwrap();
        let producer = client.producer().build().await.unwrap();
        cluster.inject(Fault::cut_reply().api(Api::Produce).times(lost));
        let result = producer.send(Record::to("t").partition(0)).await.unwrap().await;
        let outcome = result.err().map(|error| error.outcome());
        assert_eq!((cluster.end_offset("t", 0), outcome), (copies, failure), "{text}");
    }
}
