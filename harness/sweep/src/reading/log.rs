//! The log that every partition holds a prefix of.

use anyhow::{Context, Result};
use bytes::Bytes;
use fastrand::Rng;
use tidegate_wire::batch::{self, Builder, Compression, Compressor, NewRecord, Stamp};

use crate::payload::Payload;
use crate::shape::{Codec, Shape};
use crate::world::LEADER_EPOCH;

/// The size of the lone record between the batches of an uneven log.
const SMALL_RECORD: usize = 300;

/// A batch, or one of each size if the log is uneven, repeated. A record's timestamp is its offset,
/// so a merge by time goes to another partition after every record.
pub(crate) struct Log {
    cycle: Vec<Template>,
    /// The sums over the cycle.
    pub records: usize,
    pub packed: usize,
    pub unpacked: usize,
}

struct Template {
    bytes: Bytes,
    records: usize,
    unpacked: usize,
}

impl Log {
    pub(crate) fn new(shape: &Shape) -> Result<Self> {
        let payload = Payload::new(shape);
        let mut cycle = vec![template(shape, &payload, shape.records_per_batch(), shape.record)?];
        if shape.uneven {
            cycle.push(template(shape, &payload, 1, shape.record.min(SMALL_RECORD))?);
        }
        Ok(Self {
            records: cycle.iter().map(|batch| batch.records).sum(),
            packed: cycle.iter().map(|batch| batch.bytes.len()).sum(),
            unpacked: cycle.iter().map(|batch| batch.unpacked).sum(),
            cycle,
        })
    }

    pub(crate) fn batches_per_cycle(&self) -> usize {
        self.cycle.len()
    }

    /// The unpacked size of the batch that ends with this offset, if one of the smallest does.
    pub(crate) fn smallest_batch_ending_at(&self, offset: usize) -> Option<usize> {
        let last = self.cycle.last()?;
        (offset + 1).is_multiple_of(self.records).then_some(last.unpacked)
    }

    /// The first batches, each with its count of records.
    pub(crate) fn batches(&self, cycles: usize) -> Vec<(Bytes, u32)> {
        let mut offset = 0;
        let templates = self.cycle.iter().cycle().take(cycles * self.cycle.len());
        let batches = templates.map(|template| {
            let batch = template.at(offset);
            offset += template.records as i64;
            (batch, template.records as u32)
        });
        batches.collect()
    }
}

impl Template {
    /// The positions are those of the header's fields in format 2.
    fn at(&self, offset: i64) -> Bytes {
        let mut bytes = self.bytes.to_vec();
        bytes[..8].copy_from_slice(&offset.to_be_bytes());
        bytes[12..16].copy_from_slice(&LEADER_EPOCH.to_be_bytes());
        bytes[27..35].copy_from_slice(&offset.to_be_bytes());
        bytes[35..43].copy_from_slice(&(offset + self.records as i64 - 1).to_be_bytes());
        let checksum = crc32c::crc32c(&bytes[21..]);
        bytes[17..21].copy_from_slice(&checksum.to_be_bytes());
        bytes.into()
    }
}

fn template(shape: &Shape, payload: &Payload, records: usize, size: usize) -> Result<Template> {
    let mut rng = Rng::with_seed(shape.seed);
    let mut builder = Builder::new(Vec::new());
    builder.grow_to(records * (size + 32) + batch::HEADER_SIZE);
    for number in 0..records {
        let is_hot = rng.usize(..100) < shape.hot_percent;
        let key = if is_hot { u32::MAX } else { number as u32 }.to_be_bytes();
        let key = shape.way.is_keyed().then_some(&key[..]);
        let record = NewRecord::new(number as i64, key, Some(payload.value(number, size)), []);
        builder.push(&record).context("a record does not fit its batch")?;
    }
    let mut batch = builder.finish();
    let unpacked = batch.size();
    let codec = match shape.codec {
        Codec::None => batch::Codec::None,
        Codec::Gzip => batch::Codec::Gzip,
        Codec::Snappy => batch::Codec::Snappy,
        Codec::Lz4 => batch::Codec::Lz4,
        Codec::Zstd => batch::Codec::Zstd,
    };
    batch.compress(Compression::new(codec, None)?, &mut Compressor::default())?;
    Ok(Template { bytes: batch.stamp(Stamp::NONE).bytes().clone(), records, unpacked })
}
