//! A child process that answers each JSON line with one line: `{"ok": value}` or `{"error": text}`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::support::tail;

/// Longer than the clients' own timeouts, whose errors say more.
const TIMEOUT: Duration = Duration::from_secs(150);

/// The process is killed on drop, and exits by itself when its input closes.
#[derive(Debug)]
pub(crate) struct JsonLinesProcess {
    child: Child,
    requests: ChildStdin,
    replies: Receiver<String>,
    log: File,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Reply<T> {
    Ok(T),
    Error(String),
}

impl JsonLinesProcess {
    pub(crate) fn spawn(command: &mut Command) -> Result<Self> {
        let log = tempfile::tempfile()?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.try_clone()?);
        let mut child =
            command.spawn().with_context(|| format!("cannot run {:?}", command.get_program()))?;
        let (requests, output) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
        // A pipe has no read timeout, but a channel has.
        let (sender, replies) = mpsc::sync_channel(1);
        std::thread::spawn(move || {
            BufReader::new(output).lines().map_while(Result::ok).try_for_each(|it| sender.send(it))
        });
        Ok(Self { child, requests, replies, log })
    }

    pub(crate) fn call<T: DeserializeOwned>(&mut self, request: &Value) -> Result<T> {
        // If the process has ended, `receive` says why.
        let _ = self.requests.write_all(format!("{request}\n").as_bytes());
        self.receive().with_context(|| format!("{} failed", request["op"]))
    }

    pub(crate) fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let Ok(line) = self.replies.recv_timeout(TIMEOUT) else {
            // A late reply must not be taken for the next request's.
            self.kill();
            self.log.rewind()?;
            let log = io::read_to_string(&self.log)?;
            return Err(anyhow!("the process ended or hung. Its log ends:\n{}", tail(&log)));
        };
        match serde_json::from_str(&line).with_context(|| format!("cannot read {line:.200}"))? {
            Reply::Ok(value) => Ok(value),
            Reply::Error(text) => Err(anyhow!(text)),
        }
    }

    fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for JsonLinesProcess {
    fn drop(&mut self) {
        self.kill();
    }
}
