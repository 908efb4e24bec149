//! What went wrong, and whether the record is to blame.

use std::fmt::{self, Display};

use tidegate::{MessageRef, TopicPartition};

use crate::framing::{Part, SchemaId};

/// Libraries and servers quote their input in errors, however long it is.
const MAX_QUOTE: usize = 400;

/// The result of this crate's calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure to reach the registry, or to encode or decode. [`is_passing`](Self::is_passing) tells them apart.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    record: Option<(TopicPartition, i64)>,
    schema_id: Option<i32>,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is wrong.
    Config,
    /// The registry did not answer before the timeout, or what answered is no registry.
    Unavailable,
    /// The registry refused the login, or TLS failed.
    Denied,
    /// The registry has no such schema, subject or version.
    NotFound,
    /// The registry refused a schema that is not compatible with its subject.
    Incompatible,
    /// A schema does not parse, or is past a limit.
    InvalidSchema,
    /// A schema has rules that this crate cannot apply, or needs a feature that is off.
    Unsupported,
    /// A record or a value does not match its schema.
    InvalidData,
}

impl Error {
    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether the registry, and not the record, is the cause: it is [down](ErrorKind::Unavailable), or
    /// [refuses this client](ErrorKind::Denied). Such a record must be tried again, never skipped or dead-lettered.
    pub fn is_passing(&self) -> bool {
        matches!(self.kind(), ErrorKind::Unavailable | ErrorKind::Denied)
    }

    /// The partition of the record that was being decoded.
    pub fn partition(&self) -> Option<&TopicPartition> {
        self.0.record.as_ref().map(|(partition, _)| partition)
    }

    /// The offset of the record that was being decoded.
    pub fn offset(&self) -> Option<i64> {
        self.0.record.as_ref().map(|(_, offset)| *offset)
    }

    /// The id of the record's schema, unless it has none or names it by a GUID.
    pub fn schema_id(&self) -> Option<i32> {
        self.0.schema_id
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), record: None, schema_id: None }))
    }

    pub(crate) fn config(message: impl Display) -> Self {
        Self::new(ErrorKind::Config, message.to_string())
    }

    pub(crate) fn schema(cause: impl Display) -> Self {
        Self::new(ErrorKind::InvalidSchema, quote(cause))
    }

    #[cold]
    pub(crate) fn data(cause: impl Display) -> Self {
        Self::new(ErrorKind::InvalidData, quote(cause))
    }

    pub(crate) fn context(mut self, context: impl Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    #[cold]
    pub(crate) fn decoding(
        self,
        part: Part,
        message: MessageRef<'_>,
        id: Option<SchemaId>,
    ) -> Self {
        let (partition, offset) = (message.topic_partition(), message.offset());
        let mut error = self.with_schema(
            format_args!("cannot decode the {part} of {partition} at offset {offset}"),
            id,
        );
        error.0.record = Some((partition.clone(), offset));
        error
    }

    #[cold]
    pub(crate) fn encoding(self, part: Part, topic: &str, id: Option<SchemaId>) -> Self {
        self.with_schema(format_args!("cannot encode a {part} for {topic}"), id)
    }

    fn with_schema(mut self, context: impl Display, id: Option<SchemaId>) -> Self {
        let Some(id) = id else { return self.context(context) };
        if let SchemaId::Number(number) = id {
            self.0.schema_id = Some(number);
        }
        self.context(format_args!("{context} with schema {id}"))
    }
}

/// Text from elsewhere, as one short line.
pub(crate) fn quote(text: impl Display) -> String {
    let text = text.to_string();
    let end = text.floor_char_boundary(MAX_QUOTE);
    let ellipsis = if end < text.len() { "…" } else { "" };
    text[..end].replace(char::is_control, " ") + ellipsis
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

/// Reads as a sentence, because this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}
