//! In place of the parts of the client and the command line that need a broker or a terminal.

use tidegate_wire::batch::{Builder, Cursor, NewRecord, Header, Stamp, Unpacker};

use crate::message::{Records, Run};
use crate::topic::TopicPartition;
use crate::{Message, Position, Record, TimestampKind};

/// The record as a reader would get it from offset 0.
pub(crate) fn stored(record: &Record<'_>) -> Message {
    let headers = record.get_headers().map(|(name, value)| Header { name: name.as_bytes(), value });
    let timestamp = record.get_timestamp().unwrap_or(1);
    let new_record = NewRecord::new(timestamp, record.get_key(), record.get_value(), headers);
    let mut builder = Builder::new(Vec::new());
    builder.grow_to(builder.size_with(&new_record));
    builder.push(&new_record).unwrap();
    let batch = builder.finish().stamp(Stamp::NONE).unpack(&mut Unpacker::default()).unwrap();

    let mut records = Records::default();
    records.push(Run {
        partition: TopicPartition::new(record.get_topic(), 0),
        data: batch.data().clone(),
        spans: Vec::from_iter(Cursor::default().next(&batch).unwrap()),
        leader_epoch: 0,
        timestamp_kind: TimestampKind::Create,
        from: Position::new(0),
        next: Position::new(1),
    });
    records.pop().unwrap()
}

pub(crate) struct Client;

impl Client {
    pub(crate) fn producer(&self) -> ProducerBuilder {
        ProducerBuilder
    }
}

pub(crate) struct ProducerBuilder;

impl ProducerBuilder {
    pub(crate) fn compression(self, _: Compression) -> Self {
        self
    }
}

pub(crate) use tidegate_wire::batch::Codec as Compression;

pub(crate) mod progress {
    pub(crate) fn suspend<T>(print: impl FnOnce() -> T) -> T {
        print()
    }
}
