//! `tidegate demo`.

mod table;
mod traffic;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use futures_util::future::try_join_all;
use tidegate::admin::NewTopic;
use tidegate::{Client, Start};
use tidegate_testkit::Cluster;

use self::table::{HEADING, Table};
use self::traffic::{PER_SECOND, RECORD_BYTES, Traffic};
use crate::connection::{ConnectionArgs, Settings};
use crate::interrupt::Interrupt;
use crate::output;

const PARTITIONS: usize = 4;
const SLOW_READER: usize = 3;
const ROW_INTERVAL: Duration = Duration::from_millis(500);

// Both are far below the defaults, so that they fill within a second.
const SEND_BUFFER: usize = 1 << 20;
const HIGH_WATERMARK: usize = 512 << 10;

/// How long after its last phase the demo gives up on records that have not arrived.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(60);

const EXAMPLES: &str = "\
Examples:
  tidegate demo                     # on a cluster inside this process
  tidegate demo -b localhost:9092   # on yours, in a topic that it then deletes";

/// Watch backpressure take hold; needs no broker
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("brokers", |arg| arg.help("Use these brokers, and not an embedded cluster")))]
pub(crate) struct Demo {
    #[command(flatten)]
    connection: ConnectionArgs,
}

impl Demo {
    pub(crate) async fn run(self) -> Result<()> {
        // Brokers in the environment do not count: a bare `demo` must never touch a real cluster.
        let Settings { mut config, has_brokers, .. } = self.connection.settings_from_flags()?;
        let mut embedded = None;
        if !has_brokers {
            let cluster = Cluster::builder().brokers(PARTITIONS as i32).start().await;
            let cluster = embedded.insert(cluster.context("cannot start the embedded cluster")?);
            config = config.bootstrap(cluster.bootstrap());
        }
        let work = async |client: &Client| in_scratch_topic(client, embedded.as_ref()).await;
        self.connection.run_with(config, work).await
    }
}

async fn in_scratch_topic(client: &Client, embedded: Option<&Cluster>) -> Result<()> {
    let topic = format!("tidegate-demo-{:08x}", fastrand::u32(..));
    let admin = client.admin();
    admin.create_topics([NewTopic::new(&topic).partitions(PARTITIONS as i32)]).await.all()?;
    let interrupt = Interrupt::listen(client)?;
    let script = Script { client, topic: &topic, embedded, partitions: Default::default() };
    let outcome = tokio::select! {
        outcome = script.run() => outcome,
        () = interrupt.wait() => Err(anyhow!("interrupted")),
    };
    if let Err(error) = admin.delete_topics([&topic]).await.all() {
        output::note(format_args!("warning: topic `{topic}` was left behind: {error}"));
    }
    outcome
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    Steady,
    SlowReader,
    FrozenBroker,
    Recovery,
}

impl Phase {
    fn seconds(self) -> u32 {
        match self {
            Self::Steady | Self::Recovery => 1,
            Self::SlowReader | Self::FrozenBroker => 2,
        }
    }

    fn caption(self) -> &'static str {
        match self {
            Self::Steady => "Every reader keeps up.",
            Self::SlowReader => {
                "p3's reader slows down: its buffer fills, and only its fetch waits."
            }
            Self::FrozenBroker => "p0's broker freezes too: only p0's sender waits for room.",
            Self::Recovery => "All is well again, and the backlog drains.",
        }
    }
}

#[derive(Debug)]
struct Script<'a> {
    client: &'a Client,
    topic: &'a str,
    embedded: Option<&'a Cluster>,
    partitions: [Traffic; PARTITIONS],
}

impl Script<'_> {
    async fn run(&self) -> Result<()> {
        let phases: &[Phase] = match self.embedded {
            Some(_) => &[Phase::Steady, Phase::SlowReader, Phase::FrozenBroker, Phase::Recovery],
            None => &[Phase::Steady, Phase::SlowReader, Phase::Recovery],
        };
        let records_each =
            u64::from(PER_SECOND * phases.iter().map(|phase| phase.seconds()).sum::<u32>());
        let producer = self.client.producer().buffer_bytes(SEND_BUFFER).build().await?;
        let reader = self.client.reader(self.topic, Start::Earliest);
        let mut reader = reader.watermarks(HIGH_WATERMARK / 2, HIGH_WATERMARK).build().await?;

        let mut writers = Vec::new();
        let mut readers = Vec::new();
        for (number, traffic) in (0..).zip(&self.partitions) {
            let partition = reader.next().await?.context("interrupted")?;
            writers.push(traffic.write(&producer, (self.topic, number), records_each));
            readers.push(traffic.check(partition.resume(), records_each));
        }
        let printing = self.print_rows(phases, records_each);
        tokio::try_join!(try_join_all(writers), try_join_all(readers), printing)?;
        let total = records_each * PARTITIONS as u64;
        output::line(format_args!("\nAll {total} records arrived: once, intact and in order."))
    }

    /// Prints a row at each tick, until the phases are over and everything has been read.
    async fn print_rows(&self, phases: &[Phase], records_each: u64) -> Result<()> {
        let cluster = if self.embedded.is_some() { "an embedded cluster" } else { "your cluster" };
        output::line(format_args!(
            "Writing {PER_SECOND} records of {RECORD_BYTES} bytes a second to each of {PARTITIONS} \
             partitions on\n{cluster}, and reading them back. The limits are set low:\n\
             {} KiB to read ahead in each partition, and {} KiB to send.\n\n{HEADING}",
            HIGH_WATERMARK >> 10,
            SEND_BUFFER >> 10,
        ))?;
        let mut table = Table::new();
        let mut row = async || {
            tokio::time::sleep(ROW_INTERVAL).await;
            table.print_row(&self.partitions, &self.client.stats())
        };
        let rows = |span: Duration| 0..span.as_millis() / ROW_INTERVAL.as_millis();
        for phase in phases {
            self.begin(*phase)?;
            for _ in rows(Duration::from_secs(phase.seconds().into())) {
                row().await?;
            }
        }
        for _ in rows(DRAIN_TIMEOUT) {
            if self.partitions.iter().all(|traffic| traffic.read.get() == records_each) {
                return Ok(());
            }
            row().await?;
        }
        bail!("records are still missing after {DRAIN_TIMEOUT:?}\n{}", self.client.stats())
    }

    fn begin(&self, phase: Phase) -> Result<()> {
        let slow = matches!(phase, Phase::SlowReader | Phase::FrozenBroker);
        self.partitions[SLOW_READER].slow.set(slow);
        if let Some(cluster) = self.embedded {
            let broker = cluster.leader(self.topic, 0).context("p0 has no leader")?;
            match phase {
                Phase::FrozenBroker => cluster.pause_broker(broker),
                _ => cluster.resume_broker(broker),
            }
        }
        output::line(format_args!("-- {}", phase.caption()))
    }
}
