//! A worker in a process of its own, seen from both sides.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::time::Duration;
use std::{env, fs, io, thread};

use anyhow::{Result, ensure};
use harness::Proxy;
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use tidegate::Config;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::Process;
use crate::history::{Event, Journal, Usage};
use crate::work::{self, Job};

/// It stops when its standard input closes, and so also when the campaign dies.
pub(super) struct Child {
    process: process::Child,
    proxy: Proxy,
}

#[derive(Serialize, Deserialize)]
struct WorkerArguments {
    job: Job,
    bootstrap: String,
    directory: PathBuf,
}

impl Child {
    pub(super) fn spawn(job: Job, bootstrap: &str, directory: &Path) -> Result<Self> {
        let proxy = Proxy::new();
        let arguments = WorkerArguments {
            job,
            bootstrap: proxy.front(bootstrap)?,
            directory: directory.into(),
        };
        let process = Command::new(env::current_exe()?)
            .args(["worker", &serde_json::to_string(&arguments)?])
            .stdin(Stdio::piped())
            // A group of its own is thawed when it is orphaned.
            .process_group(0)
            .spawn()?;
        Ok(Self { process, proxy })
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
    }
}

/// The whole life of a worker's process.
pub(crate) fn run_worker(arguments: &str) -> Result<()> {
    let WorkerArguments { job, bootstrap, directory } = serde_json::from_str(arguments)?;
    let journal = Journal::create(&directory, job.process)?;
    journal.capture_thread();
    let (stop, stopped) = oneshot::channel();
    thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        drop(stop);
    });
    let runtime = Builder::new_current_thread().enable_all().build()?;
    runtime.spawn(sample(journal.clone()));
    runtime.block_on(work::run(job, Config::new(bootstrap), journal, stopped));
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
