use std::fmt;

use bytes::Bytes;

use super::builder::move_buffer;
use super::{
    BatchHeader, Builder, Codec, Compression, Compressor, Error, HEADER_SIZE, MAX_BATCH_SIZE,
    NewRecord, Unpacked, Unpacker,
};

/// What lets a broker recognise a batch that it has already stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// The producer's id.
    pub producer_id: i64,
    /// The producer's epoch.
    pub producer_epoch: i16,
    /// The sequence number of the batch's first record.
    pub base_sequence: i32,
    /// Whether the batch belongs to a transaction.
    pub transactional: bool,
}

impl Stamp {
    /// The stamp of a producer that is not idempotent.
    pub const NONE: Self =
        Self { producer_id: -1, producer_epoch: -1, base_sequence: -1, transactional: false };
}

/// A closed batch that has no [`Stamp`] or checksum yet.
pub struct Unstamped {
    header: BatchHeader,
    buffer: Vec<u8>,
}

impl Unstamped {
    pub(super) fn new(header: BatchHeader, buffer: Vec<u8>) -> Self {
        Self { header, buffer }
    }

    /// How many records the batch holds.
    pub fn count(&self) -> u32 {
        self.header.count
    }

    /// The batch's size on the wire.
    pub fn size(&self) -> usize {
        self.buffer.len()
    }

    /// The bytes allocated.
    pub fn capacity(&self) -> usize {
        self.buffer.capacity()
    }

    /// Compresses the records within the batch's own buffer.
    ///
    /// The batch never grows: it stays as it is if the codec cannot shrink it, if it is
    /// compressed already, and after an error.
    pub fn compress(
        &mut self,
        compression: Compression,
        compressor: &mut Compressor,
    ) -> Result<(), Error> {
        if self.header.codec != Codec::None {
            return Ok(());
        }
        if let Some(packed) =
            compressor.compress_if_smaller(compression, &self.buffer[HEADER_SIZE..])?
        {
            self.buffer.truncate(HEADER_SIZE);
            self.buffer.extend_from_slice(packed);
            self.header.codec = compression.codec();
        }
        Ok(())
    }

    /// Moves into `buffer`, which grows to [`size`](Self::size) if it must, and returns the old
    /// one for reuse. With `Vec::new()`, this gives up the room that compression freed.
    pub fn move_to(&mut self, buffer: Vec<u8>) -> Vec<u8> {
        move_buffer(&mut self.buffer, buffer)
    }

    /// Writes the header and the checksum.
    pub fn stamp(mut self, stamp: Stamp) -> Sealed {
        let Stamp { producer_id, producer_epoch, base_sequence, transactional } = stamp;
        let header = BatchHeader {
            producer_id,
            producer_epoch,
            base_sequence,
            transactional,
            ..self.header
        };
        header.write(&mut self.buffer);
        Sealed { header, capacity: self.capacity(), bytes: self.buffer.into() }
    }
}

/// A batch ready for the wire. Clones share its bytes.
#[derive(Clone)]
pub struct Sealed {
    header: BatchHeader,
    bytes: Bytes,
    capacity: usize,
}

impl Sealed {
    /// The `records` of a Produce request.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The batch's count, stamp, codec and timestamps.
    pub fn header(&self) -> &BatchHeader {
        &self.header
    }

    /// The bytes allocated.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Reopens the header for another stamp, without compressing again. If the bytes are still
    /// shared, as with a socket that is writing them, they are copied to a buffer that just fits.
    pub fn unstamp(self) -> Unstamped {
        Unstamped::new(self.header, self.bytes.into())
    }

    /// Reads the records back. Their offsets are their indexes.
    pub fn unpack(&self, unpacker: &mut Unpacker) -> Result<Unpacked, Error> {
        unpacker.unpack(self.bytes.clone(), MAX_BATCH_SIZE, &mut Vec::new())
    }

    /// Copies the first `count / 2` records to one open batch and the rest to another, each with
    /// no spare capacity. The first is empty if this batch has only one record.
    pub fn split(&self, unpacker: &mut Unpacker) -> Result<(Builder, Builder), Error> {
        let unpacked = self.unpack(unpacker)?;
        let half = self.header.count / 2;
        Ok((copy(&unpacked, |index| index < half)?, copy(&unpacked, |index| index >= half)?))
    }

    /// Copies the records whose index `keep` accepts to an open batch with no spare capacity.
    pub fn select(
        &self,
        unpacker: &mut Unpacker,
        keep: impl FnMut(u32) -> bool,
    ) -> Result<Builder, Error> {
        copy(&self.unpack(unpacker)?, keep)
    }

    /// Returns the buffer for reuse, unless the bytes are still shared.
    pub fn into_buffer(self) -> Option<Vec<u8>> {
        self.bytes.try_into_mut().ok().map(Vec::from)
    }
}

fn copy(from: &Unpacked, mut keep: impl FnMut(u32) -> bool) -> Result<Builder, Error> {
    let mut builder = Builder::new(Vec::new());
    for (record, _) in from.records().zip(0..).filter(|&(_, index)| keep(index)) {
        let new_record = NewRecord::from(record?);
        builder.grow_to(builder.size_with(&new_record).checked_next_power_of_two().unwrap_or(0));
        builder.push(&new_record).ok_or(Error::TooLarge { limit: MAX_BATCH_SIZE })?;
    }
    builder.move_to(Vec::new());
    Ok(builder)
}

impl fmt::Debug for Unstamped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Unstamped({} records, {} bytes)", self.count(), self.size())
    }
}

impl fmt::Debug for Sealed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Sealed({:?}, {} bytes)", self.header, self.bytes.len())
    }
}
