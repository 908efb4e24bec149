//! The ways of reading, behind one call.

use anyhow::Result;
use tidegate::{Batch, Limit, consumer, reader, share};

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

impl Input {
    /// Prints at least one record and at most `wanted`, and says how many. `None` is the end.
    pub(super) async fn print_next(
        &mut self,
        wanted: u64,
        printer: &mut Printer,
    ) -> Result<Option<usize>> {
        let records = wanted.min(BATCH_RECORDS) as usize;
        let limit = Limit::default().records(records).bytes(WRITE_BYTES / 2);
        Ok(match self {
            Self::Merged(merged) => printer
                .wait_for(merged.recv_batch(limit))
                .await?
                .map(|batch| print(&batch, printer)),
            Self::ByTime(by_time) => printer.wait_for(by_time.recv()).await?.map(|message| {
                printer.print(message.view());
                1
            }),
            Self::Group(group) => {
                printer.wait_for(group.recv_batch(limit)).await?.map(|(batch, ack)| {
                    printer.finish_when_flushed(ack);
                    print(&batch, printer)
                })
            }
            Self::Share(jobs) => printer.wait_for(jobs.recv_batch(limit)).await?.map(|records| {
                let count = records.len();
                for (message, ack) in records {
                    printer.print(message.view());
                    printer.accept_when_flushed(ack);
                }
                count
            }),
        })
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

fn print(batch: &Batch, printer: &mut Printer) -> usize {
    for message in batch {
        printer.print(message);
    }
    batch.len()
}
