//! Ending in good order at SIGINT or SIGTERM.

use std::io;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tidegate::Client;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::output;

/// How long work in progress has to finish and be committed. It fits in the 30 s that Kubernetes allows.
pub(crate) const GRACE_PERIOD: Duration = Duration::from_secs(10);

/// Signals this close together are one request: `timeout` sends one to the process and one to its group.
const REPEAT_WINDOW: Duration = Duration::from_millis(500);

/// Tells whether the process has been asked to end.
#[derive(Clone, Debug)]
pub(crate) struct Interrupt(watch::Receiver<bool>);

impl Interrupt {
    /// From now on the first signal stops the client's input, and a later one ends the process.
    pub(crate) fn listen(client: &Client) -> Result<Self> {
        let mut signals = Signals::new().context("cannot listen for signals")?;
        let (sender, receiver) = watch::channel(false);
        let client = client.clone();
        tokio::spawn(async move {
            signals.next().await;
            sender.send_replace(true);
            client.stop(GRACE_PERIOD);
            let first = Instant::now();
            signals.next().await;
            while first.elapsed() < REPEAT_WINDOW {
                signals.next().await;
            }
            output::note("error: interrupted again, so work in progress was abandoned");
            std::process::exit(1);
        });
        Ok(Self(receiver))
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        *self.0.borrow()
    }

    /// A signal is the way to stop endless work, but work that had an end is left incomplete by one.
    pub(crate) fn check_complete(&self, had_an_end: bool) -> Result<()> {
        if had_an_end && self.is_interrupted() {
            bail!("interrupted before the end");
        }
        Ok(())
    }

    pub(crate) async fn wait(&self) {
        // The sender lives as long as the runtime.
        let _ = self.0.clone().wait_for(|is_interrupted| *is_interrupted).await;
    }

    /// Does `work`, which ends by itself once its input has stopped. If a blocked output keeps it
    /// from that, it is dropped while there is still time to commit what it did finish.
    pub(crate) async fn run_with_grace(
        &self,
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let stuck = async {
            self.wait().await;
            tokio::time::sleep(GRACE_PERIOD / 2).await;
        };
        tokio::select! {
            outcome = work => outcome,
            () = stuck => Ok(()),
        }
    }
}

/// SIGINT and SIGTERM, which no longer end the process once this has been made.
#[cfg(unix)]
#[derive(Debug)]
pub(crate) struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    pub(crate) fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    pub(crate) async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

/// Ctrl-C, which no longer ends the process once this has been made.
#[cfg(windows)]
#[derive(Debug)]
pub(crate) struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    pub(crate) fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    pub(crate) async fn next(&mut self) {
        self.0.recv().await;
    }
}
