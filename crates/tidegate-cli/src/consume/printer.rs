//! Gathers formatted records, and writes them to standard output in large pieces.

use std::mem;
use std::pin::pin;

use anyhow::Result;
use futures_util::FutureExt;
use tidegate::consumer::Ack;
use tidegate::{MessageRef, share};

use super::format::Formatter;
use crate::output;

/// Large enough that handing a write to another thread costs next to nothing, and small enough to stay in the cache.
pub(super) const WRITE_BYTES: usize = 512 << 10;

#[derive(Debug)]
pub(super) struct Printer {
    formatter: Formatter,
    buffer: Vec<u8>,
    /// Those of the records in the buffer.
    acks: Vec<Ack>,
    share_acks: Vec<share::Ack>,
}

impl Printer {
    pub(super) fn new(formatter: Formatter) -> Self {
        Self { formatter, buffer: Vec::new(), acks: Vec::new(), share_acks: Vec::new() }
    }

    #[inline]
    pub(super) fn print(&mut self, message: MessageRef<'_>) {
        self.formatter.write(message, &mut self.buffer);
    }

    /// Finishes `ack` when the next flush has succeeded.
    pub(super) fn finish_when_flushed(&mut self, ack: Ack) {
        self.acks.push(ack);
    }

    /// Accepts `ack` when the next flush has succeeded.
    pub(super) fn accept_when_flushed(&mut self, ack: share::Ack) {
        self.share_acks.push(ack);
    }

    /// Waits for `input`, after flushing if there is enough to write or `input` is not ready.
    /// What came before an error is flushed too.
    pub(super) async fn wait_for<T>(
        &mut self,
        input: impl Future<Output = tidegate::Result<T>>,
    ) -> Result<T> {
        let mut input = pin!(input);
        let ready =
            if self.buffer.len() < WRITE_BYTES { input.as_mut().now_or_never() } else { None };
        if !matches!(ready, Some(Ok(_))) {
            self.flush().await?;
        }
        match ready {
            Some(ready) => Ok(ready?),
            None => Ok(input.await?),
        }
    }

    /// Writes on another thread, so that a slow reader holds up no heartbeat and no signal.
    ///
    /// If it fails or is cancelled the buffer is gone, so the printer must not be used again.
    pub(super) async fn flush(&mut self) -> Result<()> {
        if !self.buffer.is_empty() {
            let buffer = mem::take(&mut self.buffer);
            let write = move || output::write(&buffer).map(|()| buffer);
            self.buffer = tokio::task::spawn_blocking(write).await??;
            self.buffer.clear();
        }
        for ack in self.acks.drain(..) {
            ack.done();
        }
        for ack in self.share_acks.drain(..) {
            ack.accept();
        }
        Ok(())
    }
}
