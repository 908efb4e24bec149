use harness::{Codec, Isolation, Kafka, PeerKind, Record, Result, scenario};

use crate::support::tidegate;
use crate::{cluster, topic_without_retention, values};

/// Every kind of field, as `consume -J` prints it from `ts` on.
pub(crate) const RECORDS: [&str; 4] = [
    r#""ts":0,"headers":[],"key":null,"payload":null}"#,
    r#""ts":-1,"headers":[{"name":"","value":""}],"key":"","payload":"null"}"#,
    r#""ts":9,"headers":[{"name":"h","value":null},{"name":"h","value":{"base64":"/w=="}}],"key":{"base64":"AIA="},"payload":""}"#,
    r#""ts":5,"headers":[],"key":"{\"base64\":\"\"}","payload":"é😀\\\n\u0000\u001b\u007f\u009b"}"#,
];

scenario! {
    async fn a_pipe_from_consume_to_produce_loses_nothing(cluster) {
        let from = cluster.create_topic(topic_without_retention("from", 2)).await?;
        let to = cluster.create_topic(topic_without_retention("to", 2)).await?;
        let run = |arguments: String| tidegate(cluster.bootstrap(), &arguments);
        let input = RECORDS.map(|record| format!("{{{record}\n")).concat();
        run(format!("produce -J -p 1 -t {from}")).feed(input).await.text();

        let dump = run(format!("consume -J -e -t {from}")).run().await.bytes();
        run(format!("produce -J --keep-partitions -t {to}")).feed(dump).await.text();

        let line = |(offset, rest)| {
            format!(r#"{{"topic":"{to}","partition":1,"offset":{offset},"tstype":"create",{rest}"#)
        };
        let copy = run(format!("consume -J -e -t {to}")).run().await.text();
        assert_eq!(Vec::from_iter(copy.lines()), Vec::from_iter(RECORDS.iter().enumerate().map(line)));
    }
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn the_java_client_sees_a_copy_as_it_wrote_the_original() -> Result<()> {
    let kafka = Kafka::shared()?;
    let from = kafka.admin().create_topic(topic_without_retention("from", 1)).await?;
    let to = kafka.admin().create_topic(topic_without_retention("to", 1)).await?;
    let records = |topic| {
        let every_byte = Vec::from_iter(0..=u8::MAX);
        let record = Record::to(topic).partition(0).timestamp(7);
        [
            record.clone().key(&every_byte[..128]).value(every_byte),
            record.clone().value("").header("h", [0xff]).null_header("h"),
            record,
        ]
    };
    let java = kafka.peer(PeerKind::Java).await?;
    java.produce(&records(&from), Codec::None).await?;
    let run = |arguments: String| tidegate(kafka.bootstrap(), &arguments);
    let dump = run(format!("consume -J -e -t {from}")).run().await.bytes();
    run(format!("produce -J -t {to}")).feed(dump).await.text();

    let mut original = java.consume(&from, Isolation::ReadCommitted).await?;
    for record in &mut original {
        record.topic.clone_from(&to);
    }
    assert_eq!(original.len(), 3);
    assert_eq!(java.consume(&to, Isolation::ReadCommitted).await?, original);
    Ok(())
}

#[deadline::test]
async fn untidy_files_and_unknown_fields_read_like_clean_ones() {
    let (cluster, brokers) = cluster(1).await;
    let input = "\u{feff}{\"payload\":\"a\",\"new\":[1]}\r\n\r\n \t\n\u{feff}{ \"Value\" : \"b\" }";
    tidegate(&brokers, "produce -t t -J").feed(input).await.text();
    assert_eq!(values(&cluster), ["a", "b"]);
}

#[deadline::test]
async fn a_bad_line_is_reported_with_its_number_and_what_was_sent() {
    let (cluster, brokers) = cluster(1).await;
    let bad = [
        ("not json", "one JSON object on each line"),
        (r#"["payload"]"#, "expected a record such as"),
        (r#"{"id":7}"#, "no `payload` field"),
        (r#"{"payload":7}"#, "expected a string"),
        (r#"{"payload":{"id":7}}"#, "expected a string"),
        (r#"{"payload":{"base64":"!"}}"#, "bad base64"),
        (r#"{"payload":"a","value":"b"}"#, "duplicate"),
        (r#"{"payload":"a","headers":["h"]}"#, r#"a header such as {"name""#),
        (r#"{"payload":"a","headers":[{"name":"h"}]}"#, "missing field `value`"),
        (r#"{"payload":"a"}{"payload":"b"}"#, "trailing characters"),
        ("{\0\"\0", "UTF-16"),
    ];
    for (line, phrase) in bad {
        let input = format!("{{\"payload\":\"before\"}}\n\n{line}\n{{\"payload\":\"after\"}}\n");
        let exited = tidegate(&brokers, "produce -t t -J").feed(input).await;
        exited.assert_exit(1, &["line 3", phrase, "1 record sent"]);
    }
    assert_eq!(values(&cluster), bad.map(|_| "before"));
}

#[deadline::test]
async fn a_record_that_the_producer_refuses_is_named_by_its_line_however_far_input_was_read() {
    let (cluster, brokers) = cluster(1).await;
    let huge = format!("{{\"payload\":\"{}\"}}", "x".repeat(5000));
    let input = format!("\n{{\"payload\":\"before\"}}\n\n{huge}\n\nnot JSON\n");
    let command = "produce -t t -J -X max.request.size=2000";
    tidegate(&brokers, command).feed(input).await.assert_exit(1, &["line 4", "1 record sent"]);
    assert_eq!(values(&cluster), ["before"]);
}

#[deadline::test]
async fn keys_that_change_partition_and_old_timestamps_are_noted_once() {
    let (_cluster, brokers) = cluster(6).await;
    let run = |arguments: &str| tidegate(&brokers, &format!("{arguments} -t t"));
    let librdkafka = "-X partitioner=consistent_random";
    let keyed = String::from_iter((0..20).map(|n| format!("key-{n}:v\n")));
    run(&format!("produce -K : {librdkafka}")).feed(keyed).await.text();
    let dump = run("consume -J -e").run().await.bytes();
    for (flags, notes) in [("", 1), (librdkafka, 0), ("--keep-partitions", 0), ("-q", 0)] {
        let exited = run(&format!("produce -J {flags}")).feed(&dump).await;
        exited.assert_exit(0, &[]);
        let moves = exited.stderr.matches("keys change partition").count();
        assert_eq!((moves, exited.stderr.lines().count()), (notes, notes), "{}", exited.stderr);
    }
    let exited = run("produce -J").feed("{\"ts\":5,\"payload\":\"old\"}\n".repeat(2)).await;
    assert_eq!((exited.code, exited.stderr.matches("stored twice").count()), (Some(0), 1));
}
