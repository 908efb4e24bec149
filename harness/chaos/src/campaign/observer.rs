//! Looks at the cluster from outside, on connections that no proxy harms.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tidegate::{Client, Config, End, Isolation, Limit, Start};
use tokio::time::sleep;

use crate::history::{Event, Journal, Log, Place, Span, TOPICS};
use crate::patience::within;
use crate::plan::{Plan, Stage};
use crate::work::{HANG, hasten};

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
        let client = Client::connect(hasten(config).client_id("observer")).await?;
        Ok(Self { client, plan, journal })
    }

    /// Records the stages' progress, except while a deposed leader may give an old end of its log.
    pub(super) async fn follow(&self, may_be_stale: impl Fn() -> bool) -> Infallible {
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
    pub(super) async fn await_rest(&self) {
        let mut looks = BTreeMap::<String, u64>::new();
        while let Err(backlog) = self.check_rest().await {
            let same = looks.entry(backlog.to_string()).or_default();
            *same += 1;
            if *same > HANG.as_secs() {
                return self.journal.record(Event::Hang(format!("the pipelines: {backlog}")));
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    /// Records where the groups ended, and everything that the logs hold.
    pub(super) async fn audit(&self) -> Result<()> {
        for stage in self.plan.stages() {
            self.record(self.progress(stage).await?);
        }
        let reader = self.client.reader(TOPICS[self.plan.topics()].to_vec(), Start::Earliest);
        let mut input = reader.until(End::Latest).build().await?.merged();
        let limit = Limit::default().records(10_000);
        while let Some(batch) =
            within(HANG, input.recv_batch(limit)).await.context("the last reading has hung")??
        {
            Span::all_in(&batch).into_iter().for_each(|it| self.journal.record(Event::Stored(it)));
        }
        Ok(self.client.close().await?)
    }

    async fn check_rest(&self) -> Result<()> {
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
    async fn committed(&self, stage: Stage) -> Result<Vec<Place>> {
        let offsets = self.client.admin().committed_offsets(&stage.group()).await?;
        let offset =
            |log: Log| offsets.get(&log.topic_partition()).map(|it| it.position().offset());
        Ok(self.plan.logs(stage.input).map(|log| log.place(offset(log).unwrap_or(0))).collect())
    }

    /// By partition.
    async fn ends(&self, topic: usize, isolation: Isolation) -> Result<Vec<Place>> {
        let wanted = self.plan.logs(topic).map(|log| (log.topic_partition(), Start::Latest));
        let ends = self.client.admin().isolation(isolation).list_offsets(wanted).await.all()?;
        let ends = BTreeMap::from_iter(ends).into_iter();
        Ok(ends.map(|(partition, end)| Log::named(&partition).place(end.offset())).collect())
    }

    fn record(&self, events: Vec<Event>) {
        events.into_iter().for_each(|event| self.journal.record(event));
    }
}
