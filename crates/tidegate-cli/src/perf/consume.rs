//! `tidegate perf consume`.

use std::cell::Cell;
use std::fmt;
use std::time::Duration;

use anyhow::{Error, Result, anyhow, bail, ensure};
use clap::Args;
use futures_util::stream::{FuturesUnordered, TryStreamExt};
use serde::Serialize;
use tidegate::reader::Partition;
use tidegate::stats::{InputStats, Stats};
use tidegate::{Client, Limit, Start};
use tokio::time::{Instant, sleep};

use super::LoadArgs;
use super::meter::{self, Count, Measurement, Throughput};

/// How long to wait for more records when the topic holds too few.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

const EXAMPLES: &str = "\
Examples:
  tidegate perf consume -t load --records 1000000
  tidegate perf consume -t load --records 500000 --stall-partition 0";

/// Read a topic from its beginning, a stream for each partition
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Consume {
    /// Fetch this partition but never read it, to see what that costs the others
    #[arg(long, value_name = "P")]
    stall_partition: Option<i32>,

    #[command(flatten)]
    pub(super) load: LoadArgs,
}

impl Consume {
    pub(super) async fn measure(&self, client: &Client) -> Result<Summary> {
        let run = ConsumeRun { wanted: self.load.records, count: Cell::default() };
        let mut stalled = None;
        let streams = FuturesUnordered::new();
        let topic = &self.load.topic;
        let partitions = client.admin().describe_topics([topic]).await.single()?.partitions().len();
        let mut reader = client.reader(topic, Start::Earliest).build().await?;
        for _ in 0..partitions {
            let Some(partition) = reader.next().await? else { break };
            if Some(partition.topic_partition().partition()) == self.stall_partition {
                stalled = Some(partition.resume());
            } else {
                streams.push(run.read(partition.resume()));
            }
        }
        ensure!(
            stalled.is_some() == self.stall_partition.is_some(),
            "cannot stall that partition: those of `{topic}` are numbered below {partitions}"
        );
        ensure!(!streams.is_empty(), "`{topic}` has no partition but the stalled one");
        let work = async {
            let mut streams = streams;
            tokio::select! {
                first_to_end = streams.try_next() => first_to_end.map(drop),
                error = run.idle_timeout() => Err(error),
            }
        };
        let throughput = meter::time(client, &run, self.load.connection.quiet, work).await?;
        let fetch_requests_in_flight_max =
            meter::peak_in_flight(&client.stats(), ConsumeRun::REQUEST);
        Ok(Summary { throughput, fetch_requests_in_flight_max })
    }
}

#[derive(Debug)]
struct ConsumeRun {
    wanted: u64,
    count: Cell<Count>,
}

impl ConsumeRun {
    /// Reads until all the streams together have had what is wanted.
    async fn read(&self, mut partition: Partition) -> Result<()> {
        while let Some(batch) = partition.recv_batch(Limit::default()).await? {
            let mut count = self.count.get();
            for message in &batch {
                let data = [message.key(), message.value()].into_iter().flatten();
                count.bytes += data.map(<[u8]>::len).sum::<usize>() as u64;
                count.records += 1;
                if count.records == self.wanted {
                    self.count.set(count);
                    return Ok(());
                }
            }
            self.count.set(count);
        }
        bail!("interrupted")
    }

    async fn idle_timeout(&self) -> Error {
        let mut read = 0;
        let mut since = Instant::now();
        while since.elapsed() < IDLE_TIMEOUT {
            sleep(IDLE_TIMEOUT / 20).await;
            if self.count.get().records > read {
                read = self.count.get().records;
                since = Instant::now();
            }
        }
        anyhow!("read {read} of {} records, then none for {IDLE_TIMEOUT:?}", self.wanted)
    }
}

impl Measurement for ConsumeRun {
    const REQUEST: &'static str = "Fetch";
    const HEADING: &'static str = "  buffered MiB           lag";

    fn count(&self, _: &Stats) -> Count {
        self.count.get()
    }

    fn columns(&self, stats: &Stats) -> String {
        let buffered: usize = stats.inputs().iter().map(InputStats::budget_used).sum();
        let partitions = stats.inputs().iter().flat_map(InputStats::partitions);
        let lag: Option<u64> = partitions.map(|partition| partition.lag()).sum();
        let lag = lag.map_or("-".to_owned(), |lag| lag.to_string());
        format!("{:14.1}{lag:>14}", buffered as f64 / f64::from(1 << 20))
    }
}

#[derive(Debug, Serialize)]
pub(super) struct Summary {
    #[serde(flatten)]
    throughput: Throughput,
    fetch_requests_in_flight_max: usize,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Read {}", self.throughput)
    }
}
