//! `tidegate produce`.

mod input;
mod shape;

use std::path::PathBuf;

use anyhow::{Context, Error, Result, anyhow};
use clap::Args;
use tidegate::stats::ProducerStats;
use tidegate::{Client, Producer};

use self::input::{Lines, Origin};
use self::shape::Shape;
use crate::connection::ConnectionArgs;
use crate::interrupt::Interrupt;
use crate::output::counted;
use crate::parse::{self, Codec, Delimiter};
use crate::progress::Progress;

const EXAMPLES: &str = r#"Examples:
  echo hello | tidegate produce -b localhost:9092 -t greetings
  tidegate produce -t users -K '\t' -z zstd users.tsv
  echo 'user-7:' | tidegate produce -t users -K : -Z      # a tombstone
  tidegate consume -t old -e -J | tidegate produce -t new -J"#;

/// Write each line of files or standard input to a topic
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Produce {
    /// Files to read in turn; standard input if none, or for -
    #[arg(value_name = "FILE", default_value = "-", hide_default_value = true)]
    files: Vec<PathBuf>,

    #[command(flatten)]
    shape: Shape,

    /// What ends a line
    #[arg(short = 'D', long, value_name = "DELIM", default_value = r"\n")]
    #[arg(value_parser = parse::delimiter, allow_hyphen_values = true)]
    delimiter: Delimiter,

    /// Compress batches
    #[arg(short = 'z', long, value_name = "CODEC", ignore_case = true)]
    compression: Option<Codec>,

    /// Has no effect: kcat needs it to read a file line by line
    #[arg(short = 'l', hide = true)]
    _lines: bool,

    #[command(flatten)]
    connection: ConnectionArgs,
}

impl Produce {
    pub(crate) async fn run(self) -> Result<()> {
        let origins: Vec<_> = self.files.iter().map(|path| Origin::new(path)).collect();
        // This also finds a misspelt file before anything is sent.
        let sizes: Vec<_> = origins.iter().map(Origin::size).collect::<Result<_>>()?;
        let total = sizes.into_iter().sum::<Option<u64>>().filter(|_| !self.connection.quiet);
        self.connection.run(async |client| self.produce(client, &origins, total).await).await
    }

    /// Stops reading at the first trouble, and in every case settles what it has read.
    async fn produce(&self, client: &Client, origins: &[Origin], total: Option<u64>) -> Result<()> {
        let interrupt = Interrupt::listen(client)?;
        let producer = Codec::producer(self.compression, client).build().await?;
        // No record exceeds the buffer, but as JSON it may be longer.
        let max_line = figure(client, ProducerStats::buffer_limit).saturating_mul(2);
        let progress = Progress::bytes(total);
        let mut failures = producer.failures();
        let fed = tokio::select! {
            fed = self.feed(&producer, origins, max_line, &progress) => fed,
            Some(failure) = failures.recv() => Err(failure.into()),
            () = interrupt.wait() => Err(anyhow!("interrupted")),
        };
        let flushed = producer.flush().await;
        let cause = failures.try_recv().map(Error::new).or(flushed.err().map(Error::new));
        let complete = fed.is_ok();
        match fed.err().or(cause) {
            None => Ok(()),
            Some(error) => Err(anyhow!("{error:#}\n{}", tally(client, &error, complete))),
        }
    }

    async fn feed(
        &self,
        producer: &Producer,
        origins: &[Origin],
        max_line: usize,
        progress: &Progress,
    ) -> Result<()> {
        for origin in origins {
            let name = || origin.to_string();
            let mut lines = Lines::new(origin.open().await?, &self.delimiter.0, max_line);
            while let Some((next, bytes)) = lines.advance().await.with_context(name)? {
                lines = next;
                self.send(producer, &lines).await.with_context(name)?;
                progress.advance(bytes);
            }
        }
        Ok(())
    }

    async fn send(&self, producer: &Producer, lines: &Lines) -> Result<()> {
        let first = lines.first_number();
        let at_line = |index| format!("line {}", first + index as u64);
        let (mut malformed, mut blank) = (None, Vec::new());
        let sent = if self.shape.json {
            let records = lines.iter().enumerate().map_while(|(index, line)| {
                let decoded = self.shape.decode(line).with_context(|| at_line(index));
                let record = decoded.map_err(|error| malformed = Some(error)).ok()?;
                blank.extend(record.is_none().then_some(index));
                Some(record)
            });
            producer.send_all(records.flatten()).await
        } else {
            producer.send_all(lines.iter().map(|line| self.shape.plain(line))).await
        };
        if let Err(error) = sent {
            let admitted = error.admitted().unwrap_or(0);
            let index = blank.iter().fold(admitted, |index, &at| index + usize::from(at <= index));
            return Err(Error::new(error).context(at_line(index)));
        }
        malformed.map_or(Ok(()), Err)
    }
}

/// What became of the records, for after a failure.
fn tally(client: &Client, error: &Error, complete: bool) -> String {
    let mut tally = format!("{} sent", counted(figure(client, ProducerStats::written), "record"));
    let unknown = figure(client, ProducerStats::unknown);
    // A record that the producer would not admit is in none of its figures.
    let refused = error.downcast_ref().and_then(tidegate::Error::admitted).is_some();
    let failed = figure(client, ProducerStats::not_written) + unknown + u64::from(refused);
    if failed > 0 {
        tally += &format!(", {failed} failed");
    }
    if unknown > 0 {
        tally += &format!(" (of which {unknown} may have been written all the same)");
    }
    if !complete {
        tally += "; any further input was not sent";
    }
    tally
}

fn figure<T: std::iter::Sum>(client: &Client, figure: impl Fn(&ProducerStats) -> T) -> T {
    client.stats().producers().iter().map(figure).sum()
}
