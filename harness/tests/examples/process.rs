//! An example as a running program.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::OnceLock;

use anyhow::{Context, ensure};
use harness::Result;
use rustix::process::{Pid, Signal, kill_process};
use tidegate_testkit::Cluster;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, ChildStdout, Command};

/// The process is killed on drop.
pub(super) struct Example {
    child: Child,
    stdout: BufReader<ChildStdout>,
}

impl Example {
    /// Every example's first argument is the bootstrap address.
    pub(super) fn start(name: &str, cluster: &Cluster, arguments: &[&str]) -> Result<Self> {
        Self::start_at(name, &cluster.bootstrap(), arguments)
    }

    pub(super) fn start_at(name: &str, bootstrap: &str, arguments: &[&str]) -> Result<Self> {
        let mut command = Command::new(directory().join(name));
        command.arg(bootstrap).args(arguments).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child =
            command.spawn().with_context(|| format!("cannot run the example {name}"))?;
        let stdout = BufReader::new(child.stdout.take().context("there is no pipe")?);
        Ok(Self { child, stdout })
    }

    pub(super) async fn next_line(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.stdout.read_line(&mut line).await? > 0, "the example has ended");
        Ok(line.trim_end().to_owned())
    }

    pub(super) async fn write_line(&mut self, line: &str) -> Result<()> {
        let stdin = self.child.stdin.as_mut().context("there is no pipe")?;
        Ok(stdin.write_all(format!("{line}\n").as_bytes()).await?)
    }

    /// The address that a server prints first.
    pub(super) async fn address(&mut self) -> Result<String> {
        Ok(self.next_line().await?.trim_start_matches("listening on ").to_owned())
    }

    /// Its resident memory in KiB, without the pages of files.
    pub(super) fn resident_kib(&self) -> Result<u64> {
        let id = self.child.id().context("the example has ended")?;
        let status = std::fs::read_to_string(format!("/proc/{id}/status"))?;
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
        Ok(line.context("the example has ended")?.trim_end_matches("kB").trim().parse()?)
    }

    /// Sends a signal, and then does as [`finish`](Self::finish).
    pub(super) async fn stop(self, signal: Signal) -> Result<String> {
        let id = self.child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        kill_process(id.context("the example has ended")?, signal)?;
        self.finish().await
    }

    /// Ends its input, waits for a successful exit, and returns the rest of what was printed.
    pub(super) async fn finish(mut self) -> Result<String> {
        drop(self.child.stdin.take());
        let mut printed = String::new();
        self.stdout.read_to_string(&mut printed).await?;
        let status = self.child.wait().await?;
        ensure!(status.success(), "the example failed ({status})");
        Ok(printed)
    }
}

/// Makes one HTTP request, and returns the whole reply. Each of the `headers` ends with CRLF.
pub(super) async fn http(
    address: &str,
    request: &str,
    headers: &str,
    body: &str,
) -> Result<String> {
    let mut stream = TcpStream::connect(address).await?;
    let head = format!("{request} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n{headers}");
    stream
        .write_all(format!("{head}Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes())
        .await?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await?;
    Ok(reply)
}

/// Cargo does not build another package's examples for a test, so this does.
fn directory() -> &'static Path {
    static DIRECTORY: OnceLock<PathBuf> = OnceLock::new();

    DIRECTORY.get_or_init(|| {
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
        let mut build = harness::cargo("build --quiet --workspace --all-features --examples");
        let status = build.arg("--target-dir").arg(target).status().unwrap();
        assert!(status.success(), "cannot build the examples");
        target.join("debug/examples")
    })
}
