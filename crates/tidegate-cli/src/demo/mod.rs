//! `tidegate demo`.

mod flow;
mod table;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use futures_util::future::try_join_all;
use tidegate::admin::NewTopic;
use tidegate::{Client, Start};
use tidegate_testkit::Cluster;

use self::flow::{Flow, PER_SECOND, RECORD_BYTES};
use self::table::{HEADING, Table};
use crate::connection::{ConnectionArgs, Settings};
use crate::interrupt::Interrupt;
use crate::output;

const PARTITIONS: usize = 4;
const SLOW_READER: usize = 3;
const ROW: Duration = Duration::from_millis(500);

// Both are far below the defaults, so that they fill within a second.
const SEND_BUFFER: usize = 1 << 20;
const HIGH_WATERMARK: usize = 512 << 10;

/// How long after its last act the demo gives up on records that have not arrived.
const PATIENCE: Duration = Duration::from_secs(60);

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
    let stage = Stage { client, topic: &topic, embedded, flows: Default::default() };
    let played = tokio::select! {
        played = stage.play() => played,
        () = interrupt.wait() => Err(anyhow!("interrupted")),
    };
    if let Err(error) = admin.delete_topics([&topic]).await.all() {
        output::note(format_args!("warning: topic `{topic}` was left behind: {error}"));
    }
    played
}

#[derive(Clone, Copy, Debug)]
enum Act {
    Steady,
    SlowReader,
    FrozenBroker,
    Recovery,
}

impl Act {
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
struct Stage<'a> {
    client: &'a Client,
    topic: &'a str,
    embedded: Option<&'a Cluster>,
    flows: [Flow; PARTITIONS],
}

impl Stage<'_> {
    async fn play(&self) -> Result<()> {
        let acts: &[Act] = match self.embedded {
            Some(_) => &[Act::Steady, Act::SlowReader, Act::FrozenBroker, Act::Recovery],
            None => &[Act::Steady, Act::SlowReader, Act::Recovery],
        };
        let each = u64::from(PER_SECOND * acts.iter().map(|act| act.seconds()).sum::<u32>());
        let producer = self.client.producer().buffer_bytes(SEND_BUFFER).build().await?;
        let reader = self.client.reader(self.topic, Start::Earliest);
        let mut reader = reader.watermarks(HIGH_WATERMARK / 2, HIGH_WATERMARK).build().await?;

        let (mut writers, mut readers) = (Vec::new(), Vec::new());
        for (number, flow) in (0..).zip(&self.flows) {
            let partition = reader.next().await?.context("interrupted")?;
            writers.push(flow.write(&producer, (self.topic, number), each));
            readers.push(flow.check(partition.resume(), each));
        }
        let narration = self.narrate(acts, each);
        tokio::try_join!(try_join_all(writers), try_join_all(readers), narration)?;
        let total = each * PARTITIONS as u64;
        output::line(format_args!("\nAll {total} records arrived: once, intact and in order."))
    }

    /// Prints a row at each tick, until the acts are over and everything has been read.
    async fn narrate(&self, acts: &[Act], each: u64) -> Result<()> {
        let place = if self.embedded.is_some() { "an embedded cluster" } else { "your cluster" };
        output::line(format_args!(
            "Writing {PER_SECOND} records of {RECORD_BYTES} bytes a second to each of {PARTITIONS} \
             partitions on\n{place}, and reading them back. The limits are set low:\n\
             {} KiB to read ahead in each partition, and {} KiB to send.\n\n{HEADING}",
            HIGH_WATERMARK >> 10,
            SEND_BUFFER >> 10,
        ))?;
        let mut table = Table::new();
        let mut row = async || {
            tokio::time::sleep(ROW).await;
            table.print_row(&self.flows, &self.client.stats())
        };
        let rows = |span: Duration| 0..span.as_millis() / ROW.as_millis();
        for act in acts {
            self.begin(*act)?;
            for _ in rows(Duration::from_secs(act.seconds().into())) {
                row().await?;
            }
        }
        for _ in rows(PATIENCE) {
            if self.flows.iter().all(|flow| flow.read.get() == each) {
                return Ok(());
            }
            row().await?;
        }
        bail!("records are still missing after {PATIENCE:?}\n{}", self.client.stats())
    }

    fn begin(&self, act: Act) -> Result<()> {
        self.flows[SLOW_READER].slow.set(matches!(act, Act::SlowReader | Act::FrozenBroker));
        if let Some(cluster) = self.embedded {
            let broker = cluster.leader(self.topic, 0).context("p0 has no leader")?;
            match act {
                Act::FrozenBroker => cluster.pause_broker(broker),
                _ => cluster.resume_broker(broker),
            }
        }
        output::line(format_args!("-- {}", act.caption()))
    }
}
