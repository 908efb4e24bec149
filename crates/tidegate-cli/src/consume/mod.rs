//! `tidegate consume`.

mod format;
mod printer;
mod range;

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, value_parser};
use tidegate::reader::{ByTime, Merged, Selection};
use tidegate::{Client, End, Limit, Start, TopicPartition};

use self::format::Layout;
use self::printer::{Printer, WRITE_BYTES};
use self::range::Range;
use crate::connection::Connection;
use crate::interrupt::{GRACE, Interrupt};
use crate::progress::Progress;

/// How long `--by-time` without an end waits for a partition that has nothing new.
const IDLE_PATIENCE: Duration = Duration::from_secs(1);

const EXAMPLES: &str = r"Format tokens:
  %t topic    %p partition   %o offset    %T timestamp   %h headers
  %k key      %K its length  %s value     %S its length  %R that in 4 bytes
  \n \r \t \0 \xNN \\ %%     A null's length is -1.

Examples:
  tidegate consume -b localhost:9092 -t orders -e
  tidegate consume -t orders -o -10 -f '%p:%o %k %s\n'
  tidegate consume -t orders -t refunds --since 15m --by-time -e -J";

/// Print the records of topics
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Consume {
    /// A topic to read; repeat it for more
    #[arg(short, long = "topic", value_name = "TOPIC", required = true)]
    topics: Vec<String>,

    /// Read only this partition; repeat it for more
    #[arg(short, long = "partition", value_name = "N")]
    #[arg(value_parser = value_parser!(i32).range(0..), allow_negative_numbers = true)]
    partitions: Vec<i32>,

    /// Merge the partitions in the order of their timestamps
    #[arg(long)]
    by_time: bool,

    #[command(flatten)]
    range: Range,

    #[command(flatten)]
    layout: Layout,

    #[command(flatten)]
    connection: Connection,
}

impl Consume {
    pub(crate) async fn run(self) -> Result<()> {
        let (start, end) = self.range.bounds()?;
        self.connection.run(async |client| self.consume(client, start, end).await).await
    }

    async fn consume(&self, client: &Client, start: Start, end: Option<End>) -> Result<()> {
        let mut source = self.open(client, start, end).await?;
        let interrupt = Interrupt::listen(client)?;
        let mut printer = Printer::new(self.layout.format());
        let progress = Progress::records(self.total(&source, end));
        let printing = async {
            let copied = self.copy(&mut source, &mut printer, &progress).await;
            // What came before an error is printed too.
            printer.flush().await.and(copied)
        };
        let stuck = async {
            interrupt.wait().await;
            tokio::time::sleep(GRACE / 2).await;
        };
        tokio::select! {
            printed = printing => printed?,
            () = stuck => {}
        }
        let cut_short = interrupt.happened() && (end.is_some() || self.range.count.is_some());
        ensure!(!cut_short, "interrupted before the end");
        Ok(())
    }

    async fn open(&self, client: &Client, start: Start, end: Option<End>) -> Result<Source> {
        let mut reader = client.reader(self.selection(), start);
        if let Some(end) = end {
            reader = reader.until(end);
        }
        let reader = reader.build().await?;
        Ok(match (self.by_time, end) {
            (false, _) => Source::Merged(reader.merged()),
            (true, Some(_)) => Source::ByTime(reader.merged_by_time()),
            (true, None) => Source::ByTime(reader.merged_by_time().skip_idle(IDLE_PATIENCE)),
        })
    }

    fn selection(&self) -> Selection {
        if self.partitions.is_empty() {
            return self.topics.iter().collect();
        }
        let of = |topic| self.partitions.iter().map(move |n| TopicPartition::new(topic, *n));
        self.topics.iter().map(String::as_str).flat_map(of).collect()
    }

    /// How many records a progress bar should expect, if there is to be one.
    fn total(&self, source: &Source, end: Option<End>) -> Option<u64> {
        let backlog = source.lag().filter(|_| end == Some(End::Latest));
        let total = backlog.into_iter().chain(self.range.count).min();
        total.filter(|_| !self.connection.quiet && !io::stdout().is_terminal())
    }

    async fn copy(&self, from: &mut Source, to: &mut Printer, progress: &Progress) -> Result<()> {
        let mut wanted = self.range.count.unwrap_or(u64::MAX);
        while wanted > 0
            && let Some(printed) = from.print_next(wanted, to).await?
        {
            wanted -= printed as u64;
            progress.advance(printed);
        }
        Ok(())
    }
}

#[derive(Debug)]
enum Source {
    Merged(Merged),
    ByTime(ByTime),
}

impl Source {
    /// Prints at least one record and at most `wanted`, and says how many. `None` is the end.
    async fn print_next(&mut self, wanted: u64, printer: &mut Printer) -> Result<Option<usize>> {
        let records = usize::try_from(wanted).unwrap_or(usize::MAX).min(10_000);
        let limit = Limit::default().records(records).bytes(WRITE_BYTES / 2);
        Ok(match self {
            Self::Merged(merged) => {
                printer.wait_for(merged.recv_batch(limit)).await??.map(|batch| {
                    batch.iter().for_each(|message| printer.print(message));
                    batch.len()
                })
            }
            Self::ByTime(by_time) => printer.wait_for(by_time.recv()).await??.map(|message| {
                printer.print(message.view());
                1
            }),
        })
    }

    fn lag(&self) -> Option<u64> {
        match self {
            Self::Merged(merged) => merged.lag(),
            Self::ByTime(by_time) => by_time.lag(),
        }
    }
}
