//! How a line becomes a record.

use std::ffi::OsString;

use anyhow::{Context, Result};
use clap::{Args, value_parser};
use tidegate::Record;

use crate::json;
use crate::parse::{self, Delimiter};

#[derive(Debug, Args)]
pub(crate) struct RecordArgs {
    /// The topic to write to
    #[arg(short, long)]
    pub(super) topic: String,

    /// Write to this partition, whatever the key
    #[arg(short, long, value_name = "N", allow_negative_numbers = true)]
    #[arg(value_parser = value_parser!(i32).range(-1..))]
    partition: Option<i32>,

    /// Split each line into key and value at the first DELIM
    #[arg(short = 'K', long, value_name = "DELIM", value_parser = parse::delimiter)]
    #[arg(allow_hyphen_values = true)]
    key_delimiter: Option<Delimiter>,

    /// The key of lines that have none
    #[arg(short, long)]
    key: Option<OsString>,

    /// Add a header to every record; without =VALUE it is null
    #[arg(short = 'H', long = "header", value_name = "NAME=VALUE")]
    headers: Vec<String>,

    /// Send empty keys and values as null
    #[arg(short = 'Z', long)]
    null: bool,

    /// Read records as JSON Lines, as `consume -J` prints them
    #[arg(short = 'J', long, conflicts_with_all = ["key_delimiter", "key", "null", "delimiter"])]
    pub(super) json: bool,

    /// With -J, write each record to the partition that it names
    #[arg(long, requires = "json", conflicts_with = "partition")]
    keep_partitions: bool,
}

impl RecordArgs {
    #[inline]
    pub(crate) fn parse_text<'a>(&'a self, line: &'a [u8]) -> Record<'a> {
        let or_null = |bytes: &'a [u8]| Some(bytes).filter(|_| !(self.null && bytes.is_empty()));
        let split = self.key_delimiter.as_ref().and_then(|Delimiter(delimiter)| {
            let mut starts = memchr::memchr_iter(delimiter[0], line);
            let at = starts.find(|at| line[*at..].starts_with(delimiter))?;
            Some((or_null(&line[..at]), &line[at + delimiter.len()..]))
        });
        let (key, value) = split.unwrap_or((None, line));
        let key = key.or_else(|| Some(self.key.as_ref()?.as_encoded_bytes()));
        self.apply_flags(Record::to(&self.topic).key(key).value(or_null(value)))
    }

    /// The record, and the partition that its line names. A blank line gives `None`.
    pub(crate) fn parse_json<'a>(
        &'a self,
        line: &'a [u8],
    ) -> Result<Option<(Record<'a>, Option<i32>)>> {
        let Some(line) = json::parse(line)? else { return Ok(None) };
        let partition = line.partition;
        let mut record = line.into_record(&self.topic);
        if self.keep_partitions {
            record = record.partition(partition.context("no `partition` field to keep")?);
        }
        Ok(Some((self.apply_flags(record), partition)))
    }

    pub(super) fn places_json_by_key(&self) -> bool {
        self.json && !self.keep_partitions && matches!(self.partition, None | Some(-1))
    }

    #[inline]
    fn apply_flags<'a>(&'a self, mut record: Record<'a>) -> Record<'a> {
        for header in &self.headers {
            let (name, value) = header.split_once('=').unzip();
            record = record.header(name.unwrap_or(header), value);
        }
        match self.partition {
            // As in kcat, -1 leaves the choice to the partitioner.
            None | Some(-1) => record,
            Some(partition) => record.partition(partition),
        }
    }
}
