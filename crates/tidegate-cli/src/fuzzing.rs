//! The parsers and printers that `fuzz/targets/cli` checks. Nothing else may use this module.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Command};
use tidegate::{End, MessageRef, Record, Start};

use crate::backup::Manifest;
use crate::consume::decode::Decoded;
use crate::consume::format::FormatArgs;
use crate::consume::range::RangeArgs;
use crate::produce::Produce;
use crate::produce::lines::LineReader;
use crate::{Cli, json, output, parse};

/// Parses a whole command line, and runs nothing. The error is what would be printed.
pub fn parse_command(words: &[&str]) -> Result<(), String> {
    let arguments = ["tidegate"].iter().chain(words).map(Into::into).collect();
    Cli::read(arguments).map(drop).map_err(|error| error.to_string())
}

/// A backup's manifest, as it would be written again.
pub fn rewrite_manifest(bytes: &[u8]) -> Result<String> {
    Manifest::parse(bytes, Path::new("manifest.json"))?.to_text()
}

/// What `consume` prints with these output flags, unless it refuses them.
pub fn format_message(words: &[&str], message: MessageRef<'_>) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    parse_flags::<FormatArgs>(words)?.formatter().write(message, Decoded::default(), &mut out);
    Some(out)
}

/// Where `consume` starts and ends with these range flags, unless it refuses them.
pub fn parse_range(words: &[&str]) -> Option<(Option<Start>, Option<End>)> {
    parse_flags::<RangeArgs>(words)?.bounds().ok()
}

/// The lines that `produce` finds in its input.
pub async fn read_lines(input: Box<dyn Read + Send>, delimiter: &[u8]) -> Result<Vec<Vec<u8>>> {
    let mut reader = LineReader::new(input, delimiter, 1 << 20);
    let mut lines = Vec::new();
    while let Some((next, _)) = reader.advance().await? {
        reader = next;
        lines.extend(reader.iter().map(<[u8]>::to_vec));
    }
    Ok(lines)
}

/// The flags of `produce`.
#[derive(Debug)]
pub struct ProduceFlags(Produce);

impl ProduceFlags {
    pub fn parse(words: &[&str]) -> Option<Self> {
        parse_flags(words).map(Self)
    }

    pub fn parse_text<'a>(&'a self, line: &'a [u8]) -> Record<'a> {
        self.0.record.parse_text(line)
    }

    pub fn parse_json<'a>(&'a self, line: &'a [u8]) -> Result<Option<Record<'a>>> {
        Ok(self.0.record.parse_json(line)?.map(|(record, _)| record))
    }
}

pub fn parse_json<'a>(line: &'a [u8], topic: &'a str) -> Result<Option<Record<'a>>> {
    Ok(json::parse(line)?.map(|parsed| parsed.into_record(topic)))
}

pub fn write_json(message: MessageRef<'_>) -> Vec<u8> {
    let mut out = Vec::new();
    json::write(message, Decoded::default(), &mut out);
    out
}

pub fn escape(bytes: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    output::escape(bytes, &mut out);
    out
}

pub fn parse_delimiter(text: &str) -> Result<Vec<u8>> {
    Ok(parse::delimiter(text)?.0)
}

pub fn parse_interval(text: &str) -> Result<Duration> {
    parse::interval(text)
}

pub fn parse_time(text: &str) -> Result<i64> {
    parse::time(text)
}

fn parse_flags<A: Args>(words: &[&str]) -> Option<A> {
    let command = A::augment_args(Command::new("tidegate").no_binary_name(true));
    A::from_arg_matches(&command.try_get_matches_from(words).ok()?).ok()
}
