//! `tidegate mirror`.

mod copier;
mod destination;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::slice;

use anyhow::Result;
use clap::Args;
use tidegate::admin::{Broker, ClusterDescription};
use tidegate::{Client, Config, End, Start, TransactionalBuilder};

use self::copier::Copier;
use self::destination::Destination;
use crate::connection::{ConnectionArgs, Settings};
use crate::interrupt::Interrupt;
use crate::old_timestamps::OldTimestamps;
use crate::parse::Codec;
use crate::progress::Progress;
use crate::{exit, open_transactions, output};

const EXAMPLES: &str = "\
Examples:
  tidegate mirror -b localhost:9092 -t orders --to orders-copy -G copier -e
  tidegate mirror -t orders --to ledger -G ledger --exactly-once ledger-1
  tidegate mirror -F old.properties --to-properties new.properties \\
      -t orders --to orders -G migration";

/// Copy a topic, with its keys, headers, timestamps and nulls
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Mirror {
    /// The topic to read
    #[arg(short, long, value_name = "FROM")]
    topic: String,

    /// The topic to write
    #[arg(long, value_name = "TOPIC")]
    to: String,

    /// The group that remembers how far the copy has got
    #[arg(short = 'G', long)]
    group: String,

    /// Write to another cluster
    #[arg(long, value_name = "BROKERS")]
    to_brokers: Option<String>,

    /// The other cluster's settings, in place of -F and -X
    #[arg(long, value_name = "FILE")]
    to_properties: Vec<PathBuf>,

    /// Copy in transactions under this id, within one cluster
    #[arg(long, value_name = "ID", conflicts_with_all = ["to_brokers", "to_properties"])]
    exactly_once: Option<String>,

    /// Stop at the end that each partition has now
    #[arg(short, long)]
    exit: bool,

    /// Compress batches
    #[arg(short = 'z', long, value_name = "CODEC", ignore_case = true)]
    compression: Option<Codec>,

    #[command(flatten)]
    connection: ConnectionArgs,
}

impl Mirror {
    pub(crate) async fn run(self) -> Result<()> {
        let Settings { config, auto_offset_reset, .. } = self.connection.settings()?;
        let start = auto_offset_reset.unwrap_or(Start::Earliest);
        let other = self.other_cluster(&config)?;
        let work = async |from: &Client| match other {
            None => self.mirror(from, from, start).await,
            // Its client closes first, so the last commit covers the last records written.
            Some((other, config)) => {
                other.run_with(config, async |to| self.mirror(from, to, start).await).await
            }
        };
        let outcome = self.connection.run_with(config, work).await;
        outcome.map_err(|error| exit::advise_reset(error, &self.group))
    }

    fn other_cluster(&self, source: &Config) -> Result<Option<(ConnectionArgs, Config)>> {
        if self.to_properties.is_empty() {
            if self.to_brokers.is_none() {
                return if self.topic == self.to { Err(self.self_copy_error()) } else { Ok(None) };
            }
            if source.sasl_mechanism().is_some() {
                let advice = "a login is never passed on to another cluster; give --to-properties";
                return Err(exit::usage(advice));
            }
        }
        let other = self.connection.for_other_cluster(self.to_brokers.clone(), &self.to_properties);
        let Settings { config, has_brokers: true, .. } = other.settings_from_flags()? else {
            return Err(exit::usage("--to-properties names no brokers; add --to-brokers"));
        };
        Ok(Some((other, config)))
    }

    fn self_copy_error(&self) -> anyhow::Error {
        exit::usage(format!("`{}` cannot be copied into itself", self.topic))
    }

    async fn mirror(&self, from: &Client, to: &Client, start: Start) -> Result<()> {
        if self.topic == self.to && are_one_cluster(from, to).await? {
            return Err(self.self_copy_error());
        }
        let destination = Destination::find((from, &self.topic), (to, &self.to)).await?;
        // This ends what a crashed run left open, so it comes before the group's offsets are read.
        let transactional = match &self.exactly_once {
            Some(id) => Some(self.transactional(to, id).build().await?),
            None => None,
        };
        let mut consumer = from.consumer(&self.group, [&self.topic], start);
        if self.exit {
            consumer = consumer.until(End::Latest);
        }
        let input = consumer.build().await?.merged();
        let quiet = self.connection.quiet;
        if !quiet && !destination.keeps_partitions() {
            output::note(format_args!(
                "note: `{}` lacks the partition count of `{}`, so records are placed anew, by their keys",
                self.to, self.topic
            ));
        }
        let progress = Progress::records((self.exit && !quiet).then_some(0));
        let mut copier = Copier { input, destination, progress, quiet };
        let interrupt = Interrupt::listen(from)?;
        match transactional {
            Some(output) => interrupt.run_with_grace(copier.exactly_once(output)).await?,
            None => {
                let output = Codec::producer(self.compression, to).build().await?;
                let copying = copier.at_least_once(output, OldTimestamps::new(quiet));
                interrupt.run_with_grace(copying).await?;
            }
        }
        interrupt.check_complete(self.exit)?;
        if self.exit && !quiet {
            open_transactions::note_unread(from, slice::from_ref(&self.topic), &[]).await;
        }
        Ok(())
    }

    fn transactional(&self, client: &Client, id: &str) -> TransactionalBuilder {
        match self.compression {
            Some(codec) => client.transactional(id).compression(codec.into()),
            None => client.transactional(id),
        }
    }
}

/// Two lists of brokers may lead to the same cluster.
async fn are_one_cluster(one: &Client, other: &Client) -> Result<bool> {
    let one = one.admin().describe_cluster();
    let other = other.admin().describe_cluster();
    let (one, other) = tokio::try_join!(one, other)?;
    let addresses = |cluster: &ClusterDescription| {
        BTreeSet::from_iter(cluster.brokers().iter().map(Broker::address))
    };
    // An id alone proves nothing: clusters made from one container image share theirs.
    Ok(one.id() == other.id() && !addresses(&one).is_disjoint(&addresses(&other)))
}
