//! The schema that a topic's keys or values are written with.

use std::sync::Arc;

use bytes::Bytes;
use tokio::time::Instant;

use super::Settings;
use crate::cache::Weigh;
use crate::compiled::{Compiled, Purpose};
use crate::error::{Error, ErrorKind, Result};
use crate::framing::{Framing, Part, SchemaId};
use crate::options::{WriteOptions, WriterSchema};
use crate::registry::{Missing, StoredVersion};

/// Spares a small record the first few doublings of its vector.
pub(super) const INITIAL_CAPACITY: usize = 128;

#[derive(Debug)]
pub struct Writer {
    pub(crate) schema: Compiled,
    /// The position of Protobuf's message among those of its file.
    #[cfg(feature = "protobuf")]
    pub(crate) message: usize,
    pub(super) id: SchemaId,
    pub(super) framing: Framing,
    /// The prefix, or the header's value.
    pub(super) frame: Bytes,
}

impl Writer {
    pub(super) async fn load(
        settings: Arc<Settings>,
        topic: String,
        part: Part,
        deadline: Instant,
    ) -> Result<Self> {
        let Settings { registry, own_schema, record_name, keys, values } = &*settings;
        let WriteOptions { subject, schema, framing } =
            if part == Part::Key { keys } else { values };
        let subject = subject.name(&topic, part, record_name.as_deref())?;
        let calls = registry.calls(deadline);
        let with_guid = |version: StoredVersion| (version.id, version.content.guid());
        let (id, guid) = match (schema, own_schema) {
            (WriterSchema::Id(id), _) => (*id, None),
            (WriterSchema::Latest, _) | (_, None) => {
                with_guid(calls.version(&subject, None).await?)
            }
            (WriterSchema::Register, Some(own)) => {
                with_guid(calls.publish(&subject, own, Missing::Register).await?)
            }
            (WriterSchema::LookUp, Some(own)) => {
                with_guid(calls.publish(&subject, own, Missing::Fail).await?)
            }
        };
        // The registry may have given the schema rules that its author did not, and knows the order of its messages.
        let stored = calls.schema(SchemaId::Number(id), Some(&subject)).await?;
        stored.check_rules(Purpose::Write)?;
        let id = match (framing, guid.or(stored.guid())) {
            (Framing::Prefix, _) => SchemaId::Number(id),
            (Framing::Header, Some(guid)) => SchemaId::Guid(guid),
            (Framing::Header, None) => {
                let message =
                    "the registry gives schemas no GUID, which a header needs; use the prefix";
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
        };
        let schema = Compiled::in_background(calls.resolve(stored).await?, Purpose::Write).await?;
        let frame = id.to_bytes();
        #[cfg(feature = "protobuf")]
        let (message, frame) = match &schema.parsed {
            crate::compiled::Parsed::Protobuf(file) => {
                let message = file.position_of(record_name.as_deref())?;
                (message, [frame, file.indexes(message)].concat())
            }
            _ => (0, frame),
        };
        Ok(Self {
            schema,
            #[cfg(feature = "protobuf")]
            message,
            id,
            framing: *framing,
            frame: frame.into(),
        })
    }
}

impl Weigh for Writer {
    fn weight(&self) -> usize {
        self.schema.weight()
    }
}
