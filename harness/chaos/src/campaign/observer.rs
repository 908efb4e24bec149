//! Looks at the cluster from outside, on connections that pass through no proxy.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tidegate::{Client, Config, End, Isolation, Limit, Start};
use tokio::time::sleep;

use crate::history::{Event, Journal, Location, Log, RecordRun, TOPICS};
use crate::plan::{Plan, Stage};
use crate::timeout::stepped_timeout;
use crate::work::{HANG_TIMEOUT, with_short_timeouts};

pub(super) struct Observer<'a> {
    client: Client,
    plan: &'a Plan,
    journal: &'a Journal,
}

impl<'a> Observer<'a> {
    pub(super) async fn connect(
        config: Config,
        plan: &'a Plan,
        journal: &'a Journal,
    ) -> Result<Self> {
        let client = Client::connect(with_short_timeouts(config).client_id("observer")).await?;
        Ok(Self { client, plan, journal })
    }

    /// Records the stages' progress, except while a deposed leader may give an old end of its log.
    pub(super) async fn record_progress(&self, may_be_stale: impl Fn() -> bool) -> Infallible {
        loop {
            sleep(self.plan.tick * 3).await;
            for stage in self.plan.stages() {
                if let Ok(progress) = self.progress(stage).await
                    && !may_be_stale()
                {
                    self.record(progress);
                }
            }
        }
    }

    /// Waits until every stage has committed all of its input, and no transaction is open.
    ///
    /// A backlog may take any time to clear, but it is a hang if it stands still.
    pub(super) async fn await_drained(&self) {
        let mut times_seen = BTreeMap::<String, u64>::new();
        while let Err(backlog) = self.check_drained().await {
            let same = times_seen.entry(backlog.to_string()).or_default();
            *same += 1;
            if *same > HANG_TIMEOUT.as_secs() {
                self.journal.record(Event::Hang(format!("the pipelines: {backlog}")));
                return;
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    /// Records where the groups ended, and everything that the logs hold.
    pub(super) async fn record_final_state(&self) -> Result<()> {
        for stage in self.plan.stages() {
            self.record(self.progress(stage).await?);
        }
        let reader = self.client.reader(TOPICS[self.plan.topics()].to_vec(), Start::Earliest);
        let mut input = reader.until(End::Latest).build().await?.merged();
        let limit = Limit::default().records(10_000);
        while let Some(batch) = stepped_timeout(HANG_TIMEOUT, input.recv_batch(limit))
            .await
            .context("the last reading has hung")??
        {
            for run in RecordRun::all_in(&batch) {
                self.journal.record(Event::Stored(run));
            }
        }
        Ok(self.client.close().await?)
    }

    async fn check_drained(&self) -> Result<()> {
        for stage in self.plan.stages() {
            let ends = self.ends(stage.input, Isolation::ReadUncommitted).await?;
            let committed = self.committed(stage).await?;
            ensure!(committed == ends, "{} is at {committed:?} of {ends:?}", stage.group());
            let ends = self.ends(stage.output(), Isolation::ReadUncommitted).await?;
            let stable = self.ends(stage.output(), Isolation::ReadCommitted).await?;
            ensure!(stable == ends, "transactions are open at {stable:?} of {ends:?}");
        }
        Ok(())
    }

    /// The commits are read first, so the work that they cover must lie before the ends.
    async fn progress(&self, stage: Stage) -> Result<Vec<Event>> {
        let committed = self.committed(stage).await?;
        let written = self.ends(stage.output(), Isolation::ReadUncommitted).await?;
        let pairs = committed.into_iter().zip(written);
        Ok(pairs.map(|(committed, written)| Event::Progress { committed, written }).collect())
    }

    /// By partition.
    async fn committed(&self, stage: Stage) -> Result<Vec<Location>> {
        let offsets = self.client.admin().committed_offsets(&stage.group()).await?;
        let offset =
            |log: Log| offsets.get(&log.topic_partition()).map(|it| it.position().offset());
        Ok(self.plan.logs(stage.input).map(|log| log.location(offset(log).unwrap_or(0))).collect())
    }

    /// By partition.
    async fn ends(&self, topic: usize, isolation: Isolation) -> Result<Vec<Location>> {
        let wanted = self.plan.logs(topic).map(|log| (log.topic_partition(), Start::Latest));
        let ends = self.client.admin().isolation(isolation).list_offsets(wanted).await.all()?;
        let ends = BTreeMap::from_iter(ends).into_iter();
        Ok(ends.map(|(partition, end)| Log::named(&partition).location(end.offset())).collect())
    }

    fn record(&self, events: Vec<Event>) {
        for event in events {
            self.journal.record(event);
        }
    }
}
