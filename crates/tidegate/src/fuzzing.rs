//! The private code that the targets in `fuzz/` check. It is no part of the API, and may change in any release.

use tidegate_wire::batch::{Builder, Cursor, Header, NewRecord, Stamp, Unpacker};

use crate::config::security::{Mechanism, ScramHash, Secret};
use crate::config::{Assignor, Config};
use crate::error::Result;
use crate::group::assignor::Counts;
pub use crate::group::assignor::Subscriber;
pub use crate::group::assignor::wire::{decode_assignment, encode_assignment};
use crate::message::{DecodedRecords, Message, RecordQueue, TimestampKind};
use crate::net::sasl::scram::{self, ClientFinal, ServerFirst};
pub use crate::net::tls::fuzzing::describe_tls_file;
use crate::position::Position;
use crate::record::Record;
use crate::topic::TopicPartition;

/// The checks that connecting begins with.
pub fn check_config(config: &Config) -> Result<()> {
    config.check()
}

/// Whether the client would log in with PLAIN and this password.
pub fn has_plain_password(config: &Config, password: &str) -> bool {
    match config.sasl.as_ref().map(|sasl| &sasl.mechanism) {
        Some(Mechanism::Plain(login)) => login.password.expose() == password,
        _ => false,
    }
}

/// The client's side of a SCRAM exchange, with a password that is already salted.
///
/// `broker` answers the client's first message, which comes without its GS2 header, and then its final one.
pub fn scram_exchange(
    user: &str,
    use_sha_512: bool,
    salted_password: &[u8],
    mut broker: impl FnMut(&str) -> Vec<u8>,
) -> Result<()> {
    // Fixed, so that an input always takes the same path.
    const NONCE: &str = "3rfcNHYJY1ZVvWVs7j";
    let hash = if use_sha_512 { ScramHash::Sha512 } else { ScramHash::Sha256 };
    let client_first = scram::first_message(user, NONCE);
    let reply = broker(&client_first);
    let server_first = ServerFirst::parse(&reply, NONCE)?;
    let salted_password = Secret::new(salted_password);
    let client_final = ClientFinal::new(hash, &salted_password, &client_first, &server_first);
    client_final.verify(&broker(&client_final.message))
}

/// The record as a reader would get it from offset 0, unless it does not fit in a batch.
pub fn to_message(record: &Record<'_>) -> Option<Message> {
    let headers = record.get_headers().map(|(name, value)| Header { name: name.as_bytes(), value });
    let timestamp = record.get_timestamp().unwrap_or(1);
    let new_record = NewRecord::new(timestamp, record.get_key(), record.get_value(), headers);
    let mut builder = Builder::new(Vec::new());
    builder.grow_to(builder.size_with(&new_record));
    builder.push(&new_record)?;
    let batch = builder.finish().stamp(Stamp::NONE).unpack(&mut Unpacker::default()).ok()?;
    let span = Cursor::default().next(&batch).ok()??;

    let mut queue = RecordQueue::default();
    queue.push(DecodedRecords {
        data_memory: 0,
        partition: TopicPartition::new(record.get_topic(), 0),
        data: batch.data().clone(),
        spans: vec![span],
        leader_epoch: 0,
        timestamp_kind: TimestampKind::Create,
        from: Position::new(0),
        next: Position::new(1),
    });
    queue.pop()
}

/// Each member's partitions, given the number of partitions in each topic.
pub fn assign(
    assignor: Assignor,
    members: &[Subscriber],
    counts: &Counts,
) -> Vec<Vec<TopicPartition>> {
    assignor.assign(members, counts)
}
