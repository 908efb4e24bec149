//! Records as peers take and report them.

use serde::{Deserialize, Serialize};

/// A record to produce, or one that was stored or read. `None` is Kafka's null.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "JsonRecord", into = "JsonRecord")]
pub struct Record {
    /// The topic.
    pub topic: String,
    /// When producing, `None` leaves the choice to the peer's partitioner.
    pub partition: Option<i32>,
    /// Ignored when producing.
    pub offset: Option<i64>,
    /// Milliseconds since the Unix epoch. When producing, `None` is now.
    pub timestamp: Option<i64>,
    /// The key.
    pub key: Option<Vec<u8>>,
    /// The value.
    pub value: Option<Vec<u8>>,
    /// The headers in order, with any repeats.
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Record {
    /// A record with a null key and a null value.
    pub fn to(topic: &str) -> Self {
        Self { topic: topic.into(), ..Self::default() }
    }

    /// Sets the partition.
    pub fn partition(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }

    /// Sets the timestamp.
    pub fn timestamp(self, milliseconds: i64) -> Self {
        Self { timestamp: Some(milliseconds), ..self }
    }

    /// Sets the key.
    pub fn key(self, key: impl Into<Vec<u8>>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Sets the value.
    pub fn value(self, value: impl Into<Vec<u8>>) -> Self {
        Self { value: Some(value.into()), ..self }
    }

    /// Appends a header.
    pub fn header(mut self, name: &str, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push((name.into(), Some(value.into())));
        self
    }

    /// Appends a header with a null value.
    pub fn null_header(mut self, name: &str) -> Self {
        self.headers.push((name.into(), None));
        self
    }
}

/// A record in JSON.
#[derive(Serialize, Deserialize)]
struct JsonRecord {
    topic: String,
    partition: Option<i32>,
    offset: Option<i64>,
    timestamp: Option<i64>,
    key: Option<Hex>,
    value: Option<Hex>,
    headers: Vec<(String, Option<Hex>)>,
}

#[derive(Serialize, Deserialize)]
struct Hex(#[serde(with = "hex")] Vec<u8>);

impl From<Record> for JsonRecord {
    fn from(Record { topic, partition, offset, timestamp, key, value, headers }: Record) -> Self {
        let (key, value) = (key.map(Hex), value.map(Hex));
        let headers = headers.into_iter().map(|(name, value)| (name, value.map(Hex))).collect();
        Self { topic, partition, offset, timestamp, key, value, headers }
    }
}

impl From<JsonRecord> for Record {
    fn from(
        JsonRecord { topic, partition, offset, timestamp, key, value, headers }: JsonRecord,
    ) -> Self {
        let bytes = |hex: Option<Hex>| hex.map(|hex| hex.0);
        let headers = headers.into_iter().map(|(name, value)| (name, bytes(value))).collect();
        Self { topic, partition, offset, timestamp, key: bytes(key), value: bytes(value), headers }
    }
}
