//! The `kafka-protocol` crate shares no code with this one.

use bytes::Bytes;
use kafka_protocol::records::{self as other, RecordBatchDecoder, RecordBatchEncoder};
use tidegate_wire::batch::Codec;

use crate::support::*;

fn theirs(records: &[OwnedRecord]) -> Vec<other::Record> {
    let convert = |(record, index): (OwnedRecord, i32)| other::Record {
        transactional: STAMP.transactional,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: -1,
        producer_id: STAMP.producer_id,
        producer_epoch: STAMP.producer_epoch,
        timestamp_type: other::TimestampType::Creation,
        offset: index.into(),
        sequence: STAMP.base_sequence + index,
        timestamp: record.timestamp,
        key: record.key.map(Bytes::from),
        value: record.value.map(Bytes::from),
        headers: (record.headers.into_iter())
            .map(|(name, value)| (String::from_utf8(name).unwrap().into(), value.map(Bytes::from)))
            .collect(),
    };
    records.iter().cloned().zip(0..).map(convert).collect()
}

/// Lengths and deltas on both sides of each varint size.
fn records() -> Vec<OwnedRecord> {
    let edges = [0, 63, 64, 8_191, 8_192, (1 << 20) - 1, 1 << 20];
    let edges = edges.map(|edge| OwnedRecord::new(1_000 + edge as i64, vec![7; edge]));
    [&sample(70)[..], &edges, &[OwnedRecord { timestamp: 2_000, ..OwnedRecord::default() }]]
        .concat()
}

#[test]
fn another_implementation_reads_what_is_written() {
    let decoded = RecordBatchDecoder::decode(&mut seal(&records(), Codec::None).bytes().clone());
    assert!(decoded.unwrap().records == theirs(&records()));
}

#[test]
fn another_implementation_writes_the_same_bytes_and_they_are_read() {
    let options = other::RecordEncodeOptions { version: 2, compression: other::Compression::None };
    let mut encoded = bytes::BytesMut::new();
    RecordBatchEncoder::encode(&mut encoded, &theirs(&records()), &options).unwrap();
    assert!(encoded == seal(&records(), Codec::None).bytes());
    assert!(read(&encoded).unwrap() == records());
}
