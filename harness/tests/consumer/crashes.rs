use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use harness::{Kafka, Protocol, Result, unique};

use super::support::{Setup, eventually};
use super::worker::{Handled, Worker};

const EACH: usize = 30_000;

struct Group {
    setup: Setup,
    handled: Arc<Handled>,
}

/// All protocols share one cluster and one coordinator, because starting and killing are slow.
#[deadline::test(timeout = harness::QUEUED_TIMEOUT)]
#[ignore = "needs Kafka"]
async fn nothing_is_lost_or_committed_early_when_members_and_their_coordinator_die() -> Result<()> {
    let kafka = Kafka::builder().brokers(3).start().await?;
    let coordinator = kafka.admin().coordinator("any").await?;
    let mut groups = Vec::new();
    let kip_848 = harness::is_on_kafka_4().then_some(Protocol::Consumer);
    for protocol in kip_848.into_iter().chain([Protocol::CooperativeSticky, Protocol::Range]) {
        let mut setup = Setup::new(&kafka, protocol, 6).await?;
        while kafka.admin().coordinator(&setup.group).await? != coordinator {
            setup.group = unique("group");
        }
        let setup = setup.session(&kafka, Duration::from_secs(5)).await?;
        setup.fill(EACH).await?;
        groups.push(Group { handled: Handled::new(setup.partitions, EACH), setup });
    }

    let crashes = async {
        let workers = try_join_all(groups.iter().map(Group::lose_a_member)).await?;
        for group in &groups {
            group.handled.allow(10_000);
        }
        kafka.kill(coordinator).await?;
        try_join_all(groups.iter().zip(workers).map(|(group, workers)| group.finish(workers))).await
    };
    tokio::select! {
        outcome = crashes => drop(outcome?),
        never = check_commits(&kafka, &groups) => never?,
    }

    for Group { setup, handled } in &groups {
        assert_eq!(setup.committed(&kafka).await?, [EACH as i64; 6], "{:?}", setup.protocol);
        assert!(handled.repeats() < handled.distinct() / 4, "the commits saved little work");
    }
    Ok(())
}

impl Group {
    async fn lose_a_member(&self) -> Result<[Worker; 2]> {
        let Self { setup, handled } = self;
        let (first, crashing) =
            (Worker::join(setup, handled).await?, Worker::join(setup, handled).await?);
        drop(crashing);
        handled.allow_slowly(eventually(|| first.partitions() == 6)).await;
        Ok([first, Worker::join(setup, handled).await?])
    }

    /// One more member dies while the group is looking for its new coordinator.
    async fn finish(&self, [crashing, survivor]: [Worker; 2]) -> Result<()> {
        drop(crashing);
        let newcomer = Worker::join(&self.setup, &self.handled).await?;
        self.handled.drain().await;
        survivor.leave(&self.handled).await?;
        newcomer.leave(&self.handled).await
    }
}

/// Compares commits with finished work for as long as it is polled.
async fn check_commits(kafka: &Kafka, groups: &[Group]) -> Result<()> {
    let mut ticks = tokio::time::interval(Duration::from_millis(30));
    for Group { setup, handled } in groups.iter().cycle() {
        ticks.tick().await;
        let (committed, finished) = (setup.committed(kafka).await?, handled.prefixes());
        let behind =
            committed.iter().zip(&finished).all(|(committed, finished)| committed <= finished);
        assert!(behind, "{:?} committed {committed:?} with {finished:?} finished", setup.protocol);
    }
    Ok(())
}
