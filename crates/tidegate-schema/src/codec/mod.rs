//! Values into records, and messages into values.

mod first_seen;
mod writer;

use std::fmt;
use std::sync::Arc;

use tidegate::{MessageRef, Record};

use self::first_seen::FirstSeen;
pub(crate) use self::writer::Writer;
use crate::cache::Cache;
use crate::compiled::Compiled;
use crate::error::Result;
use crate::framing::{self, Body, Framing, Part, SchemaId};
use crate::options::{Subject, WriteOptions, WriterSchema};
use crate::registry::Registry;
use crate::schema::Schema;

/// Encodes and decodes keys and values in the format `F`. A [`Registry`] makes it.
///
/// Make one for each type, and keep it: it remembers its schemas, and waits only for one that it has not seen. Clones
/// share that memory. The options apply to keys and values alike, and only to writing.
#[must_use]
#[doc(alias = "Serializer", alias = "Deserializer", alias = "Serde")]
pub struct Codec<F> {
    format: Arc<F>,
    settings: Arc<Settings>,
    read: Arc<FirstSeen<Compiled>>,
    written: Arc<FirstSeen<Writer>>,
    writers: Arc<Cache<(String, Part), Writer>>,
}

#[derive(Clone, Debug)]
struct Settings {
    registry: Registry,
    own_schema: Option<Schema>,
    record_name: Option<String>,
    keys: WriteOptions,
    values: WriteOptions,
}

/// A format that a [`Codec`] can decode. Only this crate implements it.
pub trait Decode {
    /// What a record becomes.
    type Output;

    #[doc(hidden)]
    fn decode_body(&self, schema: &Compiled, body: Body<'_>) -> Result<Self::Output>;
}

/// A format that a [`Codec`] can encode. Only this crate implements it.
pub trait Encode {
    /// What a record is made from.
    type Input: ?Sized;

    #[doc(hidden)]
    fn encode_body(&self, writer: &Writer, value: &Self::Input, out: &mut Vec<u8>) -> Result<()>;
}

impl<F> Codec<F> {
    pub(crate) fn new(
        registry: &Registry,
        format: F,
        own_schema: Option<Schema>,
        record_name: Option<String>,
    ) -> Self {
        let (keys, values) = registry.write_options();
        let settings =
            Settings { registry: registry.clone(), own_schema, record_name, keys, values };
        Self::with_settings(Arc::new(format), settings)
    }

    fn with_settings(format: Arc<F>, settings: Settings) -> Self {
        let bytes = settings.registry.cache_bytes();
        Self {
            format,
            read: Arc::new(FirstSeen::new(bytes)),
            written: Arc::new(FirstSeen::new(bytes)),
            writers: Arc::new(Cache::new(bytes)),
            settings: Arc::new(settings),
        }
    }

    /// The subject that holds the schema. Default: [`Subject::Topic`].
    pub fn subject(self, subject: Subject) -> Self {
        self.with_options(|options| options.subject = subject.clone())
    }

    /// The schema to write with. Default: [`WriterSchema::Register`].
    pub fn writer_schema(self, schema: WriterSchema) -> Self {
        self.with_options(|options| options.schema = schema)
    }

    /// Where a record names its schema. Default: [`Framing::Prefix`].
    pub fn framing(self, framing: Framing) -> Self {
        self.with_options(|options| options.framing = framing)
    }

    fn with_options(self, change: impl Fn(&mut WriteOptions)) -> Self {
        let mut settings = Arc::unwrap_or_clone(self.settings);
        change(&mut settings.keys);
        change(&mut settings.values);
        Self::with_settings(self.format, settings)
    }

    pub(crate) fn with_record_name(self, name: String) -> Self {
        let settings = Settings { record_name: Some(name), ..Arc::unwrap_or_clone(self.settings) };
        Self::with_settings(self.format, settings)
    }
}

impl<F: Decode> Codec<F> {
    /// The value of `message`, or `None` if it is null.
    ///
    /// # Errors
    ///
    /// Fails with a [passing](crate::Error::is_passing) error if the schema is new and the registry cannot be asked.
    /// Any other error means that this record cannot be decoded.
    ///
    /// # Cancel safety
    ///
    /// Nothing is lost. A request to the registry goes on, and its reply is kept.
    pub fn decode<'a>(
        &self,
        message: impl Into<MessageRef<'a>>,
    ) -> impl Future<Output = Result<Option<F::Output>>> {
        self.decode_part(Part::Value, message.into())
    }

