use harness::{Kafka, Result, Topic};
use tidegate_testkit::Record;

use crate::cluster;
use crate::support::tidegate;

#[deadline::test]
#[ignore = "needs Kafka"]
async fn records_are_found_by_key_header_and_value_on_kafka() -> Result<()> {
    let kafka = Kafka::shared()?;
    let topic = kafka.admin().create_topic(Topic::unique("search")).await?;
    let lines = [
        r#"{"key": "a", "payload": "paid 10", "headers": ["source", "web", "source", "app"]}"#,
        r#"{"key": "ab", "payload": "refund 7", "headers": ["source", "web", "test", null]}"#,
        r#"{"key": {"base64": "/wA="}, "payload": {"base64": "/3BhaWQ="}}"#,
        r#"{"key": "a", "payload": null}"#,
        r#"{"key": "", "payload": ""}"#,
        r#"{"payload": "PAID"}"#,
    ];
    tidegate(kafka.bootstrap(), &format!("produce -t {topic} -J"))
        .feed(lines.join("\n"))
        .await
        .text();
    for (flags, offsets) in [
        ("--key a", "03"),
        ("--key a --key ab", "013"),
        ("--key=", "4"),
        ("--key ff00 --key-as hex", "2"),
        ("--header source=web", "01"),
        ("--header source=web --header source=app", "0"),
        ("--header test", "1"),
        ("--header test=", ""),
        ("--grep paid", "02"),
        ("--grep (?i)^paid --by-time", "05"),
        ("--grep ^$", "4"),
        (r"--grep \d --key ab", "1"),
        ("--grep (?i)paid -c 2", "02"),
    ] {
        let found = tidegate(kafka.bootstrap(), &format!("consume -t {topic} -e -f %o {flags}"))
            .run()
            .await;
        assert_eq!(found.text(), offsets, "{flags}");
    }
    Ok(())
}

#[deadline::test]
async fn a_group_commits_what_it_passed_over_and_says_so() {
    let (cluster, brokers) = cluster(1).await;
    cluster.append("t", 0, ["no", "yes 1", "no", "yes 2", "no"].map(Record::new));
    let exited = tidegate(&brokers, "consume -t t -G g --grep yes -c 1").run().await;
    exited.assert_exit(0, &["g commits every record that is read"]);
    assert_eq!(exited.text(), "yes 1\n");
    assert_eq!(tidegate(&brokers, "consume -t t -G g -e").run().await.text(), "no\nyes 2\nno\n");
}

#[deadline::test]
async fn a_search_that_cannot_work_is_wrong_usage() {
    for (flags, phrase) in [
        ("--grep (", "unclosed group"),
        ("--key zz --key-as hex", "--key must be hex"),
        ("--share workers --header a", "cannot be used with"),
    ] {
        tidegate("localhost:1", &format!("consume -t t {flags}"))
            .run()
            .await
            .assert_exit(2, &[phrase]);
    }
}
