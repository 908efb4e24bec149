use rdkafka::message::{BorrowedMessage, Header, Headers, Message, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use serde::{Deserialize, Serialize};

/// A record as the line protocol spells it.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    topic: String,
    pub(super) partition: Option<i32>,
    pub(super) offset: Option<i64>,
    timestamp: Option<i64>,
    key: Option<Hex>,
    value: Option<Hex>,
    #[serde(default)]
    headers: Vec<(String, Option<Hex>)>,
}

#[derive(Serialize, Deserialize)]
struct Hex(#[serde(with = "hex")] Vec<u8>);

impl Record {
    /// The record to send. Its delivery report carries `index`.
    pub(super) fn outgoing(&self, index: usize) -> BaseRecord<'_, [u8], [u8], usize> {
        let headers = self.headers.iter().map(|(key, value)| Header { key, value: bytes(value) });
        BaseRecord {
            topic: &self.topic,
            partition: self.partition,
            payload: bytes(&self.value),
            key: bytes(&self.key),
            timestamp: self.timestamp,
            headers: (headers.len() > 0)
                .then(|| headers.fold(OwnedHeaders::new(), OwnedHeaders::insert)),
            delivery_opaque: index,
        }
    }
}

impl From<&BorrowedMessage<'_>> for Record {
    fn from(message: &BorrowedMessage<'_>) -> Self {
        let hex = |bytes: Option<&[u8]>| bytes.map(|bytes| Hex(bytes.to_vec()));
        let headers = message.headers().into_iter().flat_map(Headers::iter);
        Self {
            topic: message.topic().to_owned(),
            partition: Some(message.partition()),
            offset: Some(message.offset()),
            timestamp: message.timestamp().to_millis(),
            key: hex(message.key()),
            value: hex(message.payload()),
            headers: headers.map(|header| (header.key.to_owned(), hex(header.value))).collect(),
        }
    }
}

fn bytes(hex: &Option<Hex>) -> Option<&[u8]> {
    hex.as_ref().map(|hex| hex.0.as_slice())
}
