//! `--encode`.

use anyhow::{Context, Result};
use clap::Args;
use serde::Deserialize;
use serde_json::value::RawValue;
use tidegate::Producer;

use super::lines::LineReader;
use super::notes::JsonNotes;
use super::record::RecordArgs;
use crate::connection::Settings;
use crate::json;
use crate::schemas::{Parts, SourceArgs, Transcoder};

#[derive(Debug, Args)]
#[command(next_help_heading = "Schemas")]
pub(super) struct EncodeArgs {
    /// Take JSON, and write it with the latest schema of its subject
    #[arg(long, value_name = "PART")]
    encode: Option<Parts>,

    #[command(flatten)]
    source: SourceArgs,

    /// The subject, if not TOPIC-value or TOPIC-key
    #[arg(long, conflicts_with = "protos")]
    subject: Option<String>,
}

impl EncodeArgs {
    pub(super) fn encoder(&self, settings: &Settings) -> Result<Option<Transcoder>> {
        self.source.transcoder(self.encode, self.subject.as_deref(), settings)
    }
}

/// What `consume -J --decode` adds to a line.
#[derive(Deserialize)]
struct DecodedFields<'a> {
    #[serde(borrow, default, deserialize_with = "present")]
    decoded_key: Option<&'a str>,
    #[serde(borrow, default, deserialize_with = "present")]
    decoded_payload: Option<&'a str>,
}

/// A `null` here is a value of the schema, and no tombstone.
fn present<'a, D: serde::Deserializer<'a>>(json: D) -> Result<Option<&'a str>, D::Error> {
    <&RawValue>::deserialize(json).map(|raw| Some(raw.get()))
}

/// Sends the lines, but for blank ones.
pub(super) async fn send(
    producer: &Producer,
    encoder: &Transcoder,
    args: &RecordArgs,
    lines: &LineReader,
    notes: &mut JsonNotes,
) -> Result<()> {
    for (line, number) in lines.iter().zip(lines.first_number()..) {
        let line = json::without_bom(line);
        if line.trim_ascii().is_empty() {
            continue;
        }
        let sent = async {
            let dumped = if args.json { args.parse_json(line)? } else { None };
            let record = match dumped {
                Some((record, origin)) => {
                    let DecodedFields { decoded_key, decoded_payload } =
                        serde_json::from_slice(line)?;
                    let record = encoder.encode(record, [decoded_key, decoded_payload]).await?;
                    notes.check(&record, origin);
                    record
                }
                // A file from Windows would otherwise have no empty values for -Z.
                None => {
                    encoder
                        .encode(
                            args.parse_text(line.strip_suffix(b"\r").unwrap_or(line)),
                            [None; 2],
                        )
                        .await?
                }
            };
            producer.send(record).await.map(drop).map_err(anyhow::Error::new)
        };
        sent.await.with_context(|| format!("line {number}"))?;
    }
    Ok(())
}
