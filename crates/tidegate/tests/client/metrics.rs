use std::collections::BTreeSet;
use std::time::Duration;

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};
use tidegate::{Metrics, Start};
use tokio::time::sleep;

use crate::{cluster, connect, write};

fn scrape(recorder: &PrometheusRecorder, metrics: &mut Metrics) -> String {
    ::metrics::with_local_recorder(recorder, || metrics.publish());
    recorder.handle().render()
}

#[track_caller]
fn assert_line(page: &str, line: &str) {
    assert!(page.lines().any(|found| found == line), "no `{line}` in:\n{page}");
}

#[deadline::test(start_paused = true)]
async fn counters_outlive_their_producers_and_gauges_fall_to_zero() {
    let (cluster, recorder) = (cluster().await, PrometheusBuilder::new().build_recorder());
    let client = connect(&cluster).await;
    let mut metrics = client.metrics().label("cluster", "eu");

    for total in [2, 4] {
        let producer = client.producer().build().await.unwrap();
        write(&producer, 0).await;
        scrape(&recorder, &mut metrics);
        write(&producer, 1).await;
        let page = scrape(&recorder, &mut metrics);
        assert_line(
            &page,
            &format!(
                r#"tidegate_producer_records_total{{cluster="eu",outcome="written"}} {total}"#
            ),
        );
        assert_line(&page, r#"tidegate_producer_budget_bytes{cluster="eu"} 33554432"#);
        drop(producer);
        sleep(Duration::from_secs(1)).await;
    }
    assert_line(
        &scrape(&recorder, &mut metrics),
        r#"tidegate_producer_budget_bytes{cluster="eu"} 0"#,
    );
}

#[deadline::test(start_paused = true)]
async fn partitions_are_taken_together_unless_their_labels_are_asked_for() {
    let (cluster, recorder) = (cluster().await, PrometheusBuilder::new().build_recorder());
    let client = connect(&cluster).await;
    let producer = client.producer().build().await.unwrap();
    for partition in [0, 1, 1] {
        write(&producer, partition).await;
    }
    let _reader = client.reader("t", Start::Earliest).build().await.unwrap().merged();
    sleep(Duration::from_secs(30)).await;

    let page = scrape(&recorder, &mut client.metrics());
    assert_line(&page, r#"tidegate_input_lag{group="",topic="t"} 3"#);
    assert!(!page.contains("partition="), "{page}");
    let page = scrape(&recorder, &mut client.metrics().per_partition(true));
    assert_line(&page, r#"tidegate_input_lag{group="",topic="t",partition="1"} 2"#);
}

#[deadline::test(start_paused = true)]
async fn a_lag_that_is_unknown_is_not_published_as_zero() {
    let (cluster, recorder) = (cluster().await, PrometheusBuilder::new().build_recorder());
    let client = connect(&cluster).await;
    let mut metrics = client.metrics();
    let mut consumer = client.consumer("g", "t", Start::Earliest).build().await.unwrap();
    assert_line(&scrape(&recorder, &mut metrics), r#"tidegate_group_joined{group="g"} 0"#);
    let partition = consumer.next().await.unwrap().unwrap().resume();
    sleep(Duration::from_secs(1)).await;
    let page = scrape(&recorder, &mut metrics);
    assert_line(&page, r#"tidegate_group_joined{group="g"} 1"#);
    assert_line(&page, r#"tidegate_input_lag{group="g",topic="t"} 0"#);
    assert_line(&page, r#"tidegate_input_lag_unknown{group="g",topic="t"} 2"#);

    drop(partition);
    let page = scrape(&recorder, &mut metrics);
    assert_line(&page, r#"tidegate_input_lag{group="g",topic="t"} NaN"#);
    assert_line(&page, r#"tidegate_input_lag_unknown{group="g",topic="t"} 3"#);
}

#[deadline::test(start_paused = true)]
async fn a_share_consumer_shows_its_work_in_progress_and_each_outcome() {
    let (cluster, recorder) = (cluster().await, PrometheusBuilder::new().build_recorder());
    cluster.configure_group("g", "share.auto.offset.reset", "earliest");
    let client = connect(&cluster).await;
    let producer = client.producer().build().await.unwrap();
    for _ in 0..4 {
        write(&producer, 0).await;
    }
    let mut jobs = client.share_consumer("g", "t").build().await.unwrap();
    jobs.recv().await.unwrap().unwrap().1.accept().await.unwrap();
    jobs.recv().await.unwrap().unwrap().1.accept().await.unwrap();
    jobs.recv().await.unwrap().unwrap().1.reject().await.unwrap();
    let _unfinished = jobs.recv().await.unwrap().unwrap();

    let page = scrape(&recorder, &mut client.metrics());
    assert_line(&page, r#"tidegate_share_joined{group="g"} 1"#);
    assert_line(&page, r#"tidegate_share_acquired_total{group="g"} 4"#);
    assert_line(&page, r#"tidegate_share_in_progress{group="g"} 1"#);
    assert_line(&page, r#"tidegate_share_acks_total{group="g",outcome="accepted"} 2"#);
    assert_line(&page, r#"tidegate_share_acks_total{group="g",outcome="rejected"} 1"#);
}

fn names(text: &str) -> BTreeSet<&str> {
    text.split(['"', '`']).filter(|word| word.starts_with("tidegate_")).collect()
}

#[test]
fn every_released_series_exists() {
    let released =
        BTreeSet::from_iter(include_str!("../../../../compat/samples/metric-names.txt").lines());
    let present = names(include_str!("../../src/metrics/series.rs"));
    assert!(!released.is_empty());
    assert_eq!(released.difference(&present).next(), None);
}

#[test]
fn the_manual_lists_exactly_the_series_that_exist() {
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/statistics.md"))
            .unwrap();
    assert_eq!(names(&manual), names(include_str!("../../src/metrics/series.rs")));
}
