//! Gathers formatted records, and writes them to standard output in large pieces.

use std::mem;
use std::pin::pin;

use anyhow::Result;
use futures_util::FutureExt;
use tidegate::consumer::Ack;
use tidegate::{Batch, MessageRef, share};

use super::renderer::Renderer;
use crate::output;

/// Large enough that handing a write to another thread costs next to nothing, and small enough to stay in the cache.
pub(super) const WRITE_BYTES: usize = 512 << 10;

#[derive(Debug)]
pub(super) struct Printer {
    renderer: Renderer,
    buffer: Vec<u8>,
    /// Those of the records in the buffer.
    acks: Vec<Ack>,
    share_acks: Vec<share::Ack>,
    /// That of the batch being printed. Dropped before the client stops, it would end the consumer uncommitted.
    unfinished: Option<Ack>,
}

impl Printer {
    pub(super) fn new(renderer: Renderer) -> Self {
        Self {
            renderer,
            buffer: Vec::new(),
            acks: Vec::new(),
            share_acks: Vec::new(),
            unfinished: None,
        }
    }

    /// Prints those `messages` that match, up to `wanted` of them, and says how many. What came before an error is
    /// flushed.
    #[inline]
    pub(super) async fn print<'a>(
        &mut self,
        messages: impl IntoIterator<Item = MessageRef<'a>>,
        wanted: usize,
    ) -> Result<usize> {
        let mut printed = 0;
        for message in messages {
            let is_shown = self.renderer.render(message, &mut self.buffer).await;
            // Decoded, a batch may be far larger than it was.
            if is_shown.is_err() || self.buffer.len() > 4 * WRITE_BYTES {
                Box::pin(self.flush()).await?;
            }
            printed += usize::from(is_shown?);
            if printed == wanted {
                break;
            }
        }
        Ok(printed)
    }

    /// Prints all of `batch` that matches, and finishes `ack` when the next flush has succeeded.
    pub(super) async fn print_and_finish(&mut self, batch: &Batch, ack: Ack) -> Result<usize> {
        self.unfinished = Some(ack);
        let printed = self.print(batch, usize::MAX).await?;
        self.acks.extend(self.unfinished.take());
        Ok(printed)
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
