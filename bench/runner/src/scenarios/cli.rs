//! The `tidegate` program against kcat.

use std::fs;
use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use bench_shared::{Codec, Job, KEY_SIZE};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use super::{Scenario, compare_among};
use crate::client::Client;
use crate::figure::Target;
use crate::payload::Payload;
use crate::testbed::Testbed;

const LINES: u64 = 2_000_000;
const SINGLE_RECORDS: u64 = 500_000;
const LINE: Payload = Payload::Events(100);
const TIMEOUT: Duration = Duration::from_secs(60);

/// Tidegate's defaults give the same guarantees.
const KCAT_PRODUCE: &str = "-P -X enable.idempotence=true -X acks=all -l";
/// Left alone, it pauses for a second whenever 100,000 records are queued.
const KCAT_CONSUME: &str = "-C -o beginning -X check.crcs=true -X isolation.level=read_committed \
                            -X queued.min.messages=1000000";

pub(super) const ALL: &[Scenario] = &[Scenario {
    name: "cli",
    about: "Two million lines of 100 B from a file to 12 partitions, and from there to a pipe. Then half a million \
            from batches of one record. Starting and exiting count.",
    brokers: 1,
    run,
}];

/// What a program cost, and what it printed.
struct Outcome {
    cpu_seconds: f64,
    seconds: f64,
    lines: u64,
    bytes: u64,
}

fn run(testbed: &Testbed) -> Result<()> {
    let file = testbed.files().join("lines");
    fs::write(&file, text())?;
    let input = testbed.topic(12, LINE, Codec::None)?;
    // A value with a newline in it would print as two lines.
    let corpus = testbed.files().join("corpus-of-lines");
    fs::write(&corpus, corpus_without_newlines())?;
    input.fill(Job { records: LINES, corpus: corpus.clone(), ..input.job() })?;
    let singles = testbed.topic(12, LINE, Codec::None)?;
    singles.fill(Job {
        records: SINGLE_RECORDS,
        batch_records: Some(1),
        corpus,
        ..singles.job()
    })?;

    let figures = [
        ("Produce: CPU ns/line", Target::AThirdOfPeers),
        ("Produce: seconds", Target::None),
        ("Consume: CPU ns/line", Target::AThirdOfPeers),
        ("Consume: seconds", Target::None),
        ("Batches of 1: CPU ns/line", Target::AThirdOfPeers),
        ("Batches of 1: seconds", Target::None),
    ];
    compare_among(testbed, &Client::TOOLS, figures, |client| {
        let command = |ours: &str, kcats: &str, job: Job| {
            let mut command = client.command()?;
            command.args(if client.is_ours() { ours } else { kcats }.split_whitespace());
            command.args(["-q", "-b", &job.bootstrap, "-t", &job.topic]);
            anyhow::Ok(command)
        };
        let output = testbed.topic(12, LINE, Codec::None)?;
        let wrote = measure(command("produce", KCAT_PRODUCE, output.job())?.arg(&file))?;
        output.expect_stored(LINES)?;
        let consume = |job, lines: u64| {
            let mut command = command("consume", KCAT_CONSUME, job)?;
            let read = measure(command.args(["-c", &lines.to_string()]))?;
            let printed = (read.lines, read.bytes);
            let expected = (lines, lines * (LINE.size() as u64 + 1));
            ensure!(
                printed == expected,
                "it printed {printed:?} lines and bytes, not {expected:?}"
            );
            Ok(read)
        };
        let read = consume(input.job(), LINES)?;
        let read_singles = consume(singles.job(), SINGLE_RECORDS)?;
        let per_line = |outcome: &Outcome, lines| outcome.cpu_seconds * 1e9 / lines as f64;
        Ok([
            per_line(&wrote, LINES),
            wrote.seconds,
            per_line(&read, LINES),
            read.seconds,
            per_line(&read_singles, SINGLE_RECORDS),
            read_singles.seconds,
        ])
    })
}

fn corpus_without_newlines() -> Vec<u8> {
    LINE.corpus(1 << 20).into_iter().map(|byte| if byte == b'\n' { b' ' } else { byte }).collect()
}

fn text() -> Vec<u8> {
    let corpus = corpus_without_newlines();
    let mut text = Vec::new();
    for record in corpus.chunks(KEY_SIZE + LINE.size()).cycle().take(LINES as usize) {
        text.extend_from_slice(&record[KEY_SIZE..]);
        text.push(b'\n');
    }
    text
}

/// Runs a program to its end. No other child may be reaped meanwhile, or its CPU would count too.
fn measure(command: &mut Command) -> Result<Outcome> {
    let started = Instant::now();
    let cpu_before = cpu_of_ended_children()?;
    let mut child = (command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn())
        .with_context(|| format!("cannot start {:?}", command.get_program()))?;
    let stdout = child.stdout.take().context("stdout is not piped")?;
    let counter = thread::spawn(|| count_lines(stdout));
    while child.try_wait()?.is_none() && started.elapsed() < TIMEOUT {
        thread::sleep(Duration::from_millis(10));
    }
    let seconds = started.elapsed().as_secs_f64();
    child.kill()?;
    let status = child.wait()?;
    ensure!(status.success(), "it ended after {seconds:.0} s with {status}");
    let (lines, bytes) = counter.join().map_err(|_| anyhow!("counting panicked"))??;
    Ok(Outcome { cpu_seconds: cpu_of_ended_children()? - cpu_before, seconds, lines, bytes })
}

/// Also returns the number of bytes.
fn count_lines(mut output: impl Read) -> io::Result<(u64, u64)> {
    let mut lines = 0;
    let mut bytes = 0;
    let mut buffer = vec![0; 1 << 20];
    while let length @ 1.. = output.read(&mut buffer)? {
        lines += buffer[..length].iter().filter(|&&byte| byte == b'\n').count() as u64;
        bytes += length as u64;
    }
    Ok((lines, bytes))
}

fn cpu_of_ended_children() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}
