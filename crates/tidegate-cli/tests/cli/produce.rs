use harness::{Result, Topic, scenario};
use rustix::process::Signal;
use tidegate::ErrorCode;
use tidegate_testkit::{Api, Fault};

use crate::support::tidegate;
use crate::{cluster, numbers, until, values};

scenario! {
    async fn any_bytes_cross_unchanged_in_every_codec(cluster) {
        let input = b"\xef\xbb\xbfone\r\n\n\0\xff\x1b[2J\nnull\n".repeat(100);
        for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
            let topic = cluster.create_topic(Topic::unique("bytes").partitions(1)).await?;
            let run = |command: &str| tidegate(cluster.bootstrap(), &format!("{command} -t {topic}"));
            run(&format!("produce -z {codec}")).feed(&input).await.text();
            assert_eq!(run("consume -e").run().await.bytes(), input);
        }
    }

    async fn delimiters_may_be_long_and_null_differs_from_empty(cluster) {
        let topic = cluster.create_topic(Topic::unique("split").partitions(2)).await?;
        let run = |command: &str| tidegate(cluster.bootstrap(), &format!("{command} -t {topic} -p 1"));
        let input = "a:b::c::d;e;;::;;x\ny;;k::null";
        run("produce -K :: -D ;;").feed(input).await.text();
        run(r"produce -K :: -D \x3b; -Z -k other -H h=1=2 -H h").feed(input).await.text();
        assert_eq!(
            run("consume -e -f %K/%k/%S/%s/%h|").run().await.text(),
            "3/a:b/6/c::d;e/|0//0//|-1//3/x\ny/|1/k/4/null/|\
             3/a:b/6/c::d;e/h=1=2,h=NULL|5/other/-1//h=1=2,h=NULL|\
             5/other/3/x\ny/h=1=2,h=NULL|1/k/4/null/h=1=2,h=NULL|"
        );
    }

    async fn a_record_that_the_broker_refuses_fails_the_command(cluster) {
        let topic = Topic::unique("small").partitions(1).config("max.message.bytes", 1000);
        let topic = cluster.create_topic(topic).await?;
        let produce = tidegate(cluster.bootstrap(), &format!("produce -t {topic}"));
        let exited = produce.feed(format!("a\n{}\n", "b".repeat(2000))).await;
        exited.assert_exit(1, &["MESSAGE_TOO_LARGE", "1 record sent, 1 failed"]);
    }
}

#[deadline::test]
async fn files_are_read_in_turn_and_each_ends_its_last_line() -> Result<()> {
    let (cluster, brokers) = cluster(1).await;
    let directory = tempfile::tempdir()?;
    std::fs::write(directory.path().join("f"), "a\nb")?;
    let run = |files| {
        let mut produce = tidegate(&brokers, &format!("produce -t t {files}"));
        produce.0.current_dir(&directory);
        produce.feed("c")
    };
    run("f missing").await.assert_exit(1, &["cannot read missing"]);
    run("f - f").await.text();
    assert_eq!(values(&cluster), ["a", "b", "c", "a", "b"]);
    Ok(())
}

#[deadline::test]
async fn records_that_time_out_are_counted_and_fail_the_command() {
    let (cluster, brokers) = cluster(1).await;
    cluster.inject(Fault::hold().api(Api::Produce));
    let produce = tidegate(&brokers, "produce -t t -X delivery.timeout.ms=1000");
    produce
        .feed(numbers(0..7))
        .await
        .assert_exit(1, &["0 records sent, 7 failed", "may have been written"]);
}

#[deadline::test]
async fn a_failure_ends_the_command_while_its_input_is_still_open() {
    let (cluster, brokers) = cluster(1).await;
    cluster.inject(Fault::error(ErrorCode::TOPIC_AUTHORIZATION_FAILED.get()).api(Api::Produce));
    let mut produce = tidegate(&brokers, "produce -t t").spawn();
    produce.write("a\n").await;
    produce
        .wait()
        .await
        .assert_exit(1, &["TOPIC_AUTHORIZATION_FAILED", "1 failed", "input was not sent"]);
}

#[deadline::test]
async fn a_line_that_can_never_fit_is_named_and_those_before_it_are_sent() {
    let (cluster, brokers) = cluster(1).await;
    let input = format!("a\nb\n{}\nd\n", "c".repeat(2 << 20));
    let exited = tidegate(&brokers, "produce -t t").feed(input).await;
    exited.assert_exit(1, &["standard input: line 3", "2 records sent, 1 failed"]);
    assert_eq!(values(&cluster), ["a", "b"]);
}

#[deadline::test]
async fn a_line_is_sent_as_it_arrives_and_an_interruption_is_a_failure() {
    let (cluster, brokers) = cluster(1).await;
    let mut produce = tidegate(&brokers, "produce -t t").spawn();
    produce.write("whole\nhal").await;
    until(&cluster, |cluster| cluster.end_offset("t", 0) == 1).await;
    produce.signal(Signal::TERM);
    produce.wait().await.assert_exit(1, &["interrupted", "1 record sent"]);
    assert_eq!(values(&cluster), ["whole"]);
}

#[deadline::test]
async fn an_unknown_topic_or_partition_fails_by_name() {
    let (_cluster, brokers) = cluster(1).await;
    let run = |arguments| tidegate(&brokers, arguments).feed("a");
    let (written, read, beyond) =
        tokio::join!(run("produce -t absent"), run("consume -t absent"), run("produce -t t -p 9"));
    written.assert_exit(1, &["absent", "1 failed"]);
    read.assert_exit(1, &["absent"]);
    beyond.assert_exit(1, &["9", "1 failed"]);
}
