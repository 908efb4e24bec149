//! The three ways of reading, behind one call.

use anyhow::Result;
use tidegate::{Batch, Limit, consumer, reader};

use super::printer::{Printer, WRITE_BYTES};

/// Bounds a batch of records so small that the limit in bytes would not.
const BATCH_RECORDS: u64 = 10_000;

#[derive(Debug)]
pub(super) enum Source {
    Merged(reader::Merged),
    ByTime(reader::ByTime),
    Group(consumer::Merged),
}

impl Source {
    /// Prints at least one record and at most `wanted`, and says how many. `None` is the end.
    pub(super) async fn print_next(
        &mut self,
        wanted: u64,
        to: &mut Printer,
    ) -> Result<Option<usize>> {
        let records = wanted.min(BATCH_RECORDS) as usize;
        let limit = Limit::default().records(records).bytes(WRITE_BYTES / 2);
        Ok(match self {
            Self::Merged(merged) => {
                to.wait_for(merged.recv_batch(limit)).await?.map(|batch| print(&batch, to))
            }
            Self::ByTime(by_time) => to.wait_for(by_time.recv()).await?.map(|message| {
                to.print(message.view());
                1
            }),
            Self::Group(group) => {
                to.wait_for(group.recv_batch(limit)).await?.map(|(batch, ack)| {
                    to.finish_when_flushed(ack);
                    print(&batch, to)
                })
            }
        })
    }

    pub(super) fn lag(&self) -> Option<u64> {
        match self {
            Self::Merged(merged) => merged.lag(),
            Self::ByTime(by_time) => by_time.lag(),
            // How much falls to this member depends on the others.
            Self::Group(_) => None,
        }
    }
}

fn print(batch: &Batch, to: &mut Printer) -> usize {
    batch.iter().for_each(|message| to.print(message));
    batch.len()
}
