//! Looks at the cluster from outside, on connections that pass through no proxy.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tidegate::admin::{GroupState, PartitionLag};
use tidegate::{Client, Config, End, Isolation, Limit, Start};
use tokio::time::sleep;

use super::watch::{Symptom, Watch};
use crate::history::{Event, Journal, Location, Log, RecordRun, TOPICS};
use crate::plan::{DEAD_LETTERS, Plan, SHARE_GROUP, Stage};
use crate::timeout::stepped_timeout;
use crate::work::{HANG_TIMEOUT, with_short_timeouts};

pub(super) struct Observer<'a> {
    client: Client,
    plan: &'a Plan,
    journal: &'a Journal,
    pub(super) watch: Watch,
}

impl<'a> Observer<'a> {
    pub(super) async fn connect(
        config: Config,
        plan: &'a Plan,
        journal: &'a Journal,
    ) -> Result<Self> {
        let client = Client::connect(with_short_timeouts(config).client_id("observer")).await?;
        Ok(Self { client, plan, journal, watch: Watch::default() })
    }

    /// Watches the stages, and records their progress except while a deposed leader may give an
    /// old end of its log.
    pub(super) async fn follow(&self, may_be_stale: impl Fn() -> bool) -> Infallible {
        loop {
            sleep(self.interval()).await;
            for stage in self.plan.stages() {
                let Ok(committed) = self.committed(stage).await else { continue };
                if let Ok(progress) = self.progress(stage, &committed).await
                    && !may_be_stale()
                {
                    self.record(progress);
                }
                // A look that fails adds nothing to a symptom's age.
                let _ = self.look(stage, &committed).await;
            }
        }
    }

    /// Waits until every member is in its group and every partition has an owner, or that is reported.
    pub(super) async fn await_settled(&self) -> Result<()> {
        loop {
            for stage in self.plan.stages() {
                self.look(stage, &self.committed(stage).await?).await?;
            }
            if self.watch.is_settled() {
                return Ok(());
            }
            sleep(self.interval()).await;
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

    /// Records where the groups ended, and reads every log whole. Returns the number of records.
    pub(super) async fn finish(&self) -> Result<u64> {
        for stage in self.plan.stages() {
            self.record(self.progress(stage, &self.committed(stage).await?).await?);
        }
        if let Some(topic) = self.plan.shared_topic() {
            self.journal.record(Event::Shared(topic));
            if self.plan.has_dead_letters {
                self.read_dead_letters(topic).await?;
            }
        }
        let names = self.plan.topics().into_iter().map(|topic| TOPICS[topic]);
        let reader = self.client.reader(Vec::from_iter(names), Start::Earliest);
        let mut input = reader.until(End::Latest).build().await?.merged();
        let (limit, mut count) = (Limit::default().records(10_000), 0);
        while let Some(batch) = stepped_timeout(HANG_TIMEOUT, input.recv_batch(limit))
            .await
            .context("the reading of whole logs has hung")??
        {
            for run in RecordRun::all_in(batch.topic_partition(), &batch) {
                self.journal.record(Event::Read(run));
                count += run.count;
            }
        }
        self.client.close().await?;
        Ok(count)
    }

    fn interval(&self) -> Duration {
        self.plan.tick * 3
    }

    async fn look(&self, stage: Stage, committed: &[Location]) -> Result<()> {
        let ends = self.ends(stage.input, Isolation::ReadCommitted).await?;
        let group = self.client.admin().describe_groups([stage.group()]).await.single()?;
        let behind = committed.iter().zip(ends).filter(|&(&committed, end)| committed < end);
        let mut symptoms = Vec::from_iter(behind.map(|(&at, _)| Symptom::Stalled(at)));

        let ids = self.plan.members(stage).map(|role| role.to_string());
        let absent = ids.filter(|id| group.members().iter().all(|it| it.client_id() != id));
        symptoms.extend(absent.map(Symptom::Absent));

        if group.state() == GroupState::Stable {
            let owned = group.members().iter().flat_map(|member| member.assignment());
            let owned = Vec::from_iter(owned.map(Log::named));
            let unowned = self.plan.logs(stage.input).filter(|log| !owned.contains(log));
            symptoms.extend(unowned.map(Symptom::Unowned));
        }
        self.record(self.watch.update(stage, symptoms, self.interval()));
        Ok(())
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
        if self.plan.shared_topic().is_some() {
            let lag = self.client.admin().lag([SHARE_GROUP]).await.single()?;
            let starts = lag
                .partitions()
                .iter()
                .map(|(_, it)| it.as_ref().ok().map(PartitionLag::committed));
            ensure!(lag.is_caught_up(), "{SHARE_GROUP} is at {:?}", Vec::from_iter(starts));
        }
        Ok(())
    }

    async fn read_dead_letters(&self, topic: usize) -> Result<()> {
        let reader = self.client.reader(DEAD_LETTERS, Start::Earliest).until(End::Latest);
        let mut letters = reader.build().await?.merged();
        while let Some(letter) = letters.recv().await? {
            let number = |name: &str| -> Result<i64> {
                let header =
                    letter.headers().find(|it| it.name() == name).and_then(|it| it.value());
                Ok(str::from_utf8(header.context("a dead letter lacks a header")?)?.parse()?)
            };
            let log = Log { topic, partition: number("__dlq.errors.partition")? as i32 };
            self.journal.record(Event::DeadLettered(log.location(number("__dlq.errors.offset")?)));
        }
        Ok(())
    }

    /// The commits were read first, so the work that they cover must lie before the ends.
    async fn progress(&self, stage: Stage, committed: &[Location]) -> Result<Vec<Event>> {
        let written = self.ends(stage.output(), Isolation::ReadUncommitted).await?;
        let pairs = committed.iter().copied().zip(written);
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
