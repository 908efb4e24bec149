//! One round of measuring topics and groups.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use tidegate::admin::{Admin, ClusterDescription, PartitionDescription};
use tidegate::{Client, Isolation, Start, TopicPartition};
use tokio::time::{Interval, MissedTickBehavior};

use crate::admin::groups::lag::{Detail, Group, Monitor};
use crate::admin::report::Failures;
use crate::open_transactions::offsets_between;

/// A broker that hangs should soon show as an error, and not as a screen that stands still.
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Sample {
    pub(super) cluster: Option<ClusterDescription>,
    pub(super) topics: Vec<Topic>,
    pub(super) groups: Vec<Group>,
    /// Why some of it is unknown.
    pub(super) error: Option<String>,
}

pub(super) struct Topic {
    pub(super) name: String,
    pub(super) partitions: Vec<Partition>,
}

pub(super) struct Partition {
    pub(super) description: PartitionDescription,
    pub(super) end: Option<i64>,
    pub(super) written_per_second: Option<f64>,
}

impl Topic {
    /// That of the partitions where it is known, if there are any.
    pub(super) fn written_per_second(&self) -> Option<f64> {
        self.partitions.iter().filter_map(|it| it.written_per_second).reduce(|a, b| a + b)
    }
}

pub(super) struct Sampler {
    ticks: Interval,
    topics: TopicMonitor,
    groups: Monitor,
}

impl Sampler {
    pub(super) async fn new(
        client: &Client,
        topics: Vec<String>,
        interval: Duration,
    ) -> Result<Self> {
        let admin = client.admin().timeout(TIMEOUT);
        let groups = Monitor::new(client, admin.clone(), Vec::new(), topics.clone()).await?;
        let mut ticks = tokio::time::interval(interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let admin = admin.isolation(Isolation::ReadUncommitted);
        let topics =
            TopicMonitor { admin, chosen: topics, names: Vec::new(), ends: BTreeMap::new() };
        Ok(Self { ticks, topics, groups })
    }

    pub(super) async fn wait(&mut self) {
        self.ticks.tick().await;
    }

    /// `group` is the one whose partitions are on the screen.
    pub(super) async fn take(&mut self, group: Option<&str>) -> Sample {
        let (cluster, (topics, topic_failures), (groups, group_outcome)) = tokio::join!(
            self.topics.admin.describe_cluster(),
            self.topics.measure(),
            self.groups.measure_again(Detail::Stalled(group))
        );
        let error = topic_failures.into_result().and(group_outcome).err();
        Sample { cluster: cluster.ok(), topics, groups, error: error.map(|it| format!("{it:#}")) }
    }
}

struct TopicMonitor {
    admin: Admin,
    /// Empty for all but Kafka's own.
    chosen: Vec<String>,
    /// Those last seen, which keep their rows through a failure.
    names: Vec<String>,
    ends: BTreeMap<TopicPartition, (Instant, i64)>,
}

impl TopicMonitor {
    async fn measure(&mut self) -> (Vec<Topic>, Failures) {
        let mut failures = Failures::default();
        let Some(mut topics) = failures.success(self.admin.list_topics().await) else {
            let unknown = |name: &String| Topic { name: name.clone(), partitions: Vec::new() };
            return (self.names.iter().map(unknown).collect(), failures);
        };
        topics.retain(|topic| match self.chosen.as_slice() {
            [] => !topic.is_internal(),
            chosen => chosen.iter().any(|name| name == topic.name()),
        });
        self.names = topics.iter().map(|topic| topic.name().to_owned()).collect();

        // A partition without a leader would only keep the others waiting.
        let online =
            topics.iter().flat_map(|topic| topic.partitions()).filter(|it| it.leader().is_some());
        // Healthy brokers answer at once, however long another then takes.
        let now = Instant::now();
        let ends =
            self.admin.list_offsets(online.map(|it| (it.topic_partition().clone(), Start::Latest)));
        let ends = failures.successes(ends.await).map(|(name, end)| (name, (now, end.offset())));
        let earlier = std::mem::replace(&mut self.ends, ends.collect());

        let partition = |description: &PartitionDescription| {
            let name = description.topic_partition();
            let end = self.ends.get(name).map(|&(_, end)| end);
            let written_per_second = earlier.get(name).zip(end).map(|(&(then, earlier), end)| {
                offsets_between(earlier, end) as f64 / (now - then).as_secs_f64()
            });
            Partition { description: description.clone(), end, written_per_second }
        };
        let topics = topics.iter().map(|topic| Topic {
            name: topic.name().to_owned(),
            partitions: topic.partitions().iter().map(partition).collect(),
        });
        (topics.collect(), failures)
    }
}
