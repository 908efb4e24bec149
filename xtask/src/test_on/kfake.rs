//! franz-go's fake cluster, an implementation of the protocol that shares nothing with Kafka's or ours.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use harness::workspace;

pub(super) struct Kfake {
    process: Child,
    bootstrap: String,
}

impl Kfake {
    pub(super) fn start() -> Result<Self> {
        let mut go = Command::new("go");
        go.args(["run", "."]).current_dir(workspace().join("harness/kfake"));
        let process = go.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let process = process.context("cannot run `go`; kfake needs Go")?;
        let mut kfake = Self { process, bootstrap: String::new() };
        let output = kfake.process.stdout.take().context("there is no pipe")?;
        BufReader::new(output).read_line(&mut kfake.bootstrap)?;
        ensure!(!kfake.bootstrap.is_empty(), "kfake did not start");
        Ok(kfake)
    }

    pub(super) fn bootstrap(&self) -> &str {
        self.bootstrap.trim_end()
    }
}

impl Drop for Kfake {
    fn drop(&mut self) {
        // Waiting closes its standard input first, which ends it.
        let _ = self.process.wait();
    }
}
