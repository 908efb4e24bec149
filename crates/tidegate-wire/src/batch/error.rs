use super::Codec;

/// Why a batch could not be written or read. The caller adds the partition and the offset.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    /// The stored checksum is not that of the batch's bytes.
    #[error(
        "the batch's checksum is {stored:#010x} but its bytes sum to {computed:#010x}: \
         it was damaged on the broker's disk or on the way here"
    )]
    Checksum { stored: u32, computed: u32 },

    /// The framing of a batch contradicts itself.
    #[error("the batch is malformed: {0}")]
    MalformedBatch(&'static str),

    /// A record cannot be decoded. Those before it were valid.
    #[error("record {index} of the batch is malformed: {reason}")]
    MalformedRecord { index: u32, reason: &'static str },

    /// The format version is not one that Kafka has defined.
    #[error("the batch has format version (magic) {0}, and only 0, 1 and 2 can be read")]
    UnknownMagic(i8),

    /// The codec is not one that Kafka has defined.
    #[error("the batch uses compression codec {0}, which is not gzip, snappy, lz4 or zstd")]
    UnknownCodec(u8),

    /// The records take more room, once unpacked, than the caller allows.
    #[error(
        "the batch unpacks to more than the limit of {limit} bytes; raise it to read the batch"
    )]
    TooLarge { limit: usize },

    /// The compressed data is invalid.
    #[error("the batch's {codec} data cannot be decompressed: {reason}")]
    Decompress { codec: Codec, reason: Box<str> },

    /// The codec's library failed, as it may when memory runs out.
    #[error("the batch could not be compressed with {codec}: {reason}")]
    Compress { codec: Codec, reason: Box<str> },

    /// A compression level is outside the codec's range.
    #[error("{codec} has no level {level}; choose one from {min} to {max}")]
    LevelOutOfRange { codec: Codec, level: i32, min: i32, max: i32 },

    /// A compression level was given for a codec that has none.
    #[error("compression \"{0}\" has no levels; leave the level unset, or choose gzip or zstd")]
    NoLevels(Codec),
}
