//! Bytes as they are, in and out.

use harness::{Kafka, Result, Topic};

use crate::cluster;
use crate::support::tidegate;

#[deadline::test]
#[ignore = "needs Kafka"]
async fn without_a_delimiter_each_file_is_one_record_on_kafka() -> Result<()> {
    let kafka = Kafka::shared()?;
    let topic = kafka.admin().create_topic(Topic::unique("bytes")).await?;
    let directory = tempfile::tempdir()?;
    let large: Vec<u8> = (0..=255).cycle().take(900_000).collect();
    std::fs::write(directory.path().join("large"), &large)?;
    std::fs::write(directory.path().join("empty"), "")?;

    let mut produce =
        tidegate(kafka.bootstrap(), &format!("produce -t {topic} --delimiter= -k k large empty -"));
    produce.0.current_dir(&directory);
    produce.feed(b"\xff\n").await.text();
    let consume = async |flags| {
        tidegate(kafka.bootstrap(), &format!("consume -t {topic} -e {flags}")).run().await
    };
    assert_eq!(consume("-f %S,").await.text(), "900000,0,2,");
    assert_eq!(consume("--delimiter=").await.bytes(), [&large[..], b"\xff\n"].concat());
    assert_eq!(consume("-o 2 -K : --key-as base64 --value-as hex").await.text(), "aw==:ff0a\n");
    Ok(())
}

#[deadline::test]
async fn input_that_is_too_large_for_one_record_is_refused() {
    let (_cluster, brokers) = cluster(1).await;
    let produce = tidegate(&brokers, "produce -t t --delimiter= -X buffer.memory=2000000");
    produce
        .feed(vec![0; 6_000_000])
        .await
        .assert_exit(1, &["standard input", "too long for a record"]);
}

#[deadline::test]
async fn kcats_own_dumps_are_read() {
    let (cluster, brokers) = cluster(1).await;
    let line = r#"{"topic":"x","offset":5,"ts":1772357400000,"broker":2,"headers":["b","2","z",null],"key":"k","payload":"v"}"#;
    tidegate(&brokers, "produce -t t -J -q").feed(line).await.text();
    let record = cluster.records("t", 0).remove(0);
    assert_eq!(Vec::from_iter(record.headers()), [("b", Some(&b"2"[..])), ("z", None)]);
    assert_eq!(record.timestamp(), 1_772_357_400_000);

    let odd = r#"{"headers":["b"],"payload":"v"}"#;
    tidegate(&brokers, "produce -t t -J")
        .feed(odd)
        .await
        .assert_exit(1, &["a name with no value after it"]);
}

#[deadline::test]
async fn an_error_quotes_at_most_a_line_of_the_input() {
    let (_cluster, brokers) = cluster(1).await;
    let long = format!("\"{}\"", "é".repeat(100_000));
    for line in [
        long.clone(),
        format!(r#"{{"payload":"v","ts":{long}}}"#),
        format!(r#"{{"headers":{long}}}"#),
    ] {
        let exited = tidegate(&brokers, "produce -t t -J").feed(line).await;
        exited.assert_exit(1, &["line 1", "expected"]);
        assert!(exited.stderr.len() < 300, "{}", exited.stderr);
    }
}
