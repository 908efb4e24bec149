//! Keys and values to and from JSON, by a registry or a `.proto` file.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use tidegate::{MessageRef, Record};
use tidegate_schema::{Codec, Dynamic, Subject};

use super::RegistryArgs;
use crate::connection::Settings;
use crate::exit;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum Parts {
    Key,
    Value,
    Both,
}

/// Where the schemas come from.
#[derive(Debug, Args)]
pub(crate) struct SourceArgs {
    #[command(flatten)]
    registry: RegistryArgs,

    /// Use this .proto file, and no registry; repeat it for imports
    #[arg(long = "proto", value_name = "FILE", conflicts_with = "registry")]
    protos: Vec<PathBuf>,

    /// The Protobuf message, if not the file's first
    #[arg(long, value_name = "NAME")]
    message: Option<String>,
}

/// What is `None` stays as it is.
#[derive(Debug)]
pub(crate) struct Transcoder {
    key: Option<Source>,
    value: Option<Source>,
}

#[derive(Debug)]
enum Source {
    Registry(Codec<Dynamic>),
    #[cfg(feature = "schemas")]
    Proto(tidegate_schema::BareProtobuf),
}

impl SourceArgs {
    /// Naming a source without `parts` means the value. `--message` and `subject` are for the value, or for the key if
    /// that is all.
    pub(crate) fn transcoder(
        &self,
        parts: Option<Parts>,
        subject: Option<&str>,
        settings: &Settings,
    ) -> Result<Option<Transcoder>> {
        let has_flags = self.registry.registry.is_some()
            || !self.protos.is_empty()
            || self.message.is_some()
            || subject.is_some();
        let Some(parts) = parts.or(has_flags.then_some(Parts::Value)) else { return Ok(None) };
        if parts == Parts::Both && !self.protos.is_empty() {
            return Err(exit::usage("--proto describes the key or the value, and not both"));
        }
        let main = Some(self.source(subject, settings)?);
        Ok(Some(match parts {
            Parts::Key => Transcoder { key: main, value: None },
            Parts::Value => Transcoder { key: None, value: main },
            Parts::Both => Transcoder {
                key: Some(Source::Registry(self.registry.registry(settings)?.dynamic())),
                value: main,
            },
        }))
    }

    fn source(&self, subject: Option<&str>, settings: &Settings) -> Result<Source> {
        match self.protos.split_first() {
            #[cfg(feature = "schemas")]
            Some((first, others)) => {
                let schema = super::files::proto_with_imports(first, others)?;
                let message = tidegate_schema::BareProtobuf::new(&schema, self.message.as_deref());
                let hint = if others.is_empty() {
                    " (each import needs a --proto of its own)"
                } else {
                    ""
                };
                Ok(Source::Proto(message.with_context(|| format!("{}{hint}", first.display()))?))
            }
            #[cfg(not(feature = "schemas"))]
            Some(_) => Err(exit::usage("--proto needs a build with the feature `schemas`")),
            None => {
                let mut codec = self.registry.registry(settings)?.dynamic();
                if let Some(subject) = subject {
                    codec = codec.subject(Subject::Named(subject.to_owned()));
                }
                if let Some(message) = &self.message {
                    codec = codec.message(message);
                }
                Ok(Source::Registry(codec))
            }
        }
    }
}

impl Transcoder {
    /// The key's JSON, unless it is null or is not to be decoded.
    pub(crate) async fn decode_key(&self, message: MessageRef<'_>) -> Result<Option<String>> {
        match &self.key {
            None => Ok(None),
            Some(Source::Registry(codec)) => Ok(codec.decode_key(message).await?),
            #[cfg(feature = "schemas")]
            Some(Source::Proto(proto)) => decode_bare(proto, "key", message.key(), message),
        }
    }

    /// Like [`decode_key`](Self::decode_key).
    pub(crate) async fn decode_value(&self, message: MessageRef<'_>) -> Result<Option<String>> {
        match &self.value {
            None => Ok(None),
            Some(Source::Registry(codec)) => Ok(codec.decode(message).await?),
            #[cfg(feature = "schemas")]
            Some(Source::Proto(proto)) => decode_bare(proto, "value", message.value(), message),
        }
    }

    /// Encodes the key and the value of `record`, which are JSON unless the `decoded` key and value stand in for them.
    pub(crate) async fn encode<'a>(
        &self,
        mut record: Record<'a>,
        decoded: [Option<&str>; 2],
    ) -> Result<Record<'a>> {
        let [key, value] = decoded;
        if let Some(source) = &self.key {
            let json = json_of(key, record.get_key()).context("the key")?;
            record = match source {
                Source::Registry(codec) => codec.encode_key(record, json.as_deref()).await?,
                #[cfg(feature = "schemas")]
                Source::Proto(proto) => {
                    record.key(json.map(|json| proto.encode(&json)).transpose()?)
                }
            };
        }
        if let Some(source) = &self.value {
            let json = json_of(value, record.get_value()).context("the value")?;
            record = match source {
                Source::Registry(codec) => codec.encode(record, json.as_deref()).await?,
                #[cfg(feature = "schemas")]
                Source::Proto(proto) => {
                    record.value(json.map(|json| proto.encode(&json)).transpose()?)
                }
            };
        }
        Ok(record)
    }
}

fn json_of(decoded: Option<&str>, bytes: Option<&[u8]>) -> Result<Option<String>> {
    let text = decoded.map(Ok).or(bytes.map(str::from_utf8)).transpose();
    let text = text.context("it is not JSON in UTF-8")?;
    Ok(text.map(|text| text.trim_start_matches('\u{feff}').to_owned()))
}

#[cfg(feature = "schemas")]
fn decode_bare(
    proto: &tidegate_schema::BareProtobuf,
    part: &str,
    bytes: Option<&[u8]>,
    message: MessageRef<'_>,
) -> Result<Option<String>> {
    let (partition, offset) = (message.topic_partition(), message.offset());
    let json = bytes.map(|bytes| proto.decode(bytes)).transpose();
    json.with_context(|| format!("cannot decode the {part} of {partition} at offset {offset}"))
}
