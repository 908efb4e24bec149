//! Which schema a record is written with, and where it is kept.

use crate::error::{Error, Result};
use crate::framing::{Framing, Part};

/// The subject that holds the schema of what is written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "key.subject.name.strategy", alias = "value.subject.name.strategy")]
pub enum Subject {
    /// `{topic}-key` or `{topic}-value`.
    #[default]
    #[doc(alias = "TopicNameStrategy")]
    Topic,
    /// The full name of the record or message, or the `title` of a JSON Schema.
    #[doc(alias = "RecordNameStrategy")]
    Record,
    /// `{topic}-{record}`.
    #[doc(alias = "TopicRecordNameStrategy")]
    TopicRecord,
    /// This one, whatever the topic.
    Named(String),
}

impl Subject {
    pub(crate) fn name(&self, topic: &str, part: Part, record: Option<&str>) -> Result<String> {
        let record = record.ok_or_else(|| {
            Error::config(
                "the subject is to be named for the record, and there is no record name or `title`",
            )
        });
        Ok(match self {
            Self::Topic => format!("{topic}-{part}"),
            Self::Record => record?.to_owned(),
            Self::TopicRecord => format!("{topic}-{}", record?),
            Self::Named(name) => name.clone(),
        })
    }
}

/// The schema that records are written with. It is settled at the first record for each topic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WriterSchema {
    /// The codec's own, which is registered unless the subject has it.
    #[default]
    #[doc(alias = "auto.register.schemas")]
    Register,
    /// The codec's own, which the subject must have.
    LookUp,
    /// The subject's latest.
    #[doc(alias = "use.latest.version")]
    Latest,
    /// The one with this id.
    #[doc(alias = "use.schema.id")]
    Id(i32),
}

/// How keys, or values, are written.
#[derive(Clone, Debug, Default)]
pub(crate) struct WriteOptions {
    pub(crate) subject: Subject,
    pub(crate) schema: WriterSchema,
    pub(crate) framing: Framing,
}
