//! `tidegate consume`.

pub(crate) mod decode;
mod encoding;
mod filter;
pub(crate) mod format;
mod input;
mod printer;
pub(crate) mod range;
mod renderer;

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::Result;
use clap::{Args, value_parser};
use tidegate::reader::Selection;
use tidegate::{Client, End, Start, TopicPartition};

use self::decode::DecodeArgs;
use self::filter::FilterArgs;
use self::format::FormatArgs;
use self::input::{Counts, Input};
use self::printer::Printer;
use self::range::RangeArgs;
use self::renderer::Renderer;
use crate::connection::{ConnectionArgs, Settings};
use crate::interrupt::{GRACE_PERIOD, Interrupt};
use crate::progress::Progress;
use crate::{exit, open_transactions, output};

/// How long `--by-time` without an end waits for a partition that has nothing new.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

const EXAMPLES: &str = r"Format tokens:
  %t topic    %p partition   %o offset    %T timestamp   %h headers
  %k key      %K its length  %s value     %S its length  %R that in 4 bytes
  \n \r \t \0 \xNN \\ %%     A null's length is -1.

Examples:
  tidegate consume -b localhost:9092 -t orders -e
  tidegate consume -t orders -o -10 -f '%p:%o %k %s\n'
  tidegate consume -t orders -t refunds --since 15m --by-time -e -J
  tidegate consume -t orders -G archive -J >> orders.jsonl
  tidegate consume -t orders -e --key customer-7 --grep refund
  tidegate consume -t orders --registry http://localhost:8081 --decode both
  tidegate consume -t jobs --share workers -c 1";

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

    /// Share the topics in this group, resume where it left off, and commit what has been printed
    #[arg(short = 'G', long, conflicts_with_all = ["partitions", "by_time"])]
    group: Option<String>,

    /// Take records as a member of this share group, and accept what has been printed. A new group
    /// starts at the end; see `groups reset --share`
    #[arg(long, value_name = "GROUP")]
    #[arg(conflicts_with_all = ["group", "partitions", "by_time", "offsets", "since", "until", "exit"])]
    share: Option<String>,

    /// Merge the partitions in the order of their timestamps
    #[arg(long)]
    by_time: bool,

    #[command(flatten)]
    range: RangeArgs,

    #[command(flatten)]
    filter: FilterArgs,

    #[command(flatten)]
    format: FormatArgs,

    #[command(flatten)]
    decode: DecodeArgs,

    #[command(flatten)]
    connection: ConnectionArgs,
}

impl Consume {
    pub(crate) async fn run(self) -> Result<()> {
        let (start, end) = self.range.bounds()?;
        let settings = self.connection.settings()?;
        let decoder = self.decode.decoder(&settings, self.connection.quiet)?;
        let Settings { config, auto_offset_reset, .. } = settings;
        let start =
            start.or(auto_offset_reset.filter(|_| self.group.is_some())).unwrap_or(Start::Earliest);
        let is_quiet = self.connection.quiet;
        let filter = self.filter.filter(self.format.key_as)?;
        let is_search = filter.is_some();
        if is_search
            && !is_quiet
            && let Some(group) = &self.group
        {
            output::note(format_args!(
                "note: {group} commits every record that is read, whether it matches or not"
            ));
        }
        let printer =
            Printer::new(Renderer::new(self.format.formatter(), filter, decoder, is_quiet));
        let work =
            async |client: &Client| self.consume(client, start, end, printer, is_search).await;
        self.connection.run_with(config, work).await.map_err(|error| match &self.group {
            Some(group) => exit::advise_reset(error, group),
            None => error,
        })
    }

    async fn consume(
        &self,
        client: &Client,
        start: Start,
        end: Option<End>,
        mut printer: Printer,
        is_search: bool,
    ) -> Result<()> {
        let mut input = self.open(client, start, end).await?;
        let interrupt = Interrupt::listen(client)?;
        let progress = Progress::records(self.total(&input, end, is_search));
        let printed =
            interrupt.run_with_grace(self.print_all(&mut input, &mut printer, &progress)).await;
        // From here on, dropping the Acks of what was not written only leaves it to the next run.
        client.stop(GRACE_PERIOD);
        printed?;
        interrupt.check_complete(end.is_some() || self.range.count.is_some())?;
        if end == Some(End::Latest) && self.range.count.is_none() && !self.connection.quiet {
            drop(progress);
            open_transactions::note_unread(client, &self.topics, &self.partitions).await;
        }
        Ok(())
    }

    async fn open(&self, client: &Client, start: Start, end: Option<End>) -> Result<Input> {
        if let Some(group) = &self.share {
            return Ok(Input::Share(
                client.share_consumer(group, self.topics.as_slice()).build().await?,
            ));
        }
        if let Some(group) = &self.group {
            let mut consumer = client.consumer(group, self.topics.as_slice(), start);
            if let Some(end) = end {
                consumer = consumer.until(end);
            }
            return Ok(Input::Group(consumer.build().await?.merged()));
        }
        let mut reader = client.reader(self.selection(), start);
        if let Some(end) = end {
            reader = reader.until(end);
        }
        let reader = reader.build().await?;
        Ok(match (self.by_time, end) {
            (false, _) => Input::Merged(reader.merged()),
            (true, Some(_)) => Input::ByTime(reader.merged_by_time()),
            (true, None) => Input::ByTime(reader.merged_by_time().skip_idle(IDLE_TIMEOUT)),
        })
    }

    fn selection(&self) -> Selection {
        if self.partitions.is_empty() {
            return self.topics.iter().collect();
        }
        let of = |topic| self.partitions.iter().map(move |n| TopicPartition::new(topic, *n));
        self.topics.iter().map(String::as_str).flat_map(of).collect()
    }

    /// How many records a progress bar should expect to be read, if there is to be one.
    fn total(&self, input: &Input, end: Option<End>, is_search: bool) -> Option<u64> {
        let backlog = input.lag().filter(|_| end == Some(End::Latest));
        let total = backlog.into_iter().chain(self.range.count.filter(|_| !is_search)).min();
        total.filter(|_| !self.connection.quiet && !io::stdout().is_terminal())
    }

    async fn print_all(
        &self,
        input: &mut Input,
        printer: &mut Printer,
        progress: &Progress,
    ) -> Result<()> {
        let mut wanted = self.range.count.unwrap_or(u64::MAX);
        while wanted > 0
            && let Some(Counts { read, printed }) = input.print_next(wanted, printer).await?
        {
            wanted -= printed as u64;
            progress.advance(read);
        }
        printer.flush().await
    }
}
