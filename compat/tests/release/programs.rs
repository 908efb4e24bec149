use std::ops::Range;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tidegate::ErrorCode;
use tidegate_testkit::{Api, Cluster, Fault, Record};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use tokio::task::JoinSet;

use crate::soon;

/// One broker on loopback, with topics `in` of two partitions and `out` of one.
async fn cluster() -> Result<Cluster> {
    let cluster = Cluster::builder().brokers(1).topic("in", 2).topic("out", 1);
    // A member that was killed is soon replaced.
    let cluster = cluster.heartbeat_interval(Duration::from_millis(200));
    Ok(cluster.session_timeout(Duration::from_secs(4)).start().await?)
}

fn spawn(cluster: &Cluster, program: &str, arguments: &[&str]) -> Result<Child> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_compat"));
    command.args([program, &cluster.bootstrap()]).args(arguments);
    Ok(command.stdout(Stdio::piped()).kill_on_drop(true).spawn()?)
}

fn terminate(child: &Child) -> Result<()> {
    let id = child.id().and_then(|id| Pid::from_raw(id.cast_signed())).context("it has exited")?;
    Ok(kill_process(id, Signal::TERM)?)
}

/// Waits for a successful exit, and gives what was printed.
async fn finish(child: Child) -> Result<String> {
    let output = soon(child.wait_with_output()).await?;
    ensure!(output.status.success(), "the program ended with {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// A kilobyte that sorts by `number`.
fn value(number: usize) -> String {
    format!("{number:05}{}", "x".repeat(995))
}

/// Even numbers go to the first partition of `in`, and odd ones to the second.
fn fill(cluster: &Cluster, numbers: Range<usize>) {
    for partition in 0..2 {
        let numbers = numbers.clone().filter(|number| number % 2 == partition);
        cluster.append("in", partition as i32, numbers.map(|number| Record::new(value(number))));
    }
}

fn committed(cluster: &Cluster, group: &str) -> usize {
    (0..2).filter_map(|partition| cluster.committed_offset(group, "in", partition)).sum::<i64>()
        as _
}

/// Lets a running program finish the `total` records of its input, and then stops it.
async fn run_out(cluster: &Cluster, child: Child, group: &str, total: usize) -> Result<()> {
    soon(cluster.until(|cluster| committed(cluster, group) == total)).await;
    terminate(&child)?;
    finish(child).await.map(drop)
}

/// Each record once, and those of each input partition in order.
#[track_caller]
fn assert_copied(cluster: &Cluster, total: usize) {
    let mut copies = Vec::from_iter(cluster.committed_records("out", 0).iter().map(Record::text));
    assert_eq!(copies.len(), total);
    copies.sort_by_key(|copy| copy.as_bytes()[4] % 2);
    let numbers = (0..total).step_by(2).chain((1..total).step_by(2));
    assert!(copies.into_iter().eq(numbers.map(|number| value(number).to_uppercase())));
}

/// Gives the status of the reply.
async fn post(address: String, bytes: usize) -> Result<u16> {
    let mut stream = TcpStream::connect(address).await?;
    let head = "POST /key HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length";
    stream.write_all(format!("{head}: {bytes}\r\n\r\n{}", "x".repeat(bytes)).as_bytes()).await?;
    let mut reply = String::new();
    soon(stream.read_to_string(&mut reply)).await?;
    Ok(reply.split(' ').nth(1).context("no status")?.parse()?)
}

#[tokio::test]
async fn ingest_sheds_load_and_stores_just_what_it_confirms() -> Result<()> {
    let cluster = cluster().await?;
    let mut child = spawn(&cluster, "ingest", &["out"])?;
    let mut lines = BufReader::new(child.stdout.take().context("no pipe")?).lines();
    let address = soon(lines.next_line()).await?.context("no address")?;
    assert_eq!(post(address.clone(), 10).await?, 201);
    assert_eq!(post(address.clone(), 1_500_000).await?, 413);

    let stall = cluster.inject(Fault::hold().api(Api::Produce));
    let mut posts = JoinSet::from_iter((0..40).map(|_| post(address.clone(), 50_000)));
    assert_eq!(posts.join_next().await.context("no reply")???, 503);
    stall.release();
    let statuses = posts.join_all().await.into_iter().collect::<Result<Vec<_>>>()?;
    assert!(statuses.iter().all(|status| [201, 503].contains(status)), "{statuses:?}");

    terminate(&child)?;
    finish(child).await?;
    let confirmed = statuses.iter().filter(|status| **status == 201).count();
    assert!(confirmed > 0);
    assert_eq!(cluster.records("out", 0).len(), 1 + confirmed);
    Ok(())
}

#[tokio::test]
async fn a_pipeline_that_is_terminated_behind_a_slow_output_repeats_nothing() -> Result<()> {
    for program in ["at-least-once", "exactly-once"] {
        let cluster = cluster().await?;
        fill(&cluster, 0..4000);
        let slow = cluster.inject(Fault::delay(Duration::from_millis(200)).api(Api::Produce));
        let child = spawn(&cluster, program, &["in", "out"])?;
        soon(slow.hit(2)).await;
        terminate(&child)?;
        finish(child).await?;
        let copied = cluster.committed_records("out", 0).len();
        assert!((1..4000).contains(&copied), "{program} copied {copied}");
        assert_eq!(committed(&cluster, program), copied, "{program}");

        slow.release();
        run_out(&cluster, spawn(&cluster, program, &["in", "out"])?, program, 4000).await?;
        assert_copied(&cluster, 4000);
    }
    Ok(())
}

#[tokio::test]
async fn exactly_once_holds_through_an_abort_a_lost_reply_and_a_kill() -> Result<()> {
    let cluster = cluster().await?;
    fill(&cluster, 0..1000);
    let refusal = Fault::error(ErrorCode::INVALID_RECORD.get());
    let refusal = cluster.inject(refusal.api(Api::Produce).skip(1).times(1));
    let lost = cluster.inject(Fault::cut_reply().api(Api::EndTxn).times(1));
    let stall = cluster.inject(Fault::hold().api(Api::TxnOffsetCommit).skip(4));
    let mut child = spawn(&cluster, "exactly-once", &["in", "out"])?;
    soon(stall.hit(1)).await;
    child.kill().await?;
    stall.release();

    let child = spawn(&cluster, "exactly-once", &["in", "out"])?;
    run_out(&cluster, child, "exactly-once", 1000).await?;
    assert_eq!((refusal.hits(), lost.hits()), (1, 1));
    assert!(cluster.records("out", 0).len() > 1000, "nothing was aborted");
    assert_copied(&cluster, 1000);
    Ok(())
}

#[tokio::test]
async fn the_sink_resumes_from_its_database_whatever_the_group_has() -> Result<()> {
    let (cluster, directory) = (cluster().await?, tempfile::tempdir()?);
    let path = directory.path().join("sink.db");
    let arguments = ["in", path.to_str().context("the path is not UTF-8")?];
    for numbers in [0..1200, 1200..1500] {
        (0..2).for_each(|partition| cluster.set_committed_offset("sink", "in", partition, 0));
        fill(&cluster, numbers.clone());
        run_out(&cluster, spawn(&cluster, "sink", &arguments)?, "sink", numbers.end).await?;
    }

    let database = rusqlite::Connection::open(&path)?;
    let mut query = database.prepare("SELECT value FROM records ORDER BY at, part")?;
    let rows = query.query_map([], |row| row.get(0))?.collect::<Result<Vec<Vec<u8>>, _>>()?;
    assert_eq!(rows.len(), 1500);
    assert!(rows.into_iter().eq((0..1500).map(|number| value(number).into_bytes())));
    Ok(())
}

#[tokio::test]
async fn the_replay_merges_topics_by_time_and_ends() -> Result<()> {
    let cluster = cluster().await?;
    let at = |(time, value)| Record::new(value).with_timestamp(time);
    cluster.append("in", 0, [(10, "early"), (30, "c"), (60, "f")].map(at));
    cluster.append("in", 1, [(20, "a"), (50, "e")].map(at));
    cluster.append("out", 0, [(20, "b"), (40, "d")].map(at));
    let printed = finish(spawn(&cluster, "replay", &["20", "out", "in"])?).await?;
    assert_eq!(printed, "20 in a\n20 out b\n30 in c\n40 out d\n50 in e\n60 in f\n");
    Ok(())
}
