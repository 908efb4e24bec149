//! The four codecs, each in the framing that Kafka's Java client reads and writes.

mod gzip;
mod lz4;
mod output;
mod snappy;
mod zstd;

use std::fmt;

use bytes::Bytes;

pub(super) use self::output::Output;
use super::Error;
use super::header::CODEC_MASK;

/// How much is compressed or decompressed in one step, where the format leaves that open.
const BLOCK_SIZE: usize = 64 * 1024;

/// A compression format. `Display` gives its name in Kafka's `compression.type`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Codec {
    /// No compression.
    #[default]
    None = 0,
    /// Gzip, with levels 1 to 9.
    Gzip = 1,
    /// Snappy.
    Snappy = 2,
    /// LZ4.
    Lz4 = 3,
    /// Zstandard, with levels up to 22. Negative ones are the fastest.
    Zstd = 4,
}

impl Codec {
    /// Every codec, in the order of their ids.
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    #[inline]
    pub(super) fn from_attributes(attributes: i16) -> Result<Self, Error> {
        let id = (attributes & CODEC_MASK) as u8;
        match Self::ALL.get(usize::from(id)) {
            Some(&codec) => Ok(codec),
            None => Err(Error::UnknownCodec(id)),
        }
    }

    fn decompress_error(self, reason: impl fmt::Display) -> Error {
        Error::Decompress { codec: self, reason: reason.to_string().into() }
    }

    fn compress_error(self, reason: impl fmt::Display) -> Error {
        Error::Compress { codec: self, reason: reason.to_string().into() }
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["none", "gzip", "snappy", "lz4", "zstd"][*self as usize])
    }
}

/// A codec and a level that is valid for it. The default is no compression.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Compression {
    codec: Codec,
    level: i32,
}

impl Compression {
    /// Checks `level`. Without one, gzip uses 6 and zstd 3, as Kafka's Java client does.
    pub fn new(codec: Codec, level: Option<i32>) -> Result<Self, Error> {
        let (min, default, max) = match codec {
            Codec::Gzip => (1, 6, 9),
            Codec::Zstd => (-(1 << 17), 3, 22),
            _ if level.is_some() => return Err(Error::NoLevels(codec)),
            _ => (0, 0, 0),
        };
        let level = level.unwrap_or(default);
        if !(min..=max).contains(&level) {
            return Err(Error::LevelOutOfRange { codec, level, min, max });
        }
        Ok(Self { codec, level })
    }

    /// The codec.
    pub fn codec(self) -> Codec {
        self.codec
    }
}

/// What compression reuses from batch to batch: each codec's context, made on first use, and
/// working space about the size of the largest batch so far.
#[derive(Default)]
pub struct Compressor {
    gzip: gzip::Encoder,
    snappy: snappy::Encoder,
    lz4: lz4::Encoder,
    zstd: zstd::Encoder,
    packed: Vec<u8>,
}

impl Compressor {
    /// The compressed form of `input`, if that is smaller.
    pub(super) fn compress_if_smaller(
        &mut self,
        compression: Compression,
        input: &[u8],
    ) -> Result<Option<&[u8]>, Error> {
        let out = &mut self.packed;
        out.clear();
        match compression.codec {
            Codec::None => return Ok(None),
            Codec::Gzip => self.gzip.compress(input, compression.level, out)?,
            Codec::Snappy => self.snappy.compress(input, out)?,
            Codec::Lz4 => self.lz4.compress(input, out)?,
            Codec::Zstd => self.zstd.compress(input, compression.level, out)?,
        }
        Ok((out.len() < input.len()).then_some(out))
    }
}

impl fmt::Debug for Compressor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compressor").finish_non_exhaustive()
    }
}

#[derive(Default)]
pub(super) struct Decompressor {
    gzip: gzip::Decoder,
    zstd: zstd::Decoder,
    /// For codecs that write only to initialised memory and cannot say how much they will need.
    block: Vec<u8>,
}

impl Decompressor {
    /// Replaces what `out` holds with at most `limit` bytes.
    pub(super) fn decompress(
        &mut self,
        codec: Codec,
        input: Bytes,
        limit: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let out = &mut Output::new(out, limit);
        match codec {
            Codec::None => out.append(&input),
            Codec::Gzip => {
                self.gzip.decompress(input, scratch_space(&mut self.block, BLOCK_SIZE), out)
            }
            Codec::Snappy => snappy::decompress(&input, out),
            Codec::Lz4 => lz4::decompress(&input, &mut self.block, out),
            Codec::Zstd => self.zstd.decompress(&input, out),
        }
    }
}

/// The first `len` bytes of `block`, which is zeroed only where it grows.
fn scratch_space(block: &mut Vec<u8>, len: usize) -> &mut [u8] {
    if block.len() < len {
        block.resize(len, 0);
    }
    &mut block[..len]
}
