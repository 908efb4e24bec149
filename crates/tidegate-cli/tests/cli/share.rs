use harness::{Topic, scenario};
use serde_json::Value;
use tidegate_testkit::Record;

use crate::support::tidegate;
use crate::{cluster, numbers, until};

scenario! {
    async fn a_share_group_is_reset_taken_from_and_shown(cluster) {
        let topic = cluster.create_topic(Topic::unique("jobs").partitions(1)).await?;
        let run = |command: &str| tidegate(cluster.bootstrap(), command);
        run(&format!("produce -t {topic}")).feed(numbers(0..10)).await.text();
        run(&format!("groups reset {topic} --share -t {topic} --to 2 --execute")).run().await.text();
        let take = |count: u32| run(&format!("consume -t {topic} --share {topic} -c {count}")).run();
        assert_eq!(take(3).await.text(), numbers(2..5));
        assert_eq!(take(1).await.text(), numbers(5..6));

        let described = run(&format!("groups describe {topic} --json")).run().await.text();
        assert!(described.contains("Share"), "{described}");
        let lag: Value = serde_json::from_str(&run(&format!("groups lag {topic} --json")).run().await.text())?;
        assert!(lag.to_string().contains(r#""lag":4"#), "{lag}");
        run(&format!("groups reset {topic} --to beginning --execute")).run().await.text();
        assert_eq!(take(10).await.text(), numbers(0..10));
    }
}

#[deadline::test]
async fn what_a_closed_pipe_did_not_take_is_not_accepted() {
    let (cluster, brokers) = cluster(1).await;
    cluster.configure_group("g", "share.auto.offset.reset", "earliest");
    cluster.append("t", 0, [Record::new("taken")]);
    let mut consume = tidegate(&brokers, "consume -t t --share g").spawn();
    assert_eq!(consume.line().await, "taken\n");
    until(&cluster, |cluster| cluster.share_start_offset("g", "t", 0) == Some(1)).await;

    drop(consume.stdout.take());
    cluster.append("t", 0, [Record::new("not taken")]);
    assert_eq!(consume.wait().await.code, Some(0));
    assert_eq!(
        (cluster.share_start_offset("g", "t", 0), cluster.locked_records("g")),
        (Some(1), 0)
    );
}

#[deadline::test]
async fn a_share_group_takes_no_range_and_a_consumer_group_is_not_made_one() {
    let (cluster, brokers) = cluster(1).await;
    tidegate(&brokers, "consume -t t --share g -e")
        .run()
        .await
        .assert_exit(2, &["--share", "--exit"]);
    cluster.set_committed_offset("g", "t", 0, 0);
    tidegate(&brokers, "groups reset g --share --to end")
        .run()
        .await
        .assert_exit(1, &["no share group"]);
}
