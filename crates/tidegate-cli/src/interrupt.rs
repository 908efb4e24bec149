//! Ending in good order at SIGINT or SIGTERM.

use std::io;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tidegate::Client;
use tokio::sync::watch;

use crate::output;

/// How long work in hand has to finish and be committed. It fits in the 30 s that Kubernetes allows.
pub(crate) const GRACE: Duration = Duration::from_secs(10);

/// Tells whether the process has been asked to end.
#[derive(Clone, Debug)]
pub(crate) struct Interrupt(watch::Receiver<bool>);

impl Interrupt {
    /// From now on the first signal stops the client's input, and the second ends the process.
    pub(crate) fn listen(client: &Client) -> Result<Self> {
        let mut signals = Signals::new().context("cannot listen for signals")?;
        let (announce, announced) = watch::channel(false);
        let client = client.clone();
        tokio::spawn(async move {
            signals.next().await;
            announce.send_replace(true);
            client.stop(GRACE);
            signals.next().await;
            output::note("error: interrupted again, so work in hand was abandoned");
            std::process::exit(1);
        });
        Ok(Self(announced))
    }

    pub(crate) fn happened(&self) -> bool {
        *self.0.borrow()
    }

    /// A signal is the way to stop endless work, but work that had an end is left incomplete by one.
    pub(crate) fn verdict(&self, had_an_end: bool) -> Result<()> {
        ensure!(!(had_an_end && self.happened()), "interrupted before the end");
        Ok(())
    }

    pub(crate) async fn wait(&self) {
        // The sender lives as long as the runtime.
        _ = self.0.clone().wait_for(|happened| *happened).await;
    }

    /// Does `work`, which ends by itself once its input has stopped. If a blocked output keeps it
    /// from that, it is dropped while there is still time to commit what it did finish.
    pub(crate) async fn allow(&self, work: impl Future<Output = Result<()>>) -> Result<()> {
        let stuck = async {
            self.wait().await;
            tokio::time::sleep(GRACE / 2).await;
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
