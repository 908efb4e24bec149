use std::fs::File;
use std::time::Duration;

use harness::{Topic, scenario};
use rustix::process::Signal;
use tidegate_testkit::{Api, Fault, Record};

use crate::support::tidegate;
use crate::{cluster, numbers, until};

scenario! {
    async fn each_run_goes_on_where_the_last_one_ended(cluster) {
        let topic = cluster.create_topic(Topic::unique("resume").partitions(3)).await?;
        let run = |command: &str| tidegate(cluster.bootstrap(), &format!("{command} -t {topic}"));
        for (protocol, first) in [("consumer", 0), ("classic", 10)] {
            let group = format!("consume -G {topic} -X group.protocol={protocol}");
            run("produce -p 1").feed(numbers(first..first + 10)).await.text();
            assert_eq!(run(&format!("{group} -c 4")).run().await.text(), numbers(first..first + 4));
            assert_eq!(run(&format!("{group} -e")).run().await.text(), numbers(first + 4..first + 10));
            assert_eq!(run(&format!("{group} -e")).run().await.text(), "");
        }
    }

    async fn a_signal_commits_exactly_what_was_printed(cluster) {
        let topic = cluster.create_topic(Topic::unique("signal").partitions(1)).await?;
        let run = |command: &str| tidegate(cluster.bootstrap(), &format!("{command} -t {topic}"));
        run("produce").feed(format!("{}\n", "x".repeat(999)).repeat(5000)).await.text();
        let mut printed = String::new();
        for signal in [Signal::INT, Signal::TERM] {
            let mut consume = run(&format!(r"consume -G {topic} -f %o\t%s\n")).spawn();
            printed += &consume.line().await;
            consume.signal(signal);
            printed += &consume.wait().await.text();
            let committed = cluster.committed(&topic, &topic).await?[&0];
            let offsets = printed.lines().map(|line| line.split('\t').next().unwrap().parse());
            assert!(offsets.eq((0..committed).map(Ok)), "{committed} were committed");
        }
    }
}

#[deadline::test]
async fn what_a_closed_or_blocked_pipe_did_not_take_is_not_committed() {
    let (cluster, brokers) = cluster(1).await;
    for (start, group) in [(0, "closed"), (101, "blocked")] {
        cluster.append("t", 0, [Record::new("taken")]);
        let mut consume =
            tidegate(&brokers, &format!("consume -t t -G {group} -o {start}")).spawn();
        until(&cluster, |cluster| cluster.committed_offset(group, "t", 0) == Some(start + 1)).await;
        assert_eq!(consume.line().await, "taken\n");

        // One batch, and more than a pipe holds.
        cluster.append("t", 0, vec![Record::new([b'x'; 2000]); 100]);
        consume.line().await;
        let unread = consume.stdout.take().filter(|_| group == "blocked");
        if unread.is_some() {
            consume.signal(Signal::TERM);
        }
        let exited = consume.wait().await;
        assert_eq!((exited.code, exited.stderr.as_str()), (Some(0), ""), "{group}");
        assert_eq!(cluster.committed_offset(group, "t", 0), Some(start + 1), "{group}");
        assert!(cluster.members(group).is_empty());
    }
}

#[deadline::test]
async fn a_signal_before_the_count_is_a_failure_that_still_commits() {
    let (cluster, brokers) = cluster(1).await;
    cluster.append("t", 0, [Record::new("first")]);
    let mut consume = tidegate(&brokers, "consume -t t -G g -c 2").spawn();
    assert_eq!(consume.line().await, "first\n");
    consume.signal(Signal::TERM);
    consume.wait().await.assert_exit(1, &["interrupted before the end"]);
    assert_eq!(cluster.committed_offset("g", "t", 0), Some(1));
}

#[deadline::test]
async fn the_properties_may_choose_where_a_first_run_starts() {
    let (cluster, brokers) = cluster(1).await;
    cluster.append("t", 0, [Record::new("old")]);
    let run =
        |flags| tidegate(&brokers, &format!("consume -t t -e -X auto.offset.reset=latest {flags}"));
    assert_eq!(run("-G a").run().await.text(), "");
    assert_eq!(run("-G b -o beginning").run().await.text(), "old\n");
}

#[deadline::test]
async fn a_stream_that_is_open_the_wrong_way_is_a_failure_and_nothing_is_committed() {
    let (cluster, brokers) = cluster(1).await;
    cluster.append("t", 0, [Record::new("unread")]);
    let mut consume = tidegate(&brokers, "consume -t t -G g -e");
    consume.0.stdout(File::open("/dev/null").unwrap());
    consume.run().await.assert_exit(1, &["cannot write to standard output"]);
    assert_eq!(cluster.committed_offset("g", "t", 0).unwrap_or(0), 0);

    let mut produce = tidegate(&brokers, "produce -t t");
    produce.0.stdin(File::options().write(true).open("/dev/null").unwrap());
    produce.spawn().wait().await.assert_exit(1, &["standard input"]);
}

#[deadline::test]
async fn a_signal_that_is_repeated_at_once_is_one_and_a_later_one_ends_the_process() {
    for pause in [Duration::ZERO, Duration::from_secs(1)] {
        let (cluster, brokers) = cluster(1).await;
        cluster.append("t", 0, [Record::new("first")]);
        let leaving = cluster.inject(Fault::hold().api(Api::LeaveGroup));
        let mut consume = tidegate(&brokers, "consume -t t -G g -X group.protocol=classic").spawn();
        consume.line().await;
        consume.signal(Signal::TERM);
        until(&cluster, |_| leaving.hits() > 0).await;
        // The binary's clock cannot be paused, and it gives no sign of a signal that it ignores.
        tokio::time::sleep(pause).await;
        consume.signal(Signal::TERM);
        if pause.is_zero() {
            tokio::time::sleep(Duration::from_millis(200)).await;
            leaving.release();
            consume.wait().await.assert_exit(0, &[]);
            assert!(cluster.members("g").is_empty());
        } else {
            consume.wait().await.assert_exit(1, &["interrupted again"]);
        }
    }
}

#[deadline::test]
async fn an_offset_past_the_end_of_the_log_is_no_normal_end() {
    for command in ["consume -t t -G g -e", "mirror -t t --to copy -G g -e"] {
        let (cluster, brokers) = cluster(1).await;
        cluster.create_topic("copy", 1);
        cluster.append("t", 0, vec![Record::new("v"); 60]);
        cluster.set_committed_offset("g", "t", 0, 100);
        tidegate(&brokers, command).run().await.assert_exit(1, &["t[0]", "groups reset g"]);
        assert_eq!(cluster.committed_offset("g", "t", 0), Some(100));

        let reset = tidegate(&brokers, &format!("{command} -X auto.offset.reset=earliest"));
        reset.run().await.assert_exit(0, &["warning"]);
        assert_eq!(cluster.committed_offset("g", "t", 0), Some(60));
    }
}
