use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use harness::{Kafka, Protocol, Result, unique};

use crate::support::{PATIENCE, Setup, eventually};
use crate::worker::{Tally, Worker};

const EACH: usize = 30_000;

struct Group {
    setup: Setup,
    tally: Arc<Tally>,
}

/// All protocols share one cluster and one coordinator, because starting and killing are slow.
#[tokio::test]
#[ignore = "needs Kafka"]
async fn nothing_is_lost_or_committed_early_when_members_and_their_coordinator_die() -> Result<()> {
    let kafka = Kafka::builder().brokers(3).start().await?;
    let victim = kafka.admin().coordinator("any").await?;
    let mut groups = Vec::new();
    let modern = harness::is_on_kafka_4().then_some(Protocol::Consumer);
    for protocol in modern.into_iter().chain([Protocol::CooperativeSticky, Protocol::Range]) {
        let mut setup = Setup::new(&kafka, protocol, 6).await?;
        while kafka.admin().coordinator(&setup.group).await? != victim {
            setup.group = unique("group");
        }
        let setup = setup.session(&kafka, Duration::from_secs(5)).await?;
        setup.fill(EACH).await?;
        groups.push(Group { tally: Tally::new(setup.partitions, EACH), setup });
    }

    let ordeal = async {
        let workers = try_join_all(groups.iter().map(Group::lose_a_member)).await?;
        groups.iter().for_each(|group| group.tally.allow(10_000));
        kafka.kill(victim).await?;
        try_join_all(groups.iter().zip(workers).map(|(group, workers)| group.finish(workers))).await
    };
    tokio::select! {
        outcome = tokio::time::timeout(PATIENCE, ordeal) => drop(outcome??),
        never = audit(&kafka, &groups) => never?,
    }

    for Group { setup, tally } in &groups {
        assert_eq!(setup.committed(&kafka).await?, [EACH as i64; 6], "{:?}", setup.protocol);
        assert!(tally.repeats() < tally.distinct() / 4, "the commits saved little work");
    }
    Ok(())
}

impl Group {
    async fn lose_a_member(&self) -> Result<[Worker; 2]> {
        let Self { setup, tally } = self;
        let (first, doomed) =
            (Worker::join(setup, tally).await?, Worker::join(setup, tally).await?);
        drop(doomed);
        tally.trickle(eventually(|| first.partitions() == 6)).await;
        Ok([first, Worker::join(setup, tally).await?])
    }

    /// One more member dies while the group is looking for its new coordinator.
    async fn finish(&self, [doomed, survivor]: [Worker; 2]) -> Result<()> {
        drop(doomed);
        let newcomer = Worker::join(&self.setup, &self.tally).await?;
        self.tally.drain().await;
        survivor.leave(&self.tally).await?;
        newcomer.leave(&self.tally).await
    }
}

/// Compares commits with finished work for as long as it is polled.
async fn audit(kafka: &Kafka, groups: &[Group]) -> Result<()> {
    let mut ticks = tokio::time::interval(Duration::from_millis(30));
    for Group { setup, tally } in groups.iter().cycle() {
        ticks.tick().await;
        let (committed, finished) = (setup.committed(kafka).await?, tally.prefixes());
        let behind =
            committed.iter().zip(&finished).all(|(committed, finished)| committed <= finished);
        assert!(behind, "{:?} committed {committed:?} with {finished:?} finished", setup.protocol);
    }
    Ok(())
}
