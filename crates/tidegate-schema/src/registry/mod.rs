//! The client of a schema registry.

mod builder;
mod calls;
mod endpoint;
mod http;
mod login;
mod properties;
mod references;
mod replies;
mod transport;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

pub use self::builder::RegistryBuilder;
use self::calls::Calls;
pub(crate) use self::calls::Missing;
use self::http::Http;
pub(crate) use self::replies::StoredVersion;
use self::replies::{Content, StoredSchema};
use crate::cache::Cache;
use crate::compiled::{Compiled, Purpose};
use crate::error::Result;
use crate::framing::{Part, SchemaId};
use crate::options::WriteOptions;
use crate::schema::Schema;

/// A client of Confluent's Schema Registry, or of a server with its REST API. Clones share its cache.
///
/// It makes [codecs](crate::Codec), and has the calls for daily work on subjects. Each call is retried until the
/// [timeout](RegistryBuilder::timeout), and may be cancelled at any time.
#[derive(Clone)]
#[doc(alias = "SchemaRegistryClient", alias = "SrSettings")]
pub struct Registry(Arc<Inner>);

struct Inner {
    http: Http,
    timeout: Duration,
    normalize: bool,
    cache_bytes: usize,
    keys: WriteOptions,
    values: WriteOptions,
    /// By id and subject. An id is unique only within a context, and the registry finds that by the subject.
    schemas: Cache<(SchemaId, Option<String>), Arc<Compiled>>,
    /// So that a schema that many subjects have is resolved, parsed and kept once.
    parsed: Cache<Content, Compiled>,
}

/// One version of a subject.
#[derive(Clone, Debug)]
pub struct Version {
    id: i32,
    number: i32,
    schema: Schema,
}

impl Version {
    /// The id that records name the schema by.
    pub fn id(&self) -> i32 {
        self.id
    }

    /// Its number in the subject, from 1.
    pub fn number(&self) -> i32 {
        self.number
    }

    /// The schema.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }
}

impl Registry {
    /// Starts from the defaults. `urls` is one `https` or `http` URL, or several with commas between them.
    #[doc(alias = "schema.registry.url")]
    pub fn builder(urls: impl Into<String>) -> RegistryBuilder {
        RegistryBuilder::new(urls.into())
    }

    /// The names of all subjects.
    ///
    /// # Errors
    ///
    /// Fails if the registry cannot be asked.
    pub async fn subjects(&self) -> Result<Vec<String>> {
        self.calls_from_now().subjects().await
    }

    /// The numbers of a subject's versions.
    ///
    /// # Errors
    ///
    /// Fails if the registry cannot be asked, or has no such subject.
    pub async fn versions(&self, subject: &str) -> Result<Vec<i32>> {
        self.calls_from_now().versions(subject).await
    }

    /// The version of `subject` with this number, or for `None` the latest.
    ///
    /// # Errors
    ///
    /// Fails if the registry cannot be asked, or has no such version.
    pub async fn version(&self, subject: &str, number: impl Into<Option<i32>>) -> Result<Version> {
        let calls = self.calls_from_now();
        let stored = calls.version(subject, number.into()).await?;
        Ok(Version {
            id: stored.id,
            number: stored.version,
            schema: calls.resolve(stored.content).await?,
        })
    }

    /// The schema with this id.
    ///
    /// # Errors
    ///
    /// Fails if the registry cannot be asked, or has no such schema.
    pub async fn schema(&self, id: i32) -> Result<Schema> {
        let calls = self.calls_from_now();
        calls.resolve(calls.schema(SchemaId::Number(id), None).await?).await
    }

    /// Adds `schema` to `subject`, after its references, unless it is there.
    ///
    /// # Errors
    ///
    /// Fails if the schema does not parse, or the registry cannot be asked or refuses it.
    pub async fn register(&self, subject: &str, schema: &Schema) -> Result<Version> {
        Compiled::in_background(schema.clone(), Purpose::Write).await?;
        let stored = self.calls_from_now().publish(subject, schema, Missing::Register).await?;
        Ok(Version { id: stored.id, number: stored.version, schema: schema.clone() })
    }

    /// Why `subject` would not take `schema`, by its own level of compatibility. It is empty if it would. Nothing is
    /// registered.
    ///
    /// # Errors
    ///
    /// Fails if the schema does not parse, if the registry cannot be asked, or if it lacks a reference.
    pub async fn check(&self, subject: &str, schema: &Schema) -> Result<Vec<String>> {
        Compiled::in_background(schema.clone(), Purpose::Write).await?;
        self.calls_from_now().check(subject, schema).await
    }

    pub(crate) async fn schema_to_read(
        &self,
        topic: &str,
        part: Part,
        id: SchemaId,
    ) -> Result<Arc<Compiled>> {
        let subject = matches!(id, SchemaId::Number(_)).then(|| format!("{topic}-{part}"));
        let key = (id, subject.clone());
        let load = |deadline| {
            let registry = self.clone();
            async move {
                let stored = registry.calls(deadline).schema(id, subject.as_deref()).await?;
                stored.check_rules(Purpose::Read)?;
                registry.parse(id, stored, deadline).await
            }
        };
        let schema = self.0.schemas.get_or_load(key, self.timeout(), load).await?;
        Ok(Arc::clone(&*schema))
    }

    /// If another subject has begun this, its deadline holds.
    async fn parse(
        &self,
        id: SchemaId,
        stored: StoredSchema,
        deadline: Instant,
    ) -> Result<Arc<Compiled>> {
        let content = stored.content(id)?;
        let load = |deadline| {
            let registry = self.clone();
            async move {
                let schema = registry.calls(deadline).resolve(stored).await?;
                Compiled::in_background(schema, Purpose::Read).await
            }
        };
        self.0.parsed.get_or_load(content, deadline - Instant::now(), load).await
    }

    pub(crate) fn calls(&self, deadline: Instant) -> Calls<'_> {
        Calls { http: &self.0.http, normalize: self.0.normalize, deadline }
    }

    fn calls_from_now(&self) -> Calls<'_> {
        self.calls(Instant::now() + self.timeout())
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.0.timeout
    }

    pub(crate) fn cache_bytes(&self) -> usize {
        self.0.cache_bytes
    }

    /// For keys, and for values.
    pub(crate) fn write_options(&self) -> (WriteOptions, WriteOptions) {
        (self.0.keys.clone(), self.0.values.clone())
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry").field("urls", &self.0.http.endpoints).finish_non_exhaustive()
    }
}
