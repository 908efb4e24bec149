use std::fs::File;
use std::io::Read;

use harness::{Result, Topic, scenario};
use rustix::process::Signal;
use tidegate_testkit::{Api, Fault, Record};

use crate::support::{terminal, tidegate};
use crate::{cluster, numbers, topic_without_retention};

scenario! {
    async fn offsets_times_and_counts_choose_the_records(cluster) {
        let topic = cluster.create_topic(topic_without_retention("range", 3)).await?;
        let run = |command: &str| tidegate(cluster.bootstrap(), &format!("{command} -t {topic}"));
        let line = |n| format!(r#"{{"partition":{},"ts":{n}000,"payload":"{n}"}}"#, n % 2);
        let input = Vec::from_iter((1..=8).map(line)).join("\n");
        run("produce -J --keep-partitions").feed(input).await.text();
        for (flags, expected) in [
            ("-p 0 -e", "2468"),
            ("-p 0 -e -o beginning -c 3", "246"),
            ("-p 0 -e -o 1", "468"),
            ("-p 1 -e -o -2", "57"),
            ("-p 1 -e -o -99", "1357"),
            ("-p 1 -c 2", "13"),
            ("-p 2 -e", ""),
            ("-e -o end", ""),
            ("-c 0", ""),
            ("-e --since 15m", ""),
            ("--by-time -e", "12345678"),
            ("--by-time -c 8", "12345678"),
            ("--by-time -o s@3000 -o e@7000", "3456"),
            ("--by-time --since 1970-01-01T01:00:02+01:00 --until 1970-01-01T00:00:05Z", "234"),
        ] {
            let printed = run(&format!("consume -f %s {flags}")).run().await.text();
            assert_eq!(printed, expected, "{flags}");
        }
    }

    async fn the_end_is_where_the_log_was_at_the_start(cluster) {
        let topic = cluster.create_topic(Topic::unique("busy").partitions(1)).await?;
        let run = |command: &str| tidegate(cluster.bootstrap(), &format!("{command} -t {topic}"));
        // This is more than a pipe holds, so the reader is still running when more is written.
        let backlog = numbers(0..50_000);
        run("produce").feed(&backlog).await.text();
        let mut consume = run("consume -e").spawn();
        let first = consume.line().await;
        run("produce").feed("later").await.text();
        assert!(first + &consume.wait().await.text() == backlog);
    }
}

#[deadline::test]
async fn the_end_is_reached_over_markers_and_before_an_open_transaction() {
    let (cluster, brokers) = cluster(2).await;
    cluster.append_transactional("t", 0, 1, [Record::new("kept")]);
    cluster.append_commit("t", 0, 1);
    cluster.append_transactional("t", 0, 1, [Record::new("aborted")]);
    cluster.append_abort("t", 0, 1);
    cluster.append_transactional("t", 1, 2, [Record::new("open")]);
    assert_eq!(tidegate(&brokers, "consume -t t -e").run().await.text(), "kept\n");
}

#[deadline::test]
async fn each_token_means_what_it_does_in_kcat() {
    let (cluster, brokers) = cluster(2).await;
    let full =
        Record::new("value").with_key("k").with_header("a", Some(b"1")).with_header("b", None);
    cluster.append("t", 1, [full.with_timestamp(5), Record::tombstone().with_timestamp(6)]);
    let run =
        async |flags| tidegate(&brokers, &format!("consume -t t -e {flags}")).run().await.bytes();
    assert_eq!(
        run(r"-f %t/%p/%o/%T/%k/%K/%s/%S/%h/%%\t%R\n").await,
        b"t/1/0/5/k/1/value/5/a=1,b=NULL/%\t\0\0\0\x05\nt/1/1/6//-1//-1//%\t\xff\xff\xff\xff\n"
    );
    assert_eq!(run("-K => -D ;; -Z").await, b"k=>value;;NULL=>NULL;;");
}

#[deadline::test]
async fn output_is_flushed_when_input_pauses_and_a_signal_ends_it() {
    let (cluster, brokers) = cluster(1).await;
    let mut consume = tidegate(&brokers, "consume -t t").spawn();
    for value in ["one", "two"] {
        cluster.append("t", 0, [Record::new(value)]);
        assert_eq!(consume.line().await, format!("{value}\n"));
    }
    consume.signal(Signal::INT);
    assert_eq!(consume.wait().await.text(), "");
}

#[deadline::test]
async fn a_signal_before_the_end_is_a_failure() {
    let (cluster, brokers) = cluster(1).await;
    cluster.append("t", 0, [Record::new("a")]);
    let held = cluster.inject(Fault::hold().api(Api::Fetch));
    let consume = tidegate(&brokers, "consume -t t -e").spawn();
    held.hit(1).await;
    consume.signal(Signal::TERM);
    consume.wait().await.assert_exit(1, &["interrupted before the end"]);
}

#[deadline::test]
async fn a_closed_pipe_ends_it_quietly_and_a_full_disk_does_not() -> Result<()> {
    let (cluster, brokers) = cluster(1).await;
    cluster.append("t", 0, vec![Record::new([b'x'; 1000]); 1000]);
    let mut consume = tidegate(&brokers, "consume -t t").spawn();
    consume.line().await;
    consume.stdout = None;
    let exited = consume.wait().await;
    assert_eq!((exited.code, exited.stderr.as_str()), (Some(0), ""));

    if cfg!(target_os = "linux") {
        let mut consume = tidegate(&brokers, "consume -t t -e");
        consume.0.stdout(File::options().write(true).open("/dev/full")?);
        consume.run().await.assert_exit(1, &["cannot write to standard output"]);
    }
    Ok(())
}

#[deadline::test]
async fn what_precedes_undecodable_data_is_printed_and_its_offset_is_named() {
    let (cluster, brokers) = cluster(2).await;
    cluster.append("t", 1, [Record::new("a"), Record::new("b")]);
    let mut damaged = cluster.batches("t", 1)[0].to_vec();
    damaged[..8].copy_from_slice(&2_i64.to_be_bytes());
    *damaged.last_mut().unwrap() ^= 1;
    cluster.append_verbatim("t", 1, &damaged, 2);
    let exited = tidegate(&brokers, "consume -t t -e").run().await;
    exited.assert_exit(1, &["t[1]", "offset 2"]);
    assert_eq!(exited.stdout, b"a\nb\n");
}

#[deadline::test]
async fn a_record_cannot_command_a_terminal() -> Result<()> {
    let (cluster, brokers) = cluster(1).await;
    let bytes = b"\x1b[2J\r\xc2\x9b\xff\xc3\xa9";
    cluster.append("t", 0, [Record::new(bytes).with_key(bytes).with_header("\x07", Some(bytes))]);
    let (mut user, device) = terminal();
    let mut consume = tidegate(&brokers, r"consume -t t -e -f %k\t%s\t%h");
    consume.0.stdout(device.try_clone()?);
    consume.run().await.text();

    let mut screen = [0; 256];
    let length = user.read(&mut screen)?;
    let shown = r"\x1b[2J\r\xc2\x9b\xffé";
    assert_eq!(str::from_utf8(&screen[..length])?, format!("{shown}\t{shown}\t\\x07={shown}"));
    Ok(())
}
