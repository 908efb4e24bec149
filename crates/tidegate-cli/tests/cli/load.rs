//! The commands that make their own records: `perf` and `demo`.

use std::time::Duration;

use harness::{Kafka, Result, Topic, scenario};
use serde_json::Value;
use tidegate_testkit::{Api, Fault};

use crate::cluster;
use crate::support::tidegate;

scenario! {
    async fn perf_moves_exactly_what_it_reports(cluster) {
        let topic = cluster.create_topic(Topic::unique("perf").partitions(3)).await?;
        let run = async |arguments: &str| -> Result<Value> {
            let perf = tidegate(cluster.bootstrap(), &format!("perf {arguments} -t {topic} --json"));
            Ok(serde_json::from_str(&perf.run().await.text())?)
        };
        let sent = run("produce --records 30001 --record-size 100 --io-threads 1").await?;
        assert_eq!([&sent["records"], &sent["bytes"]], [30_001, 3_000_100]);
        assert!(sent["latency_ms"]["p50"].as_f64() > Some(0.0), "{sent}");
        let ends = cluster.end_offsets(&topic).await?;
        assert_eq!(ends.iter().sum::<i64>(), 30_001);

        let others = ends[0] + ends[2];
        let read = run(&format!("consume --records {others} --stall-partition 1")).await?;
        assert_eq!([&read["records"], &read["bytes"]], [others, others * 100]);
        assert_eq!(run("consume --records 7").await?["records"], 7);
    }
}

#[deadline::test]
async fn perf_keeps_to_its_rate_and_reports_the_peak_in_flight() -> Result<()> {
    let (cluster, brokers) = cluster(1).await;
    cluster.set_latency(1, Duration::from_millis(100));
    let arguments =
        "perf produce -t t --records 1201 --record-size 9 --rate 1000 --max-in-flight 3";
    let exited = tidegate(&brokers, &format!("{arguments} --json")).run().await;
    exited.assert_exit(0, &["records/s", "in flight", "p99"]);
    let summary: Value = serde_json::from_str(&exited.text())?;
    assert_eq!(summary["produce_requests_in_flight_max"], 3);
    assert!(summary["seconds"].as_f64() >= Some(1.2), "{summary}");
    assert!(summary["latency_ms"]["p50"].as_f64() >= Some(100.0), "{summary}");
    Ok(())
}

#[deadline::test]
async fn perf_gives_no_summary_of_a_run_that_failed() {
    let (cluster, brokers) = cluster(1).await;
    let refusal = tidegate::ErrorCode::TOPIC_AUTHORIZATION_FAILED;
    cluster.inject(Fault::error(refusal.get()).api(Api::Produce));
    let exited = tidegate(&brokers, "perf produce -t t --records 9 --record-size 9").run().await;
    exited.assert_exit(1, &["TOPIC_AUTHORIZATION_FAILED"]);
    assert_eq!(exited.stdout, b"");
    let stalling = tidegate(&brokers, "perf consume -t t --records 1 --stall-partition 1");
    stalling.run().await.assert_exit(1, &["numbered below 1"]);
}

#[deadline::test]
async fn the_demo_needs_no_broker_and_leaves_the_environments_alone() {
    let (cluster, brokers) = cluster(1).await;
    let shown = tidegate(&brokers, "demo").run().await.text();
    assert!(shown.contains("All 48000 records arrived"), "{shown}");
    assert!(shown.lines().all(|line| line.len() <= 80), "{shown}");
    assert!(cluster.requests().is_empty());
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn the_demo_runs_on_kafka() -> Result<()> {
    let demo = tidegate("", &format!("demo -b {}", Kafka::shared()?.bootstrap()));
    let shown = demo.run().await.text();
    assert!(
        shown.contains("your cluster") && shown.contains("All 32000 records arrived"),
        "{shown}"
    );
    Ok(())
}
