//! The loops that copy, at least once or exactly once.

use std::time::Duration;

use anyhow::{Context, Result};
use tidegate::consumer::{Ack, Merged};
use tidegate::{Batch, ErrorKind, Limit, Producer, Transaction, TransactionalProducer};
use tokio::time::{Instant, timeout_at};

use super::destination::{Destination, copy_context};
use crate::old_timestamps::OldTimestamps;
use crate::output;
use crate::progress::Progress;

/// How long a transaction gathers records: long enough to spread the cost of its commit, and short
/// enough that readers of the copy and a hand-over barely wait.
const TRANSACTION_TIME: Duration = Duration::from_millis(100);

/// An outage or a rebalance aborts a transaction or two. A record that the broker refuses aborts them all.
const MAX_ABORTS_IN_A_ROW: u32 = 5;

#[derive(Debug)]
pub(super) struct Copier<'a> {
    pub(super) input: Merged,
    pub(super) destination: Destination<'a>,
    pub(super) progress: Progress,
    pub(super) quiet: bool,
}

impl Copier<'_> {
    pub(super) async fn at_least_once(
        &mut self,
        output: Producer,
        mut old_timestamps: OldTimestamps,
    ) -> Result<()> {
        while let Some((batch, mut ack)) = self.next().await? {
            for message in &batch {
                old_timestamps.check(message.timestamp());
                let sent = output.send(self.destination.copy(message)?).await;
                ack.after(sent.with_context(|| copy_context(message))?);
            }
            ack.done();
        }
        Ok(output.flush().await?)
    }

    pub(super) async fn exactly_once(&mut self, mut output: TransactionalProducer) -> Result<()> {
        let mut aborts = 0;
        while let Some(first) = self.next().await? {
            let mut transaction = output.begin().await?;
            self.fill(&mut transaction, first).await?;
            match transaction.commit().await {
                Ok(()) => aborts = 0,
                // The consumer has rewound to its committed offsets.
                Err(error)
                    if error.kind() == ErrorKind::Aborted && aborts < MAX_ABORTS_IN_A_ROW =>
                {
                    aborts += 1;
                    if !self.quiet {
                        output::note(format_args!("warning: copying again: {error}"));
                    }
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    async fn fill(&mut self, transaction: &mut Transaction<'_>, first: (Batch, Ack)) -> Result<()> {
        let deadline = Instant::now() + TRANSACTION_TIME;
        let mut next = Some(first);
        while let Some((batch, ack)) = next.take() {
            transaction.include(ack);
            for message in &batch {
                let sent = transaction.send(self.destination.copy(message)?).await;
                sent.with_context(|| copy_context(message))?;
            }
            if Instant::now() < deadline {
                next = timeout_at(deadline, self.next()).await.unwrap_or(Ok(None))?;
            }
        }
        Ok(())
    }

    async fn next(&mut self) -> Result<Option<(Batch, Ack)>> {
        let next = self.input.recv_batch(Limit::default()).await?;
        if let Some((batch, _)) = &next {
            self.progress.advance(batch.len());
            self.progress.set_remaining(|| self.input.lag());
        }
        Ok(next)
    }
}
