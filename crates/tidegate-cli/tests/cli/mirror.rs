use std::collections::BTreeSet;

use harness::{Cluster, Result, scenario};
use rustix::process::Signal;
use tidegate::ErrorCode;
use tidegate_testkit::{Api, Fault, Record};

use crate::json::RECORDS;
use crate::support::tidegate;
use crate::{cluster, numbers, topic_without_retention, until, values};

const MANY: u32 = 40_000;

scenario! {
    async fn a_copy_keeps_every_field_and_the_partitions(cluster) {
        let (from, to) = pair(&cluster).await?;
        let run = |arguments: String| tidegate(cluster.bootstrap(), &arguments);
        let input = RECORDS.map(|record| format!("{{{record}\n")).concat();
        run(format!("produce -J -p 1 -t {from}")).feed(input).await.text();
        for _ in 0..2 {
            run(format!("mirror -t {from} --to {to} -G {from} -e")).run().await.text();
        }
        let dump = async |topic| run(format!("consume -J -e -t {topic}")).run().await.text();
        assert_eq!(dump(&to).await, dump(&from).await.replace(&from, &to));
    }

    async fn a_mirror_that_is_killed_and_restarted_loses_nothing(cluster) {
        let copy = kill_and_restart(&cluster, "").await?;
        let mut seen = BTreeSet::new();
        let firsts = copy.lines().filter(|line| seen.insert(*line));
        assert!(firsts.eq(numbers(0..MANY).lines()));
    }

    async fn with_transactions_a_kill_repeats_nothing_either(cluster) {
        let flags = format!("--exactly-once {}", harness::unique("mirror"));
        assert!(kill_and_restart(&cluster, &flags).await? == numbers(0..MANY));
    }
}

async fn pair(cluster: &Cluster) -> Result<(String, String)> {
    let topic = |name| cluster.create_topic(topic_without_retention(name, 2));
    Ok((topic("from").await?, topic("to").await?))
}

/// Copies [`MANY`] numbers, with a kill once a third are written, and gives the copy.
async fn kill_and_restart(cluster: &Cluster, flags: &str) -> Result<String> {
    let (from, to) = pair(cluster).await?;
    let run = |arguments: String| tidegate(cluster.bootstrap(), &arguments);
    run(format!("produce -p 1 -t {from}")).feed(numbers(0..MANY)).await.text();
    // A classic static member takes its own place at once, without waiting for its session to end.
    let member = "-X group.protocol=classic -X group.instance.id=only -X batch.size=2000";
    let mirror = format!("mirror -t {from} --to {to} -G {from} -e {member} {flags}");

    let first_run = run(mirror.clone()).spawn();
    while cluster.end_offsets(&to).await?[1] < i64::from(MANY / 3) {
        tokio::task::yield_now().await;
    }
    first_run.signal(Signal::KILL);
    assert_eq!(first_run.wait().await.code, None, "it ended before the kill");
    run(mirror).run().await.text();

    // The markers that make a transaction's offsets and records visible follow its commit.
    while cluster.committed(&from, &from).await?.get(&1) != Some(&MANY.into()) {
        tokio::task::yield_now().await;
    }
    run(format!("consume -c {MANY} -t {to}")).run().await.text();
    Ok(run(format!("consume -e -t {to}")).run().await.text())
}

#[deadline::test]
async fn nothing_is_committed_before_the_other_cluster_has_it() {
    let [(source, from), (target, to)] = [cluster(2).await, cluster(1).await];
    source.append("t", 1, [Record::new("a"), Record::new("b")]);
    let mirror =
        |flags| tidegate(&from, &format!("mirror -t t --to t -G g --to-brokers {to} {flags}"));

    for flags in ["-e", ""] {
        target.inject(Fault::error(ErrorCode::TOPIC_AUTHORIZATION_FAILED.get()).api(Api::Produce));
        mirror(flags).run().await.assert_exit(1, &["TOPIC_AUTHORIZATION_FAILED"]);
        assert_eq!(source.committed_offset("g", "t", 1).unwrap_or(0), 0);
        target.release_faults();
    }

    let running = mirror("").spawn();
    until(&target, |target| target.end_offset("t", 0) == 2).await;
    running.signal(Signal::TERM);
    running.wait().await.text();
    assert_eq!(values(&target), ["a", "b"]);
    assert_eq!(source.committed_offset("g", "t", 1), Some(2));
}

#[deadline::test]
async fn a_signal_before_the_end_is_a_failure_and_the_next_run_goes_on() {
    for flags in ["", "--exactly-once id"] {
        let (cluster, brokers) = cluster(1).await;
        cluster.create_topic("from", 1);
        cluster.append("from", 0, [Record::new("a"), Record::new("b")]);
        let mirror = || tidegate(&brokers, &format!("mirror -t from --to t -G g -e {flags}"));

        let held = cluster.inject(Fault::hold().api(Api::Fetch));
        let running = mirror().spawn();
        until(&cluster, |_| held.hits() > 0).await;
        running.signal(Signal::TERM);
        running.wait().await.assert_exit(1, &["interrupted before the end"]);

        held.release();
        mirror().run().await.text();
        assert_eq!(values(&cluster), ["a", "b"]);
    }
}

#[deadline::test]
async fn an_aborted_transaction_is_copied_again_but_not_for_ever() {
    let (cluster, brokers) = cluster(1).await;
    cluster.create_topic("from", 1);
    cluster.append("from", 0, [Record::new("a"), Record::new("b")]);
    let mirror = || tidegate(&brokers, "mirror -t from --to t -G g -e --exactly-once id").run();
    let refusal = || Fault::error(ErrorCode::INVALID_TIMESTAMP.get()).api(Api::Produce);

    cluster.inject(refusal());
    mirror().await.assert_exit(1, &["INVALID_TIMESTAMP"]);
    cluster.release_faults();
    cluster.inject(refusal().times(1));
    mirror().await.assert_exit(0, &["copying again"]);
    let copy = cluster.committed_records("t", 0);
    assert_eq!(Vec::from_iter(copy.iter().map(Record::text)), ["a", "b"]);
    assert_eq!(cluster.committed_offset("g", "from", 0), Some(2));
}

#[deadline::test]
async fn a_topic_is_not_copied_into_itself_nor_a_login_to_another_cluster() {
    let (_cluster, brokers) = cluster(1).await;
    let mirror = format!("mirror -t t --to t -G g --to-brokers {brokers}");
    tidegate(&brokers, &mirror).run().await.assert_exit(2, &["into itself"]);
    let login = "-X security.protocol=SASL_SSL -X sasl.mechanism=PLAIN -X sasl.username=u -X sasl.password=p";
    tidegate(&brokers, &format!("{mirror} {login}"))
        .run()
        .await
        .assert_exit(2, &["--to-properties"]);
}

#[deadline::test]
async fn a_copy_says_what_it_may_repeat_move_or_have_left_behind() {
    let (cluster, brokers) = cluster(1).await;
    cluster.create_topic("from", 2);
    cluster.append("from", 0, [Record::new("old").with_timestamp(5)]);
    cluster.append_transactional("from", 1, 1, [Record::new("open")]);
    let exited = tidegate(&brokers, "mirror -t from --to t -G g -e").run().await;
    exited.assert_exit(0, &["stored twice", "placed anew", "kept 1 offset in from[1]"]);
    assert_eq!(values(&cluster), ["old"]);
}
