//! A worker in a process of its own, seen from both sides.

use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::thread::JoinHandle;
use std::time::Duration;
use std::{env, fs, io, thread};

use anyhow::{Context, Result, ensure};
use harness::Proxy;
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use tidegate::Config;
use tidegate::security::{Sasl, Tls};
use tokio::runtime::{Builder, Handle};
use tokio::sync::watch;
use tokio::time::sleep;

use super::tls::TlsServer;
use super::{PASSWORD, Process, USER, java};
use crate::history::{Event, Journal, Usage};
use crate::plan::Role;
use crate::work::{self, Job, Order};

/// A byte on its standard input makes it idle. It stops when that closes, and so also when the
/// campaign dies.
pub(super) struct Child {
    process: process::Child,
    proxy: Proxy,
    /// Writes the history of a Java member, from its output.
    recorder: Option<JoinHandle<()>>,
}

#[derive(Serialize, Deserialize)]
struct WorkerArguments {
    job: Job,
    bootstrap: String,
    /// The certificate to trust, if it is to use TLS.
    root: Option<String>,
    directory: PathBuf,
}

impl Child {
    pub(super) fn spawn(
        job: Job,
        brokers: &str,
        tls: &TlsServer,
        directory: &Path,
    ) -> Result<Self> {
        let proxy = Proxy::new();
        let bootstrap = proxy.front(brokers)?;
        if let Role::JavaMember { stage } = job.role {
            let log = directory.join("java-member.log");
            let command = java::member(stage, &job.role.to_string(), &bootstrap, &log)?;
            return Self::start(command, proxy)?.record_java(&job, directory);
        }
        // Each mix of TLS, PLAIN and SCRAM comes up in turn.
        let root = (!job.process.is_multiple_of(3)).then(|| {
            tls.serve_on(&proxy);
            tls.root.clone()
        });
        let arguments = WorkerArguments { job, bootstrap, root, directory: directory.into() };
        let mut command = Command::new(env::current_exe()?);
        command.args(["worker", &serde_json::to_string(&arguments)?]);
        Self::start(command, proxy)
    }

    fn start(mut command: Command, proxy: Proxy) -> Result<Self> {
        // A group of its own is thawed when it is orphaned.
        let process = command.stdin(Stdio::piped()).process_group(0).spawn()?;
        Ok(Self { process, proxy, recorder: None })
    }

    fn record_java(mut self, job: &Job, directory: &Path) -> Result<Self> {
        let journal = Journal::create(directory, job.process)?;
        journal.record(Event::Started(job.role));
        let output = self.process.stdout.take().context("there is no pipe")?;
        self.recorder = Some(thread::spawn(move || {
            for run in java::runs(output) {
                journal.record(run.map_or_else(|it| Event::Error(it.to_string()), Event::Taken));
            }
        }));
        Ok(self)
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.process), signal)?)
    }
}

impl Process for Child {
    fn proxy(&self) -> &Proxy {
        &self.proxy
    }

    fn freeze(&mut self) -> Result<()> {
        self.signal(Signal::STOP)
    }

    fn thaw(&mut self) -> Result<()> {
        self.signal(Signal::CONT)
    }

    fn go_idle(&mut self) -> Result<()> {
        // One that has ended by itself has said why in its history.
        let _ = self.process.stdin.as_ref().context("there is no pipe")?.write_all(b"\n");
        Ok(())
    }

    async fn stop(mut self) -> Result<()> {
        drop(self.process.stdin.take());
        loop {
            if let Some(status) = self.process.try_wait()? {
                ensure!(status.success(), "the process failed ({status})");
                return Ok(());
            }
            sleep(Duration::from_millis(50)).await;
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if let Some(recorder) = self.recorder.take() {
            let _ = recorder.join();
        }
    }
}

/// The whole life of a worker's process.
pub(crate) fn run_worker(arguments: &str) -> Result<()> {
    let WorkerArguments { job, bootstrap, root, directory } = serde_json::from_str(arguments)?;
    let journal = Journal::create(&directory, job.process)?;
    journal.capture_thread();
    let (orders, order) = watch::channel(Order::Work);
    thread::spawn(move || {
        while io::stdin().read_exact(&mut [0]).is_ok() {
            orders.send_replace(Order::Idle);
        }
        orders.send_replace(Order::Stop);
    });
    let mut config = Config::new(bootstrap);
    if let Some(root) = root {
        config = config.tls(Tls::new().trust_pem(root));
    }
    if job.plan.logs_in(job.role) {
        config = config.sasl(match job.process % 4 {
            0 | 1 => Sasl::plain(USER, PASSWORD),
            _ => Sasl::scram_sha_256(USER, PASSWORD),
        });
    }
    let runtime = Builder::new_current_thread().enable_all().build()?;
    runtime.spawn(sample(journal.clone()));
    runtime.block_on(work::run(job, config, journal, order));
    Ok(())
}

/// Records nothing where there is no `/proc`.
async fn sample(journal: Journal) {
    loop {
        sleep(Duration::from_secs(2)).await;
        let Some(usage) = usage() else { return };
        journal.record(Event::Usage(usage));
    }
}

fn usage() -> Option<Usage> {
    let pages: usize =
        fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(Usage {
        resident_kib: pages * rustix::param::page_size() / 1024,
        tasks: Handle::current().metrics().num_alive_tasks(),
        descriptors: fs::read_dir("/proc/self/fd").ok()?.count(),
    })
}
