//! Two instances of a consumer, each replaced in turn while records keep coming.

use std::cell::Cell;
use std::time::Duration;

use anyhow::ensure;
use harness::Result;
use rustix::process::Signal;
use tidegate::admin::GroupState;
use tidegate::{Client, Producer, Record};
use tokio::time::{Instant, interval};

use super::process::Example;

/// A hand-over that is held up lasts 30 s. This only tells the two apart on a busy machine.
const LONGEST_HAND_OVER: Duration = Duration::from_secs(15);

/// Items between two steps.
const STEP: u64 = 100;

pub(super) struct Rolling<'a> {
    pub(super) client: &'a Client,
    pub(super) group: &'a str,
    /// The topic that must be committed to its end.
    pub(super) topic: &'a str,
}

impl Rolling<'_> {
    /// Sends the records of each item, one after the other is stored. Returns how many items there were, once all are
    /// committed and every instance has stopped.
    pub(super) async fn run(
        &self,
        start: impl Fn() -> Result<Example>,
        item: impl Fn(u64) -> Vec<Record<'static>>,
    ) -> Result<u64> {
        let (sent, is_over) = (Cell::new(0), Cell::new(false));
        let producer = self.client.producer().build().await?;
        let load = async {
            let mut ticks = interval(Duration::from_millis(50));
            while !is_over.get() {
                ticks.tick().await;
                let items = (sent.get()..sent.get() + STEP / 4).map(|it| send(&producer, item(it)));
                futures_util::future::try_join_all(items).await?;
                sent.set(sent.get() + STEP / 4);
            }
            anyhow::Ok(())
        };
        let roll = async {
            let mut instances = vec![start()?];
            self.settle(1, Some(&sent)).await?;
            for _ in 0..2 {
                instances.push(start()?);
                self.settle(2, Some(&sent)).await?;
                stop(instances.remove(0)).await?;
                self.settle(1, Some(&sent)).await?;
            }
            is_over.set(true);
            stop(instances.remove(0)).await
        };
        tokio::try_join!(load, roll)?;
        while self.has_lag().await? {
            let last = start()?;
            self.settle(1, None).await?;
            stop(last).await?;
        }
        Ok(sent.get())
    }

    /// Waits until this many members have partitions and the group is at rest, and then for some more work.
    pub(super) async fn settle(&self, members: usize, sent: Option<&Cell<u64>>) -> Result<()> {
        let (mut ticks, mut joined_at) = (interval(Duration::from_millis(50)), None);
        loop {
            ticks.tick().await;
            let described = self.client.admin().describe_groups([self.group]).await.single();
            let Some(group) = described.ok().filter(|it| it.members().len() == members) else {
                continue;
            };
            let took = joined_at.get_or_insert_with(Instant::now).elapsed();
            ensure!(took < LONGEST_HAND_OVER, "the rebalance is held up");
            let all_read = group.members().iter().all(|it| !it.assignment().is_empty());
            if group.state() == GroupState::Stable && all_read {
                println!("{members} members were at rest after {took:.1?}");
                break;
            }
        }
        let goal = sent.map(|sent| sent.get() + STEP);
        for _ in 0..10 {
            ticks.tick().await;
        }
        while sent.map(Cell::get) < goal {
            ticks.tick().await;
        }
        Ok(())
    }

    pub(super) async fn has_lag(&self) -> Result<bool> {
        let lag = self.client.admin().lag([self.group]).await.single()?;
        let rows = lag.partitions().clone().all()?;
        Ok(rows
            .iter()
            .any(|(partition, row)| partition.topic() == self.topic && row.lag() != Some(0)))
    }
}

async fn send(producer: &Producer, records: Vec<Record<'_>>) -> Result<()> {
    for record in records {
        producer.send(record).await?.await?;
    }
    Ok(())
}

async fn stop(instance: Example) -> Result<()> {
    let start = Instant::now();
    instance.stop(Signal::TERM).await?;
    println!("an instance stopped in {:.1?}", start.elapsed());
    ensure!(start.elapsed() < LONGEST_HAND_OVER, "the stop was held up");
    Ok(())
}