    /// Like [`decode`](Self::decode), for the key.
    ///
    /// # Errors
    ///
    /// As for [`decode`](Self::decode).
    pub fn decode_key<'a>(
        &self,
        message: impl Into<MessageRef<'a>>,
    ) -> impl Future<Output = Result<Option<F::Output>>> {
        self.decode_part(Part::Key, message.into())
    }

    #[inline]
    async fn decode_part(&self, part: Part, message: MessageRef<'_>) -> Result<Option<F::Output>> {
        let Some(payload) = part.of(message) else { return Ok(None) };
        let header = message.headers().get(part.header()).and_then(|header| header.value());
        let (id, body) = match framing::parse(header, payload) {
            Ok(framed) => framed,
            Err(error) => return Err(error.decoding(part, message, None)),
        };
        let failed = |error: crate::Error| error.decoding(part, message, Some(id));
        let loaded;
        let schema = match self.read.get(message.topic(), part, Some(id)) {
            Some(schema) => schema,
            None => {
                // Boxed, so that the usual record does not pay for moving this future.
                loaded = Box::pin(self.load(message.topic(), part, id)).await.map_err(failed)?;
                &loaded
            }
        };
        self.format.decode_body(schema, body).map(Some).map_err(failed)
    }

    async fn load(&self, topic: &str, part: Part, id: SchemaId) -> Result<Arc<Compiled>> {
        let schema = self.settings.registry.schema_to_read(topic, part, id).await?;
        self.read.offer(topic, part, Some(id), &schema);
        Ok(schema)
    }
}

impl<F: Encode> Codec<F> {
    /// Sets the value of `record`. `None` makes it null.
    ///
    /// A header that names the schema of an earlier value, as a forwarded record may have, is removed.
    ///
    /// # Errors
    ///
    /// Fails with a [passing](crate::Error::is_passing) error if this is the topic's first record and the registry
    /// cannot be asked. Otherwise it fails if the registry lacks or refuses the schema, if the schema has rules, or if
    /// `value` does not match it.
    ///
    /// # Cancel safety
    ///
    /// The record is dropped. The schema may still be registered.
    pub async fn encode<'r, 'v>(
        &self,
        record: Record<'r>,
        value: impl Into<Option<&'v F::Input>>,
    ) -> Result<Record<'r>>
    where
        F::Input: 'v,
    {
        self.encode_part(Part::Value, record, value.into()).await
    }

    /// Like [`encode`](Self::encode), for the key.
    ///
    /// # Errors
    ///
    /// As for [`encode`](Self::encode).
    pub async fn encode_key<'r, 'v>(
        &self,
        record: Record<'r>,
        key: impl Into<Option<&'v F::Input>>,
    ) -> Result<Record<'r>>
    where
        F::Input: 'v,
    {
        self.encode_part(Part::Key, record, key.into()).await
    }

    async fn encode_part<'r>(
        &self,
        part: Part,
        record: Record<'r>,
        value: Option<&F::Input>,
    ) -> Result<Record<'r>> {
        let mut record = record.without_header(part.header());
        let Some(value) = value else { return Ok(part.set(record, None)) };
        let topic = record.get_topic();
        let loaded;
        let writer = match self.written.get(topic, part, None) {
            Some(writer) => writer,
            None => {
                let writer = Box::pin(self.load_writer(topic, part)).await;
                loaded = writer.map_err(|error| error.encoding(part, topic, None))?;
                &loaded
            }
        };
        let mut bytes = Vec::with_capacity(writer::INITIAL_CAPACITY);
        if writer.framing == Framing::Prefix {
            bytes.extend_from_slice(&writer.frame);
        }
        let encoded = self.format.encode_body(writer, value, &mut bytes);
        encoded.map_err(|error| error.encoding(part, topic, Some(writer.id)))?;
        if writer.framing == Framing::Header {
            record = record.header(part.header(), writer.frame.clone());
        }
        Ok(part.set(record, Some(bytes)))
    }

    async fn load_writer(&self, topic: &str, part: Part) -> Result<Arc<Writer>> {
        let load =
            |deadline| Writer::load(Arc::clone(&self.settings), topic.to_owned(), part, deadline);
        let timeout = self.settings.registry.timeout();
        let writer = self.writers.get_or_load((topic.to_owned(), part), timeout, load).await?;
        self.written.offer(topic, part, None, &writer);
        Ok(writer)
    }
}

impl<F> Clone for Codec<F> {
    fn clone(&self) -> Self {
        Self {
            format: Arc::clone(&self.format),
            settings: Arc::clone(&self.settings),
            read: Arc::clone(&self.read),
            written: Arc::clone(&self.written),
            writers: Arc::clone(&self.writers),
        }
    }
}

impl<F> fmt::Debug for Codec<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Codec").field(&self.settings).finish()
    }
}
