//! `tidegate produce`.

mod encode;
pub(crate) mod lines;
mod notes;
pub(crate) mod record;

use std::path::PathBuf;

use anyhow::{Context, Error, Result, anyhow};
use clap::Args;
use tidegate::stats::ProducerStats;
use tidegate::{Client, KeyHash, Producer};

use self::encode::EncodeArgs;
use self::lines::{InputFile, LineReader};
use self::notes::JsonNotes;
use self::record::RecordArgs;
use crate::connection::{ConnectionArgs, Settings};
use crate::interrupt::Interrupt;
use crate::output::counted;
use crate::parse::{self, Codec, Delimiter};
use crate::progress::Progress;
use crate::schemas::Transcoder;

const EXAMPLES: &str = r#"Examples:
  echo hello | tidegate produce -b localhost:9092 -t greetings
  tidegate produce -t users -K '\t' -z zstd users.tsv
  echo 'user-7:' | tidegate produce -t users -K : -Z      # a tombstone
  tidegate produce -t images -D '' *.png
  tidegate produce -t orders --registry http://localhost:8081 orders.jsonl
  tidegate consume -t old -e -J | tidegate produce -t new -J"#;

/// Write each line of files or standard input to a topic
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Produce {
    /// Files to read in turn; standard input if none, or for -
    #[arg(value_name = "FILE", default_value = "-", hide_default_value = true)]
    files: Vec<PathBuf>,

    #[command(flatten)]
    pub(crate) record: RecordArgs,

    /// What ends a line; with '' each file is one record
    #[arg(short = 'D', long, value_name = "DELIM", default_value = r"\n")]
    #[arg(value_parser = parse::delimiter_or_none, allow_hyphen_values = true)]
    delimiter: Delimiter,

    /// Compress batches
    #[arg(short = 'z', long, value_name = "CODEC", ignore_case = true)]
    compression: Option<Codec>,

    /// Has no effect: kcat needs it to read a file line by line
    #[arg(short = 'l', hide = true)]
    _lines: bool,

    #[command(flatten)]
    encode: EncodeArgs,

    #[command(flatten)]
    connection: ConnectionArgs,
}

impl Produce {
    pub(crate) async fn run(self) -> Result<()> {
        let files: Vec<_> = self.files.iter().map(|path| InputFile::new(path)).collect();
        // This also finds a misspelt file before anything is sent.
        let sizes: Vec<_> = files.iter().map(InputFile::size).collect::<Result<_>>()?;
        let total = sizes.into_iter().sum::<Option<u64>>().filter(|_| !self.connection.quiet);
        let settings = self.connection.settings()?;
        let encoder = self.encode.encoder(&settings)?;
        let Settings { config, key_hash, .. } = settings;
        let work = async |client: &Client| {
            self.produce(client, &files, total, key_hash, encoder.as_ref()).await
        };
        self.connection.run_with(config, work).await
    }

    /// Stops reading at the first error, and in every case flushes what it has read.
    async fn produce(
        &self,
        client: &Client,
        files: &[InputFile],
        total: Option<u64>,
        key_hash: Option<KeyHash>,
        encoder: Option<&Transcoder>,
    ) -> Result<()> {
        let notes = JsonNotes::new(client, &self.record, key_hash, self.connection.quiet).await;
        let interrupt = Interrupt::listen(client)?;
        let producer = Codec::producer(self.compression, client).build().await?;
        // No record exceeds the buffer, but as JSON it may be longer.
        let max_line = producer_stat(client, ProducerStats::buffer_limit).saturating_mul(2);
        let progress = Progress::bytes(total);
        let mut failures = producer.failures();
        let sent = tokio::select! {
            sent = self.send_files(&producer, files, max_line, &progress, notes, encoder) => sent,
            Some(failure) = failures.recv() => Err(failure.into()),
            () = interrupt.wait() => Err(anyhow!("interrupted")),
        };
        let flushed = producer.flush().await;
        let cause = failures.try_recv().map(Error::new).or(flushed.err().map(Error::new));
        let complete = sent.is_ok();
        match sent.err().or(cause) {
            None => Ok(()),
            Some(error) => Err(anyhow!("{error:#}\n{}", summarize(client, &error, complete))),
        }
    }

    async fn send_files(
        &self,
        producer: &Producer,
        files: &[InputFile],
        max_line: usize,
        progress: &Progress,
        mut notes: JsonNotes,
        encoder: Option<&Transcoder>,
    ) -> Result<()> {
        for file in files {
            let name = || file.to_string();
            let mut lines = LineReader::new(file.open().await?, &self.delimiter.0, max_line);
            while let Some((next, bytes)) = lines.advance().await.with_context(name)? {
                lines = next;
                let sent = match encoder {
                    Some(encoder) => {
                        encode::send(producer, encoder, &self.record, &lines, &mut notes).await
                    }
                    None => self.send(producer, &lines, &mut notes).await,
                };
                sent.with_context(name)?;
                progress.advance(bytes);
            }
        }
        Ok(())
    }

    async fn send(
        &self,
        producer: &Producer,
        lines: &LineReader,
        notes: &mut JsonNotes,
    ) -> Result<()> {
        let first = lines.first_number();
        let at_line = |index| format!("line {}", first + index as u64);
        let mut malformed = None;
        let mut blank = Vec::new();
        let sent = if self.record.json {
            let records = lines.iter().enumerate().map_while(|(index, line)| {
                match self.record.parse_json(line).with_context(|| at_line(index)) {
                    Ok(Some((record, origin))) => {
                        notes.check(&record, origin);
                        Some(Some(record))
                    }
                    Ok(None) => {
                        blank.push(index);
                        Some(None)
                    }
                    Err(error) => {
                        malformed = Some(error);
                        None
                    }
                }
            });
            producer.send_all(records.flatten()).await
        } else {
            producer.send_all(lines.iter().map(|line| self.record.parse_text(line))).await
        };
        if let Err(error) = sent {
            // Blank lines gave no record, so each one before the refused record moves it down a line.
            let mut index = error.admitted().unwrap_or(0);
            for blank_index in blank {
                if blank_index <= index {
                    index += 1;
                }
            }
            return Err(Error::new(error).context(at_line(index)));
        }
        malformed.map_or(Ok(()), Err)
    }
}

/// What became of the records, for after a failure.
fn summarize(client: &Client, error: &Error, complete: bool) -> String {
    let mut summary =
        format!("{} sent", counted(producer_stat(client, ProducerStats::written), "record"));
    let unknown = producer_stat(client, ProducerStats::unknown);
    // A record that the producer would not admit is in none of its statistics.
    let refused = error.downcast_ref().and_then(tidegate::Error::admitted).is_some();
    let failed = producer_stat(client, ProducerStats::not_written) + unknown + u64::from(refused);
    if failed > 0 {
        summary += &format!(", {failed} failed");
    }
    if unknown > 0 {
        summary += &format!(" (of which {unknown} may have been written all the same)");
    }
    if !complete {
        summary += "; any further input was not sent";
    }
    summary
}

fn producer_stat<T: std::iter::Sum>(
    client: &Client,
    producer_stat: impl Fn(&ProducerStats) -> T,
) -> T {
    client.stats().producers().iter().map(producer_stat).sum()
}
