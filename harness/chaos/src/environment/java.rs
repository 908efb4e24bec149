//! The Java client, as a member of a stage and for the last reading.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::history::{Log, RecordRun, TOPICS};
use crate::plan::{ClassicAssignor, Stage};
use crate::work::{HEARTBEAT_INTERVAL, REBALANCE_TIMEOUT, REQUEST_TIMEOUT, SESSION_TIMEOUT};

pub(super) fn member(stage: Stage, id: &str, bootstrap: &str, log: &Path) -> Result<Command> {
    let assignor = match stage.classic {
        Some(ClassicAssignor::Range) => "RangeAssignor",
        _ => "CooperativeStickyAssignor",
    };
    let mut java = command(&[stage.input], bootstrap, log)?;
    java.args([
        format!("client.id={id}"),
        format!("group.id={}", stage.group()),
        format!("partition.assignment.strategy=org.apache.kafka.clients.consumer.{assignor}"),
        format!("session.timeout.ms={}", SESSION_TIMEOUT.as_millis()),
        format!("heartbeat.interval.ms={}", HEARTBEAT_INTERVAL.as_millis()),
        format!("max.poll.interval.ms={}", REBALANCE_TIMEOUT.as_millis()),
        format!("request.timeout.ms={}", REQUEST_TIMEOUT.as_millis()),
    ]);
    java.args(["group.protocol=classic", "auto.commit.interval.ms=1000"]);
    Ok(java)
}

/// The committed records of these topics. It blocks.
pub(super) fn read_whole(topics: &[usize], bootstrap: &str, log: &Path) -> Result<Vec<RecordRun>> {
    // An open input keeps it going. Waiting closes that.
    let mut java = command(topics, bootstrap, log)?.stdin(Stdio::piped()).spawn()?;
    let runs = runs(java.stdout.take().context("there is no pipe")?).collect();
    ensure!(java.wait()?.success(), "the Java client failed; see {}", log.display());
    runs
}

/// What `CampaignReader.java` prints, until it ends.
pub(super) fn runs(output: impl Read) -> impl Iterator<Item = Result<RecordRun>> {
    BufReader::new(output).lines().map(|line| parse(&line?))
}

fn parse(line: &str) -> Result<RecordRun> {
    let [topic, partition, offset, id, count] = Vec::from_iter(line.split(' '))[..] else {
        bail!("the Java client printed `{line}`");
    };
    let topic = TOPICS.iter().position(|&name| name == topic).context("an unknown topic")?;
    let location = Log { topic, partition: partition.parse()? }.location(offset.parse()?);
    Ok(RecordRun { location, id: id.parse()?, count: count.parse()? })
}

fn command(topics: &[usize], bootstrap: &str, log: &Path) -> Result<Command> {
    let mut java = harness::java_command("CampaignReader")?;
    java.arg(Vec::from_iter(topics.iter().map(|&topic| TOPICS[topic])).join(","));
    java.arg(format!("bootstrap.servers={bootstrap}"));
    java.args(["isolation.level=read_committed", "auto.offset.reset=earliest"]);
    java.stdout(Stdio::piped()).stderr(File::create(log)?);
    Ok(java)
}
