//! What a consumer's two merges have in common.

use std::sync::Arc;

use super::Ending;
use super::machine::Assignment;
use super::shared::{Check, Shared, SharedPartition};
use super::stream::PartitionStream;
use crate::error::{Error, ErrorKind, Result};
use crate::fetch::PartitionSource;
use crate::position::{Position, total_lag};
use crate::topic::TopicPartition;

/// The partitions whose streams have left a merge. Their Acks may still finish, and be committed.
#[derive(Debug, Default)]
pub(super) struct Ended(Vec<Arc<SharedPartition>>);

impl Ended {
    /// Pruning only when the list would grow keeps a large hand-over linear.
    #[cold]
    pub(super) fn push(&mut self, stream: &PartitionStream) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|shared| !was_handed_over(shared));
        }
        self.0.push(Arc::clone(&stream.shared));
    }

    /// Commits these partitions and those of `streams`.
    pub(super) async fn commit_with<'a>(
        &'a self,
        streams: impl Iterator<Item = &'a PartitionStream>,
        consumer: &Shared,
    ) -> Result<()> {
        let deadline = consumer.context.cluster().operation_deadline();
        let mut requests = Vec::new();
        let mut request = |shared: &'a SharedPartition| {
            requests.push((shared, shared.update_after(Check::Oldest, Assignment::request_commit)));
        };
        for stream in streams {
            request(&stream.shared);
        }
        for shared in &self.0 {
            if !was_handed_over(shared) {
                request(shared);
            }
        }
        for (shared, revision) in requests {
            shared.wait_for_commit(revision, deadline).await?;
        }
        Ok(())
    }
}

/// Whether the partition was given up, other than by the consumer's own stop.
fn was_handed_over(shared: &SharedPartition) -> bool {
    shared.update(|assignment| {
        assignment.is_released() && assignment.ending() != Some(Ending::Stopped)
    })
}

/// `stream` is what the merge has for `partition`.
pub(super) fn being_read<'a>(
    stream: Option<&'a mut PartitionStream>,
    partition: &TopicPartition,
) -> Result<&'a mut PartitionStream> {
    stream.filter(|stream| !stream.source.has_ended()).ok_or_else(|| {
        let message = format!("this consumer is not reading {partition}");
        Error::new(ErrorKind::Revoked, message).at_partition(partition.clone())
    })
}

pub(super) fn position(stream: &PartitionStream) -> Option<Position> {
    Some(&stream.source).filter(|source| !source.has_ended())?.position()
}

pub(super) fn lag<'a>(
    streams: impl Iterator<Item = &'a PartitionStream>,
    consumer: &Shared,
) -> Option<u64> {
    let sources = streams.map(|stream| &*stream.source);
    let mut sources = sources.filter(|source| !source.has_ended()).peekable();
    if sources.peek().is_none() || consumer.has_untaken_partitions() {
        return None;
    }
    total_lag(sources.map(PartitionSource::lag))
}
