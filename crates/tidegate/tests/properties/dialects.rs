//! Keys and values that only one of the other clients has, or that the two understand differently.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use tidegate::properties::{Origin, Properties};
use tidegate::{Client, KeyHash, Position, Record, Start};

use crate::{cluster, config, has_field, settings};

fn problem(text: &str) -> String {
    Properties::new().text(text).load().unwrap_err().to_string()
}

#[deadline::test(start_paused = true)]
async fn keys_that_only_look_like_aliases_do_not_depend_on_their_order() {
    let cluster = cluster().await;
    for (owner, [first, second], field) in [
        ("Config", ["socket.timeout.ms=7000", "request.timeout.ms=9000"], "request_timeout: 7s"),
        (
            "Config",
            ["topic.metadata.refresh.interval.ms=7000", "metadata.max.age.ms=21000"],
            "metadata_max_age: 7s",
        ),
        (
            "Config",
            ["topic.metadata.refresh.interval.ms=-1", "metadata.max.age.ms=7000"],
            "metadata_max_age: 7s",
        ),
        ("Producer", ["compression.codec=zstd", "compression.codec=inherit"], "compression: Zstd"),
        (
            "Consumer",
            ["auto.commit.interval.ms=7", "topic.auto.commit.interval.ms=9"],
            "commit_interval: 7ms",
        ),
    ] {
        for text in [format!("{first}\n{second}"), format!("{second}\n{first}")] {
            let properties = Properties::new().text(&text);
            assert_eq!(properties.load().unwrap().notes().len(), 1, "{text}");
            let debug = settings(owner, config(&cluster, properties)).await.unwrap();
            assert!(has_field(&debug, field), "{text}: {debug}");
        }
    }
}

#[test]
fn librdkafkas_wait_for_replicas_only_lengthens_the_request_timeout() {
    for (millis, field) in [("5000", "request_timeout: 30s"), ("90000", "request_timeout: 90s")] {
        let properties = Properties::new().written_for(Origin::Librdkafka);
        let config = properties.set("request.timeout.ms", millis).load().unwrap().config();
        assert!(has_field(&format!("{config:?}"), field), "{config:?}");
    }
}

#[deadline::test(start_paused = true)]
async fn a_partitioner_that_ignores_keys_spreads_one_key() {
    let cluster = cluster().await;
    for (text, is_spread) in [
        ("partitioner=random", true),
        ("partitioner.ignore.keys=true", true),
        ("partitioner.class=org.apache.kafka.clients.producer.RoundRobinPartitioner", true),
        ("partitioner.ignore.keys=true\npartitioner=murmur2", false),
        ("partitioner.ignore.keys=false", false),
    ] {
        let properties = Properties::new().text(text).set("batch.size", "1");
        let client = Client::connect(config(&cluster, properties)).await.unwrap();
        let producer = client.producer().build().await.unwrap();
        let mut partitions = BTreeSet::new();
        for _ in 0..30 {
            let delivery = producer.send(Record::to("t").key("k").value("v")).await.unwrap();
            partitions.insert(delivery.await.unwrap().partition());
        }
        assert_eq!(partitions.len() > 1, is_spread, "{text}: {partitions:?}");
    }
}

#[deadline::test(start_paused = true)]
async fn a_reset_by_duration_starts_and_recovers_that_long_ago() {
    let cluster = cluster().await;
    let properties = Properties::new().set("auto.offset.reset", "by_duration:PT1H30M");
    let start = properties.load().unwrap().start().unwrap();
    let client = Client::connect(config(&cluster, properties)).await.unwrap();
    let producer = client.producer().build().await.unwrap();
    for minutes in [200, 91, 89, 0] {
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap() - Duration::from_secs(minutes * 60);
        let record = Record::to("t").partition(0).timestamp(time.as_millis() as i64).value("v");
        producer.send(record).await.unwrap().await.unwrap();
    }
    for start in [start, Start::At(Position::new(99))] {
        let mut records = client.reader("t", start).build().await.unwrap().merged();
        assert_eq!(records.recv().await.unwrap().unwrap().offset(), 2, "{start:?}");
    }
}

#[deadline::test(start_paused = true)]
async fn a_duration_is_read_as_java_reads_it() {
    let cluster = cluster().await;
    for (duration, read) in [("P2D", "172800s"), ("pt1m0,5s", "60.5s"), ("P1DT1H1M1S", "90061s")] {
        let properties =
            Properties::new().set("auto.offset.reset", format!("by_duration:{duration}"));
        let debug = settings("Reader", config(&cluster, properties)).await.unwrap();
        assert!(has_field(&debug, &format!("reset: ByDuration({read})")), "{debug}");
    }
    for duration in ["", "P", "PT", "P1M", "1h", "-PT1H", "PT1M1H"] {
        let problem = problem(&format!("auto.offset.reset=by_duration:{duration}"));
        assert!(problem.contains("ISO 8601"), "{duration}: {problem}");
    }
}

#[test]
fn an_unsupported_key_is_refused_only_if_its_value_asks_for_something() {
    for (key, inert, active) in [
        ("interceptor.classes", "", "a.B"),
        ("config.providers", "", "file"),
        ("ssl.engine.id", "dynamic", "pkcs11"),
        ("test.mock.num.brokers", "0", "3"),
    ] {
        let text = |value| format!("security.protocol=SSL\n{key}={value}");
        assert_eq!(Properties::new().text(text(inert)).load().unwrap().notes()[0].key(), key);
        assert!(problem(&text(active)).contains("is not supported"), "{key}");
    }
}

#[test]
fn a_key_is_suggested_only_if_it_is_near() {
    assert_eq!(problem("my.own.setting=1"), "line 1: `my.own.setting` is not a known property");
    assert!(problem("oauth_cb=f").contains("`oauth_cb` is not supported: set that in code"));
    assert!(problem("linger.m=1").ends_with("the nearest is `linger.ms`"));
}

#[test]
fn quotes_around_a_value_are_named_as_its_fault() {
    assert!(problem("acks=\"all\"").ends_with("; remove the quotes"));
    assert!(!problem("acks=some").contains("quotes"));
}

#[test]
fn the_key_hash_is_the_one_chosen_and_none_if_keys_are_ignored() {
    let hash = |text| Properties::new().text(text).load().unwrap().key_hash();
    assert_eq!(hash("partitioner=consistent_random"), Some(KeyHash::Crc32));
    assert_eq!(hash("partitioner.ignore.keys=true"), None);
}
