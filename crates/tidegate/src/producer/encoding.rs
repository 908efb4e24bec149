//! Encoding records, and decoding the producer's own batches.

use std::sync::Arc;

use smallvec::SmallVec;
use tidegate_wire::batch::{Header, NewRecord, Sealed, Span, Unpacked, Unpacker};

use crate::record::Record;

/// The headers of a [`NewRecord`].
pub(super) trait Headers<'a>: Iterator<Item = Header<'a>> + Clone {}

impl<'a, H: Iterator<Item = Header<'a>> + Clone> Headers<'a> for H {}

/// Measures a record for encoding. `timestamp` applies if it has none of its own.
#[inline]
pub(super) fn new_record<'a>(
    record: &'a Record<'_>,
    timestamp: impl FnOnce() -> i64,
) -> NewRecord<'a, impl Headers<'a>> {
    let headers = record.get_headers().map(|(name, value)| Header { name: name.as_bytes(), value });
    NewRecord::new(
        record.get_timestamp().unwrap_or_else(timestamp),
        record.get_key(),
        record.get_value(),
        headers,
    )
}

/// The partitions that a batch's records named themselves, which their encoding does not hold.
///
/// Each entry applies from its index up to the next entry, so most batches have one or none.
#[derive(Clone, Debug, Default)]
pub(super) struct ExplicitPartitions(SmallVec<[(u32, Option<i32>); 1]>);

impl ExplicitPartitions {
    #[inline]
    pub(super) fn push(&mut self, index: u32, partition: Option<i32>) {
        if self.0.last().and_then(|run| run.1) != partition {
            self.0.push((index, partition));
        }
    }

    fn get(&self, index: u32) -> Option<i32> {
        self.0[..self.0.partition_point(|run| run.0 <= index)].last()?.1
    }
}

/// One of the producer's own batches, read back so that its records can be moved or returned.
#[derive(Debug)]
pub(super) struct DecodedBatch {
    topic: Arc<str>,
    unpacked: Unpacked,
    spans: Vec<Span>,
}

impl DecodedBatch {
    pub(super) fn read(topic: Arc<str>, batch: &Sealed) -> Self {
        const OURS: &str =
            "a batch that the producer encoded, and that never left its memory, can be read";
        let unpacked = batch.unpack(&mut Unpacker::default()).expect(OURS);
        let mut cursor = tidegate_wire::batch::Cursor::default();
        let spans = std::iter::from_fn(|| cursor.next(&unpacked).expect(OURS)).collect();
        Self { topic, unpacked, spans }
    }

    /// The record as it was sent, but with its timestamp filled in.
    pub(super) fn record(
        &self,
        index: u32,
        explicit_partitions: &ExplicitPartitions,
    ) -> Record<'_> {
        let encoded = self.spans[index as usize].record(self.unpacked.data());
        let mut record = Record::to(&*self.topic)
            .key(encoded.key)
            .value(encoded.value)
            .timestamp(encoded.timestamp);
        for header in encoded.headers {
            record = record.header(String::from_utf8_lossy(header.name), header.value);
        }
        match explicit_partitions.get(index) {
            Some(partition) => record.partition(partition),
            None => record,
        }
    }
}
