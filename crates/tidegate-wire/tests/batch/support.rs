//! Owned records, and the shortest ways through the API with them.

use bytes::Bytes;
use tidegate_wire::batch::*;

pub(crate) const LIMIT: usize = 4 << 20;
pub(crate) const CODECS: [Codec; 4] = [Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];
pub(crate) const STAMP: Stamp =
    Stamp { producer_id: 7, producer_epoch: 3, base_sequence: 40, transactional: true };

type Nullable = Option<Vec<u8>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct OwnedRecord {
    pub(crate) timestamp: i64,
    pub(crate) key: Nullable,
    pub(crate) value: Nullable,
    pub(crate) headers: Vec<(Vec<u8>, Nullable)>,
}

impl OwnedRecord {
    pub(crate) fn new(timestamp: i64, value: impl Into<Vec<u8>>) -> Self {
        Self { timestamp, value: Some(value.into()), ..Self::default() }
    }

    pub(crate) fn new_record(&self) -> NewRecord<'_, impl Iterator<Item = Header<'_>> + Clone> {
        let headers =
            self.headers.iter().map(|(name, value)| Header { name, value: value.as_deref() });
        NewRecord::new(self.timestamp, self.key.as_deref(), self.value.as_deref(), headers)
    }
}

impl From<Record<'_>> for OwnedRecord {
    fn from(record: Record<'_>) -> Self {
        Self {
            timestamp: record.timestamp,
            key: record.key.map(Vec::from),
            value: record.value.map(Vec::from),
            headers: record.headers.map(|h| (h.name.to_vec(), h.value.map(Vec::from))).collect(),
        }
    }
}

/// Distinct records of about 100 bytes that every codec can shrink.
pub(crate) fn sample(count: i64) -> Vec<OwnedRecord> {
    let record = |n| OwnedRecord {
        key: Some(format!("key-{n}").into()),
        headers: vec![(b"trace".to_vec(), Some(vec![n as u8]))],
        ..OwnedRecord::new(1_000 + n, format!("{n:080}"))
    };
    (0..count).map(record).collect()
}

/// Bytes that no codec can shrink.
pub(crate) fn random_bytes(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

pub(crate) fn build(records: &[OwnedRecord]) -> Builder {
    let mut builder = Builder::new(Vec::new());
    for record in records {
        builder.grow_to(builder.size_with(&record.new_record()));
        builder.push(&record.new_record()).unwrap();
    }
    builder
}

pub(crate) fn seal(records: &[OwnedRecord], codec: Codec) -> Sealed {
    seal_with(records, Compression::new(codec, None).unwrap(), &mut Compressor::default())
}

pub(crate) fn seal_with(
    records: &[OwnedRecord],
    compression: Compression,
    compressor: &mut Compressor,
) -> Sealed {
    let mut batch = build(records).finish();
    batch.compress(compression, compressor).unwrap();
    batch.stamp(STAMP)
}

/// The uncompressed records of a batch, without its header.
pub(crate) fn payload(records: &[OwnedRecord]) -> Vec<u8> {
    seal(records, Codec::None).bytes()[HEADER_SIZE..].to_vec()
}

pub(crate) fn header(batch: &[u8]) -> BatchHeader {
    Batch::first(batch).unwrap().unwrap().header
}

pub(crate) fn unpack(batch: &[u8], limit: usize) -> Result<Unpacked, Error> {
    Unpacker::default().unpack(Bytes::copy_from_slice(batch), limit, &mut Vec::new())
}

/// Verifies and reads every whole batch, and gives each record with its offset.
pub(crate) fn read_with_offsets(fetched: &[u8]) -> Result<Vec<(i64, OwnedRecord)>, Error> {
    let mut records = Vec::new();
    for batch in Batches::new(fetched) {
        let batch = batch?;
        batch.verify()?;
        for record in unpack(batch.bytes, LIMIT)?.records() {
            records.push(record.map(|record| (record.offset, record.into()))?);
        }
    }
    Ok(records)
}

pub(crate) fn read(fetched: &[u8]) -> Result<Vec<OwnedRecord>, Error> {
    Ok(read_with_offsets(fetched)?.into_iter().map(|(_, record)| record).collect())
}

pub(crate) fn offsets(fetched: &[u8]) -> Vec<i64> {
    read_with_offsets(fetched).unwrap().into_iter().map(|(offset, _)| offset).collect()
}
