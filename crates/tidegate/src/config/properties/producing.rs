//! The keys for producers.

use tidegate_wire::batch::{Codec, Compression};

use super::Origin;
use super::sheet::{Names, Sheet};
use super::value::{self, Flaw};
use crate::config::defaults::{Acks, KeyHash, Producer};

const IDEMPOTENCE: Names = &["enable.idempotence"];
const LINGER: Names = &["linger.ms", "queue.buffering.max.ms"];

const ACKS: [(&str, Acks); 4] =
    [("all", Acks::All), ("-1", Acks::All), ("1", Acks::Leader), ("0", Acks::None)];

const CODECS: [(&str, Codec); 5] = [
    ("none", Codec::None),
    ("gzip", Codec::Gzip),
    ("snappy", Codec::Snappy),
    ("lz4", Codec::Lz4),
    ("zstd", Codec::Zstd),
];

/// Those without `_random` also send every keyless record to one partition, which here they do not.
const KEY_HASHES: [(&str, KeyHash); 6] = [
    ("consistent_random", KeyHash::Crc32),
    ("consistent", KeyHash::Crc32),
    ("murmur2_random", KeyHash::Murmur2),
    ("murmur2", KeyHash::Murmur2),
    ("fnv1a_random", KeyHash::Fnv1a),
    ("fnv1a", KeyHash::Fnv1a),
];

pub(super) fn read(sheet: &mut Sheet) -> Producer {
    let compression = sheet.get(&["compression.type", "compression.codec"], value::choice(&CODECS));
    let producer = Producer {
        acks: sheet.get(&["acks", "request.required.acks"], value::choice(&ACKS)),
        idempotent: sheet.get(IDEMPOTENCE, value::flag),
        compression,
        compression_level: read_level(sheet, compression),
        linger: sheet.get(LINGER, value::delay),
        // Zero turns batching off.
        batch_bytes: sheet.get(&["batch.size"], value::at_least(0)).map(|bytes| bytes.max(1)),
        buffer_bytes: read_buffer(sheet),
        max_request_bytes: sheet
            .get(&["max.request.size", "message.max.bytes"], value::at_least(1024)),
        max_in_flight: sheet
            .get(&["max.in.flight.requests.per.connection", "max.in.flight"], value::at_least(1)),
        delivery_timeout: sheet.get(&["delivery.timeout.ms", "message.timeout.ms"], value::limit),
        missing_topic_timeout: sheet.get(&["topic.metadata.propagation.max.ms"], value::delay),
        create_topics: sheet.get(&["allow.auto.create.topics"], value::flag),
        key_hash: read_key_hash(sheet),
    };
    sheet.get(&["enable.gapless.guarantee"], value::only(false, "a transaction leaves no gaps"));
    if producer.idempotent == Some(true) && producer.acks.is_some_and(|acks| acks != Acks::All) {
        sheet.reject(IDEMPOTENCE, "needs acks=all");
    }
    if producer
        .linger
        .zip(producer.delivery_timeout)
        .is_some_and(|(linger, timeout)| linger >= timeout)
    {
        sheet.reject(LINGER, "must be less than the delivery timeout");
    }
    producer
}

/// A level of -1 stands for the codec's default, except in the Java client's key for Zstandard.
fn read_level(sheet: &mut Sheet, codec: Option<Codec>) -> Option<i32> {
    let keys: [(Names, &[Codec], _); 3] = [
        (&["compression.level"], &[Codec::Gzip, Codec::Zstd], Some(-1)),
        (&["compression.gzip.level"], &[Codec::Gzip], Some(-1)),
        (&["compression.zstd.level"], &[Codec::Zstd], None),
    ];
    let mut chosen = None;
    for (names, codecs, default) in keys {
        let level = sheet.get(names, value::integer).filter(|&level| Some(level) != default);
        match codec.filter(|codec| codecs.contains(codec)) {
            Some(codec) if Compression::new(codec, level).is_ok() => chosen = level.or(chosen),
            Some(_) => sheet.reject(names, "must be from 1 to 9 for gzip, and at most 22 for zstd"),
            None => sheet.note(names, "it is not for the compression in use"),
        }
    }
    chosen
}

fn read_buffer(sheet: &mut Sheet) -> Option<usize> {
    const JAVA: Names = &["buffer.memory"];
    let java = sheet.get(JAVA, value::at_least(1024));
    let librdkafka = sheet.get(&["queue.buffering.max.kbytes"], value::kibibytes(1));
    if librdkafka.is_some() {
        sheet.note(JAVA, "queue.buffering.max.kbytes sets the buffer");
    }
    librdkafka.or(java)
}

fn read_key_hash(sheet: &mut Sheet) -> Option<KeyHash> {
    const OWN: &str = "give the producer's builder a Partitioner instead";
    sheet.get(&["partitioner.ignore.keys"], value::only(false, OWN));
    let java = sheet.get(&["partitioner.class"], |class| -> Result<_, Flaw> {
        let is_default =
            class.trim() == "org.apache.kafka.clients.producer.internals.DefaultPartitioner";
        is_default
            .then_some(KeyHash::Murmur2)
            .ok_or_else(|| format!("names a class, which cannot run here; {OWN}"))
    });
    let inherited = (sheet.origin == Some(Origin::Librdkafka)).then_some(KeyHash::Crc32);
    sheet.get(&["partitioner"], value::choice(&KEY_HASHES)).or(java).or(inherited)
}
