//! Runs one client process and measures it from outside, so that every language is measured alike.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bench_shared::{Job, READY, Report};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

/// A client is ended at these limits, before it can harm the machine or hang the benchmark.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const MEMORY_LIMIT_MIB: f64 = 3072.0;

const MAX_PERCENT_COMPILING: f64 = 2.0;

/// One run, from the client's `ready` to its report.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Sample {
    pub(crate) seconds: f64,
    /// User plus system time, over all threads but a JVM's compilers.
    pub(crate) cpu_seconds: f64,
    /// The same for those compilers.
    #[serde(default)]
    pub(crate) compiler_seconds: f64,
    /// The most that was ever resident.
    pub(crate) peak_mib: f64,
    /// The most that were seen, looking ten times a second.
    pub(crate) threads: f64,
    #[serde(flatten)]
    pub(crate) report: Report,
}

/// A child that is killed when this is dropped.
pub(crate) struct Process {
    child: Child,
    lines: Receiver<String>,
    stderr: File,
    max_threads: f64,
    timeout: Duration,
}

impl Sample {
    pub(crate) fn rate(&self) -> f64 {
        self.report.records as f64 / self.seconds
    }

    /// Compiling, which only Java does, as a percentage of the rest of the CPU.
    pub(crate) fn percent_compiling(&self) -> f64 {
        100.0 * self.compiler_seconds / self.cpu_seconds
    }

    pub(crate) fn is_warm(&self) -> bool {
        self.percent_compiling() < MAX_PERCENT_COMPILING
    }

    pub(crate) fn percent_of_a_core(&self) -> f64 {
        100.0 * self.cpu_seconds / self.seconds
    }

    pub(crate) fn cpu_ns_per_record(&self) -> f64 {
        self.cpu_seconds * 1e9 / self.report.records as f64
    }
}

impl Process {
    /// Starts `command` with the job as its last argument.
    pub(crate) fn spawn(mut command: Command, job: &Job) -> Result<Self> {
        let stderr = tempfile::tempfile()?;
        command.env("RUST_BACKTRACE", "0");
        command
            .arg(serde_json::to_string(job)?)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(stderr.try_clone()?);
        let mut child =
            command.spawn().with_context(|| format!("cannot start {:?}", command.get_program()))?;
        let stdout = BufReader::new(child.stdout.take().context("stdout is not piped")?);
        let (sender, lines) = channel();
        thread::spawn(move || {
            stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        let timeout = job.timeout.unwrap_or(DEFAULT_TIMEOUT);
        Ok(Self { child, lines, stderr, max_threads: 0.0, timeout })
    }

    /// Starts a client on as many cores as the job has threads, and waits until it is ready.
    pub(crate) fn prepare(command: Command, job: &Job) -> Result<Self> {
        // A child inherits the cores of the thread that starts it.
        let pinned = || pin_this_thread(job.threads).and_then(|()| Self::spawn(command, job));
        let mut process = thread::scope(|scope| scope.spawn(pinned).join())
            .map_err(|_| anyhow!("spawning panicked"))??;
        process.await_ready().map(|()| process)
    }

    /// Gives another job to a client that takes them on its input, and waits until it is ready.
    pub(crate) fn prepare_again(mut self, job: &Job) -> Result<Self> {
        self.max_threads = 0.0;
        self.timeout = job.timeout.unwrap_or(DEFAULT_TIMEOUT);
        self.write_line(&serde_json::to_string(job)?)?;
        self.await_ready().map(|()| self)
    }

    fn await_ready(&mut self) -> Result<()> {
        let line = self.line()?;
        ensure!(line == READY, "the client said `{line}` in place of `{READY}`");
        Ok(())
    }

    /// Lets a prepared client do its work.
    pub(crate) fn measure(&mut self) -> Result<Sample> {
        let compiling_before = self.compiling()?;
        let started = Instant::now();
        let cpu_before = self.cpu()?;
        let line = self.request_line()?;
        let seconds = started.elapsed().as_secs_f64();
        let cpu = self.cpu()? - cpu_before;
        let compiling = self.compiling()?.saturating_sub(compiling_before);
        Ok(Sample {
            seconds,
            cpu_seconds: cpu.saturating_sub(compiling).as_secs_f64(),
            compiler_seconds: compiling.as_secs_f64(),
            peak_mib: self.peak_mib()?,
            threads: self.max_threads.max(self.status("Threads:")?),
            report: serde_json::from_str(&line)
                .with_context(|| format!("`{line}` is not a report"))?,
        })
    }

    /// Sends an empty line, and returns the reply.
    pub(crate) fn request_line(&mut self) -> Result<String> {
        self.write_line("")?;
        self.line()
    }

    fn write_line(&mut self, line: &str) -> Result<()> {
        Ok(writeln!(self.child.stdin.as_ref().context("stdin is not piped")?, "{line}")?)
    }

    /// The next line of output.
    pub(crate) fn line(&mut self) -> Result<String> {
        let started = Instant::now();
        loop {
            match self.lines.recv_timeout(Duration::from_millis(100)) {
                Ok(line) => return Ok(line),
                Err(RecvTimeoutError::Disconnected) => bail!(self.failure_message()?),
                Err(RecvTimeoutError::Timeout) => {}
            }
            self.max_threads = self.max_threads.max(self.status("Threads:").unwrap_or(0.0));
            ensure!(started.elapsed() < self.timeout, "no result after {:?}", self.timeout);
            // A process that has just died has no memory to read; the next turn reports why it died.
            ensure!(
                self.peak_mib().unwrap_or(0.0) < MEMORY_LIMIT_MIB,
                "ended on passing {MEMORY_LIMIT_MIB} MiB"
            );
        }
    }

    fn failure_message(&mut self) -> Result<String> {
        let status = self.child.wait()?;
        self.stderr.rewind()?;
        let words = io::read_to_string(&self.stderr)?
            .split_whitespace()
            .take(60)
            .collect::<Vec<_>>()
            .join(" ");
        Ok(if words.is_empty() { status.to_string() } else { words })
    }

    fn cpu(&self) -> Result<Duration> {
        Ok(clock_gettime(clock_getcpuclockid(Pid::from_raw(self.child.id().cast_signed()))?)?
            .into())
    }

    /// The CPU that a JVM's compiler threads have used. Other threads may end while they are listed.
    fn compiling(&self) -> Result<Duration> {
        let mut total = Duration::ZERO;
        for thread in fs::read_dir(format!("/proc/{}/task", self.child.id()))?.flatten() {
            let name = fs::read_to_string(thread.path().join("comm"));
            if name.is_ok_and(|name| name.contains("CompilerThre")) {
                let times = fs::read_to_string(thread.path().join("schedstat"))?;
                let nanos = times.split(' ').next().context("a thread's schedstat is empty")?;
                total += Duration::from_nanos(nanos.parse()?);
            }
        }
        Ok(total)
    }

    fn peak_mib(&self) -> Result<f64> {
        Ok(self.status("VmHWM:")? / 1024.0)
    }

    fn status(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let value =
            status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
        Ok(value.with_context(|| format!("the process's status has no {field}"))?.parse()?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn pin_this_thread(cores: usize) -> Result<()> {
    let this = Pid::from_raw(0);
    let allowed = sched_getaffinity(this)?;
    let mut chosen = CpuSet::new();
    for core in
        (0..CpuSet::count()).rev().filter(|&core| allowed.is_set(core) == Ok(true)).take(cores)
    {
        chosen.set(core)?;
    }
    Ok(sched_setaffinity(this, &chosen)?)
}
