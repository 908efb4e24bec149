//! The ways of reading, behind one call.

use anyhow::Result;
use tidegate::{Limit, consumer, reader, share};

use super::printer::{Printer, WRITE_BYTES};

/// Bounds a batch of records so small that the limit in bytes would not.
const BATCH_RECORDS: u64 = 10_000;

#[derive(Debug)]
pub(super) enum Input {
    Merged(reader::Merged),
    ByTime(reader::ByTime),
    Group(consumer::Merged),
    Share(share::ShareConsumer),
}

/// How many records were read, and how many of them matched.
#[derive(Clone, Copy, Debug)]
pub(super) struct Counts {
    pub(super) read: usize,
    pub(super) printed: usize,
}

impl Input {
    /// Reads at least one record, and prints at most `wanted`. `None` is the end.
    pub(super) async fn print_next(
        &mut self,
        wanted: u64,
        printer: &mut Printer,
    ) -> Result<Option<Counts>> {
        let wanted = wanted.min(BATCH_RECORDS) as usize;
        let full = Limit::default().records(BATCH_RECORDS as usize).bytes(WRITE_BYTES / 2);
        // A group must not take what comes after the last record that is printed.
        let exact = full.records(wanted);
        let (read, printed) = match self {
            Self::Merged(merged) => {
                let Some(batch) = printer.wait_for(merged.recv_batch(full)).await? else {
                    return Ok(None);
                };
                (batch.len(), printer.print(&batch, wanted).await?)
            }
            Self::ByTime(by_time) => {
                let Some(message) = printer.wait_for(by_time.recv()).await? else {
                    return Ok(None);
                };
                (1, printer.print([message.view()], wanted).await?)
            }
            Self::Group(group) => {
                let Some((batch, ack)) = printer.wait_for(group.recv_batch(exact)).await? else {
                    return Ok(None);
                };
                (batch.len(), printer.print_and_finish(&batch, ack).await?)
            }
            Self::Share(jobs) => {
                let Some(records) = printer.wait_for(jobs.recv_batch(exact)).await? else {
                    return Ok(None);
                };
                let count = records.len();
                for (message, ack) in records {
                    printer.print([message.view()], wanted).await?;
                    printer.accept_when_flushed(ack);
                }
                (count, count)
            }
        };
        Ok(Some(Counts { read, printed }))
    }

    pub(super) fn lag(&self) -> Option<u64> {
        match self {
            Self::Merged(merged) => merged.lag(),
            Self::ByTime(by_time) => by_time.lag(),
            // How much falls to this member depends on the others.
            Self::Group(_) | Self::Share(_) => None,
        }
    }
}
