//! The keys for producers.

use super::Origin;
use super::table::{Names, PropertyTable};
use super::value::{self, Problem};
use crate::config::{Acks, Compression, KeyHash, Partitioning, ProducerSettings};
use crate::record::Record;

const COMPRESSION: Names = &["compression.type", "compression.codec"];
const IDEMPOTENCE: Names = &["enable.idempotence"];
const LINGER: Names = &["linger.ms", "queue.buffering.max.ms"];
const MAX_IN_FLIGHT: Names = &["max.in.flight.requests.per.connection", "max.in.flight"];
const MAX_REQUEST_SIZE: Names = &["max.request.size", "message.max.bytes"];
const PROPAGATION: Names = &["topic.metadata.propagation.max.ms"];
const RETRIES: Names = &["retries", "message.send.max.retries"];

const ACKS: [(&str, Acks); 4] =
    [("all", Acks::All), ("-1", Acks::All), ("1", Acks::Leader), ("0", Acks::None)];

const CODECS: [(&str, Compression); 5] = [
    ("none", Compression::None),
    ("gzip", Compression::Gzip),
    ("snappy", Compression::Snappy),
    ("lz4", Compression::Lz4),
    ("zstd", Compression::Zstd),
];

/// The hash of keys, or none where keys are ignored. Those without `_random` also send every keyless record to one
/// partition, which here they do not.
const PARTITIONERS: [(&str, Option<KeyHash>); 7] = [
    ("consistent_random", Some(KeyHash::Crc32)),
    ("consistent", Some(KeyHash::Crc32)),
    ("murmur2_random", Some(KeyHash::Murmur2)),
    ("murmur2", Some(KeyHash::Murmur2)),
    ("fnv1a_random", Some(KeyHash::Fnv1a)),
    ("fnv1a", Some(KeyHash::Fnv1a)),
    ("random", None),
];

const PARTITIONER_CLASSES: [(&str, Option<KeyHash>); 3] = [
    ("org.apache.kafka.clients.producer.internals.DefaultPartitioner", Some(KeyHash::Murmur2)),
    ("org.apache.kafka.clients.producer.RoundRobinPartitioner", None),
    ("org.apache.kafka.clients.producer.UniformStickyPartitioner", None),
];

pub(super) fn read(table: &mut PropertyTable, settings: &mut ProducerSettings) {
    table.set(&mut settings.acks, &["acks", "request.required.acks"], value::choice(&ACKS));
    settings.idempotent = table.get(IDEMPOTENCE, value::flag);
    let retries = table.get(RETRIES, value::at_least(0));
    settings.retries = retries.map(|count| u32::try_from(count).unwrap_or(u32::MAX));
    if settings.is_idempotent() {
        table.note(
            RETRIES,
            "with idempotence a retry repeats nothing, and goes on until the delivery timeout",
        );
    }
    table.note_value(COMPRESSION, "inherit", "the topic has the compression of the client");
    table.set(&mut settings.compression, COMPRESSION, value::choice(&CODECS));
    settings.compression_level = read_level(table, settings.compression);
    settings.linger = table.get(LINGER, value::millis);
    settings.batch_bytes = table.get(&["batch.size"], batch_size);
    table.set(&mut settings.max_request_bytes, MAX_REQUEST_SIZE, value::at_least(1024));
    settings.max_in_flight = table.get(MAX_IN_FLIGHT, value::at_least(1));
    table.set(&mut settings.missing_topic_timeout, PROPAGATION, value::millis);
    table.set(&mut settings.create_topics, &["allow.auto.create.topics"], value::flag);
    if let Some(bytes) = read_buffer(table) {
        settings.buffer_bytes = bytes;
    }
    if let Some(partitioner) = read_partitioner(table) {
        settings.partitioner = partitioner;
    }
    // The linger is not held against the default timeout, which code may yet raise.
    if let Some(timeout) =
        table.get(&["delivery.timeout.ms", "message.timeout.ms"], value::millis_or_never)
    {
        settings.delivery_timeout = timeout;
        if settings.linger.is_some_and(|linger| linger >= timeout) {
            table.reject(LINGER, "must be less than the delivery timeout");
        }
    }
    if settings.idempotent == Some(true) && settings.acks != Acks::All {
        table.reject(IDEMPOTENCE, "needs acks=all");
    }
    table.get(&["enable.gapless.guarantee"], value::only(false, "a transaction leaves no gaps"));
}

/// Zero turns batching off, as a size of one byte does here.
fn batch_size(bytes: &str) -> Result<usize, Problem> {
    Ok(value::at_least(0)(bytes)?.max(1))
}

/// A level of -1 stands for the codec's default, except in the Java client's key for Zstandard.
fn read_level(table: &mut PropertyTable, codec: Compression) -> Option<i32> {
    let keys: [(Names, &[Compression], _); 3] = [
        (&["compression.level"], &[Compression::Gzip, Compression::Zstd], Some(-1)),
        (&["compression.gzip.level"], &[Compression::Gzip], Some(-1)),
        (&["compression.zstd.level"], &[Compression::Zstd], None),
    ];
    let mut chosen = None;
    for (names, codecs, default) in keys {
        let level = table.get(names, value::integer).filter(|&level| Some(level) != default);
        if !codecs.contains(&codec) {
            table.note(names, "it is not for the compression in use");
        } else if codec.with_level(level).is_err() {
            table.reject(names, "must be from 1 to 9 for gzip, and at most 22 for zstd");
        } else {
            chosen = level.or(chosen);
        }
    }
    chosen
}

fn read_buffer(table: &mut PropertyTable) -> Option<usize> {
    const JAVA: Names = &["buffer.memory"];
    let java = table.get(JAVA, value::at_least(1024));
    let librdkafka = table.get(&["queue.buffering.max.kbytes"], value::kibibytes(1));
    if librdkafka.is_some() {
        table.note(JAVA, "queue.buffering.max.kbytes sets the buffer");
    }
    librdkafka.or(java)
}

fn read_partitioner(table: &mut PropertyTable) -> Option<Partitioning> {
    const IGNORE_KEYS: Names = &["partitioner.ignore.keys"];

    let class = table.get(&["partitioner.class"], |class| {
        value::choice(&PARTITIONER_CLASSES)(class).map_err(|_| {
            "names a class, which cannot run here; give the producer's builder a Partitioner instead".into()
        })
    });
    let named = table.get(&["partitioner"], value::choice(&PARTITIONERS)).or(class);
    let ignores_keys = table.get(IGNORE_KEYS, value::flag) == Some(true);
    if ignores_keys && named.is_some() {
        table.note(IGNORE_KEYS, "a partitioner is named");
    }
    let inherited = (table.origin == Some(Origin::Librdkafka)).then_some(Some(KeyHash::Crc32));
    Some(match named.or(ignores_keys.then_some(None)).or(inherited)? {
        Some(hash) => Partitioning::KeyHash(hash),
        None => Partitioning::new(|_: &Record<'_>, _: i32| None),
    })
}
