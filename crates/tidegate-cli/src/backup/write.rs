//! Sending a backup's records, and checking where they are stored.

use std::collections::VecDeque;

use anyhow::{Context, Result, bail};
use futures_util::FutureExt;
use tidegate::{Producer, Start};

use super::records::RecordsFile;
use super::target::{Held, Target};
use crate::progress::Progress;

/// One record in this many has its offset checked as it is stored. The ends are checked too.
const CHECK_EVERY: u64 = 256;
const MAX_PENDING_CHECKS: usize = 4096;

/// Sends the records that come after those `held`.
pub(super) async fn write(
    producer: &Producer,
    target: &Target<'_>,
    file: &RecordsFile,
    held: &[Held],
    quiet: bool,
) -> Result<()> {
    let Target { topic, manifest, .. } = *target;
    let misplaced = |partition| {
        format!(
            "{topic}[{partition}] does not match the backup: something else wrote to it, or a broker \
             stored a record twice or not at all. Delete the topic, and restore it again"
        )
    };
    let progress = Progress::records((!quiet).then_some(manifest.records()));
    let (mut counts, mut checks) = (vec![0; held.len()], VecDeque::new());
    let mut reader = file.reader(manifest.records_file)?;
    while let Some((partition, record)) = reader.next(topic, held.len()).await? {
        let offset = counts[partition];
        counts[partition] += 1;
        progress.advance(1);
        if offset < held[partition].end {
            continue;
        }
        let delivery = producer.send(record).await?;
        if !offset.is_multiple_of(CHECK_EVERY) {
            continue;
        }
        checks.push_back((delivery, partition, offset));
        loop {
            let is_full = checks.len() >= MAX_PENDING_CHECKS;
            let Some((delivery, partition, offset)) = checks.front_mut() else { break };
            let outcome = if is_full { Some(delivery.await) } else { delivery.now_or_never() };
            let Some(receipt) = outcome.transpose()? else { break };
            if receipt.offset().is_some_and(|stored| stored != offset.cast_signed()) {
                // A record that was refused is the likeliest cause, and this names it.
                producer.flush().await.with_context(|| misplaced(*partition))?;
                bail!(misplaced(*partition));
            }
            checks.pop_front();
        }
    }
    producer.flush().await?;
    let ends = target.offsets(Start::Latest).await?;
    match ends.iter().zip(&counts).position(|(end, count)| end != count) {
        Some(partition) => bail!(misplaced(partition)),
        None => Ok(()),
    }
}
