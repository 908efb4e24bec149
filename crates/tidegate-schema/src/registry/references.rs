//! Fetches all that a schema refers to.

use std::collections::HashMap;
use std::sync::Arc;

use super::calls::{Calls, MAX_SCHEMA_BYTES};
use super::replies::{StoredReference, StoredSchema};
use crate::error::{Error, Result, quote};
use crate::schema::{Reference, Schema};

const MAX_REFERENCES: usize = 1000;
const MAX_DEPTH: usize = 50;

/// The version that a reference gives for the latest.
const LATEST: i32 = -1;

struct Resolver<'a> {
    calls: &'a Calls<'a>,
    /// By subject and version. One whose own references are still being fetched is `None`.
    fetched: HashMap<(String, i32), Option<Schema>>,
    references: usize,
    bytes: usize,
}

impl Calls<'_> {
    pub(crate) async fn resolve(&self, stored: StoredSchema) -> Result<Schema> {
        Resolver { calls: self, fetched: HashMap::new(), references: 0, bytes: 0 }
            .resolve(stored, 0)
            .await
    }
}

impl Resolver<'_> {
    async fn resolve(&mut self, stored: StoredSchema, depth: usize) -> Result<Schema> {
        let mut schema = Schema::new(stored.schema_type()?, &stored.schema);
        let references = stored.references.unwrap_or_default();
        self.references += references.len();
        self.bytes += stored.schema.len();
        self.bytes += references.iter().map(|it| it.name.len() + it.subject.len()).sum::<usize>();
        if depth > MAX_DEPTH || self.references > MAX_REFERENCES || self.bytes > MAX_SCHEMA_BYTES {
            return Err(Error::schema(format_args!(
                "the schema's references number over {MAX_REFERENCES}, go over {MAX_DEPTH} deep, or take over {} MiB",
                MAX_SCHEMA_BYTES >> 20
            )));
        }
        for StoredReference { name, subject, version } in references {
            let qualified = in_context_of(stored.subject.as_deref(), &subject);
            let referred = Box::pin(self.fetch(qualified, version, depth + 1)).await?;
            let reference = Reference { name, subject, version: Some(version), schema: referred };
            Arc::make_mut(&mut schema.references).push(reference);
        }
        Ok(schema)
    }

    async fn fetch(&mut self, subject: String, version: i32, depth: usize) -> Result<Schema> {
        let key = (subject, version);
        if let Some(known) = self.fetched.get(&key) {
            return known.clone().ok_or_else(|| {
                Error::schema(format_args!(
                    "version {version} of `{}` refers to itself",
                    quote(&key.0)
                ))
            });
        }
        self.fetched.insert(key.clone(), None);
        let stored = self.calls.version(&key.0, Some(version).filter(|it| *it != LATEST)).await?;
        let schema = self.resolve(stored.content, depth).await?;
        self.fetched.insert(key, Some(schema.clone()));
        Ok(schema)
    }
}

/// A subject in a context is written `:.context:subject`, and its references stay in that context unless they name one.
pub(super) fn in_context_of(parent: Option<&str>, subject: &str) -> String {
    match parent.and_then(|parent| parent.strip_prefix(":.")?.split_once(':')) {
        Some((context, _)) if !subject.starts_with(":.") => format!(":.{context}:{subject}"),
        _ => subject.to_owned(),
    }
}
