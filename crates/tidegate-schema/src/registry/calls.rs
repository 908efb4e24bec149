//! The calls of the registry's REST API.

use std::fmt::Display;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::time::Instant;

use super::http::{Call, Http};
use super::replies::{Compatibility, NewSchema, StoredReference, StoredSchema, StoredVersion};
use crate::error::{Error, ErrorKind, Result, quote};
use crate::framing::SchemaId;
use crate::schema::{Reference, Schema, SchemaType};

/// Confluent Cloud takes schemas of up to 1 MB.
pub(super) const MAX_SCHEMA_BYTES: usize = 4 << 20;
const MAX_LIST_BYTES: usize = 16 << 20;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Calls that share one deadline.
pub(crate) struct Calls<'a> {
    pub(super) http: &'a Http,
    pub(super) normalize: bool,
    pub(super) deadline: Instant,
}

/// What to do with a schema that its subject lacks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Missing {
    Register,
    Fail,
}

impl Calls<'_> {
    pub(super) async fn subjects(&self) -> Result<Vec<String>> {
        self.call(Call { path: "/subjects".into(), body: None, max_reply: MAX_LIST_BYTES }).await
    }

    pub(super) async fn versions(&self, subject: &str) -> Result<Vec<i32>> {
        let versions = self.call(get(format!("/subjects/{}/versions", escaped(subject)?))).await;
        versions.map_err(in_subject(subject))
    }

    pub(crate) async fn version(
        &self,
        subject: &str,
        number: Option<i32>,
    ) -> Result<StoredVersion> {
        let subject_path = escaped(subject)?;
        let path = match number {
            // Records and references outlive a soft deletion.
            Some(number) => format!("/subjects/{subject_path}/versions/{number}?deleted=true"),
            None => format!("/subjects/{subject_path}/versions/latest"),
        };
        self.call(get(path)).await.map_err(in_subject(subject))
    }

    /// With a `subject` the registry looks beyond its default context.
    pub(crate) async fn schema(&self, id: SchemaId, subject: Option<&str>) -> Result<StoredSchema> {
        let SchemaId::Number(id) = id else { return self.schema_by_guid(id).await };
        if let Some(subject) = subject {
            let query = utf8_percent_encode(subject, RESERVED);
            match self.call(get(format!("/schemas/ids/{id}?subject={query}"))).await {
                // A record may have been copied from another topic, or its subject be named otherwise.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                outcome => return outcome,
            }
        }
        self.call(get(format!("/schemas/ids/{id}"))).await
    }

    async fn schema_by_guid(&self, guid: SchemaId) -> Result<StoredSchema> {
        let answer = self.http.send(&get(format!("/schemas/guids/{guid}")), self.deadline).await?;
        if !answer.is_unknown_call() {
            return answer.parse();
        }
        // Any bytes that begin with a one look like a GUID, and must not be waited on for ever.
        self.call::<IgnoredAny>(get("/schemas/types".into())).await?;
        Err(Error::new(ErrorKind::NotFound, "the registry knows no schema by a GUID"))
    }

    /// Looks first, so that a login that may only read is enough for a schema that is there.
    pub(crate) async fn publish(
        &self,
        subject: &str,
        schema: &Schema,
        missing: Missing,
    ) -> Result<StoredVersion> {
        let body = self.request_body(schema, missing).await?;
        let (subject_path, normalize) = (escaped(subject)?, self.normalize);
        let look_up =
            || self.call(post(format!("/subjects/{subject_path}?normalize={normalize}"), &body));
        let published = async {
            match look_up().await {
                Err(error)
                    if error.kind() == ErrorKind::NotFound && missing == Missing::Register => {}
                outcome => return outcome,
            }
            let register =
                post(format!("/subjects/{subject_path}/versions?normalize={normalize}"), &body);
            self.call::<IgnoredAny>(register).await?;
            look_up().await.map_err(|error| match error.kind() {
                // Another server of the registry is behind.
                ErrorKind::NotFound => {
                    Error::new(ErrorKind::Unavailable, format!("after registering it, {error}"))
                }
                _ => error,
            })
        };
        published.await.map_err(in_subject(subject))
    }

    pub(super) async fn check(&self, subject: &str, schema: &Schema) -> Result<Vec<String>> {
        let body = self.request_body(schema, Missing::Fail).await?;
        let (subject_path, normalize) = (escaped(subject)?, self.normalize);
        // Without a version, every one is checked that the subject's level covers.
        let path = format!(
            "/compatibility/subjects/{subject_path}/versions?verbose=true&normalize={normalize}"
        );
        let mut answer = self.http.send(&post(path.clone(), &body), self.deadline).await?;
        if answer.is_unknown_call() {
            let latest = path.replace("/versions?", "/versions/latest?");
            answer = self.http.send(&post(latest, &body), self.deadline).await?;
        }
        match answer.parse() {
            Ok(Compatibility { is_compatible: true, .. }) => Ok(Vec::new()),
            Ok(Compatibility { messages: Some(reasons), .. }) if !reasons.is_empty() => Ok(reasons),
            Ok(_) => Ok(vec!["the registry gives no reason".into()]),
            // A new subject takes anything.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(in_subject(subject)(error)),
        }
    }

    async fn request_body(&self, schema: &Schema, missing: Missing) -> Result<String> {
        let mut references = Vec::new();
        for Reference { name, subject, version, schema } in schema.references() {
            let version = match version {
                Some(version) => *version,
                None => Box::pin(self.publish(subject, schema, missing)).await?.version,
            };
            references.push(StoredReference {
                name: name.clone(),
                subject: subject.clone(),
                version,
            });
        }
        let schema_type =
            Some(schema.schema_type()).filter(|it| *it != SchemaType::Avro).map(SchemaType::name);
        serde_json::to_string(&NewSchema { schema: schema.text(), schema_type, references })
            .map_err(Error::schema)
    }

    async fn call<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        self.http.send(&call, self.deadline).await?.parse()
    }
}

fn get(path: String) -> Call {
    Call { path, body: None, max_reply: MAX_SCHEMA_BYTES }
}

fn post(path: String, body: &str) -> Call {
    Call { body: Some(body.to_owned()), ..get(path) }
}

/// A subject as one segment of a path.
fn escaped(subject: &str) -> Result<impl Display> {
    if matches!(subject, "" | "." | "..") {
        return Err(Error::config(format!("`{subject}` cannot be the name of a subject")));
    }
    Ok(utf8_percent_encode(subject, RESERVED))
}

fn in_subject(subject: &str) -> impl Fn(Error) -> Error {
    move |error| error.context(format_args!("subject `{}`", quote(subject)))
}
